"""Integrating out many latent values, given a few hyperparameters."""
