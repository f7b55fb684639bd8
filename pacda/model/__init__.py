"""A model from a user's tables: fitting it, using it and storing it."""
