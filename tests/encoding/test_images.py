"""Folders of images and columns of paths. Most tests use a stand-in for the network, and one a real model."""

import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from tables import QUICK

import pacda as library
from pacda.core.errors import UserError
from pacda.encoding import pretrained
from pacda.io.images import decoded, read_folder

pytestmark = pytest.mark.filterwarnings("ignore::pacda.AdaptationWarning")
COLOURS = {"blue": (40, 40, 200), "red": (200, 40, 40)}


class Pixels:
    """An image's vector is its pixels at a size of 2 by 2."""

    def __init__(self):
        self.seen = []

    def encode(self, images, prefix):
        for image in images:
            self.seen.append(image.file)
            vector = np.asarray(decoded(image.file).resize((2, 2)), np.float32).ravel()
            yield {image: (vector / np.linalg.norm(vector), False)}, 0


def paint(folder, seed, n=10):
    random = np.random.default_rng(seed)
    for name, colour in COLOURS.items():
        Path(folder, name).mkdir(parents=True)
        for k in range(n):
            pixels = np.uint8(colour + random.integers(-40, 40, (4, 4, 3)))
            Image.fromarray(pixels).save(Path(folder, name, f"{name}{k}.png"))


@pytest.fixture
def network(monkeypatch):
    Path("enc").mkdir()
    for name in ("config.json", "preprocessor_config.json", "model.safetensors"):
        Path("enc", name).write_text("{}")
    monkeypatch.setattr(pretrained, "find_spec", lambda name: True)
    monkeypatch.setattr(pretrained, "_network", lambda *given, found=Pixels(): found)  # noqa: B008
    paint("s", 1)
    paint("t", 2)
    return pretrained._network()


def fit(source="s", target="t", **options):
    return library.fit(source, target, **{"encoder": "enc", **QUICK, **options})


def filled(sheet):
    return sheet.assign(label=[Path(path).stem.rstrip("0123456789") for path in sheet.path])


def listing(folder):
    paths = sorted(Path(folder).glob("*/*.png"))
    return pd.DataFrame({"photo": [path.as_posix() for path in paths], "kind": [path.parent.name for path in paths]})


def test_every_command_takes_a_folder_and_each_image_is_encoded_once(pacda, network):
    report = pacda("fit", "s", "t", "--encoder=enc", "--algorithm=PBGD3", "--set=omega=10", "-o", "m").stdout
    assert "images as embeddings" in report
    rows = pd.read_csv(io.StringIO(pacda("predict", "m", "t").stdout))
    assert list(rows) == ["path", "prediction", "score"]
    assert list(rows.path) == sorted(path.relative_to("t").as_posix() for path in Path("t").glob("*/*"))
    assert list(rows.prediction) == list(filled(rows).label) == list(library.load("m").predict("t"))
    assert json.loads(pacda("score", "m", "t", "--format=json").stdout)["error"] == 0
    assert "images are not compared" in pacda("check", "m", "t").stdout
    assert "these very source rows" in " ".join(pacda("certify", "m", "s", "t").stdout.split())
    pacda("audit", "m", "t", "--rows=20", "-o", "sheet")
    filled(pd.read_csv("sheet")).to_csv("sheet", index=False)
    pacda("audit", "m", "t", "--labels=sheet", "--max-error=0.5", "-o", "decisions")
    assert list(pd.read_csv("decisions")) == ["path", "prediction", "confidence", "review"]
    pacda("update", "m", "t", "--labels=sheet", "-o", "new")
    assert len(network.seen) == len(set(network.seen)) == 40


def test_a_targets_subfolders_and_names_reach_neither_the_model_nor_the_sheets_order(network):
    Path("flat").mkdir()
    for k, path in enumerate(Path("t").glob("*/*")):
        shutil.copy(path, f"flat/{7 * k % 20}.png")
    model, other = fit(holdout=0.3), fit(target="flat", holdout=0.3)
    np.testing.assert_array_equal(model.decision_function("t"), other.decision_function("t"))
    nested, flat = (library.audit(model, folder, rows=20) for folder in ("t", "flat"))
    assert [Path("t", path).read_bytes() for path in nested.path] == [Path("flat", p).read_bytes() for p in flat.path]
    assert not nested.label.any()
    assert not model.reference.source[0].counts


def test_a_sheet_survives_moving_the_folder_but_not_a_changed_or_renamed_image(network):
    sheet = filled(library.audit(model := fit(), "t", rows=8))
    with pytest.raises(UserError, match="relative to the target"):
        library.score(model, sheet)
    shutil.move("t", "moved")
    assert library.audit(model, "moved", labels=sheet).error == 0
    assert fit(target="moved", target_labels=sheet, algorithm=None, params={"B": [1, 10], "C": 1}).score("moved") == 1
    shutil.copytree("moved", "changed")
    Image.new("RGB", (4, 4), "red").save("changed/red/red0.png")
    Path("moved/red/red9.png").rename("moved/red/red99.png")
    for folder in ("moved", "changed"):
        assert "another file" in library.audit(model, folder, labels=sheet).refusal


def test_a_training_image_is_known_by_its_content_and_not_by_its_name(network):
    shutil.copy("s/red/red0.png", "t/red/copy.png")
    assert library.score(fit(), "t").n_trained_on == 1  # though all the others have a training image's path


def test_a_columns_paths_are_relative_to_its_table(network):
    source, target = listing("s").assign(size=np.arange(20) % 3), listing("t").assign(size=1)
    target.loc[0, "photo"] = None
    expected = fit(source, target.drop(columns="kind"), image="photo").decision_function(target)
    Path("data").mkdir()
    for name, rows in {"s": source, "t": target}.items():
        shutil.move(name, "data")
        rows.to_csv(f"data/{name}.csv", index=False)
    library.save(fit("data/s.csv", "data/t.csv", label="kind", image="photo"), "m")
    np.testing.assert_allclose(library.load("m").decision_function("data/t.csv"), expected)
    sheet = library.audit("m", "data/t.csv", rows=10, output="sheet")
    pd.read_csv("sheet").assign(kind=target.kind[sheet.row - 1].to_numpy()).to_csv("sheet", index=False)
    shutil.move("data", "moved")
    assert library.audit("m", "moved/t.csv", labels="sheet").guarantee
    with pytest.raises(UserError, match=r"blue1\.png: there is no such image"):
        library.load("m").predict(target)


def test_rows_that_share_an_image_are_one_group(network):
    source = pd.concat([listing("s")] * 4).assign(size=np.arange(80) / 7)
    model = fit(source, listing("t").assign(size=np.arange(20) / 2), label="kind", image="photo", holdout=0.5)
    assert library.certify(model, source).quantities["n_source"] <= 20
    assert model.score(listing("t").assign(size=1)) == 1  # the image is still a feature
    again = library.certify(model, source.assign(size=source["size"] + 0.01), fresh=True)
    assert again.headlines["source"].bound is None


def test_tables_and_folders_mix(network):
    assert fit(listing("s"), "t", image="photo").score("t") == 1
    assert fit("s", listing("t")[["photo"]], image="photo").score("t") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["s/red", "t", "--encoder=enc"], "a subfolder for each class"),
        (["s", "enc", "--encoder=enc"], "a folder without images"),
        (["s.csv", "t"], "fit with --image"),
        (["s.csv", "s.csv", "--label=kind"], "only if named with --image"),
        (["s", "t", "--label=path"], "cannot be both the label and an image"),
        (["s/red/red0.png", "t"], "this is an image; give its folder"),
        (["s", "t", "--encoder=text"], "no encoder of images"),
    ],
)
def test_a_mistake_is_named(pacda, network, arguments, message):
    listing("s").to_csv("s.csv", index=False)
    shutil.copytree("enc", "text", ignore=shutil.ignore_patterns("pre*"))
    assert message in pacda("fit", *arguments, "-o", "m", status=2).stderr


def test_stray_files_are_left_out_and_a_link_to_a_parent_is_not_followed():
    for name in ("a/X.JPG", "a/deep/y.webp", "z.png", ".DS_Store", "a/._X.JPG", "__MACOSX/a/X.JPG", "a/notes.txt"):
        Path("f", name).parent.mkdir(parents=True, exist_ok=True)
        Path("f", name).touch()
    Path("f/a/loop").symlink_to("..")
    table = read_folder(Path("f"), "path", "label")
    assert (table.texts(0), table.texts(1)) == (["a/X.JPG", "a/deep/y.webp", "z.png"], ["a", "a", ""])
    assert "1 in all, such as a/notes.txt" in table.notices[0]


@pytest.mark.parametrize(
    ("name", "mode", "colour", "expected"),
    [
        ("grey.jpg", "L", 100, (100, 100, 100)),
        ("cmyk.jpg", "CMYK", (0, 255, 255, 0), (255, 0, 0)),
        ("clear.png", "RGBA", (0, 0, 0, 0), (255, 255, 255)),
        ("half.png", "LA", (0, 128), (127, 127, 127)),
        ("deep.png", "I;16", 25_700, (100, 100, 100)),
        ("deep.tif", "I;16B", 25_700, (100, 100, 100)),
        ("deep.pgm", "I;16", 25_700, (100, 100, 100)),
        ("a.webp", "RGB", (0, 0, 255), (0, 0, 255)),
        ("bits.bmp", "1", 1, (255, 255, 255)),
    ],
)
def test_an_image_is_decoded_as_a_viewer_shows_it(name, mode, colour, expected):
    Image.new(mode, (8, 8), colour).save(name)
    decoded(Path(name), only_check=True)
    np.testing.assert_allclose(np.asarray(decoded(Path(name))), np.broadcast_to(expected, (8, 8, 3)), atol=3)


def test_deep_pixels_that_are_transparent_or_have_no_value():
    Image.fromarray(np.uint16([[0, 25_700, 7]])).save("clear.png", transparency=7)
    Image.fromarray(np.float32([[1000, 1100, 1255, np.nan]])).save("float.tif")
    assert np.asarray(decoded(Path("clear.png")))[0, :, 0].tolist() == [0, 100, 255]
    assert np.asarray(decoded(Path("float.tif")))[0, :, 0].tolist() == [0, 100, 255, 0]


def test_a_row_without_an_image_and_subfolders_that_count_as_one_class_are_mentioned(pacda, network):
    Path("s/red.").mkdir()
    Path("s/red/red0.png").rename("s/red./red0.png")
    library.save(model := fit(), "m")
    assert "the subfolders 'red' and 'red.' count as one class" in " ".join(model.notes_)
    Path("rows.csv").write_text("path,n\nt/red/red0.png,1\n,2\n")
    assert "rows with no path in 'path'" in pacda("predict", "m", "rows.csv").stderr


def test_exif_sets_an_image_upright():
    upright, exif = Image.fromarray(np.arange(18, dtype=np.uint8).reshape(2, 3, 3)), Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save("turned.png", exif=exif)
    np.testing.assert_array_equal(decoded(Path("turned.png")), upright)


@pytest.mark.parametrize("fault", ["cut short", "no image", "large", "thin"])
def test_a_bad_image_is_named_before_any_is_encoded_and_earlier_work_is_kept(network, monkeypatch, fault):
    fit()
    paint("new", 3)
    Image.effect_noise((300, 1) if fault == "thin" else (64, 64), 50).save(bad := Path("new/red/z.jpg"))
    if fault == "large":
        monkeypatch.setattr("pacda.io.images._MOST_PIXELS", 1000)
    bad.write_bytes({"cut short": bad.read_bytes()[:-500], "no image": b"<html>"}.get(fault, bad.read_bytes()))
    with pytest.raises(UserError, match=r"^new/red/z\.jpg: "):
        fit(target="new")
    assert len(network.seen) == 40
    bad.unlink()
    fit(target="new")
    assert len(network.seen) == 60


def test_the_task_has_every_pair_or_the_rest(pacda, network):
    for seed, name in enumerate("abc"):
        paint(f"set/{name}", seed)
    Path("set/.cache").mkdir()
    Path("own.yaml").write_text(
        "task: {name: images, folder: set, encoder: enc}\nalgorithms: [sklearn.linear_model.LogisticRegression]\n"
    )
    pacda("run", "own.yaml", "--set=task.pairs=[all, rest]")
    assert len(set(re.findall(r"\w+(?:->|→)[abc]", pacda("table", "results").stdout))) == 6 + 3
    assert len(network.seen) == 60


@pytest.mark.pretrained
def test_the_default_encoder_gives_the_pooled_output_of_transformers():
    import torch
    from transformers import AutoImageProcessor, AutoModel

    paint("s", 1, n=2)
    paint("t", 2, n=1)
    Image.new("RGB", (5, 3), COLOURS["red"]).save("t/red/red0.png")  # three rows could pass for three channels
    model = library.fit("s", "t", **QUICK)
    [feature] = model.encoder.features
    folder, images = feature.encoder._folder(), [Image.open(path).copy() for path in sorted(Path("t").glob("*/*"))]
    inputs = AutoImageProcessor.from_pretrained(folder, backend="pil")(images, return_tensors="pt")
    with torch.inference_mode():
        expected = torch.nn.functional.normalize(AutoModel.from_pretrained(folder)(**inputs).pooler_output)
    np.testing.assert_allclose(model.transform("t") / feature.scale + feature.centre, expected, atol=1e-4)


def test_batches_with_the_same_file_names_are_told_apart(network):
    model = fit()
    for seed in (3, 4):
        paint(folder := f"month{seed}", seed)
        model = library.update(model, folder, filled(library.audit(model, folder, rows=5)))
    assert [each.n_labels for each in model.history] == [5, 5]
