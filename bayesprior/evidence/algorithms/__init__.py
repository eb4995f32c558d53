"""The estimators, as functions on arrays and callables. None imports PyMC."""
