"""The configs that come with pacda. Shell completion lists them, so this module imports nothing slow."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


def shipped_configs() -> dict[str, Path]:
    # A wheel carries them inside the package, and a checkout beside it.
    folder = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
    return {file.stem: file for file in sorted(folder.glob("*.yaml"))}
