"""The algorithms that fit a table, one to a file. Data augmentation is in ``gibbs``."""
