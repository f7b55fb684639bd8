"""Losses, objectives, and an L-BFGS that solves many of them in one pass over the data."""
