"""Seeded tables with the faults of real ones, and a quick way to fit them."""

import warnings

import numpy as np
import pandas as pd

import pacda
from pacda import AdaptationWarning

LINEAR = {"curved": False, "trees": False}
QUICK = {"algorithm": "PBGD3", "params": {"omega": 10, "solver": "converged"}}


def fit(source, target, **options):
    """The model of `pacda.fit`, from a target without its labels. Its warnings are in `notes_`."""
    with warnings.catch_warnings(action="ignore", category=AdaptationWarning):
        return pacda.fit(source, target.drop(columns="label", errors="ignore"), label="label", **options)


def said(model):
    return "\n".join(model.notes_)


def source_only_error(model, rows):
    return np.mean(model.classes_[model.baseline.predict(model.transform(rows))] != rows.label)


def people(n, seed):
    """Height decides the label, so a height on the wrong scale ruins the fit."""
    random = np.random.default_rng(seed)
    height, noise = random.normal(1.7, 0.1, n).round(3), random.standard_normal(n).round(2)
    label = np.where(height + random.normal(0, 0.02, n) > 1.7, "yes", "no")
    return pd.DataFrame({"height": height, "noise": noise, "label": label})


def orders(n, seed, start="2021-01-01", days=300):
    """Every kind of column. The label depends on the amount, the plan, the weekend, the wait and the note."""
    random = np.random.default_rng(seed)
    day = pd.Timestamp(start) + pd.to_timedelta(random.integers(0, days * 24, n), "h")
    amount, plan = random.standard_normal(n).round(3), random.choice(["basic", "plus", "family"], n)
    minutes, angry = random.integers(1, 3000, n), random.random(n) < 0.3
    risk = amount + (plan == "basic") + 2 * (day.day_of_week > 4) + minutes / 3000 + 3 * angry
    return pd.DataFrame(
        {
            "amount": np.where(random.random(n) < 0.05, np.nan, amount),
            "items": pd.array(np.where(random.random(n) < 0.1, None, random.poisson(4, n)), "Int64"),
            "plan": plan,
            "gift": random.random(n) < 0.5,
            "day": day,
            "wait": pd.to_timedelta(minutes, "min"),
            "note": [
                " ".join([*random.choice(["box", "came", "today", "blue"], 2), *["awful"] * k]) for k in angry.tolist()
            ],
            "label": np.where(risk + random.normal(0, 0.3, n) > 2.2, "yes", "no"),
        }
    )


def measurements(seed, n=300, shares=(0.5, 0.5), offset=0.0):
    random = np.random.default_rng(seed)
    y = random.choice(len(shares), n, p=shares)
    return pd.DataFrame(random.normal(0.9 * y[:, None] + offset, 1, (n, 4)), columns=list("abcd")).assign(label=y)


def filled(sheet, target):
    return sheet.assign(label=target.label.to_numpy()[sheet.row - 1])


def vendor(n, seed, shift=0.0):
    """Rows with a rare class, and someone's calibrated predictions of it."""
    random = np.random.default_rng(seed)
    x, z = random.normal([[shift], [0]], 1, (2, n)).round(4)
    risk = (1 / (1 + np.exp(3.5 - 2 * x))).round(6)
    said, label = (np.where(risk >= cut, "yes", "no") for cut in (0.5, random.random(n)))
    region = random.choice(["North", "South"], n)
    return pd.DataFrame({"x": x, "z": z, "region": region, "said": said, "risk": risk, "label": label})
