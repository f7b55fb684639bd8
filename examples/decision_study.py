"""Evidence on decisions: `audit --max-error` beside MAPIE, `audit --metric`, and `check` beside NannyML's CBPE.

    python examples/decision_study.py review|draws|estimates

Each part prints a table. pacda depends on neither library, so run it in an environment of its own:

    pip install ".[text]" mapie==1.6.0 nannyml==0.13.1 statsmodels==0.15.0

It was run with those, scikit-learn==1.9.1 and pandas==3.1.2. NannyML imports statsmodels but does not ask for it.
`review` keeps its twelve models and their predictions in build/decision_study.
"""

import argparse
import io
import os
import sys
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn.ensemble import HistGradientBoostingClassifier

import pacda
from pacda.experiment.config import task_of_config
from pacda.tasks.amazon_text import AmazonText, reviews
from pacda.tasks.store import Store, catalogue

KEPT = Path(__file__).parent.parent / "build/decision_study"
ENCODER = "intfloat/e5-small-v2"
DELTA, REVIEW_DRAWS, BANK_DRAWS, MISS, MOST_TO_FIT = 0.05, 50, 100, 5, 2000
YEAR_2008, YEAR_2009 = slice(0, 24397), slice(24397, 37633)  # as in configs/shifts.yaml


def fetched(files):
    store = Store()
    store.fetch(store.lacking(files))
    return store.present(files)


def as_frame(table):
    return pd.DataFrame({name: table.texts(at) for at, name in enumerate(table.names)})


def outputs(model, rows):
    return pd.DataFrame({"prediction": model.predict(rows), "probability": model.predict_proba(rows)[:, 1]})


def boosted(rows):
    return HistGradientBoostingClassifier(random_state=0).fit(rows.drop(columns="label"), rows.label)


def audited(model, file, truth, n, seed, metric="error", threshold=None, **options):
    """Draws a sheet and fills it in. It returns the drawn rows' positions and the audit."""
    sheet = pacda.audit(model, file, rows=n, seed=seed, metric=metric, threshold=threshold)
    sheet[sheet.attrs["label"]] = truth[drawn := sheet.row.to_numpy() - 1]
    return drawn, pacda.audit(model, file, labels=sheet, threshold=threshold, delta=DELTA, **options)


def review_predictions(pair):
    stem = KEPT / pair.replace("->", "-")
    if not (kept := stem.with_suffix(".csv")).exists():
        KEPT.mkdir(parents=True, exist_ok=True)
        paths = fetched(AmazonText(name="amazon_text").data_files(pair))
        source, target = (as_frame(reviews(each)) for each in (paths[:2], paths[2:]))
        truth = target.pop("label")
        if not (path := stem.with_suffix(".pacda")).exists():
            pacda.save(pacda.fit(source, target, label="label", text="text", encoder=ENCODER), path)
        outputs(pacda.load(path), target).assign(label=truth).to_csv(kept, index=False)
    return pd.read_csv(kept)


def learn_then_test(rank, right, drawn, max_error):
    """The rows that MAPIE accepts. To accept a row is to predict that it is right, by the rank of its confidence."""
    from mapie.risk_control import BinaryClassificationController, BinaryRisk, FWERFixedSequenceTesting

    # This is 1 − precision. With its own "precision", MAPIE's rounding often counts one error too many.
    risk = BinaryRisk(lambda right, _: right == 0, lambda _, accepted: accepted == 1, higher_is_better=False)
    settings = {
        "MAPIE, defaults": {},
        "MAPIE, 10 cuts": {"list_predict_params": np.arange(10) / 10},
        "MAPIE, in sequence": {
            "list_predict_params": np.arange(50)[::-1] / 100,
            "fwer_method": FWERFixedSequenceTesting(n_starts=2),
        },
    }
    for name, options in settings.items():
        controller = BinaryClassificationController(
            lambda rank: np.c_[1 - rank, rank], risk, max_error, 1 - DELTA, "recall", **options
        )
        with warnings.catch_warnings(action="ignore"):  # of each draw that allows no cut
            controller.calibrate(rank[drawn], right[drawn].astype(int))
        yield name, rank >= min(controller.valid_predict_params, default=np.inf)


def review_draws(pair):
    print(pair, file=sys.stderr)
    truth = (file := review_predictions(pair)).pop("label").to_numpy()
    model, right = pacda.wrap(file, prediction="prediction", probability="probability"), file.prediction == truth
    rank = ((file.probability - 0.5).abs().rank(method="min").to_numpy() - 1) / len(file)
    right, counts = right.to_numpy(), np.arange(1, len(file) + 1)
    error_above = np.cumsum(~right[np.argsort(-rank)]) / counts
    for max_error, n, draw in product((0.05, 0.1), (100, 200), range(REVIEW_DRAWS)):
        seed = AmazonText.all_pairs().index(pair) * REVIEW_DRAWS + draw
        drawn, found = audited(model, file, truth, n, seed, max_error=max_error)
        methods = {"pacda": ~found.decisions.review.to_numpy(), **dict(learn_then_test(rank, right, drawn, max_error))}
        methods["Best cut, with every label"] = rank >= 1 - counts[error_above <= max_error].max(initial=0) / len(file)
        for name, accepted in methods.items():
            is_false = np.sum(accepted & ~right) > max_error * accepted.sum()
            yield f"{max_error:.2f}, {n} labels", name, accepted.mean(), is_false


def review():
    rows = [row for pair in AmazonText.all_pairs() for row in review_draws(pair)]
    by_case = pd.DataFrame(rows, columns=["case", "Accepted (false promises)", "share", "false"])
    means = by_case.groupby(["Accepted (false promises)", "case"], sort=False).mean()
    return (means.share.map("{:.3f}".format) + means.false.map(" ({:.1%})".format)).unstack(sort=False)


def clopper_pearson(hits, tail):
    if not len(hits):
        return 1.0
    low, high = binomtest(int(hits.sum()), len(hits)).proportion_ci(1 - 2 * tail)
    return high - low


def plain_widths(flagged, truth, drawn):
    """At δ/4 a side, as pacda has it for a first sheet. The cost has two rates, which share that."""
    share, flagged, truth = flagged.mean(), flagged[drawn], truth[drawn] == 1
    alarms, misses = (clopper_pearson(wrong, DELTA / 8) for wrong in (~truth[flagged], truth[~flagged]))
    return {
        "precision": clopper_pearson(truth[flagged], DELTA / 4),
        "recall": clopper_pearson(flagged[truth], DELTA / 4),
        "cost": share * alarms + MISS * (1 - share) * misses,
    }


def bank_widths(source, target, threshold):
    file, truth = outputs(boosted(source), target.drop(columns="label")), target.label.to_numpy()
    model = pacda.wrap(file.assign(label=truth), prediction="prediction", probability="probability", cost={1: MISS})
    flagged = file.probability.to_numpy() >= (threshold or 1 / (1 + MISS))
    true = {"precision": truth[flagged].mean(), "recall": flagged[truth == 1].mean()}
    true["cost"] = np.mean((flagged != truth) * np.where(truth, MISS, 1))
    print(f"{len(file):,} rows, {truth.sum():,} positive, {flagged.sum():,} flagged", file=sys.stderr)
    for seed in range(BANK_DRAWS):
        drawn, uniform = audited(model, file, truth, 200, seed, threshold=threshold)
        for metric, plain in plain_widths(flagged, truth, drawn).items():
            suited = audited(model, file, truth, 200, seed, metric, threshold)[1]
            widths = (np.ptp(each.metrics[metric].interval) for each in (uniform, suited))
            yield metric, true[metric], plain, *widths


def draws():
    bank = pd.read_csv(*fetched([catalogue()["shifts"].files["bank-full.csv"]]), sep=None, engine="python")
    bank = pd.get_dummies(bank.drop(columns=["month", "day", "y"])).assign(label=(bank.y == "yes").astype(int))
    source = bank[YEAR_2008].sample(8000, random_state=0)
    rest, later = bank[YEAR_2008].drop(source.index), bank[YEAR_2009]
    settings = {  # `duration` is known only after the call, but it stands for a model that has more to go on
        "2008, threshold 0.5": (rest, ["duration"], 0.5),
        "2008, by cost": (rest, ["duration"], None),
        "2008→2009, by cost": (later, ["duration"], None),
        "2008 with `duration`, by cost": (rest, [], None),
    }
    rows = [
        (name, *row)
        for name, (target, dropped, threshold) in settings.items()
        for row in bank_widths(source.drop(columns=dropped), target.drop(columns=dropped), threshold)
    ]
    columns = ["Setting", "Metric", "True value", "Clopper–Pearson", "Uniform draw", "Draw for the metric"]
    return pd.DataFrame(rows, columns=columns).groupby(columns[:2], sort=False).mean()


def table_tasks():
    """The first pair of each data set of the natural shifts that has two classes and no text."""
    firsts = {}
    for row in task_of_config("shifts", {})[0].rows():
        firsts.setdefault(row.split()[0], row)
    for row in firsts.values():
        samples = pacda.load_task("shifts", row).samples
        if samples.texts or len(samples.classes.names) != 2:
            continue
        tables, names, at = (samples.sources[0], samples.target), samples.schema.names, samples.schema.label
        rows = pd.read_csv(io.StringIO(pd.concat(map(as_frame, tables)).to_csv(index=False)), low_memory=False)
        categorical = [names[k] for k in samples.categorical] + list(rows.select_dtypes(exclude="number"))
        rows[categorical] = rows[categorical].astype("str").astype("category")
        rows = rows.drop(columns=[names[k] for k in (at, *samples.dropped)])
        rows["label"] = np.concatenate([samples.classes.codes(table, at) for table in tables])
        print(row, file=sys.stderr)
        yield (part.sample(frac=1, random_state=0) for part in (rows[: len(tables[0])], rows[len(tables[0]) :]))


def cbpe(reference, batch):
    os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"
    from nannyml import CBPE

    metrics = ["accuracy", "precision", "recall"]
    columns = {"y_pred": "prediction", "y_pred_proba": "probability", "y_true": "label"}
    estimator = CBPE(metrics=metrics, problem_type="classification_binary", chunk_number=1, **columns)
    with warnings.catch_warnings(action="ignore"):  # of there being one chunk
        found = estimator.fit(reference).estimate(batch).filter(period="analysis").to_df()
    accuracy, precision, recall = (found[metric, "value"].item() for metric in metrics)
    return 1 - accuracy, precision, recall


def measured(predicted, truth):
    return np.mean(predicted != truth), truth[predicted == 1].mean(), predicted[truth == 1].mean()


def misses(model, reference, batch):
    """Each method's miss of the error, the precision and the recall, where all methods have that figure."""
    rows = batch.drop(columns="label")
    known = outputs(model, reference.drop(columns="label")).assign(label=reference.label.to_numpy())
    given, found = outputs(model, rows), pacda.check(model, rows, positive=1)
    estimates = {
        "`check`": (found.estimated_error, found.estimated_precision, found.estimated_recall),
        "CBPE": cbpe(known.copy(), given.copy()),
        "The reference's own": measured(known.prediction, known.label),
    }
    table = pd.DataFrame(estimates, ["error", "precision", "recall"], dtype=float)
    return table.sub(np.array(measured(given.prediction, batch.label.reset_index(drop=True))), axis=0).abs().dropna()


def estimates():
    found = {"Wrapped boosting, shifted": [], "Wrapped boosting, no shift": [], "`pacda.fit`, shifted": []}
    for source, target in table_tasks():
        half = len(source) // 2
        train, reference, unshifted = source[:half], source[half::2], source[half + 1 :: 2]
        wrapped, few = pacda.wrap(boosted(train), reference, label="label"), target[:MOST_TO_FIT]
        own = pacda.fit(train[:MOST_TO_FIT], few.drop(columns="label"), label="label", jobs=1)
        cases = (wrapped, target), (wrapped, unshifted), (own, few)
        for tables, (model, batch) in zip(found.values(), cases, strict=True):
            tables.append(misses(model, reference, batch))
    found = pd.concat({name: pd.concat(tables) for name, tables in found.items()}, names=["Mean miss", "Metric"])
    groups = found.groupby(level=[0, 1], sort=False)
    return groups.size().astype(str).to_frame("Tasks").join(groups.mean())


if __name__ == "__main__":
    parts = {"review": review, "draws": draws, "estimates": estimates}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    warnings.simplefilter("ignore", pacda.AdaptationWarning)
    print(parts[parser.parse_args().part]().reset_index().to_markdown(index=False, floatfmt=".3f"))
