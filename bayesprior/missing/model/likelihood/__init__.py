"""A model with its blanks filled in, and with them integrated out."""
