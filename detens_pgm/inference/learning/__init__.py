"""Fit the parameters of a problem to data."""
