"""Where an encoder is found, and what happens when only part of it is there. Nothing is downloaded."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from pacda.core.errors import UserError
from pacda.encoding import pretrained
from pacda.encoding.pretrained import Pretrained

pytestmark = pytest.mark.pretrained
COMMIT, NAME = "a" * 40, "sentence-transformers/tiny"
REPOSITORY = Path("home/models--sentence-transformers--tiny")
TEXTS = ["Good food", "bad food " * 9]
NEEDED = ["tokenizer.json", "tokenizer_config.json", "modules.json", "1_Pooling/config.json", "config.json"]


@pytest.fixture
def snapshot(monkeypatch):
    """A small encoder in sentence-transformers' own folder, with a copy in `whole`. No setting is the default."""
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel, BertTokenizer

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", "home")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "Good", "good", "bad", "food"]
    BertTokenizer(vocab={word: k for k, word in enumerate(words)}, do_lower_case=False).save_pretrained("plain")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    BertModel(BertConfig(vocab_size=len(words), initializer_range=0.5, **sizes)).save_pretrained("plain")
    SentenceTransformer("plain").save("whole", create_model_card=False)
    Path("whole/1_Pooling/config.json").write_text('{"embedding_dimension": 8, "pooling_mode": "cls"}')
    Path("whole/sentence_bert_config.json").write_text('{"max_seq_length": 6}')
    (REPOSITORY / "refs").mkdir(parents=True)
    (REPOSITORY / "refs/main").write_text(COMMIT)
    return Path(shutil.copytree("whole", REPOSITORY / "snapshots" / COMMIT))


def add_listing(*more, of="whole"):
    """As a download of the whole snapshot leaves it."""
    names = [*more, *(path.relative_to(of).as_posix() for path in Path(of).rglob("*.*"))]
    listing = {"format_version": 1, "files": {name: {"size": 1, "blob_id": COMMIT} for name in names}}
    (REPOSITORY / "trees").mkdir()
    (REPOSITORY / f"trees/{COMMIT}.json").write_text(json.dumps(listing))


def assert_right(encoder, folder="whole"):
    from sentence_transformers import SentenceTransformer

    found = encoder.cached(TEXTS) or encoder.encode(TEXTS)
    expected = SentenceTransformer(folder).encode(TEXTS, normalize_embeddings=True)
    np.testing.assert_allclose([found[text].vector for text in TEXTS], expected, atol=1e-5)


def test_a_short_name_is_found_in_the_librarys_own_folder(snapshot):
    assert Pretrained.find("tiny") == Pretrained(NAME, COMMIT, "")
    assert_right(Pretrained.find("tiny"))
    with pytest.raises(UserError, match="'bert-base-uncased' is no folder"):
        Pretrained.find("bert-base-uncased")


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("file", [*NEEDED, "model.safetensors"])
def test_a_partial_snapshot_is_refused_offline_and_spoils_nothing(snapshot, file, listed):
    if listed:
        add_listing()
    (snapshot / file).unlink()
    with pytest.raises(UserError):
        Pretrained(NAME, COMMIT, "").encode(TEXTS)
    assert not list(Path().rglob("*.sqlite"))
    shutil.copy(Path("whole", file), snapshot / file)
    assert_right(Pretrained.find(NAME))


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("file", [*NEEDED, "sentence_bert_config.json"])
def test_a_partial_snapshot_is_completed_at_its_commit(snapshot, monkeypatch, file, listed):
    from huggingface_hub import snapshot_download

    def download(name, revision, local_files_only=False, **options):
        if not local_files_only:
            assert revision == COMMIT
            shutil.copytree("whole", snapshot, dirs_exist_ok=True)
        return snapshot_download(name, revision=revision, local_files_only=True, **options)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    if listed:
        add_listing()
    (snapshot / file).unlink()
    assert_right(Pretrained.find(NAME))


def test_vectors_made_without_an_optional_file_are_not_served_once_it_arrives(snapshot):
    (snapshot / "sentence_bert_config.json").unlink()
    (encoder := Pretrained.find(NAME)).encode(TEXTS)
    shutil.copy("whole/sentence_bert_config.json", snapshot)
    assert_right(encoder)


def test_files_that_loading_does_not_read_may_be_missing(snapshot):
    add_listing("data_config.json", "onnx/config.json", "pytorch_model.bin")
    assert_right(Pretrained.find(NAME))


@pytest.mark.parametrize("listed", [False, True])
def test_a_model_that_is_known_to_have_no_modules_gets_mean_pooling(snapshot, listed):
    shutil.rmtree(snapshot)
    shutil.copytree("plain", snapshot)
    if listed:
        add_listing(of="plain")
    else:
        (absent := REPOSITORY / ".no_exist" / COMMIT).mkdir(parents=True)
        (absent / "modules.json").touch()
    assert_right(Pretrained.find(NAME), "plain")


@pytest.mark.parametrize("file", ["tokenizer.json", "modules.json", "1_Pooling/config.json"])
def test_a_partial_folder_is_refused(snapshot, file):
    Path("whole", file).unlink()
    with pytest.raises(UserError):
        Pretrained.find("whole").encode(TEXTS)


def test_vectors_that_are_not_finite_are_not_cached(snapshot):
    encoder = Pretrained.find("whole")
    network = pretrained._network(folder := encoder._folder(), encoder._identity(folder), False, "float32")
    next(network.model.parameters()).data.fill_(np.nan)
    with pytest.raises(UserError, match="not finite"):
        encoder.encode(TEXTS)
    assert encoder.cached(TEXTS) == {}
