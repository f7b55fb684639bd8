"""Measuring how the target differs from the source, without its labels."""
