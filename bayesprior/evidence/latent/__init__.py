"""Evidence from a model's latent structure: finding it, and using it."""
