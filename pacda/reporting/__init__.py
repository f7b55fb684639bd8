"""From stored records to tables, tests and figures."""

# The commands' choices are here, so that `pacda --help` imports nothing slow.
METRIC_NAMES = ("error", "balanced_error", "f1", "auc")
FORMATS = ("text", "markdown", "latex", "csv", "json", "tidy")
FIGURES = {
    **dict.fromkeys(("losses", "gaussians", "moons", "reverse-validation"), ()),
    "grid": ("PATH", "--task", "--algorithm"),
    "bounds": ("PATH",),
    "ranks": ("PATH", "second PATH", "--metric", "--columns"),
    "curve": ("PATH", "second PATH", "--metric", "--columns", "--key"),
}
"""Each figure of `pacda plot`, with the arguments that it takes."""
