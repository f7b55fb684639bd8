"""`pacda run` and `restore`."""

import shlex
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import click

from pacda.cli import options
from pacda.core.preloading import preload


@click.command(context_settings={"allow_extra_args": True})
@click.argument("config_name", metavar="CONFIG", shell_complete=options.configs)
@click.option("--out", type=options.FOLDER, default="results", show_default=True, help="Write to OUT/<name>/.")
@click.option("--jobs", type=click.IntRange(min=1), help="Worker processes.  [default: all cores]")
@click.option("--set", "overrides", metavar="KEY=VALUE", multiple=True, help="Override a dotted key of the config.")
@click.option("--force", is_flag=True, help="Recompute the work units that are cached.")
@click.option("--dry-run", is_flag=True, help="Say what would run and what it would displace, and write nothing.")
@click.option("-y", "--yes", is_flag=True, help="Displace an earlier experiment without asking. It is kept whole.")
@options.data_dir
@click.option(
    "--backend",
    type=click.Choice(["loky", "dask"], case_sensitive=False),
    help="Compute in joblib's processes, or on a Dask cluster: a local one, or that of --scheduler.  [default: loky]",
)
@click.option("--scheduler", metavar="ADDRESS", help="Join the running Dask cluster at tcp://HOST:PORT.")
@click.option(
    "--wait",
    metavar="SECONDS",
    type=click.IntRange(min=0),
    default=300,
    show_default=True,
    help="Give up when a Dask cluster has had no worker for this long.",
)
def run(
    config_name: str,
    out: Path,
    overrides: tuple[str, ...],
    force: bool,
    dry_run: bool,
    yes: bool,
    data_dir: Path | None,
    **where: Any,
) -> None:
    """Run the experiment that CONFIG describes.

    CONFIG is a YAML file, or the name of a shipped one, such as amazon, moons or gaussians.
    """
    if extra := click.get_current_context().args:
        given = shlex.join([config_name, *extra])
        raise click.UsageError(f"give one CONFIG, not {given}. A folder needs --out, and a setting --set KEY=VALUE")

    preload("pacda.experiment.runner")
    from pacda.experiment.config import load_config
    from pacda.experiment.runner import Runner, start_workers
    from pacda.tasks.store import Store

    runner = Runner(config := load_config(config_name, overrides), Store(data_dir), out, force)
    if dry_run:
        click.echo(runner.dry_run())
        return
    # The workers come before the data, so that a wrong address is found at once.
    with closing(start_workers(config, **where)) as workers:
        n_failed, n_results = runner.run(workers, confirm=partial(_confirm, yes))
    if n_failed:
        raise click.ClickException(f"{n_failed} of {n_results} results failed; the others are in {runner.folder}")
    click.echo(f"Records are in {runner.folder}. To see them: pacda table {shlex.quote(str(runner.folder))}")


@click.command()
@click.argument("kept", metavar="DIR", type=options.FOLDER)
def restore(kept: Path) -> None:
    """Put back an experiment that a run displaced.

    DIR is a numbered folder in OUT/<name>/.replaced. The experiment that it displaces is kept there in turn.
    """
    from pacda.experiment import folder

    click.echo(f"Restored {kept} to {folder.restore(kept)}.")


def _confirm(yes: bool) -> None:
    """Ask whether to go on, but only at a terminal, where someone can see the question and answer it."""
    if not yes and all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr)):
        click.confirm("Go on?", abort=True, err=True)
