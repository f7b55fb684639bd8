"""The figures of `pacda plot`. Each is a function `draw_<name>` that returns the figure."""
