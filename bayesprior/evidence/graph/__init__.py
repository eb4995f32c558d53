"""From a PyMC model to functions of a flat, unconstrained point."""
