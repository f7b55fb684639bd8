"""Reading a user's files into tables, and writing files safely."""
