"""What every other package shares: the type of a problem, the learners' protocols, and errors."""
