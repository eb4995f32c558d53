"""Bounds on a network's queries."""
