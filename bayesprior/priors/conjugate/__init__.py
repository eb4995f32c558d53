"""Mixtures of conjugate priors, in closed form."""
