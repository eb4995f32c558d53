"""A log density as a list of scalar steps, which one ready-made loop runs and differentiates.

Nothing is compiled for a model, and the list shows exactly which terms read which unknowns.
"""
