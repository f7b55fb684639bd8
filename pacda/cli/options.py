"""Options and arguments that several commands share, and what the Tab key offers for them."""

import json
import zipfile
from collections.abc import Iterable
from pathlib import Path

import click
from click.shell_completion import CompletionItem

FILE = click.Path(dir_okay=False, path_type=Path)
ROWS = click.Path(path_type=Path)
"""A table's file, or a folder of images."""
FOLDER = click.Path(file_okay=False, path_type=Path)

data_dir = click.option(
    "--data-dir", type=FOLDER, help="Look for data here first, then in $PACDA_DATA, ./data and the user's cache."
)
decimal = click.option(
    "--decimal",
    type=click.Choice(["point", "comma"]),
    help="The decimal mark, for a file that leaves it in doubt.",
)
text_or_json = click.option(
    "--format", "style", type=click.Choice(["text", "json"], case_sensitive=False), default="text", show_default=True
)
model_file = click.argument("model_path", metavar="MODEL", type=FILE)
positive = click.option("--positive", metavar="CLASS", help="The class that scores are about.  [default: as at `fit`]")
threshold = click.option(
    "--threshold", metavar="P", type=click.FloatRange(0, 1), help="Decide for the positive class from this probability."
)
delta = click.option("--delta", type=float, default=0.05, show_default=True, help="The chance that a bound may fail.")
more_sheets = click.argument("more", metavar="", type=FILE, nargs=-1)  # an option of click's takes only one value
seed = click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)


def _costs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, float] | None:
    try:
        costs = {name: float(number) for name, _, number in (entry.rpartition("=") for entry in given) if name}
    except ValueError:
        costs = {}
    if len(costs) < len(given):
        raise click.BadParameter("expected a class and a number, as in yes=5, and each class once")
    return costs or None


cost = click.option(
    "--cost",
    metavar="CLASS=COST",
    multiple=True,
    callback=_costs,
    help="What it costs to misclassify a row of this class. May be repeated.  [default: 1]",
)


class OnModel(click.Command):
    """A command that takes MODEL and a file. If one of them is left out, click would always blame the second."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        try:
            return super().parse_args(context, arguments)
        except click.MissingParameter as error:
            given = context.params.get("model_path")
            if isinstance(error.param, click.Argument) and given and given.is_file() and not _is_model(given):
                error.param = self.params[0]
            raise


def _is_model(path: Path) -> bool:
    return zipfile.is_zipfile(path) and (zipfile.Path(path) / "model.json").exists()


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
