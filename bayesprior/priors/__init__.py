"""Many candidate priors to a choice and a mixture."""
