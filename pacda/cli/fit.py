"""`pacda fit`."""

import logging
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pacda.cli import options

if TYPE_CHECKING:
    from pacda.io.samples import Pair
    from pacda.model.fitting import Adapted

logger = logging.getLogger(__name__)
_SUSPECT_DRIFT = 0.15
_ROWS_WORTH_WORKERS = 3000
_RULES = ["reverse_cv", "cv", "importance", "smoothed", "vote", "halving", "bound"]


def _shares(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, float] | None:
    shares = {}
    for entry in (entry for text in given for entry in re.findall(r".*?=[^,]*|.+", text)):
        name, _, number = entry.lstrip(",").rpartition("=")
        if not (match := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(%?)\s*", number)) or not name.strip() or name in shares:
            raise click.BadParameter(f"expected each class once, as in yes=0.2,no=0.8 or yes=20%, not {entry!r}")
        shares[name] = float(match[1]) / (100 if match[2] else 1)
    return shares or None


@click.command()
@click.argument("sources", metavar="SOURCE...", type=options.FILE, nargs=-1, required=True)
@click.argument("target", type=options.FILE)
@click.option("-o", "--output", type=options.FILE, required=True, help="The model file to write.")
@click.option("--label", metavar="COLUMN", help="The source's labels: a name, or a number from 1.  [default: inferred]")
@click.option("--text", "texts", metavar="COLUMN", multiple=True, help="A column of free text. May be repeated.")
@click.option("--weight", metavar="COLUMN", help="How many times each source row counts.")
@click.option(
    "--target-shares",
    metavar="CLASS=SHARE,...",
    multiple=True,
    callback=_shares,
    help="The target's class shares, if known.",
)
@click.option("--target-labels", type=options.FILE, help="A few labelled rows of the target, to learn and select with.")
@click.option("--algorithm", help="AutoAdapt, DALC, PBDA, PBGD3, SVM, DASVM or CODA.  [default: AutoAdapt]")
@click.option(
    "--set", "settings", metavar="KEY=VALUE", multiple=True, help="Fix a parameter, or give a [list] to search."
)
@click.option("--select", type=click.Choice(_RULES), help="How to choose in a grid. With no --algorithm, it is DALC's.")
@click.option(
    "--holdout",
    metavar="SHARE",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Keep this share of the rows from the preprocessing and the prior, so that `certify` can guarantee.",
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
@click.option("--jobs", type=click.IntRange(min=1), help="Worker processes.  [default: all cores, for large files]")
@options.decimal
def fit(
    sources: tuple[Path, ...],
    target: Path,
    output: Path,
    algorithm: str | None,
    select: str | None,
    seed: int,
    **given: Any,
) -> None:
    """Learn from one or more labelled SOURCE files a classifier for the unlabelled TARGET."""
    import numpy as np
    from joblib import cpu_count

    from pacda.io.files import check_output
    from pacda.io.samples import read_pair
    from pacda.model.choice import quick_search
    from pacda.model.fitting import adapt
    from pacda.model.storage import save

    check_output(output, filter(None, [*sources, target, given["target_labels"]]))
    quick_search(algorithm, given["settings"], select, seed, 1)  # a mistyped option is named before the files are read
    pair = read_pair(sources, target, given["label"], given["texts"], given["decimal"], given["target_labels"])
    search = quick_search(algorithm, given["settings"], select, seed, given["jobs"] or 1, pair.classes.names)
    for notice in pair.notices:
        logger.info("%s", notice)
    if hasattr(search, "n_jobs") and not given["jobs"] and len(pair.y) + len(pair.target) > _ROWS_WORTH_WORKERS:
        search.set_params(n_jobs=cpu_count())

    holdout = given["holdout"] or (0.5 if select == "bound" else 0.0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        adapted = adapt(pair, search, holdout, given["weight"], seed, given["target_shares"])
    for notice in adapted.notices:
        logger.info("%s", notice)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        logger.warning("%s", message)
    drift = np.abs(adapted.target_shares - np.bincount(pair.y) / len(pair.y)).max()
    if drift > _SUSPECT_DRIFT and not given["target_shares"] and not given["target_labels"]:
        logger.warning("the predicted class shares are far from the source's; check the model on some target labels")
    save(adapted.model, output)
    click.echo(_summary(pair, adapted, holdout) + f"\nSaved     {output}")


def _summary(pair: "Pair", adapted: "Adapted", holdout: float) -> str:
    import numpy as np

    from pacda.reporting.layout import one_line
    from pacda.reporting.searches import describe_params
    from pacda.selection.rules import RULES

    def by_class(shares: Any) -> str:
        return ", ".join(f"{name} {share:.0%}" for name, share in zip(pair.classes.names, shares, strict=True))

    search = adapted.model.estimator
    learner = type(getattr(search, "estimator", search)).__name__
    if hasattr(search, "vote_"):
        choice = f"with a vote of {search.vote_}"
    elif hasattr(search, "bound_"):
        choice = (
            f"with {describe_params(search.best_params_)}, for the lowest bound on the source ({search.bound_:.3f})"
        )
    elif hasattr(search, "cv_results_"):
        rule = RULES[search.select].description
        choice = (
            f"with {describe_params(search.best_params_)}, the best of {len(search.cv_results_['params'])} by "
            f"{search.cv}-fold {rule} (risk {search.best_risk_:.3f}, which is not the target's error)"
        )
    else:
        choice = "with the given parameters, and no search"
    several, known = len(pair.sources) > 1, pair.labelled_target
    sources = [
        ("Source", f"{table.origin}: {len(y):,} labelled rows" + f", with {weight:.0%} of the weight" * several)
        for (table, y), weight in zip(pair.sources, adapted.source_weights, strict=True)
    ]
    lines = {
        "Target": f"{pair.target.origin}: {len(pair.target):,} rows"
        + (f", and {len(known.y):,} labelled ones in {known.table.origin}" if known else ""),
        "Label": f"{pair.source.names[pair.label]}: {by_class(np.bincount(pair.y) / len(pair.y))}",
        "Features": adapted.model.encoder.describe(),
        "Held out": holdout and f"{holdout:.0%} of each domain, from the preprocessing and any prior",
        "Shift": _shift(adapted.separability),
        "Chose": f"{learner} {choice}",
        "Predicts": f"on the target: {by_class(adapted.target_shares)}",
    }
    notes = [("" if k else "How", note) for k, note in enumerate(getattr(search, "notes_", []))]
    return "\n".join(f"{title:10}{one_line(str(text))}" for title, text in [*sources, *lines.items(), *notes] if text)


def _shift(accuracy: float | None) -> str:
    if accuracy is None:
        return "too few rows to tell the domains apart"
    verdict = "little" if accuracy < 0.6 else "clear" if accuracy < 0.9 else "large"
    return f"{verdict}: a linear model tells the domains apart with balanced accuracy {accuracy:.2f} (0.5 is chance)"
