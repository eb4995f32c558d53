"""Fits, sensitivity analyses and tipping points, of tables, networks and models alike."""
