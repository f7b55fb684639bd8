"""What every command shares: the encoding of its output, and its answer to Ctrl-C."""

import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from click.testing import CliRunner

from pacda.cli import main

BOUND = ["bound", "--n=1000", "--risk=0.1", "--kl=5"]


@pytest.mark.parametrize("encoding", ["cp1252", "cp932", "ascii"])
@pytest.mark.parametrize("arguments", [BOUND, [*BOUND, "--format=json"], *([name, "-h"] for name in main.commands)])
def test_redirected_output_is_utf_8_in_any_code_page(encoding, arguments):
    result = CliRunner(charset=encoding).invoke(main, arguments, catch_exceptions=False)
    assert result.stdout_bytes == CliRunner().invoke(main, arguments).stdout_bytes


def test_predictions_keep_their_text_in_a_code_page(pacda):
    rows = [f"{k % 2 + k / 100},{['是', 'né'][k % 2]}" for k in range(20)]
    Path("s.csv").write_text("\n".join(["x,y", *rows]), "utf-8")
    Path("t.csv").write_text("x,name\n0,Ω\x1b[1m\n1.2,€\n", "utf-8")
    pacda("fit", "s.csv", "s.csv", "-o", "m", "--label=y", "--algorithm=SVM", "--set=C=1")
    command = [sys.executable, "-m", "pacda", "predict", "m", "t.csv", "--keep=name"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="utf-8")
    assert [line.split(",")[:2] for line in printed.splitlines()[1:]] == [["Ω\x1b[1m", "是"], ["€", "né"]]


@pytest.mark.parametrize("arguments", [["fit", "a", "b", "-o", "m"], ["table", "results"], BOUND, ["run", "moons"]])
def test_only_a_run_says_that_it_resumes(pacda, monkeypatch, arguments):
    monkeypatch.setattr(main.commands[arguments[0]], "callback", mock.Mock(side_effect=KeyboardInterrupt))
    said = pacda(*arguments, status=130).stderr
    assert said.startswith("Interrupted.")
    assert ("goes on" in said) == (arguments[0] == "run")


def test_the_help_groups_the_commands(pacda):
    text = pacda("--help").stdout
    assert text.index("Experiments:") < text.index("  run ") < text.index("Your own data:") < text.index("  fit ")
    assert text.index("  fit ") < text.index("Evidence:") < text.index("  audit ")


@pytest.mark.parametrize("command", ["predict", "score", "check", "audit", "certify"])
def test_the_argument_that_is_really_missing_is_named(pacda, command):
    Path("rows.csv").write_text("a,b\n1,2\n")
    model = Path(__file__).parents[1] / "formats/model-v3/grouped.pacda"
    assert "Missing argument 'MODEL'" in pacda(command, "rows.csv", status=2).stderr
    assert re.search("Missing argument '(FILE|TARGET|SOURCE)", pacda(command, model, status=2).stderr)
    assert "Missing argument 'TARGET'" in pacda("fit", "rows.csv", "-o", "m", status=2).stderr
