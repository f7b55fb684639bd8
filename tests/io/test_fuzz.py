"""Sound files, damaged at random. Anything but success or a message is a bug.

The damage is seeded. For a longer search: FUZZ_ROUNDS=5000 FUZZ_SEED=1 pytest tests/io/test_fuzz.py
"""

import io
import json
import os
import random
import shutil
import zipfile
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import yaml
from click.testing import CliRunner

from pacda.cli import main
from pacda.core.errors import UserError
from pacda.experiment.config import load_config
from pacda.io.readers import read_parts, read_table
from pacda.reporting import FORMATS as TABLE_FORMATS
from pacda.tasks.amazon_text import read_reviews

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 80))
FORMATS = Path(__file__).parents[1] / "formats"
SCRAPS = [
    *(character.encode() for character in "\n\r\t \"',;|:#[]{}-.&*!?\0\x1f\x85²٣−\ufeff"),
    *(b"\xff", b"9" * 5000, b"1e999", b"nan", b"null", b"```", b"sep=", b"Total", b"qid:", b"\\ud800", b"\\0"),
    *(b"!!bool ", b"!!int ", b"!!float ", b"!!set ", b"!!binary ", b"!!timestamp ", b"<<: ", b"&a ", b"*a"),
]
VALUES = [None, True, -1, 0, 3, 10**12, 10**400, 1e308, float("nan"), "", "x", "\ud800", [], [[]], [None], {}, {"a": 1}]
TABLES = {
    "csv": 'Title\n\nx,words,n\n1.5,"a, ""b""\nc",7\n2,d,NA\n"1,234",e,9\n4,d,1\nTotal,,17\n',
    "semicolons": "sep=;\n0;1;label\nkg;cm;\n1,5;1.234;a\n2;3;b\n4;5;a\n6;7;b\n",
    "spaces": "# a b\n1.0 2.0\n3.0  4.0\n5 6\n",
    "Markdown": "| a | b |\n|---|--:|\n| 1.5 | x |\n| 2 | y |\n",
    "ARFF": "% c\n@relation r\n@attribute 'a b' real\n@attribute k {x,'y z'}\n@data\n1.5,x\n?,'y z'\n{0 2}\n",
    "svmlight": "# note\n1 qid:1 1:0.5 3:2\n-1 2:-1e3 # c\nyes\n4:1 0:2\n",
    "JSON Lines": '{"a": {"b": 1}, "e": [1, 2]}\n\n{"E": [3,\n4], "t": ["x", "y"]}\n{"a": null, "t": "z"}\n',
    "JSON": '[\n{"a": 1, "b": "x"},\n{"a": 2.5}, {"b": true}\n]\n',
}
CONFIG = """\
name: c
seed: 1
repeats: 2
task: {name: moons, angles: [10, 20], n_samples: 30}
algorithms:
  - &first {name: DALC, folds: 3, params: {gamma: 2, kernel: rbf, class_weight: {0: 2}}, grid: {B: {log: [1, 1e2, 2]}}}
  - {<<: *first, label: "other", select: none, grid: {C: 1}}
  - {name: PBGD3, select: bound, bound: {delta: 0.1, prior_scales: [0, 1]}, grid: {omega: [1, 2]}}
"""


@pytest.fixture
def dice():
    return random.Random(int(os.environ.get("FUZZ_SEED", 0)))


def scratched(content, dice):
    for _ in range(dice.randint(1, 4)):
        at, other = dice.randint(0, len(content)), dice.randint(0, len(content))
        scrap = dice.choice([b"", content[other : other + dice.randint(1, 20)], *dice.sample(SCRAPS, 3)])
        content = content[:at] + scrap + content[at + dice.choice([0, 0, 1, 5, 30]) :]
    return content


def places(node):
    for key in node if isinstance(node, dict) else range(min(len(node), 3)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def altered(document, dice):
    """With one value dropped, made odd, or swapped for another of the document's."""
    document = deepcopy(document)
    (node, key), (other, other_key) = dice.sample(list(places(document)), 2)
    if dice.random() < 0.15:
        del node[key]
    else:
        node[key] = deepcopy(other[other_key] if dice.random() < 0.2 else dice.choice(VALUES))
    return document


def outcome(action, *arguments):
    try:
        return action(*arguments)
    except UserError:
        return None


def check_both_occur(outcomes):
    assert {found is None for found in outcomes} == {True, False}, "the damage is too mild or too harsh to test much"


def contents(parts):
    rows = []
    for part in parts:
        rows += zip(part.lines, *map(part.texts, range(len(part.names))), strict=True)
    return part.names, rows


def numbers(parts, position):
    return np.concatenate([part.numbers(position) for part in parts]).tobytes()


@pytest.mark.parametrize("kind", TABLES)
def test_tables_are_read_alike_whole_and_in_parts(dice, monkeypatch, kind):
    path, outcomes = Path("t"), []
    for _ in range(ROUNDS):
        path.write_bytes(scratched(TABLES[kind].encode(), dice))
        outcomes.append(whole := outcome(read_table, path))
        with monkeypatch.context() as patch:
            patch.setattr("pacda.io.readers.parts._PART_BYTES", 0)
            patch.setattr("pacda.io.readers.parts._FEWEST_ROWS", 1)
            parts = outcome(list, read_parts(path))
        assert (parts and contents(parts)) == (whole and contents([whole]))
        for position in range(len(whole.names) if whole else 0):
            assert outcome(numbers, parts, position) == outcome(numbers, [whole], position)
            assert len(whole.categories(position)) == len(whole)
    check_both_occur(outcomes)


def test_reviews(dice):
    outcomes = []
    for _ in range(ROUNDS):
        Path("t").write_bytes(scratched(b"a:1 b_c:22 <num>:3 #label#:positive\nd:1 #label#:negative\n", dice))
        outcomes.append(reviews := outcome(read_reviews, Path("t")))
        assert all(float(count) < np.inf for review in reviews or () for count in review.counts.values())
    check_both_occur(outcomes)


def test_configs_and_overrides(dice):
    outcomes, document = [], yaml.safe_load(CONFIG.replace("1e2", "100"))
    for _ in range(ROUNDS // 2):
        override = scratched(b"algorithms.0.grid.C=[1, 2]", dice).decode(errors="surrogateescape")
        for content, overrides in (
            (scratched(CONFIG.encode(), dice), []),
            (yaml.safe_dump(altered(document, dice)).encode(), []),
            (CONFIG.encode(), [override]),
        ):
            Path("c.yaml").write_bytes(content)
            outcomes.append(outcome(load_config, "c.yaml", overrides))
    check_both_occur(outcomes)


def run(*arguments):
    """What a command prints, or None if it ends with a message."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code in (0, 2), result.output
    return None if result.exit_code else result.stdout


def test_records(dice):
    outcomes, sound = [], sorted((FORMATS / "v1").iterdir())
    for _ in range(ROUNDS):
        shutil.copytree(FORMATS / "v1", "results", dirs_exist_ok=True)
        if dice.random() < 0.2:
            Path("results/experiment.json").unlink()
        content = (path := dice.choice(sound)).read_bytes()
        damaged = json.dumps(altered(json.loads(content), dice)).encode()
        Path("results", path.name).write_bytes(scratched(content, dice) if dice.random() < 0.2 else damaged)
        outcomes.append(run("table", "results", "--published", "--format", dice.choice(TABLE_FORMATS)))
    check_both_occur(outcomes)


@pytest.mark.parametrize(("name", "rows"), [("table", "rows.csv"), ("matrix", "rows.svm")])
def test_model_files(dice, name, rows):
    outcomes, content = [], (FORMATS / "model-v1" / f"{name}.pacda").read_bytes()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    for _ in range(ROUNDS // 2):
        member = dice.choice(list(members))
        change = dice.choice(
            [
                {member: scratched(members[member], dice)},
                *[{"model.json": json.dumps(altered(json.loads(members["model.json"]), dice))}] * 3,
            ]
        )
        with zipfile.ZipFile("m", "w") as archive:
            for member, data in (members | change).items():
                archive.writestr(member, data)
        if dice.random() < 0.1:
            Path("m").write_bytes(scratched(content, dice))
        outcomes.append(run("predict", "m", FORMATS / "model-v1" / rows))
    check_both_occur(outcomes)
