"""Columns of misbehaving estimators, and processes to run them in."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil

from pacda.experiment.workers import LokyWorkers

TESTS = Path(__file__).parent
PATIENCE = 180
"""Seconds. Only a failing test waits this long."""


def moody(*moods):
    return f"{{name: doubles.Moody, label: {moods[0]}, folds: 2, grid: {{mood: [{', '.join(moods)}]}}}}"


def once(mood, label=None, module="doubles"):
    """A column of one unit. Columns with different moods or modules do not share it."""
    return f"{{name: {module}.Moody, label: {label or mood}, params: {{mood: {mood}, folder: '{Path.cwd()}'}}}}"


def only(*columns):
    return f"--set=algorithms=[{', '.join(columns)}]"


def one_worker():
    """In this block, `--jobs 2` starts one process, since each takes seconds to import the libraries."""
    return mock.patch("pacda.experiment.runner.LokyWorkers", side_effect=lambda n_jobs: LokyWorkers(1))


def fits():
    """The mood of each fit since the file was made."""
    return Path("fits").read_text().splitlines()


def sleepers():
    return [int(path.name.removeprefix("asleep-")) for path in Path().glob("asleep-*")]


def cached():
    """The cache's entries. One that is written again gets another stamp."""
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in Path("results/.cache").glob("*.npz")}


def until(condition, process=None):
    """What `condition` returns, once that is true. `process` must live until then."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert process is None or process.poll() is None, process.log.read_text()
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


@contextmanager
def meanwhile(action):
    """Do this in another thread. However it ends, the sleeping units then wake."""
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(action)
        future.add_done_callback(lambda future: Path("awake").touch())
        yield
        future.result()


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job would ignore it


@contextmanager
def background(module, *arguments, log, paths=(TESTS,), cwd=None):
    """`python -m module`, in a process group of its own that does not outlive the block."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [TESTS.parent, *paths]))}
    command = [sys.executable, "-m", module, *map(str, arguments)]
    options = {"env": environment, "cwd": cwd, "start_new_session": True, "preexec_fn": _heed_ctrl_c}
    with Path(log).open("w") as file, subprocess.Popen(command, stdout=file, stderr=file, **options) as process:
        process.log = Path(log)
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
