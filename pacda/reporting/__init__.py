"""From stored records to tables, tests and figures."""

# The commands' choices are here, so that `pacda --help` imports nothing slow.
METRIC_NAMES = ("error", "balanced_error", "f1", "auc", "gibbs_risk", "bound")
FORMATS = ("text", "markdown", "latex", "csv", "json", "tidy")
