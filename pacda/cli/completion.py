"""What the Tab key offers, where click cannot tell from a parameter's type."""

import json
from collections.abc import Iterable

import click
from click.shell_completion import CompletionItem


def configs(context: click.Context, parameter: click.Parameter, start: str) -> list[CompletionItem]:
    """The shipped configs, or else files. Bash cannot offer both at once."""
    from pacda.experiment import shipped_configs

    return _starting(start, shipped_configs()) or [CompletionItem(start, type="file")]


def datasets(context: click.Context, parameter: click.Parameter, start: str) -> list[CompletionItem]:
    from importlib.resources import files

    # Not through the store, whose imports would make the key lag.
    return _starting(start, json.loads(files("pacda.tasks").joinpath("manifest.json").read_text(encoding="utf-8")))


def _starting(start: str, names: Iterable[str]) -> list[CompletionItem]:
    return [CompletionItem(name) for name in names if name.startswith(start.lower())]
