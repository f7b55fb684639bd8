"""docs/paper.md, command by command."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from sklearn import config_context

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_walk_through_runs(pacda, table):
    page = (ROOT / "docs/paper.md").read_text("utf-8")
    blocks = {kind: re.findall(f"```{kind}\n(.*?)```", page, re.DOTALL) for kind in ("yaml", "sh", "python")}
    toy = "task: {name: moons, angles: [10, 40], n_samples: 40, n_test: 50}"
    Path("amazon.yaml").write_text(f"{toy}\nalgorithms: [{{name: SVM, select: none}}, {{name: DALC, select: none}}]")
    pacda("run", "amazon.yaml")
    for config in blocks["yaml"]:
        Path(f"{config.split()[1]}.yaml").write_text(re.sub("task: {name: amazon.*", toy, config), "utf-8")
    printed = []
    with config_context():  # importing skada changes scikit-learn's settings
        for program, *arguments in map(shlex.split, "".join(blocks["sh"]).splitlines()):
            if program == "python":
                runpy.run_path(ROOT / arguments[0])
            else:
                printed.append(pacda(*arguments).stdout)
    assert all(re.search("Task +SVM +DALC +Logistic", text) for text in printed[1:4])
    assert all(Path(f"{name}.pdf").read_bytes().startswith(b"%PDF") for name in ("ranks", "gamma", "bounds"))
    [picked] = [text for text in printed if re.search("Task +DALC +Entropy +Best", text)]
    assert re.findall(r"(?m)^\d+°", picked) == ["40°", "50°"]
    assert "source_error (Logistic; PBGD3) bounds the source's error" in " ".join(printed[-4].split())
    assert "target_gibbs_risk (PBGD3) bounds the target's Gibbs risk" in printed[-3]
    exec("".join(blocks["python"]), names := {})
    assert len(names["mistakes"]) == round(100 * table("mine")["mine"]["average"]["Logistic"])
