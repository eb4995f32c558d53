"""Fits: what they answer, and how they are averaged, compared and restored."""
