import json
import os
import shutil
import signal
import socket
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Client
from runs import PATIENCE, TESTS, background, fits, meanwhile, once, only, sleepers, until
from samples import records

from pacda.experiment import dask

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")

LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
DALC = "{name: DALC, folds: 2, grid: {B: [1, 100]}}"


class Cluster(ExitStack):
    """`dask scheduler` and `dask worker`s, in a folder of their own and without the tests on their path."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.workers = folder, []

    def start(self):
        file = self.folder / "scheduler.json"
        self.scheduler = self._dask("scheduler", "--port=0", f"--scheduler-file={file}")
        until(lambda: file.exists() and file.read_text().rstrip().endswith("}"), self.scheduler)
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self):
        options = ["--no-nanny", "--nthreads=2", "--memory-limit=0", f"--local-directory={self.folder}"]
        self.workers.append(self._dask("worker", self.address, *options))

    def _dask(self, command, *arguments):
        log = self.folder / f"{command}-{len(self.workers)}.log"
        return self.enter_context(
            background("dask", command, *arguments, *LOOPBACK, log=log, paths=(), cwd=self.folder)
        )


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.start()
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """With two workers, whatever an earlier test did to them."""
    while sum(worker.poll() is None for worker in shared_cluster.workers) < 2:
        shared_cluster.add_worker()
    with Client(shared_cluster.address, timeout=PATIENCE, set_as_default=False) as client:
        until(lambda: len(client.nthreads()) == 2)
    return shared_cluster


@pytest.fixture
def empty_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.start()
        yield cluster


@pytest.fixture(autouse=True)
def mine(monkeypatch):
    """The user's own module, beside the config."""
    monkeypatch.setattr("pacda.experiment.dask._SECONDS_TO_CONNECT", PATIENCE)
    shutil.copy(TESTS / "doubles.py", "mine.py")
    yield
    Path("awake").touch()
    sys.modules.pop("mine", None)


def assert_as_on_one_job(pacda, table, config, *arguments):
    pacda("run", config, *arguments, "--jobs", 1, "--out", "one")
    assert table() == table("one")
    assert records(Path("results", *table())) == records(Path("one", *table()))


@pytest.mark.slow
def test_a_cluster_gives_the_table_of_one_job_and_gets_the_data_once(pacda, table, cluster, monkeypatch):
    Path("toy.yaml").write_text("{task: {name: moons, angles: [10, 30], n_samples: 60}, algorithm: DALC}")
    columns, sent, scatter = only(DALC, once("counts threads", module="mine")), Counter(), Client.scatter

    def count(client, data, workers, **options):
        sent[data, *workers] += 1
        return scatter(client, data, workers, **options)

    monkeypatch.setattr(Client, "scatter", count)
    pacda("run", "toy.yaml", columns, "--scheduler", cluster.address)
    assert (len({data for data, worker in sent}), set(sent.values())) == (2, {1})
    assert_as_on_one_job(pacda, table, "toy.yaml", columns)


@pytest.mark.slow
def test_the_table_is_the_same_when_a_worker_is_killed_midway(pacda, table, config, cluster):
    # A worker has two threads, so two sleepers in two processes also show that it takes one unit at a time.
    sleepy = f"{{name: mine.Moody, folds: 3, params: {{folder: '{Path.cwd()}'}}, grid: {{mood: [sleeps]}}}}"

    def kill_one():
        until(lambda: len(sleepers()) == 2)
        victim = next(worker for worker in cluster.workers if worker.pid == sleepers()[0])
        os.kill(victim.pid, signal.SIGKILL)
        victim.wait(PATIENCE)

    Path("fits").touch()
    with meanwhile(kill_one):
        result = pacda("run", config, only(sleepy, DALC), "--scheduler", cluster.address)
    assert result.stderr.count("a worker died") == 1
    assert len(fits()) == 3 * 2 + 1 + 1  # forward and reverse on each fold, the refit, and the fit that was cut short
    assert_as_on_one_job(pacda, table, config, only(sleepy, DALC))


@pytest.mark.slow
def test_workers_get_the_present_code_of_the_users_modules(pacda, table, config, cluster):
    Path("mine.py").write_text(
        "import sklearn.svm, my_helper\n"
        "class Mine(sklearn.svm.SVC):\n"
        "    def predict(self, X): return my_helper.adjust(super().predict(X))\n"
    )
    errors = []
    for folder, adjusted in (("before", "labels"), ("after", "1 - labels")):
        Path("my_helper.py").write_text(f"def adjust(labels): return {adjusted}")
        pacda("run", config, only("mine.Mine"), "--scheduler", cluster.address, "--force", "--out", folder)
        errors.append(table(folder)["own"]["average"]["mine.Mine"])
        del sys.modules["mine"], sys.modules["my_helper"]
    assert errors[0] == pytest.approx(1 - errors[1])
    assert errors[0] < 0.3


@pytest.mark.slow
def test_an_estimator_that_the_workers_lack_fails_alone(pacda, table, config, cluster):
    columns = only(once("fine", label="lacking"), once("fine", module="mine"))
    stderr = pacda("run", config, columns, "--scheduler", cluster.address, status=1).stderr
    assert "cannot load this estimator: ModuleNotFoundError: No module named 'doubles'" in stderr
    assert list(table()["own"]["average"]) == ["fine"]


@pytest.mark.slow
def test_workers_with_other_code_are_refused(pacda, config, cluster, monkeypatch):
    monkeypatch.setattr("pacda.experiment.units.code_fingerprint", lambda: "edited")
    stderr = pacda("run", config, "--scheduler", cluster.address, status=2).stderr
    assert stderr.count("and this run has edited") == 2
    assert "can be used; start them from this run's environment" in stderr
    assert not records("results/own")


@pytest.mark.slow
def test_a_run_waits_for_a_late_worker_but_not_for_a_dead_scheduler(pacda, table, config, empty_cluster, monkeypatch):
    arguments = ["run", config, "--scheduler", empty_cluster.address]
    stderr = pacda(*arguments, "--wait", 0, status=2).stderr
    assert "for a worker to join" in stderr
    assert f"start one with `dask worker {empty_cluster.address}`" in stderr

    def on_notice(message, *values):
        if message.startswith("Waiting"):
            empty_cluster.add_worker()

    def kill_scheduler():
        until(sleepers)
        empty_cluster.scheduler.kill()
        empty_cluster.scheduler.wait(PATIENCE)

    monkeypatch.setattr(dask.logger, "info", on_notice)
    with meanwhile(kill_scheduler):
        result = pacda(*arguments, only(once("fine", module="mine"), once("sleeps", module="mine")), status=2)
    assert f"lost the scheduler at {empty_cluster.address}" in result.stderr
    assert list(table()["own"]["average"]) == ["fine"]


@pytest.mark.parametrize("listens", [False, True], ids=["refuses", "says nothing"])
def test_an_unreachable_scheduler_is_an_error_before_any_work(pacda, config, monkeypatch, listens):
    monkeypatch.setattr("pacda.experiment.dask._SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
        result = pacda("run", config, "--scheduler", address, status=2)
    assert f"no Dask scheduler answers at {address}" in result.stderr
    assert not Path("results").exists()


@pytest.mark.parametrize("address", ["", "127.0.0.1", "tcp://127.0.0.1:port", "tcp://127.0.0.1:99999"])
def test_a_malformed_address_is_named(pacda, config, address):
    assert f"{address!r} is not a scheduler's address" in pacda("run", config, "--scheduler", address, status=2).stderr


def test_an_unknown_protocol_is_named(pacda, config):
    assert "unknown address scheme 'x'" in pacda("run", config, "--scheduler", "x://127.0.0.1:1", status=2).stderr


def test_a_scheduler_cannot_go_with_loky(pacda, config):
    assert "cannot go with" in pacda("run", config, "--backend=loky", "--scheduler=unused", status=2).stderr


def test_without_distributed_the_extra_is_named(pacda, config, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "[dask]" in pacda("run", config, "--backend=dask", status=2).stderr
