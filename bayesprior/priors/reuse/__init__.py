"""The evidence of many priors from the draws of a few."""
