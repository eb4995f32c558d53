"""Junction trees for many patterns of answers at once."""
