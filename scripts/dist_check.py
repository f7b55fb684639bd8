"""Installs pacda from a wheel and from git, and runs the demo and a fit of images from a read-only folder.

The wheel is built from the sdist, so that is checked too. The dependencies are this environment's.
The git install has only what is committed.
"""

import os
import stat
import subprocess
import sys
import tarfile
import tempfile
from itertools import product
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SDIST_HOLDS = {"pacda", "configs", "pyproject.toml", "PKG-INFO", "README.md", "LICENSE", "CITATION.cff", ".gitignore"}
# File modes bind root only once it gives up the right to ignore them.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []


def require(holds: object, fault: str) -> None:
    if not holds:
        sys.exit(f"dist-check: {fault}")


def run(*command: str | Path, **options: object) -> str:
    done = subprocess.run(command, capture_output=True, text=True, **options)
    require(done.returncode == 0, f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def check_sdist(path: Path) -> None:
    with tarfile.open(path) as archive:
        members = [Path(*Path(name).parts[1:]) for name in archive.getnames()]
    junk = [str(path) for path in members if path.parts[0] not in SDIST_HOLDS or "__pycache__" in path.parts]
    require(not junk, f"the sdist holds {', '.join(junk[:10])}")


def make_read_only(folder: Path) -> None:
    for path in (folder, *folder.rglob("*")):
        path.chmod(path.stat().st_mode & ~(stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH))


def make_images(folder: Path) -> None:
    """Two domains of plain red and blue images, and a tiny encoder with random weights, so nothing is downloaded."""
    import torch
    from PIL import Image
    from transformers import Dinov2Config, Dinov2Model

    for name, k, level in product(["source", "target"], [0, 2], range(6)):
        (subfolder := folder / name / ("blue" if k else "red")).mkdir(parents=True, exist_ok=True)
        colour = [10 * level + 5 * (name == "target")] * 3
        colour[k] = 250
        Image.new("RGB", (20, 20), tuple(colour)).save(subfolder / f"{level}.png")
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, patch_size=56)
    Dinov2Model(config).save_pretrained(folder / "encoder")
    (folder / "encoder/preprocessor_config.json").write_text('{"image_processor_type": "BitImageProcessor"}')


def check_install(source: str | Path, folder: Path, writable_home: bool, images: Path) -> None:
    site, home, work = (folder / name for name in ("site", "home", "work"))
    for path in (home, work):
        path.mkdir(parents=True)
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-cache-dir", "--target", site, source)
    for path in [site] if writable_home else [site, home]:
        make_read_only(path)
    before = set(site.rglob("*"))

    def installed(*command: str | Path) -> str:
        environment = {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONPATH": str(site)}
        return run(*UNPRIVILEGED, *command, cwd=work, env=environment)

    found = installed(sys.executable, "-c", "import pacda; print(pacda.__file__)")
    require(found.startswith(str(site)), f"pacda came from {found}")
    for config in (ROOT / "configs").glob("*.yaml"):
        require((site / "pacda/configs" / config.name).is_file(), f"{config.name} is not shipped")
    pacda = site / "bin/pacda"
    for config in ("moons", "gaussians"):
        installed(pacda, "run", config, "--jobs=1", "--set=repeats=1")
    require("20°" in installed(pacda, "table", "results", "--published"), "the table lacks its row")
    require("amazon" in installed(pacda, "data", "list"), "the data sets are not listed")
    installed(pacda, "report", "results", "-o", "report.html")
    report = installed(pacda, "fit", images / "source", images / "target", "--encoder", images / "encoder", "-o", "m")
    require("on the target: blue 50%, red 50%" in report, f"the images were not told apart:\n{report}")
    require(set(site.rglob("*")) == before, "the install folder was written to")
    require(any(home.rglob("*.nbi")) == writable_home, "compiled code is not where it should be")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
        [wheel], [sdist] = folder.glob("*.whl"), folder.glob("*.tar.gz")
        check_sdist(sdist)
        commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
        make_images(images := folder / "images")
        for kind, source in {"wheel": wheel, "git": f"git+{ROOT.as_uri()}@{commit}"}.items():
            check_install(source, folder / kind, writable_home := kind == "git", images)
            print(f"{kind}: runs the demo and fits images, {'with' if writable_home else 'without'} a writable home")


if __name__ == "__main__":
    main()
