"""What can be said of a classifier from its predictions: `score`, `check`, `audit` and `certify`."""
