"""Locks on file systems that have none. test_faults.py has waiting and `kill -9`."""

import errno
from pathlib import Path

import pytest

from pacda.experiment.folder import locked

pytest.importorskip("fcntl")


def refuse(monkeypatch, code):
    def flock(*arguments):
        raise OSError(code, "refused")

    monkeypatch.setattr("fcntl.flock", flock)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_locks_nobody_waits(monkeypatch, code):
    refuse(monkeypatch, code)
    with locked(Path("new/.lock")), locked(Path("new/.lock")):
        assert Path("new").is_dir()


def test_another_fault_is_not_hidden(monkeypatch):
    refuse(monkeypatch, errno.EIO)
    with pytest.raises(OSError, match="refused"), locked(Path(".lock")):
        pass
