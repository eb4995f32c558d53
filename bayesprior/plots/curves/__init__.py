"""What the plots of priors draw: the curves as arrays, and their styles."""
