"""A run into a folder that holds another experiment."""

import itertools
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest
from runs import once, only

from pacda.cli import main
from pacda.experiment.config import Algorithm, AlgorithmEntry

FOLDER = Path("results/moons")
SMALL = ["--set=task.n_samples=20", "--set=task.n_test=50", "--set=repeats=1", "--set=task.angles=[10, 20]"]


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.json")}


@pytest.fixture
def run(pacda):
    """It has run once."""

    def run(*flags, status=0):
        return pacda("run", "moons", *SMALL, only(once("fine"), once("flaky")), *flags, status=status)

    run()
    return run


@pytest.mark.parametrize(
    ("change", "count"), [("task.angles=10", 2), ("task.noise=0.3", 4), ("algorithms.fine.params.tag=1", 2)]
)
def test_a_displaced_experiment_is_announced_kept_whole_and_restored(pacda, table, run, change, count):
    before, printed, kept = files(FOLDER), table(), FOLDER / ".replaced/1"
    assert f"displaces {count} of the 4 records" in run(f"--set={change}", "--dry-run").stdout
    assert (files(FOLDER), kept.parent.exists()) == (before, False)
    said = run(f"--set={change}").stderr
    assert said.index("displaces") < said.index("work units") < said.index(f"pacda restore {kept.as_posix()}")
    assert (files(kept), table(kept)) == (before, printed)
    after = files(FOLDER)
    pacda("restore", kept)
    assert (files(FOLDER), files(kept), files(FOLDER / ".replaced/2")) == (before, before, after)


def test_repeated_displacements_lose_nothing(run):
    history = []
    for seed in (1, 0, 1):
        history.append(files(FOLDER))
        run(f"--set=seed={seed}")
    assert [files(path) for path in sorted(FOLDER.glob(".replaced/*"))] == history


def test_a_larger_table_displaces_nothing(run):
    assert "displaces" not in run("--set=repeats=2", "--set=task.angles=[10, 20, 30]").stderr
    assert not (FOLDER / ".replaced").exists()


def test_a_record_of_a_newer_format_is_not_overwritten(run):
    path = FOLDER / "10.fine.0.json"
    path.write_text(newer := path.read_text("utf-8").replace('"version": ', '"version": 9'), "utf-8")
    run()
    assert (FOLDER / ".replaced/1" / path.name).read_text("utf-8") == newer


def test_only_a_displaced_experiment_can_be_restored(pacda, run):
    assert "not a displaced experiment" in pacda("restore", FOLDER, status=2).stderr


@pytest.mark.slow
def test_a_stop_at_any_step_loses_nothing(run, monkeypatch):
    before = files(FOLDER)
    shutil.copytree(FOLDER, "saved")

    def stopping(step):
        def stop_or_step(*arguments, **options):
            if next(steps_left) <= 0:  # so no cleaning up happens either, as after kill -9
                raise KeyboardInterrupt
            return step(*arguments, **options)

        return stop_or_step

    for n_steps in range(21):
        shutil.rmtree(FOLDER)
        shutil.copytree("saved", FOLDER)
        steps_left = itertools.count(n_steps, -1)
        with monkeypatch.context() as patch:
            for name in ("replace", "rename", "unlink"):
                patch.setattr(os, name, stopping(getattr(os, name)))
            run("--set=seed=1", status=130)
        assert before in (files(FOLDER), files(FOLDER / ".replaced/1"))
        run("--set=seed=1")
        assert files(FOLDER / ".replaced/1") == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("typed", "flags", "status"), [(b"n\n", [], 1), (b"y\n", [], 0), (b"n\n", ["--yes"], 0)])
def test_a_terminal_is_asked_first(run, typed, flags, status):
    before, (keyboard, terminal) = files(FOLDER), os.openpty()
    os.write(keyboard, typed)
    with os.fdopen(keyboard, "wb"), os.fdopen(terminal) as stdin, os.fdopen(os.dup(terminal), "w") as stderr:  # noqa: SIM117
        with mock.patch.multiple(sys, stdin=stdin, stderr=stderr), pytest.raises(SystemExit) as stopped:
            main(["run", "moons", *SMALL, only("sklearn.svm.SVC"), "--jobs=1", *flags])
    assert (stopped.value.code, files(FOLDER) == before) == (status, bool(status))


def test_records_from_before_a_key_was_added_are_recognised(run, monkeypatch):
    shutil.rmtree(FOLDER)
    with monkeypatch.context() as patch:
        keys = [key for key in AlgorithmEntry.model_fields if key not in ("bound", "labels")]
        patch.setattr(Algorithm, "as_config", lambda self: {key: getattr(self, key) for key in keys})
        run()
    before = files(FOLDER)
    assert "displaces" not in run().stderr
    assert files(FOLDER) == before
    assert "displaces 2 of" in run("--dry-run", "--set=algorithms.fine.folds=3").stdout
    assert "displaces 4 of" in run("--dry-run", "--set=task.noise=0.3").stdout
