"""A table as its distinct patterns and their completions, so that no cost follows its cells."""
