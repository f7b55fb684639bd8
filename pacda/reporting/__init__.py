"""From stored records to tables, tests and figures."""

# The commands' choices are here, so that `pacda --help` imports nothing slow.
METRIC_NAMES = ("error", "balanced_error", "f1", "auc", "gibbs_risk", "bound")
FORMATS = ("text", "markdown", "latex", "csv", "json", "tidy")
FIGURES = {
    **dict.fromkeys(("losses", "gaussians", "moons", "reverse-validation"), ()),
    "grid": ("PATH", "--task", "--algorithm"),
    "bounds": ("PATH",),
    "ranks": ("PATH", "second PATH", "--metric", "--bound", "--columns", "--tasks"),
    "curve": ("PATH", "second PATH", "--metric", "--bound", "--columns", "--tasks", "--key"),
    "certificates": ("PATH", "second PATH", "--bound", "--columns", "--tasks"),
}
"""Each figure of `pacda plot`, with the arguments that it takes."""
