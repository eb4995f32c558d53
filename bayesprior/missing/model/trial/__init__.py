"""Trials: patients and visits, the reference arm, ratios and censored times."""
