"""Graphs evaluated on batches of points by NumPy, with nothing compiled."""
