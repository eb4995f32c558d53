"""Incomplete cases to bounds and posteriors."""
