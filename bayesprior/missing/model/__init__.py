"""Missing values in any PyMC model."""
