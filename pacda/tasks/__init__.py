"""The benchmarks that a config can name, and their downloads."""
