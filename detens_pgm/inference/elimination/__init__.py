"""Variable elimination: orders, the bucket tree, and the one recursion that fills it."""
