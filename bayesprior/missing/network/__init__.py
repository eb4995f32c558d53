"""Discrete Bayesian networks from incomplete cases."""
