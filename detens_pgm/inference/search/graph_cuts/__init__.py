"""Minimum cuts on pairwise problems: `graph-cut`, roof duality and `alpha-expansion`."""
