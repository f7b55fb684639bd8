"""The programs in the manual run. `python tests/test_manual.py` rewrites the tutorial's outputs."""

import contextlib
import io
import re
import runpy
import shlex
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from samples import shifted

import pacda as library
from pacda.cli import main
from pacda.core.stored import STORED
from pacda.estimators.registry import LEARNERS

ROOT = Path(__file__).resolve().parent.parent
TUTORIAL = ROOT / "docs/tutorial.md"
BLOCK = re.compile(r"```(sh|python)\n(.*?)```(\n\n```text\n.*?```)?", re.DOTALL)
LOOP = re.compile(r"for (\w+) in (.*?); do\n(.*?)done\n", re.DOTALL)


def command(program, *arguments):
    arguments = [
        word for each in arguments for word in (sorted(map(str, Path().glob(each))) if "?" in each else [each])
    ]
    if program == "python":
        with mock.patch("sys.argv", arguments):
            runpy.run_path(str(ROOT / arguments[0]), run_name="__main__")
        return ""
    if program == "mv":
        Path(arguments[0]).replace(arguments[1])
        return ""
    if program == "head":
        return "".join(Path(arguments[1]).read_text("utf-8").splitlines(keepends=True)[: -int(arguments[0])])
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stderr + result.stdout


def printed(language, code):
    """By the whole of a Python block, or by the last command of a shell block."""
    if language == "sh":
        code = LOOP.sub(lambda loop: "".join(loop[3].replace(f"${loop[1]}", each) for each in loop[2].split()), code)
        return [command(*shlex.split(line)) for line in code.splitlines()][-1]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(code, {})
    return output.getvalue()


def errors(text):
    """The adapted model's, the source-only model's, and that from Python."""
    return [float(re.search(rf"{title} +(0\.\d+)", text)[1]) for title in ("\nError", "source only", r"\] error")]


@pytest.mark.slow
def test_the_tutorial_runs_and_adapting_helps():
    page = TUTORIAL.read_text("utf-8")
    outputs = [printed(language, code) for language, code, _ in BLOCK.findall(page)]
    adapted, source_only, from_python = found = errors("\n".join(outputs))
    assert from_python == adapted < source_only - 0.1
    assert found == pytest.approx(errors(page), abs=0.03), "run python tests/test_manual.py"
    assert pd.read_csv("predictions.csv").customer_id.equals(pd.read_csv("south.csv").customer_id)
    assert "Verdict   ok" in outputs[1]
    *_, certificate, _, audit, year = outputs
    assert "source_gibbs_risk" in certificate
    assert "No guarantee" not in certificate + audit
    truth, decisions = (
        runpy.run_path(str(ROOT / "examples/tutorial_claims.py"))["claims"](1, 1),
        pd.read_csv("decisions.csv"),
    )
    assert (decisions.prediction != truth.fraud)[~decisions.review].mean() <= 0.03 < 0.5 < 1 - decisions.review.mean()
    december = runpy.run_path(str(ROOT / "examples/tutorial_claims.py"))["claims"](1, 12).fraud
    frozen = library.wrap("checked.csv", prediction="said", probability="risk", label="fraud", cost={"yes": 3})
    costs = [library.score(each, pd.read_csv("12.csv").assign(fraud=december)).cost for each in ("fraud.pacda", frozen)]
    assert costs[0] < 0.8 * costs[1]
    assert "the mean error over the 10 audited batches is at most" in " ".join(year.split())


def test_the_worked_example_of_a_learner_runs_everywhere(pacda, table, config, monkeypatch):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text("utf-8"), re.DOTALL)
    Path("centroids.py").write_text(code, "utf-8")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setitem(LEARNERS, "Centroids", "centroids")  # the one line of the registry
    try:
        X, y, X_target, _ = shifted()
        model = library.Centroids(pull=1.0).fit(X, y, X_target)
        means = np.array([X[y == label].mean(axis=0) for label in (-1, 1)]) + X_target.mean(axis=0) - X.mean(axis=0)
        nearest = np.linalg.norm(X_target[:, None] - means, axis=2).argmin(axis=1)
        np.testing.assert_array_equal(model.predict(X_target), 2 * nearest - 1)

        pacda("run", config, "--set=algorithms=[centroids]")
        assert table()["own"]["selection"] == {"Centroids": "RCV"}
        assert "the best of 3" in pacda("fit", "source.svm", "target.svm", "--algorithm=Centroids", "-o", "m").stdout
        assert library.load("m").estimator.best_estimator_.means_.shape == (2, 5)
    finally:
        STORED.pop(sys.modules.pop("centroids").Centroids)


def refreshed(block):
    output = printed(block[1], block[2])
    return f"```{block[1]}\n{block[2]}```" + f"\n\n```text\n{output}```" * bool(block[3])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        TUTORIAL.write_text(BLOCK.sub(refreshed, TUTORIAL.read_text("utf-8")), "utf-8")
