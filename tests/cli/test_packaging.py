"""Shell completion, the API page, the citation and the workflow. `make dist-check` tests the builds themselves."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.shell_completion import ShellComplete
from click.testing import CliRunner

import pacda
from pacda.cli import main

ROOT = Path(__file__).parents[2]
WORKFLOW = ROOT / ".github/workflows/ci.yml"


@pytest.mark.parametrize(
    ("words", "start", "offered"),
    [
        ([], "pre", ["predict"]),
        (["run"], "Mo", ["moons", "moons50"]),
        (["plot"], "g", ["gaussians", "grid"]),
        (["data", "fetch"], "amazon", ["amazon", "amazon5k", "amazon_text"]),
        (["data", "verify"], "w", ["wine_quality"]),
        (["table", "results", "--format"], "m", ["markdown"]),
    ],
)
def test_names_are_completed(words, start, offered):
    items = ShellComplete(main, {}, "pacda", "_PACDA_COMPLETE").get_completions(words, start)
    assert sorted(item.value for item in items) == offered


def test_a_path_is_left_to_the_shell():
    [item] = ShellComplete(main, {}, "pacda", "_PACDA_COMPLETE").get_completions(["run"], "configs/")
    assert item.type == "file"


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_a_script_is_printed_for_the_shell(shell):
    result = CliRunner().invoke(main, env={"_PACDA_COMPLETE": f"{shell}_source"}, prog_name="pacda")
    assert f"_PACDA_COMPLETE={shell}_complete" in result.stdout


@pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("pacda", path=Path(sys.executable).parent), reason="bash"
)
def test_bash_completes_as_documented():
    program = (
        'eval "$(_PACDA_COMPLETE=bash_source pacda)"; '
        'COMP_WORDS=(pacda run gau); COMP_CWORD=2; _pacda_completion pacda; echo "${COMPREPLY[@]}"'
    )
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert subprocess.run(["bash", "-c", program], env=environment, capture_output=True).stdout == b"gaussians\n"


def test_the_api_page_is_current_and_has_every_public_name(capsys):
    runpy.run_path(str(ROOT / "scripts/api.py"), run_name="__main__")
    page = capsys.readouterr().out
    assert page == (ROOT / "docs/api.md").read_text("utf-8"), "run `make api`"
    assert [name for name in pacda.__all__ if f"### {name}\n" not in page] == []
    assert [name for name in pacda.bounds.__all__ if f"- `{name}(" not in page] == []
    assert "- `fit_intercept`: Add a constant feature" in page


def test_the_citation_is_of_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))["version"] == pacda.__version__


def test_the_workflow_prepares_for_the_tests_and_runs_the_demo_on_other_systems():
    jobs = yaml.safe_load(WORKFLOW.read_text("utf-8"))["jobs"]
    check, demo = ([step["run"] for step in jobs[name]["steps"] if "run" in step] for name in ("check", "demo"))
    before_tests = " ".join(check[: check.index("make test-all")])
    assert "texlive-latex-base" in before_tests
    assert "apparmor_restrict_unprivileged_userns=0" in before_tests
    recipe = (ROOT / "Makefile").read_text("utf-8").partition("\ndemo:")[2].partition("\n\n")[0]
    assert demo[1:] == re.findall("pacda .*", recipe)
    assert jobs["demo"]["strategy"]["matrix"]["os"] == ["macos-latest", "windows-latest"]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflow_passes_actionlint():
    subprocess.run(["actionlint", WORKFLOW], check=True)
