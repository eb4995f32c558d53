"""The algorithms that fit a network, one to a file."""
