"""The figures of `pacda plot`. Each is a module here with a function `draw` that returns the figure."""

FIGURES = ("losses", "gaussians", "moons", "reverse-validation", "grid", "bounds", "ranks", "curve")
