"""Data augmentation for a table."""
