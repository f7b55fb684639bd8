"""The time of `pacda.update` with a sheet of 100 labels, against that of fitting again with them, in one process."""

import time
import warnings

import numpy as np
import pandas as pd
from common import data_paths, machine, verdict
from threadpoolctl import threadpool_limits

import pacda

warnings.simplefilter("ignore", pacda.AdaptationWarning)


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


threadpool_limits(1)  # idle threads spin, which would double an update's processor time
[path] = data_paths("shifts", ["bank-full.csv"])
rows = pd.read_csv(path, sep=None, engine="python").drop(columns=["duration", "month", "day"])
parts = [rows.iloc[each].sample(2000, random_state=0) for each in np.array_split(np.arange(len(rows)), 20)]
source = pd.concat(parts[:2])
model, updates, fits = pacda.fit(source, parts[2].drop(columns="y"), label="y"), [], []
for number, part in enumerate(parts[2:]):
    sheet = pacda.audit(model, batch := part.drop(columns="y"), rows=100)
    sheet["y"] = part.y.to_numpy()[sheet.row - 1]
    model, seconds = timed(pacda.update, model, batch, sheet)
    updates.append(seconds)
    if number % 3 == 1:
        fits.append(timed(pacda.fit, source, batch, label="y", target_labels=sheet)[1])

ratio = np.median(fits) / np.median(updates)
print(machine())
print(f"Fitting again: {np.median(fits):.2f} s. Updating: {np.median(updates):.3f} s, the median of {len(updates)}.")
print(f"Updates 2 to 4: {np.mean(updates[1:4]):.3f} s. The last three: {np.mean(updates[-3:]):.3f} s.")
print(f"An update is {ratio:.0f} times as fast {verdict(ratio > 20, 'over 20')}")
