"""`pacda data`."""

from pathlib import Path
from typing import Any

import click

from pacda.cli import options


class _DataActions(click.Group):
    """Says what is missing when a data set's name comes in place of the action."""

    def resolve_command(self, ctx: click.Context, args: list[str]) -> tuple[Any, Any, list[str]]:
        if args[0] not in self.commands and not ctx.resilient_parsing:
            ctx.fail(f"{args[0]!r} is not an action. Give one first: `list`, `fetch NAME` or `verify NAME`")
        return super().resolve_command(ctx, args)


@click.group(cls=_DataActions)
def data() -> None:
    """List, download and verify the public data sets."""


@data.command(name="list")
@options.data_dir
def list_datasets(data_dir: Path | None) -> None:
    """Show each data set, and how much of it is here."""
    from tabulate import tabulate

    from pacda.tasks.store import Store, catalogue

    store, rows = Store(data_dir), []
    for dataset in catalogue().values():
        required = [file for file in dataset.files.values() if not file.optional]
        optional = [file for file in dataset.files.values() if file.optional]
        here = [
            f"{sum(bool(store.find(file)) for file in group)} of {len(group)}" if group else ""
            for group in (required, optional)
        ]
        rows.append([dataset.name, f"{sum(file.size or 0 for file in required) / 1e6:.1f} MB", *here, dataset.credit])
    click.echo(tabulate(rows, ["Name", "Required", "Files here", "Test files here", "Credit"]))
    click.echo(f"\nSearched, in order: {', '.join(map(str, store.folders))}")


@data.command()
@click.argument("name", shell_complete=options.datasets)
@options.data_dir
def fetch(name: str, data_dir: Path | None) -> None:
    """Download the files of NAME that are missing or damaged."""
    from pacda.tasks.store import Store, dataset_named

    store, files = Store(data_dir), dataset_named(name).files.values()
    store.fetch([file for file in files if store.status(file) != "ok"])
    intact = sum(store.status(file) == "ok" for file in files)
    click.echo(f"{name}: {intact} of {len(files)} files are here and intact.")


@data.command()
@click.argument("name", shell_complete=options.datasets)
@options.data_dir
def verify(name: str, data_dir: Path | None) -> None:
    """Check the files of NAME against their checksums.

    Exits with status 1 if one is damaged, or is required and missing.
    """
    from pacda.tasks.store import Store, dataset_named

    store, faults = Store(data_dir), 0
    for file in dataset_named(name).files.values():
        status = store.status(file)
        excused = status == "missing" and file.optional
        faults += status != "ok" and not excused
        click.echo(f"{status:8}{store.find(file) or file.name}{' (optional)' if excused else ''}")
    if faults:
        raise click.ClickException(f"files missing or damaged: {faults}; `pacda data fetch {name}` downloads them")
