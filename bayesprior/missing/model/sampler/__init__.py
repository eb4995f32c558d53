"""Data augmentation for a model whose blanks are read, on its tape."""
