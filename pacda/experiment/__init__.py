"""From a config, through work units and workers, to stored records."""

from pathlib import Path


def shipped_configs() -> dict[str, Path]:
    """The configs that come with pacda. Shell completion lists them, so this module imports nothing slow."""
    package = Path(__file__).parent.parent
    # A wheel carries them inside the package, and a checkout beside it.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {file.stem: file for file in sorted(folder.glob("*.yaml"))}
