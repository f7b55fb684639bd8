import json
import socket
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from hypothesis import settings
from samples import shifted, write_svmlight

from pacda.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """An empty folder, no data, and downloads aimed at a port of our own that refuses them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(Path(__file__).parent)
    for name in ("PACDA_DATA", "PACDA_EMBEDDINGS", "PACDA_ENCODER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PACDA_PRECISION", "float32")  # so that the tests do the same on every processor
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "user-cache")
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PACDA_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture
def pacda():
    """Runs the command line in this process, and checks its exit status."""

    def invoke(*arguments, status=0):
        arguments = [str(argument) for argument in arguments]
        if arguments[0] == "run" and "--jobs" not in arguments:
            arguments += ["--jobs", "1"]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def table(pacda):
    return lambda folder="results", *flags: json.loads(pacda("table", folder, "--format", "json", *flags).stdout)


@pytest.fixture
def config():
    """A small experiment on the user's own files."""
    X, y, X_target, y_target = shifted()
    write_svmlight("source.svm", X, y)
    write_svmlight("target.svm", X_target, y_target)
    path = Path("own.yaml")
    path.write_text(
        "task: {name: files, source: source.svm, target: target.svm}\n"
        "algorithms:\n"
        "  - {name: PBGD3, folds: 3, grid: {omega: [0.1, 10]}}\n"
        "  - {name: DALC, folds: 3, grid: {B: [1, 100], C: [0.1, 1]}}\n"
    )
    return path
