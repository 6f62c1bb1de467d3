"""Heuristics that improve an assignment. They prove nothing."""
