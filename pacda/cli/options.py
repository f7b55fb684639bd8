"""Options that several commands share."""

from pathlib import Path

import click

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

data_dir = click.option(
    "--data-dir", type=FOLDER, help="Look for data here first, then in $PACDA_DATA, ./data and the user's cache."
)
decimal = click.option(
    "--decimal",
    type=click.Choice(["point", "comma"]),
    callback=lambda context, option, value: {"point": ".", "comma": ",", None: None}[value],
    help="The decimal mark, for a file that leaves it in doubt.",
)
text_or_json = click.option(
    "--format", "style", type=click.Choice(["text", "json"], case_sensitive=False), default="text", show_default=True
)
