"""Pretrained encoders. Most tests use a stand-in for the network, and those marked `pretrained` a real model."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tables import QUICK

import pacda as library
from pacda.core.errors import UserError
from pacda.encoding import pretrained
from pacda.encoding.pretrained import EncodedText, Pretrained

pytestmark = pytest.mark.filterwarnings("ignore::pacda.AdaptationWarning")
E5 = "intfloat/e5-small-v2"
WIDTH, LONGEST = 12, 20


@cache
def meaning(word):
    """`goodK` and `badK` are synonyms for every K. `upK` and `downK` are too, and in another direction."""
    vector = np.random.default_rng(list(hashlib.sha256(word.encode()).digest())).normal(size=WIDTH)
    axis, sign = {"good": (0, 1), "bad": (0, -1), "up": (1, 1), "down": (1, -1)}.get(word.rstrip("0123456789"), (2, 0))
    return vector + 9 * sign * np.eye(WIDTH)[axis]


class StandIn:
    def __init__(self, error=0):
        self.seen, self.error = [], error

    def encode(self, texts, prefix):
        self.seen += texts
        yield {text: EncodedText(self.vector(text), len(text.split()) > LONGEST) for text in texts}, 1

    def vector(self, text):
        vector = np.sum([meaning(word) for word in text.split()[:LONGEST]], axis=0) + self.error * meaning(text)
        return np.float32(vector / np.linalg.norm(vector))


@pytest.fixture
def network(monkeypatch):
    Path("enc").mkdir()
    Path("enc/config.json").write_text("{}")
    Path("enc/model.safetensors").write_text("weights")
    monkeypatch.setattr(pretrained, "find_spec", lambda name: True)
    monkeypatch.setattr(pretrained, "_network", lambda *given, found=StandIn(): found)  # noqa: B008
    return pretrained._network(None, None)


def texts(seed, n=120, words=("bad", "good"), cue=0.0):
    """A word of the domain's own shows the class. With probability `cue`, so does a word that all domains have."""
    random, y = np.random.default_rng(seed), np.arange(n) % 2
    rows = [
        [f"{words[k]}{seed}{random.integers(4)}", *(f"w{j}" for j in random.integers(40, size=3))]
        + [("no", "yes")[k]] * int(random.random() < cue)
        for k in y
    ]
    return pd.DataFrame({"text": list(map(" ".join, rows)), "label": y})


def fit(source, target, **options):
    return library.fit(source, target[["text"]], **{"label": "label", "text": "text", "encoder": "enc", **options})


@pytest.mark.slow
def test_the_encoder_leads_where_only_its_synonyms_carry_over(network):
    source, target = texts(1), texts(2)
    model = fit(source, target)
    assert model.score(target) > 0.95 > 0.7 > fit(source, target, encoder=None).score(target)
    assert np.mean(model.baseline.predict(model.transform(target)) == target.label) > 0.95


def test_an_encoder_that_leads_teaches_the_targets_own_words(network):
    library.save(fit(texts(1), texts(2, 160)[:120]), "m")
    model, new = library.load("m"), texts(2, 160)[120:]
    by_words = model.estimator.vote_.members["words"].logits(model.transform(new))
    assert np.mean(by_words.argmax(axis=1) == new.label) > 0.9  # although the source has none of these words


@pytest.mark.slow
def test_the_words_lead_where_the_targets_classes_lie_in_another_direction(network):
    source, target = texts(1, 200, cue=0.9), texts(2, 200, ("down", "up"), cue=0.9)
    model = fit(source, target)
    assert model.estimator.vote_.weights["encoder"] < 0.3
    assert model.score(target) >= fit(source, target, encoder=None).score(target) - 0.02


@pytest.mark.slow
def test_target_labels_give_the_vote_back_to_an_encoder_that_learns_from_them(network):
    source, target, known = texts(1), texts(2, words=("down", "up")), texts(3, 40, ("down", "up"))
    model = fit(source, target, target_labels=known)
    assert model.estimator.vote_.weights["encoder"] > 0.5 > fit(source, target).estimator.vote_.weights["encoder"]
    assert model.score(texts(4, words=("down", "up"))) > 0.9


def test_the_features_are_the_centred_vectors_and_a_missing_text_is_their_mean(network):
    source, target = texts(1, 20), texts(2, 20)
    model, both = fit(source, target, **QUICK), pd.concat([source, target])
    vectors = np.array([StandIn().vector(text) for text in both.text], float)
    vectors -= vectors.mean(axis=0)
    found = model.transform(pd.DataFrame({"text": [*both.text, None]})).toarray()[:, -WIDTH:]
    np.testing.assert_allclose(found, np.r_[3 * vectors / np.sqrt((vectors**2).sum(axis=1).mean()), [[0] * WIDTH]])


@pytest.mark.slow
def test_the_commands_encode_each_text_once_and_count_the_long_ones(pacda, network):
    source, target, new = texts(1), texts(2), texts(3, 10)
    source.loc[:1, "text"] += " and" * LONGEST
    for name, frame in {"s": source, "t": target, "new": new}.items():
        frame.to_csv(name, index=False)
    command = "fit", "s", "t", "--label=label", "--text=text", "--algorithm=PBGD3", "--set=omega=10", "-o", "m"
    assert "--encoder" in pacda(*command).stderr
    for _ in range(2):
        assert "2 were cut short" in pacda(*command, "--encoder=enc").stderr
    reasons = pacda("predict", "m", "new", "--explain=2").stdout
    assert reasons.count("text as a whole (+") == len(new)
    assert sorted(network.seen) == sorted({*source.text, *target.text, *new.text})


def test_a_cache_that_cannot_be_used_costs_only_a_warning(network, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("PACDA_EMBEDDINGS", "file")
    assert any("cannot keep embeddings" in note for note in fit(texts(1, 20), texts(2, 20), **QUICK).notes_)
    assert len(network.seen) == len(set(network.seen))


def test_a_model_notices_another_encoder_and_finds_a_moved_one(network, monkeypatch):
    library.save(model := fit(texts(1, 40), target := texts(2, 40), **QUICK), "m")
    expected = model.decision_function(target)
    shutil.copytree("enc", "copy")
    Path("enc/model.safetensors").write_text("other weights")
    with pytest.raises(UserError, match="enc holds another"):
        library.load("m").predict(target)
    n_seen = len(network.seen)
    fit(texts(1, 40), target, **QUICK)
    assert len(network.seen) == 2 * n_seen  # the first encoder's vectors were not reused
    monkeypatch.setenv("PACDA_ENCODER", "copy")
    np.testing.assert_array_equal(library.load("m").decision_function(target), expected)


@pytest.fixture
def machines(network, monkeypatch):
    """Switches between a processor with bfloat16, whose vectors are a little off, and one without."""
    networks = {"bfloat16": StandIn(error=0.04), "float32": network}
    monkeypatch.setattr(pretrained, "_network", lambda *given: networks[given[-1]])
    return lambda precision: monkeypatch.setenv("PACDA_PRECISION", precision)


@pytest.mark.parametrize("draw", [{}, {"metric": "recall"}, {"compare": True}])
def test_a_sheet_drawn_in_bfloat16_holds_where_a_few_predictions_differ(machines, draw):
    source, target = texts(1), texts(2, 600, ("down", "up"))
    machines("bfloat16")
    library.save(model := fit(source, target, **QUICK), "m")
    sheet = library.audit(model, target, rows=40, **draw)
    sheet["label"] = target.label.to_numpy()[sheet.row - 1]
    there = model.predict(target), model.baseline.predict(model.transform(target))
    machines("float32")
    here = model.predict(target), model.baseline.predict(model.transform(target))
    n_changed = np.sum(np.not_equal(here, there).any(axis=0))
    assert 0 < n_changed < 15
    found = library.audit("m", target, labels=sheet)
    assert found.guarantee
    assert any("bfloat16" in text for text in found.assumes)
    assert found.n_blank <= (n_changed if draw else 0)  # a row that changes sides displaces one other at most
    if not draw:
        assert found.error == np.mean(here[0][sheet.row - 1] != sheet.label)


def test_a_sheet_drawn_in_bfloat16_is_void_for_another_model_or_threshold(machines):
    source, target = texts(1), texts(2)
    machines("bfloat16")
    sheet = library.audit(model := fit(source, target, **QUICK), target, rows=40).assign(label=1)
    other = fit(source, target, algorithm="PBGD3", params={"omega": 3})
    assert library.audit(model, target, labels=sheet).guarantee
    assert library.audit(model, target, labels=sheet, positive=0).guarantee
    assert not library.audit(other, target, labels=sheet).guarantee
    assert not library.audit(model, target, labels=sheet, threshold=0.501).guarantee


def test_a_model_fitted_in_single_precision_keeps_to_it(machines):
    library.save(model := fit(texts(1, 40), texts(2, 40), **QUICK), "m")
    machines("bfloat16")
    found = library.load("m").decision_function(new := texts(3, 10))
    machines("float32")
    np.testing.assert_array_equal(found, model.decision_function(new))
    machines("half")
    with pytest.raises(UserError, match="PACDA_PRECISION must be"):
        Pretrained.find("enc")


def test_only_texts_get_bfloat16_by_default(network, monkeypatch):
    Path("enc/preprocessor_config.json").write_text("{}")
    monkeypatch.delenv("PACDA_PRECISION")
    for is_native, expected in ((True, "bfloat16"), (False, "float32")):
        monkeypatch.setattr("llvmlite.binding.get_host_cpu_features", {"avx512bf16": is_native}.copy)
        assert Pretrained.find("enc").precision == expected
        assert Pretrained.find("enc", for_images=True).precision == "float32"


def test_runs_in_two_precisions_are_not_joined(pacda, machines):
    for name, seed in (("s.csv", 1), ("t.csv", 2)):
        texts(seed, 40).to_csv(name, index=False)
    task = "{name: files, source: s.csv, target: t.csv, label: label, text: text, encoder: enc}"
    Path("own.yaml").write_text(f"task: {task}\nalgorithm: {{name: PBGD3, select: none}}")
    for precision in ("float32", "bfloat16"):
        machines(precision)
        pacda("run", "own.yaml", "--out", precision)
    assert "ran in float32 in the first and in bfloat16" in pacda("table", "float32", "bfloat16", status=2).stderr


NOTES = ["eval_results.txt", "train_config.json", "eval/results.json", "notes.md"]


def test_notes_do_not_change_an_encoder_but_a_new_setting_does(network):
    encoder = Pretrained.find("enc")
    encoder.encode(["a text"])
    for name in NOTES:
        Path("enc", name).parent.mkdir(exist_ok=True)
        Path("enc", name).write_text("accuracy 0.9")
    assert Pretrained.find("enc") == encoder
    assert list(encoder.cached(["a text"])) == ["a text"]
    Path("enc/sentence_bert_config.json").write_text("{}")
    with pytest.raises(UserError, match="holds another"):
        encoder.cached(["a text"])


@pytest.mark.parametrize("then", [[], NOTES[:2]])
def test_a_checksum_that_counted_the_notes_of_its_time_still_finds_the_folder(network, then):
    for name in then:
        Path("enc", name).write_text("{}")
    listing = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in Path("enc").iterdir()}
    encoder = Pretrained(
        "enc", "sha256:" + hashlib.sha256(json.dumps(listing, sort_keys=True).encode()).hexdigest(), ""
    )
    assert encoder.encode(["a text"])
    Path("enc/added.txt").touch()
    os.utime("enc/added.txt", (2**32, 2**32))
    assert encoder.cached(["a text"])


def test_a_failure_while_encoding_is_a_message(network):
    def failing(texts, prefix):
        yield from StandIn().encode(texts[:1], prefix)
        raise IndexError("index out of range")

    network.encode = failing
    with pytest.raises(UserError, match="cannot be used: index out of range"):
        Pretrained.find("enc").encode(["a text", "another"])


def test_a_model_file_cannot_name_a_branch_that_may_move(network):
    library.save(model := fit(texts(1, 20), texts(2, 20), **QUICK), "m")
    revision = model.encoder.features[-1].encoder.revision.encode()
    with zipfile.ZipFile("m") as old, zipfile.ZipFile("changed", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(revision, b"main"))
    with pytest.raises(UserError, match="neither a commit nor a checksum"):
        library.load("changed")


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", None, "lacks weights in safetensors"),
        ("2_Dense/pytorch_model.bin", "", "lacks weights in safetensors"),
        ("config.json", None, "holds no encoder"),
        ("config.json", "{", "config.json is damaged"),
        ("config.json", '{"attn_implementation":"some/kernel"}', "attn_implementation in its config.json"),
        ("config.json", '{"_configuration_file": "other.json"}', "loads other files"),
        ("1_Pooling/config.json", "{}", "lacks modules.json"),
        ("adapter_config.json", '{"base_model_name_or_path": "some/model"}', "loads other files"),
    ],
)
def test_a_folder_that_is_more_than_data_is_refused(network, file, content, message):
    (path := Path("enc", file)).parent.mkdir(exist_ok=True)
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(UserError, match=message):
        Pretrained.find("enc")


@pytest.mark.parametrize(
    ("name", "file", "content", "prefix"),
    [
        ("multilingual-e5-base", "README.md", "", "query: "),
        ("multilingual-e5-large-instruct", "README.md", "", ""),
        ("mine", "README.md", 'Each input text should start with "query: " or "passage: ".', "query: "),
        ("mine", "config_sentence_transformers.json", '{"prompts": {"Classification": "c: ", "query": "q"}}', "c: "),
        ("mine", "config_sentence_transformers.json", '{"prompts": {"a": "a: "}, "default_prompt_name": "a"}', "a: "),
    ],
)
def test_the_prefix_is_the_one_that_the_model_needs(network, name, file, content, prefix):
    (Path("enc").rename(name) / file).write_text(content)
    assert Pretrained.find(name).prefix == prefix


def test_mistakes_are_named(network, monkeypatch):
    with pytest.raises(UserError, match="name one with --text"):
        fit(texts(1), texts(2), text=())
    with pytest.raises(UserError, match="needs an `encoder`"):
        library.load_task("amazon_text", encoder_only=True)
    monkeypatch.setattr(pretrained, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r'pip install ".\[text\]"'):
        fit(texts(1), texts(2))


@pytest.mark.parametrize("only", [True, False])
@pytest.mark.slow
def test_a_certificate_is_a_guarantee_only_on_the_encoders_own_vectors(pacda, network, only):
    texts(1).to_csv("s", index=False)
    texts(2).to_csv("t", index=False)
    task = {"name": "files", "source": "s", "target": "t", "label": "label", "text": "text", "encoder": "enc"}
    column = {"name": "DALC", "select": "none", "params": {"B": 10}}
    Path("c.yaml").write_text(json.dumps({"task": task | {"encoder_only": only}, "algorithms": [column]}))
    pacda("run", "c.yaml")
    [record] = (json.loads(path.read_text()) for path in Path("results/c").glob("*.DALC.*.json"))
    assert record["certificate"]["bounds"]["source_gibbs_risk"]["guarantee"] is only
    assert record["error"] < 0.1
    assert record["checksums"]["encoder"] == Pretrained.find("enc").revision


@pytest.mark.slow
def test_words_alone_do_not_import_torch():
    program = "import sys, pacda; pacda.fit, pacda.load, pacda.load_task; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(library.__file__).parent.parent)


def opinions(things, bad, good):
    rows = [
        (f"The {thing} was {word}.", k) for thing in things for k, words in enumerate((bad, good)) for word in words
    ]
    return pd.DataFrame(rows, columns=["text", "label"])


@pytest.mark.pretrained
def test_real_vectors_are_those_of_sentence_transformers_whatever_the_batch():
    from sentence_transformers import SentenceTransformer

    given = ["Good.", "Not worth the money, sadly.", "très bien " * 400, "好"]
    encoder = Pretrained.find(E5)
    expected = SentenceTransformer(str(encoder._folder())).encode([f"query: {text}" for text in given])
    found = encoder.encode(given)
    np.testing.assert_allclose([found[text].vector for text in given], expected, atol=1e-5)
    assert [found[text].is_cut for text in given] == [False, False, True, False]


@pytest.mark.pretrained
def test_real_vectors_in_bfloat16_are_near_and_are_cached_apart(monkeypatch):
    exact = Pretrained.find(E5).encode(["Good."])["Good."].vector
    monkeypatch.setenv("PACDA_PRECISION", "bfloat16")
    assert not (encoder := Pretrained.find(E5)).cached(["Good."])
    assert 1e-4 < np.linalg.norm(encoder.encode(["Good."])["Good."].vector - exact) < 0.03


@pytest.mark.pretrained
def test_a_real_encoder_carries_sentiment_to_new_words_and_to_an_empty_cache(monkeypatch):
    source = opinions(["film", "plot", "book", "actor"], *np.split(np.array(_SOURCE_WORDS.split()), 2))
    target = opinions(["pan", "knife", "kettle", "oven"], *np.split(np.array(_TARGET_WORDS.split()), 2))
    library.save(model := fit(source, target, encoder=E5), "m")
    assert model.score(target) > 0.9 > fit(source, target, encoder=None).score(target)
    expected = model.decision_function(target)[:5]
    monkeypatch.setenv("PACDA_EMBEDDINGS", "elsewhere")
    np.testing.assert_allclose(library.load("m").decision_function(target[:5]), expected, atol=1e-3)


@pytest.mark.pretrained
def test_a_real_folders_own_code_is_not_run():
    Path("own").mkdir()
    Path("own/model.safetensors").touch()
    Path("own/custom.py").write_text("open('ran', 'w').close()\nclass Module: ...")
    Path("own/modules.json").write_text('[{"idx": 0, "name": "0", "path": "", "type": "custom.Module"}]')
    with pytest.raises(UserError, match="needs code of its own"):
        Pretrained.find("own").encode(["a text"])
    assert not Path("ran").exists()


_SOURCE_WORDS = "awful dull terrible poor disappointing great superb wonderful excellent brilliant"
_TARGET_WORDS = "useless horrible defective worthless flimsy perfect fantastic amazing reliable lovely"
