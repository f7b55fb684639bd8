"""The faults that docs/cluster.md lists: signals, dead workers, full disks, damaged files and rival runs."""

import errno
import itertools
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest
from runs import PATIENCE, background, cached, fits, is_gone, meanwhile, moody, once, only, sleepers, until
from samples import records

from pacda.experiment.folder import locked
from pacda.experiment.units import Cache
from pacda.io.files import read_lines, replacing
from pacda.selection.validation import Validation

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")


def run(config, *arguments):
    return background("pacda", "run", config, *arguments, log="log")


def assert_resumes(pacda, table, config, *arguments):
    """The next run keeps the finished units, computes the others, and gives what an undisturbed one does."""
    finished = cached()
    stderr = pacda("run", config, *arguments).stderr
    assert finished.items() <= cached().items()
    assert f": {len(cached()) - len(finished)} work units to run" in stderr
    assert not list(Path("results").rglob("*.part"))
    pacda("run", config, *arguments, "--out", "undisturbed")
    assert (table(), records("results/own")) == (table("undisturbed"), records("undisturbed/own"))


@pytest.mark.parametrize(
    ("stop", "backend", "jobs"),
    [("ctrl-c", "loky", 1), ("ctrl-c", "loky", 2), ("ctrl-c", "dask", 1), ("kill", "loky", 2), ("kill", "dask", 1)],
)
@pytest.mark.slow
def test_a_stopped_run_leaves_no_worker_and_is_resumed(pacda, table, config, stop, backend, jobs):
    columns = only(moody("fine"), moody("sleeps"))
    with run(config, columns, f"--backend={backend}", f"--jobs={jobs}") as process:
        until(lambda: len(sleepers()) == jobs, process)
        children = psutil.Process(process.pid).children(recursive=True)
        sockets = [each for member in [psutil.Process(process.pid), *children] for each in member.net_connections()]
        assert {each.laddr.ip for each in sockets} == ({"127.0.0.1"} if backend == "dask" else set())
        if stop == "kill":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGINT)
        assert process.wait(PATIENCE) == (-signal.SIGKILL if stop == "kill" else 130)
        until(lambda: all(map(is_gone, children)))
    assert "Traceback" not in process.log.read_text()
    assert len(cached()) >= 2
    Path("awake").touch()
    assert_resumes(pacda, table, config, columns)


@pytest.mark.slow
def test_ctrl_c_while_workers_start_is_quiet(config):
    with run(config, only(once("sleeps")), "--jobs=2") as process:
        parent = psutil.Process(process.pid)
        until(lambda: any("LokyProcess" in " ".join(child.cmdline()) for child in parent.children()), process)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(PATIENCE) == 130
    assert "Traceback" not in process.log.read_text()


@pytest.mark.slow
def test_a_unit_that_kills_its_workers_fails_alone(pacda, table, config):
    Path("fits").touch()
    with meanwhile(lambda: until(Path("results/own/source-target.dies.0.json").exists)):
        result = pacda("run", config, only(once("sleeps"), once("dies")), "--jobs", 2, status=1)
    assert "Failed: dies on source->target: its worker died 3 times (EXIT(1))" in result.stderr
    assert sorted(fits()) == ["dies"] * 3 + ["sleeps"]
    assert list(table()["own"]["average"]) == ["sleeps"]


@pytest.mark.parametrize(("backend", "jobs"), [("loky", 2), ("dask", 1)])
@pytest.mark.slow
def test_a_killed_worker_is_replaced_and_its_unit_retried(pacda, table, config, backend, jobs):
    def kill_the_sleeper():
        worker = psutil.Process(until(sleepers)[0])
        worker.kill()
        until(lambda: is_gone(worker))

    Path("fits").touch()
    with mock.patch.dict(os.environ), meanwhile(kill_the_sleeper):  # Dask's nannies set variables in their own process
        result = pacda("run", config, only(once("sleeps")), "--backend", backend, "--jobs", jobs)
    assert (result.stderr.count("a worker died"), fits()) == (1, ["sleeps"] * 2)
    assert_resumes(pacda, table, config, only(once("sleeps")))


def test_an_algorithm_that_exits_stops_no_other(pacda, table, config):
    assert "Failed: exits" in pacda("run", config, only(once("exits"), once("fine")), status=1).stderr
    assert list(table()["own"]["average"]) == ["fine"]


@pytest.mark.parametrize("n_files", [0, 1, 3, 5])  # full at the cache's folder, the plan, a unit and a record
def test_a_full_disk_is_named_and_leaves_nothing_half_written(pacda, table, config, monkeypatch, n_files):
    written = itertools.count()

    def fill_up(descriptor):
        if next(written) >= n_files:
            os.ftruncate(descriptor, 1)
            raise OSError(errno.ENOSPC, "No space left on device")

    columns = only(moody("fine"), moody("flaky"))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        assert "cannot write to results: No space left on device" in pacda("run", config, columns, status=2).stderr
    assert not list(Path("results").rglob("*.part"))
    assert len(cached()) == max(n_files - 2, 0)
    assert_resumes(pacda, table, config, columns)


def test_files_that_a_killed_run_was_writing_are_removed(pacda, table, config):
    for folder in (Path("results/own"), Path("results/.cache")):
        folder.mkdir(parents=True)
        (folder / ".0123abcd.part").write_text("half")
    assert_resumes(pacda, table, config, only(once("fine")))


def test_any_command_removes_what_a_killed_one_was_writing_but_not_a_live_ones_file(pacda, config):
    dead, own = Path(f".{'0' * 32}.part"), Path(".notes.part")
    command = ["fit", "source.svm", "target.svm", "--algorithm=PBGD3", "--set=omega=1", "-o", "m"]
    for path in (dead, own):
        path.write_text("half")
    pacda(*command)
    assert (dead.exists(), own.exists()) == (False, True)
    with replacing(Path("other")) as live, live.open("w") as file:
        file.write("whole")
        file.flush()
        pacda(*command)
        file.close()
    assert Path("other").read_text() == "whole"


def test_a_file_that_another_run_is_writing_is_not_removed(monkeypatch):
    def finish_writing(seconds):
        Path(".live.part").rename("whole")
        other_run.submit(writer.__exit__, None, None, None).result()

    writer = locked(Path(".lock"))
    with ThreadPoolExecutor(1) as other_run:
        other_run.submit(writer.__enter__).result()
        Path(".live.part").touch()
        monkeypatch.setattr("time.sleep", finish_writing)
        Cache(Path()).prepare()
    assert Path("whole").exists()


def rewrite(path, **changes):
    with np.load(path) as stored:
        arrays = dict(stored)
    np.savez(path, **arrays | {name: change(arrays[name]) for name, change in changes.items()})


DAMAGE = {
    "empty": lambda path, other: path.write_bytes(b""),
    "truncated": lambda path, other: path.write_bytes(path.read_bytes()[:-30]),
    "other arrays": lambda path, other: np.savez(path, weights=np.ones(3)),
    "other predictions": lambda path, other: rewrite(path, predictions=lambda labels: 1 - labels),
    "another unit's": lambda path, other: shutil.copy(other, path),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_alone_is_recomputed(pacda, config, damage):
    pacda("run", config, only(moody("fine")))
    expected = records("results/own")
    for path, other in itertools.pairwise([*cached(), next(iter(cached()))]):
        DAMAGE[damage](path, other)
        before = cached()
        pacda("run", config, only(moody("fine")))
        assert [entry for entry, stamp in cached().items() if stamp != before[entry]] == [path]
        assert records("results/own") == expected


def test_no_flipped_bit_changes_what_the_cache_gives():
    cache, path = Cache(Path()), Path("key.npz")
    saved = Validation(*(np.zeros(1) for _ in Validation._fields))
    assert cache.save("key", saved)
    assert repr(cache.load("key")) == repr(saved)
    whole, given = path.read_bytes(), set()
    for position, bit in zip(range(len(whole) - 1, -1, -7), itertools.cycle((1, 128))):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ bit]) + whole[position + 1 :])
        given.add(repr(cache.load("key")))
    assert given == {"None"}


def test_a_damaged_record_or_plan_is_rewritten(pacda, table, config):
    pacda("run", config, only(once("fine")))
    for path in Path("results/own").iterdir():
        path.write_text("{")
    assert_resumes(pacda, table, config, only(once("fine")))


@pytest.mark.parametrize(("second", "n_units"), [("sleeps", 0), ("flaky", 1)], ids=["same config", "another config"])
@pytest.mark.slow
def test_a_second_run_on_a_folder_waits_for_the_first(pacda, table, config, monkeypatch, second, n_units):
    columns = only(once("fine"), once(second))
    with run(config, only(once("fine"), once("sleeps")), "--jobs=1") as first:
        until(sleepers, first)
        monkeypatch.setattr("pacda.experiment.folder.logger.info", lambda *notice: Path("awake").touch())
        assert f": {n_units} work units to run" in pacda("run", config, columns).stderr
        assert first.wait(PATIENCE) == 0
    assert list(table()["own"]["average"]) == ["fine", second]
    assert len(records("results/own")) == 2
    assert_resumes(pacda, table, config, columns)


def test_a_changed_config_leaves_no_stale_row_column_or_record(pacda, table):
    pacda("run", "moons", only(once("fine"), once("flaky")), "--set=task.angles=[10, 20]", "--set=repeats=2")
    Path("results/moons/notes.1.json").write_text("{}")
    stale = Path("results/moons/20.fine.0.json")
    content = stale.read_bytes()
    result = pacda("run", "moons", only(once("fine")), "--set=task.angles=10", "--set=repeats=1")
    assert "displaces 7 of the 8 records" in result.stderr
    assert Path("results/moons/.replaced/1", stale.name).read_bytes() == content
    assert list(records("results/moons")) == ["10.fine.0.json", "notes.1.json"]
    stale.write_bytes(content)  # as if that run had been killed before it removed this one
    assert {row: list(errors) for row, errors in table()["moons"]["errors"].items()} == {"10°": ["fine"]}
    assert "Left out: 1 records" in pacda("table", "results").stdout


def test_a_table_can_be_read_while_a_run_removes_stale_records(pacda, table, config, monkeypatch):
    pacda("run", config, only(once("fine")))
    stale = Path(shutil.copy("results/own/source-target.fine.0.json", "results/own/removed.0.json"))

    def read_too_late(path):
        stale.unlink(missing_ok=True)
        return read_lines(path)

    monkeypatch.setattr("pacda.experiment.records.read_lines", read_too_late)
    monkeypatch.setattr("pacda.reporting.results.read", lambda path, kind: None)
    assert list(table()["own"]["average"]) == ["fine"]


def refuse_locks(monkeypatch, code):
    def flock(*arguments):
        raise OSError(code, "refused")

    monkeypatch.setattr("fcntl.flock", flock)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_locks_nobody_waits(monkeypatch, code):
    refuse_locks(monkeypatch, code)
    with locked(Path("new/.lock")), locked(Path("new/.lock")):
        assert Path("new").is_dir()


def test_another_fault_of_a_lock_is_not_hidden(monkeypatch):
    refuse_locks(monkeypatch, errno.EIO)
    with pytest.raises(OSError, match="refused"), locked(Path(".lock")):
        pass
