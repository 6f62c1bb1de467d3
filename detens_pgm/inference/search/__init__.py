"""Search: branch and bound, AND/OR search, local search, and the portfolio `exact`."""
