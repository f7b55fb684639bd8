"""Choosing hyperparameters with no target label, for any scikit-learn classifier."""
