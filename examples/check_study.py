"""How well `pacda check` does on the natural shifts and the raw reviews. It makes the figures of docs/check.md.

python examples/check_study.py [--encoder NAME]
"""

import argparse
import time
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

import pacda
from pacda.encoding.features import Category
from pacda.encoding.numbers import Number
from pacda.experiment.config import task_of_config
from pacda.io.table import text_column

HELD_OUT, HALF, LARGE_MISS = 0.2, 1500, 0.1
HARMLESS, HARMFUL = 0.03, 0.1
ESTIMATES = ["`check`", "Source's error", "ATC", "Confidence"]
FAULTS = {
    "A unit, times 1,000": (Number, lambda table, at: 1000 * table.numbers(at)),
    "A unit, times 2.2": (Number, lambda table, at: 2.2 * table.numbers(at)),
    "An emptied column": (object, lambda table, at: text_column([""] * len(table))),
    "Unseen categories": (Category, lambda table, at: text_column(f"new {cell}" for cell in table.texts(at))),
}


def fit(samples, source, target, **options):
    names = samples.schema.names
    roles = {"text": samples.texts, "drop": samples.dropped, "categorical": samples.categorical}
    options |= {role: [names[at] for at in positions] for role, positions in roles.items()}
    return pacda.fit(source, target, label=names[samples.schema.label], jobs=1, **options)


def shifted(samples, random, **options):
    """The model, and its true and estimated errors. ATC needs source rows that the model has not seen."""
    source, target = samples.sources[0], samples.target
    held_out, kept = map(source.take, np.split(random.permutation(len(source)), [int(HELD_OUT * len(source))]))
    model = fit(samples, kept, target, **options)
    found, confidence = pacda.check(model, target), model.predict_proba(target).max(axis=1)
    threshold = np.quantile(model.predict_proba(held_out).max(axis=1), 1 - model.score(held_out))
    estimates = found.estimated_error, found.source_error, np.mean(confidence < threshold), 1 - confidence.mean()
    row = {"True error": 1 - model.score(target), **dict(zip(ESTIMATES, estimates, strict=True))}
    return model, row | {"Verdict": found.verdict}


def halves(samples, random):
    """With no shift: fitted on random rows of the source, and checked on as many others."""
    source = samples.sources[0]
    one, other = (source.take(rows[:HALF]) for rows in np.array_split(random.permutation(len(source)), 2))
    found = pacda.check(model := fit(samples, one, other), other)
    return {"ok": found.verdict == "ok", "miss": abs(found.estimated_error - 1 + model.score(other))}


def faults(model, target, random):
    """Each fault, in a random column of some of the target's rows, on top of the natural shift."""
    batch = target.take(random.permutation(len(target))[:HALF])
    at = model.encoder.schema.match(batch)
    for fault, (kind, damage) in FAULTS.items():
        suited = [each.position for each in model.encoder.features if isinstance(each, kind)]
        if kind is Number:  # zeros have no unit
            suited = [own for own in suited if np.nan_to_num(batch.numbers(at[own])).any()]
        if suited:
            own, columns = random.choice(suited), list(batch.columns)
            columns[at[own]] = damage(batch, at[own])
            found = pacda.check(model, replace(batch, columns=columns, whole=None))
            first = found.columns[0].name == model.encoder.schema.names[own]
            is_harmful = model.score(batch) - model.score(replace(batch, columns=columns, whole=None)) > HARMLESS
            counts = {"Column first": first, "Not `ok`": (is_flagged := found.verdict != "ok"), "Harmful": is_harmful}
            yield {"Fault": fault, "Tasks": 1, **counts, "Harmful and not `ok`": is_harmful and is_flagged}


def tasks(config):
    for row in task_of_config(config, {})[0].rows():
        yield row.replace("->", "→"), pacda.load_task(config, row).samples, np.random.default_rng(list(row.encode()))


def misses(errors):
    by_task = errors[ESTIMATES].sub(errors["True error"], axis=0).abs()
    found = by_task.groupby(errors["Tasks"], sort=False).agg("mean")
    found.index = [f"{np.sum(errors['Tasks'] == name)} {name}" for name in found.index]
    return found.rename_axis("Mean absolute miss").to_markdown(floatfmt=".3f")


def words():
    errors, split, broken = {}, {}, []
    for config, group in (("shifts", "natural shifts"), ("amazon_text", "review pairs")):
        for row, samples, random in tasks(config):
            model, errors[row] = shifted(samples, random)
            errors[row]["Tasks"] = group
            print(row, errors[row], flush=True)
            if (source := row.partition("→")[0]) not in split:
                split[source] = halves(samples, random)
            broken += [] if samples.texts else faults(model, samples.target, random)
    errors, split = (pd.DataFrame.from_dict(each, orient="index") for each in (errors, split))
    excess = errors["True error"] - errors["`check`"]
    large = errors.loc[excess.abs() > LARGE_MISS].drop(columns="Tasks")
    rise, is_ok = errors["True error"] - errors["Source's error"], errors["Verdict"] == "ok"
    harmless, harmful = is_ok[rise <= HARMLESS], is_ok[rise > HARMFUL]
    by_verdict = errors.assign(miss=excess.abs()).groupby("Verdict")
    verdicts = by_verdict.agg(
        Tasks=("miss", "size"), **{"Mean true error": ("True error", "mean"), "Mean miss": ("miss", "mean")}
    )
    return [
        misses(errors),
        f"The misses of more than {LARGE_MISS:.2f}:",
        large.rename_axis("Task").to_markdown(floatfmt=".3f"),
        f"Of the {len(harmless)} tasks whose error is at most {HARMLESS} above the source's, {harmless.sum()} are "
        f"`ok`. Of the {len(harmful)} that are over {HARMFUL:.2f} above it,\n{np.sum(~harmful)} are not. "
        f"Of {len(split)} pairs of random halves, {split['ok'].sum()} are `ok`, "
        f"and the estimate misses by {split['miss'].mean():.3f} on average.\nThe verdicts on all the shifts and pairs:",
        verdicts.reindex(["ok", "doubtful", "unsafe"]).to_markdown(floatfmt=("", ".0f", ".3f", ".3f")),
        "With one column broken on purpose:",
        pd.DataFrame(broken).groupby("Fault", sort=False).sum().to_markdown(),
    ]


def encoded(encoder):
    errors = {}
    for row, samples, random in tasks("amazon_text"):
        errors[row] = shifted(samples, random, encoder=encoder)[1]
        print(row, errors[row], flush=True)
    return [misses(pd.DataFrame.from_dict(errors, orient="index").assign(Tasks=f"review pairs, with `{encoder}`"))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", help="Run only the review pairs, with this encoder.")
    given = parser.parse_args()
    warnings.simplefilter("ignore", pacda.AdaptationWarning)
    blocks = encoded(given.encoder) if given.encoder else words()
    print("\n\n".join([*blocks, f"This took {time.process_time():.0f} s of processor time."]))
