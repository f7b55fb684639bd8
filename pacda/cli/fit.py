"""`pacda fit`."""

import logging
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pacda.cli import options

if TYPE_CHECKING:
    from pacda.datasets.pair import Pair
    from pacda.workflows.adapt import Adapted

logger = logging.getLogger(__name__)
_SUSPECT_DRIFT = 0.15
_ROWS_WORTH_WORKERS = 3000


@click.command()
@click.argument("source", type=options.FILE)
@click.argument("target", type=options.FILE)
@click.option("-o", "--output", type=options.FILE, required=True, help="The model file to write.")
@click.option("--label", metavar="COLUMN", help="The source's labels: a name, or a number from 1.  [default: inferred]")
@click.option("--text", "texts", metavar="COLUMN", multiple=True, help="A column of free text. May be repeated.")
@click.option("--weight", metavar="COLUMN", help="How many times each source row counts.")
@click.option("--algorithm", default="DALC", show_default=True, help="DALC, PBDA, PBGD3, SVM, DASVM or CODA.")
@click.option(
    "--set", "settings", metavar="KEY=VALUE", multiple=True, help="Fix a parameter, or give a [list] to search."
)
@click.option("--select", type=click.Choice(["reverse_cv", "cv", "bound"]), help="[default: the algorithm's own rule]")
@click.option(
    "--holdout",
    metavar="SHARE",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Keep this share of the rows from the preprocessing and the prior, so that `certify` can guarantee.",
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
@click.option("--jobs", type=click.IntRange(min=1), help="Worker processes.  [default: all cores, for large files]")
@options.decimal
def fit(source: Path, target: Path, output: Path, algorithm: str, select: str | None, seed: int, **given: Any) -> None:
    """Learn from the labelled SOURCE a classifier for the unlabelled TARGET."""
    import numpy as np
    from joblib import cpu_count

    from pacda.datasets.pair import read_pair
    from pacda.experiment.quick import quick_search
    from pacda.files import check_output
    from pacda.workflows.adapt import adapt
    from pacda.workflows.storage import save

    check_output(output, [source, target])
    search = quick_search(algorithm, given["settings"], select, seed, given["jobs"] or 1)
    pair = read_pair(source, target, given["label"], given["texts"], given["decimal"])
    for notice in pair.notices:
        logger.info("%s", notice)
    if hasattr(search, "n_jobs") and not given["jobs"] and len(pair.source) + len(pair.target) > _ROWS_WORTH_WORKERS:
        search.set_params(n_jobs=cpu_count())

    holdout = given["holdout"] or (0.5 if select == "bound" else 0.0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        adapted = adapt(pair, search, holdout, given["weight"], seed)
    for notice in adapted.notices:
        logger.info("%s", notice)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        logger.warning("%s", message)
    if np.abs(adapted.target_shares - np.bincount(pair.y) / len(pair.y)).max() > _SUSPECT_DRIFT:
        logger.warning("the predicted class shares are far from the source's; check the model on some target labels")
    save(adapted.model, output)
    click.echo(_summary(pair, adapted, holdout) + f"\nSaved     {output}")


def _summary(pair: "Pair", adapted: "Adapted", holdout: float) -> str:
    import numpy as np

    from pacda.reporting.layout import one_line
    from pacda.reporting.searches import describe_params

    def by_class(shares: Any) -> str:
        return ", ".join(f"{name} {share:.0%}" for name, share in zip(pair.classes.names, shares, strict=True))

    search = adapted.model.estimator
    learner = type(getattr(search, "estimator", search)).__name__
    if hasattr(search, "bound_"):
        choice = (
            f"with {describe_params(search.best_params_)}, for the lowest bound on the source ({search.bound_:.3f})"
        )
    elif hasattr(search, "cv_results_"):
        rule = "reverse validation" if "reverse_risk" in search.cv_results_ else "cross-validation"
        choice = (
            f"with {describe_params(search.best_params_)}, the best of {len(search.cv_results_['params'])} by "
            f"{search.cv}-fold {rule} (risk {search.best_risk_:.3f}, which is not the target's error)"
        )
    else:
        choice = "with the given parameters, and no search"
    lines = {
        "Source": f"{pair.source.origin}: {len(pair.y):,} labelled rows",
        "Target": f"{pair.target.origin}: {len(pair.target):,} rows",
        "Label": f"{pair.source.names[pair.label]}: {by_class(np.bincount(pair.y) / len(pair.y))}",
        "Features": adapted.model.encoder.describe(),
        "Held out": holdout and f"{holdout:.0%} of each domain, from the preprocessing and any prior",
        "Shift": _shift(adapted.separability),
        "Chose": f"{learner} {choice}",
        "Predicts": f"on the target: {by_class(adapted.target_shares)}",
    }
    return "\n".join(f"{title:10}{one_line(str(text))}" for title, text in lines.items() if text)


def _shift(accuracy: float | None) -> str:
    if accuracy is None:
        return "too few rows to tell the domains apart"
    verdict = "little" if accuracy < 0.6 else "clear" if accuracy < 0.9 else "large"
    return f"{verdict}: a linear model tells the domains apart with balanced accuracy {accuracy:.2f} (0.5 is chance)"
