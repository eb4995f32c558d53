"""A PyMC model as a function of one flat, unconstrained point."""
