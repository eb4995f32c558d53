"""Estimates by EM, and their spread by linearising: for learnt priors, designs and selection."""
