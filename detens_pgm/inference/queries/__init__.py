"""Queries beyond one optimum: marginal MAP, max-marginals and the M best assignments."""
