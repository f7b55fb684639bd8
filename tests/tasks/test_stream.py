"""The task `stream`: how it cuts a file, what each column may see, and that its updates are a user's."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pacda as api
from pacda.core.errors import UserError
from pacda.experiment.config import load_config, task_seed
from pacda.reporting.figures.results import draw_curve
from pacda.reporting.request import one_table
from pacda.reporting.table import View

SIZE, N_LABELS = 60, 20
TASK = {"name": "stream", "file": "s.csv", "label": "y", "batches": 5, "source_batches": 2, "labels_per_batch": 20}
LOGISTIC = "sklearn.linear_model.LogisticRegression"
MODES = "frozen", "refit", "update"


@pytest.fixture(autouse=True)
def rows(isolated):
    """Five batches. `shop` is constant in the first three, and then says much about the label."""
    random, n = np.random.default_rng(0), 5 * SIZE
    x, z = random.normal(size=(2, n)).round(4)
    shop = np.where((np.arange(n) >= 3 * SIZE) & (random.random(n) < 0.5), "new", "old")
    y = np.where(x + 3 * (shop == "new") + 0.5 * random.normal(size=n) > 0, "yes", "no")
    frame = pd.DataFrame({"id": range(n), "x": x, "z": z, "shop": shop, "y": y})
    frame.to_csv("s.csv", index=False)
    return frame


def run(pacda, task=TASK, modes=MODES, status=0, **entry):
    columns = [{"name": LOGISTIC, "label": mode, "stream": mode, **entry} for mode in modes]
    Path("e.yaml").write_text(json.dumps({"task": task, "algorithms": columns}))
    return pacda("run", "e.yaml", status=status)


def scored():
    return api.load_results("results", per_row=True).set_index(["task", "algorithm"]).sort_index()


def drawn(task=TASK):
    """The positions in the file of the source's rows, and of each later batch's."""
    stream = next(iter(api.load_task(task).values())).stream.stream
    return [table.lines - 2 for table in (stream.source, *stream.batches)]


def test_each_later_batch_is_a_row_and_every_column_is_scored_on_the_same_rows(pacda, rows):
    assert "5 work units" in run(pacda).stderr  # one fit for all of the frozen column, one for the updated, and 3 more
    source, *batches = drawn()
    assert sorted(source) == list(range(2 * SIZE))
    found = scored()
    for number, batch in enumerate(batches, 3):
        assert sorted(batch) == list(range((number - 1) * SIZE, number * SIZE))
        for mode in MODES:
            assert found.loc[f"batch {number}", mode].label.tolist() == (rows.y[batch[N_LABELS:]] == "yes").tolist()
    errors = api.load_results("results").groupby("algorithm").error.mean()
    assert max(errors["update"], errors["refit"]) < errors["frozen"]


@pytest.mark.slow
@pytest.mark.parametrize("entry", [{}, {"grid": {"C": [0.01, 1]}, "folds": 2}])
def test_no_column_sees_a_later_batch_or_a_scored_label(pacda, rows, entry):
    run(pacda, **entry)
    before, (_, *batches) = scored(), drawn()
    hidden = np.concatenate([batch[N_LABELS:] for batch in batches])
    for changed, cells in ((hidden, {}), (batches[2], {"x": 1000.0, "z": np.nan, "shop": "other"})):
        rows.loc[changed, "y"] = np.where(rows.y[changed] == "yes", "no", "yes")
        rows.loc[changed, list(cells)] = list(cells.values())
        rows.to_csv("s.csv", index=False)
        result = run(pacda, **entry)
        same = ["batch 3", "batch 4"] if cells else ["batch 3", "batch 4", "batch 5"]
        after = scored()
        pd.testing.assert_frame_equal(*(each.loc[same, ["prediction", "score"]] for each in (before, after)))
        assert (after.label != before.label).any()
        assert cells or " 0 work units to run" in result.stderr  # the workers' inputs are the very same
    assert not after.loc["batch 5"].score.equals(before.loc["batch 5"].score)


def test_a_worker_gets_only_the_labels_that_are_handed_out():
    stream = api.load_task(TASK, "batch 3").stream.stream
    for batch in stream.batches:
        assert np.isnan(batch.columns[-1]).tolist() == [False] * N_LABELS + [True] * (SIZE - N_LABELS)
        assert batch.raw_lines is None


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pacda.core.errors.AdaptationWarning")
def test_the_columns_give_what_fit_and_update_give_a_user(pacda, rows):
    source, *batches = drawn()
    rows.loc[batches[1][:3], ["x", "z", "shop", "y"]] = rows.loc[source[:3], ["x", "z", "shop", "y"]].to_numpy()
    rows.to_csv("s.csv", index=False)  # `update` leaves out such copies of the source's rows
    run(pacda, name="AutoAdapt")
    found, options = scored(), {"label": "y", "seed": task_seed(0, load_config("e.yaml").task, "batch 3", 0)}
    frozen = updated = api.fit(rows.loc[source], rows.loc[batches[0]].drop(columns="y"), **options)
    for number, batch in enumerate(batches, 3):
        unlabelled, labels = rows.loc[batch].drop(columns="y"), rows.loc[batch[:N_LABELS]]
        updated = api.update(updated, unlabelled, labels)
        refitted = api.fit(rows.loc[source], unlabelled, target_labels=labels, **options)
        for mode, model in zip(MODES, (frozen, refitted, updated), strict=True):
            ours, rest = found.loc[f"batch {number}", mode], unlabelled[N_LABELS:]
            assert ours.prediction.tolist() == (model.predict(rest) == "yes").tolist()
            np.testing.assert_allclose(ours.score, model.decision_function(rest), rtol=1e-3, atol=1e-4)
    assert updated.encoder.constants
    assert updated.history[1].n_labels == N_LABELS - 3


def test_a_batch_that_comes_twice_leaves_the_model_as_it_is(pacda, rows):
    rows[4 * SIZE :] = rows[3 * SIZE : 4 * SIZE].to_numpy()
    rows.to_csv("s.csv", index=False)
    run(pacda, modes=["update"])
    record = json.loads(next(Path("results/e").glob("batch_5*.json")).read_text())
    assert "Batch 3 after the source gave no update" in record["notes"][0]


def test_one_class_against_the_rest_in_a_few_random_rows(pacda, rows):
    rows.assign(y=np.digitize(rows.x, [-0.5, 0.5])).to_csv("s.csv", index=False)
    run(pacda, TASK | {"positive": 0, "max_rows": 40})
    results = api.load_results("results")
    assert set(results.n_scored) == {40 - N_LABELS}
    assert results.error.max() <= 0.25


@pytest.mark.parametrize(
    "spelled", [str, lambda day: f"2021-01-{day + 10}", lambda day: f"1/{day + 10}/2021 9:30"], ids=["n", "iso", "us"]
)
@pytest.mark.parametrize("batches", [None, 4])
def test_equal_times_stay_in_one_batch(rows, spelled, batches):
    days = np.random.default_rng(0).permutation(np.repeat(range(6), [200, 20, 5, 5, 40, 30]))
    rows.assign(when=list(map(spelled, days))).to_csv("s.csv", index=False)
    task = {"name": "stream", "file": "s.csv", "label": "y", "time": "when", "batches": batches}
    found = drawn(task)
    assert sorted(np.concatenate(found)) == list(range(len(rows)))
    times = [sorted(set(days[each])) for each in found]
    assert np.concatenate(times).tolist() == list(range(6))  # in order, and none in two batches
    assert len(times) == (batches or 6)
    assert all(times)
    assert not any("when" in name for name in api.load_task(task, "batch 2").problem.feature_info.names)


@pytest.mark.parametrize(
    ("usual", "odd", "message"),
    [
        ("2021-01-31", "soon", "line 9, column 'when': every row needs a time, and 'soon' is no date"),
        ("2021-01-31", "", "line 9, column 'when': every row needs a time"),
        ("7", "", "line 9, column 'when': every row needs a time, and '' is no number"),
        ("7", "soon", "line 9, column 'when': 'soon' is not a number"),
        ("01/02/2021", "02/01/2021", "line 2, column 'when': '01/02/2021' could have its day or its month first"),
        ("7", "8", "only 2 different times, too few for 5 batches"),
    ],
)
def test_an_unreadable_time_is_named_with_its_line(rows, usual, odd, message):
    rows.assign(when=np.where(rows.id == 7, odd, usual)).to_csv("s.csv", index=False)
    with pytest.raises(UserError, match=message):
        api.load_task(TASK, time="when")


@pytest.mark.parametrize(
    ("task", "entry", "message"),
    [
        (TASK | {"source_batches": 5}, {}, "leaves none of the 5 batches"),
        (TASK | {"labels_per_batch": SIZE}, {}, "s.csv, batch 3: labels_per_batch must leave some of its 60 rows"),
        (TASK | {"labels_per_batch": 0}, {}, "or a stream's `labels_per_batch`"),
        (TASK | {"resample": 0.5}, {}, "a stream takes no `resample`"),
        ({"name": "suite", "tasks": [TASK], "target_labels": 5}, {}, "a stream takes no `target_labels`"),
        (TASK, {"labels": "source"}, "with `stream: update`, this is both"),
        (TASK, {"select": "oracle", "grid": {"C": [1, 2]}}, "it needs `stream: refit`"),
        ("moons", {}, "this is for the task `stream`"),
    ],
)
def test_mistakes_in_a_stream_are_named(pacda, task, entry, message):
    assert message in " ".join(run(pacda, task, ["update"], status=2, **entry).stderr.split())


@pytest.mark.slow
def test_the_curve_has_a_panel_for_each_stream_of_a_suite(pacda):
    suite = {"name": "suite", "tasks": [TASK | {"title": "shop"}, TASK | {"title": "plain", "drop": "z"}]}
    assert "4 work units" in run(pacda, suite, ["frozen", "update"]).stderr
    figure = draw_curve(one_table([Path("results/e")], View()))
    assert [axes.get_title() for axes in figure.axes] == ["shop", "plain"]
    assert [each.lines[0].get_xdata().tolist() for each in figure.axes[0].containers] == [[3, 4, 5]] * 2
