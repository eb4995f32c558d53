"""One model to its log marginal likelihood."""
