"""Approximate marginals with bounds on log Z. Each module of a method has one entry point."""
