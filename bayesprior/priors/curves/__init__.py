"""What the plots of priors draw, as arrays."""
