"""Losses, objectives, and a compiled L-BFGS that solves many of them in one pass over the data."""

from pacda.optim.compiling import ensure_cache_folder

ensure_cache_folder()
