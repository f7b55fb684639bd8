"""What combines learners, selection, data and bounds."""
