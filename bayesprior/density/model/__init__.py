"""Reading and editing PyMC and Bambi models."""
