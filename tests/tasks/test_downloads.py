import hashlib
import shutil
import socket
import ssl
import subprocess
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pooch
import pytest
from samples import shifted, write_svmlight

from pacda.tasks.store import DataFile, Store, catalogue

SOURCE, TARGET, TEST = NAMES = [f"books.dvd_{part}.svmlight" for part in ("source", "target", "test")]
RUN = ["run", "amazon", "--set=task.pairs=[books->dvd]", "--set=algorithm={name: PBGD3, select: none}"]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.removeprefix("/amazon/")
        self.server.requests[name] += 1
        faults = self.server.faults.get(name)
        fault, content = faults.pop(0) if faults else None, Path("served", name).read_bytes()
        self.send_response(fault if isinstance(fault, int) else 200)
        self.send_header("Content-Length", str(len(content)))
        if fault in ("length twice", "two lengths"):
            self.send_header("Content-Length", str(len(content) + (fault == "two lengths")))
        self.end_headers()
        self.wfile.write({"cut": content[:50], "wrong": content[::-1]}.get(fault, content))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    """A loopback mirror of a one-pair data set, which the catalogue then describes."""
    X, y, X_target, y_target = shifted()
    files = {}
    for name, sample in zip(NAMES, [(X, y), (X_target, y_target), (X_target[:9], y_target[:9])], strict=True):
        write_svmlight(Path("served", name), *sample)
        content = Path("served", name).read_bytes()
        blob = hashlib.sha1(f"blob {len(content)}\0".encode() + content).hexdigest()
        sha256 = None if name == TEST else hashlib.sha256(content).hexdigest()
        files[name] = DataFile("amazon", name, "http://127.0.0.1/origin/", blob, sha256, optional=name == TEST)
    amazon = catalogue()["amazon"]
    monkeypatch.setitem(catalogue(), "amazon", type(amazon)("amazon", amazon.credit, files))

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.requests, http.faults = Counter(), {}
        monkeypatch.setenv("PACDA_MIRROR", f"http://127.0.0.1:{http.server_port}")
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        yield http
        http.shutdown()


def test_run_fetches_what_it_lacks_once_and_scores_on_the_test_file(pacda, table, server):
    assert "Would first download 3 files" in pacda(*RUN, "--dry-run").stdout
    assert not server.requests
    pacda(*RUN)
    pacda(*RUN)
    assert server.requests == dict.fromkeys(NAMES, 1)
    assert table()["amazon"]["scored_on"] == "test"


def test_what_a_download_will_displace_is_said_before_it(pacda, server):
    server.faults[TEST] = [404] * 3
    pacda(*RUN)
    shutil.rmtree("user-cache")
    assert "displaces 1 of the 1 records" in pacda(*RUN, "--dry-run").stdout  # they were not scored on the test file
    said = pacda(*RUN).stderr
    assert said.rindex("displaces 1 of") < said.index("Downloading")
    shutil.rmtree("user-cache")
    assert "1 records in results/amazon stay only if" in pacda(*RUN, "--dry-run").stdout
    assert "displaces 1 of the 1 records" in pacda(*RUN, "--dry-run", "--set=seed=1").stdout


def test_without_the_test_file_the_target_is_scored_and_nothing_more_is_asked(pacda, table, server):
    server.faults[TEST] = [404] * 3
    assert "could not download the optional" in pacda(*RUN).stderr
    pacda(*RUN)
    assert server.requests[TEST] == 3
    assert table()["amazon"]["scored_on"] == "target"
    assert "(optional)" in pacda("data", "verify", "amazon").stdout


@pytest.mark.parametrize("name", [SOURCE, TEST])
@pytest.mark.parametrize("fault", [503, "cut", "wrong", "two lengths"])
def test_a_bad_download_is_retried(pacda, server, name, fault):
    server.faults[name] = [fault, fault]
    pacda("data", "fetch", "amazon", "--data-dir", "here")
    assert Path("here/amazon", name).read_bytes() == Path("served", name).read_bytes()


@pytest.mark.parametrize(("fault", "cause"), [(500, "answered 500"), ("cut", "connection"), ("wrong", "checksum")])
def test_a_download_that_keeps_failing_leaves_no_file(pacda, server, fault, cause):
    server.faults[TARGET] = [fault] * 3
    assert cause in pacda("data", "fetch", "amazon", "--data-dir", "here", status=2).stderr
    assert [path.name for path in Path("here/amazon").iterdir()] == [SOURCE]
    assert server.requests[TARGET] == 3


def test_a_refused_connection_and_an_unknown_host_are_named(pacda, monkeypatch):
    def unknown_host(*arguments):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    assert "refused" in pacda("data", "fetch", "amazon", status=2).stderr
    monkeypatch.setattr("socket.getaddrinfo", unknown_host)
    assert "(Name or service not known)" in pacda("data", "fetch", "amazon", status=2).stderr


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_certificate_that_is_not_trusted_is_named(pacda, server, monkeypatch):
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=127.0.0.1 -keyout key -out certificate"
    subprocess.run(command.split(), check=True, capture_output=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain("certificate", "key")
    server.get_request = lambda: (context.wrap_socket(server.socket.accept()[0], server_side=True), None)
    monkeypatch.setenv("PACDA_MIRROR", f"https://127.0.0.1:{server.server_port}")
    assert "certificate verify failed" in pacda("data", "fetch", "amazon", status=2).stderr


@pytest.mark.parametrize("name", [SOURCE, TEST])
def test_a_damaged_copy_is_replaced_only_by_the_right_file(pacda, server, name):
    pacda("data", "fetch", "amazon")
    (path := Path("user-cache/amazon", name)).write_text("damaged")
    server.faults[name] = ["wrong"] * 3
    assert "checksum" in pacda("data", "fetch", "amazon", status=2 * (name == SOURCE)).stderr
    assert path.read_text() == "damaged"
    pacda("data", "fetch", "amazon")
    assert path.read_bytes() == Path("served", name).read_bytes()


def test_a_download_has_the_usual_permissions_and_is_announced_once(pacda, server, monkeypatch, caplog):
    monkeypatch.setattr(pooch.get_logger(), "handlers", [caplog.handler])
    server.faults[SOURCE] = [503]
    pacda("data", "fetch", "amazon")
    assert Path("user-cache/amazon", SOURCE).stat().st_mode == Path("served", SOURCE).stat().st_mode
    assert [record for record in caplog.records if record.name == "pooch"] == []


def test_a_repeated_length_is_harmless(pacda, server):
    server.faults[SOURCE] = ["length twice"]
    pacda("data", "fetch", "amazon", "--data-dir", "here")
    assert server.requests[SOURCE] == 1


def test_damage_is_reported_and_fetch_repairs_it(pacda, server):
    pacda("data", "verify", "amazon", status=1)
    pacda("data", "fetch", "amazon")
    assert "2 of 2" in pacda("data", "list").stdout
    with Path("user-cache/amazon", SOURCE).open("a") as file:
        file.write("1 1:1\n")
    assert "damaged" in pacda("data", "verify", "amazon", status=1).stdout
    assert "is not the published file" in pacda(*RUN).stderr
    pacda("data", "fetch", "amazon")
    pacda("data", "verify", "amazon")
    assert server.requests == {SOURCE: 2, TARGET: 1, TEST: 1}


def test_offline_the_error_says_what_to_put_where(pacda):
    message = pacda(*RUN, "--data-dir", "mine", status=2).stderr
    assert all(part in message for part in (str(Path("mine/amazon")), SOURCE, TARGET, "PACDA_DATA"))


def test_folders_are_searched_in_order(monkeypatch):
    monkeypatch.setenv("PACDA_DATA", "variable")
    for folder in ("user-cache", "data", "variable", "option"):
        write_svmlight(Path(folder, "amazon", SOURCE), np.eye(2), [0, 1])
        assert Store(Path("option")).find(catalogue()["amazon"].files[SOURCE]).parts[-3] == folder


def test_an_answer_without_end_is_cut_off(pacda, server, monkeypatch):
    monkeypatch.setattr("pacda.tasks.store._LARGEST", 2000)
    assert "more than the limit of 2,000 bytes" in pacda("data", "fetch", "amazon", "--data-dir=here", status=2).stderr
    assert not any(path.is_file() for path in Path("here").rglob("*"))
