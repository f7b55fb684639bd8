"""From a table's columns to features, each with its kind and its name."""
