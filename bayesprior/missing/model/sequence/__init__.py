"""The sequence of regressions that models a regression's incomplete covariates."""
