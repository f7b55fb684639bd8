"""`pacda run` and `restore`."""

import logging
import shlex
import sys
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pacda.cli import completion, options
from pacda.core.preloading import preload

if TYPE_CHECKING:
    from pacda.experiment.config import Config
    from pacda.experiment.planning import Workload
    from pacda.experiment.records import Record
    from pacda.experiment.trial import AlgorithmTrial

logger = logging.getLogger(__name__)


@click.command()
@click.argument("config_name", metavar="CONFIG", shell_complete=completion.configs)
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
    jobs: int | None,
    overrides: tuple[str, ...],
    force: bool,
    dry_run: bool,
    yes: bool,
    data_dir: Path | None,
    backend: str | None,
    scheduler: str | None,
    wait: int,
) -> None:
    """Run the experiment that CONFIG describes.

    CONFIG is a YAML file, or the name of a shipped one, such as amazon, moons or gaussians.
    """
    if scheduler is not None and backend == "loky":
        raise click.UsageError("--scheduler joins a Dask cluster, so it cannot go with --backend loky")

    preload("pacda.experiment.runner")
    from joblib import cpu_count

    from pacda.core.progress import progress
    from pacda.experiment import planning
    from pacda.experiment.config import load_config
    from pacda.experiment.folder import claimed
    from pacda.experiment.runner import dask_workers, run_trials
    from pacda.experiment.units import Cache
    from pacda.experiment.workers import local_workers
    from pacda.tasks.store import Store

    config, store = load_config(config_name, overrides), Store(data_dir)
    folder, cache = out / config.name, Cache(out / ".cache", reuse=not force)
    downloads = planning.downloads_needed(config, store)
    leaving = planning.likely_displaced(config, downloads, folder) if downloads else []
    if dry_run:
        if downloads:
            work = f"Would first download {len(downloads)} files to {store.folders[0]}."
        else:
            trials = planning.make_trials(config, store)
            leaving = planning.would_displace(config, trials, folder)
            work = f"{_summary(planning.workload(trials, cache))} Records would go to {folder}."
        click.echo(f"{_outline(config)}\n{work}\n{planning.notice(folder, leaving, bool(downloads))}".rstrip())
        return

    # The workers come before the data, so that a wrong address is found at once.
    n_jobs, on_dask = jobs or cpu_count(), backend == "dask" or scheduler is not None
    with closing(dask_workers(scheduler, n_jobs, config.folder, wait) if on_dask else local_workers(n_jobs)) as workers:
        if downloads:
            _announce(planning.notice(folder, leaving, before_download=True), ask=bool(leaving) and not yes)
        store.fetch(downloads)
        trials = planning.make_trials(config, store)
        with claimed(folder):
            if (certain := planning.would_displace(config, trials, folder)) != leaving:
                _announce(planning.notice(folder, certain), ask=not yes and not set(certain) <= set(leaving))
            left = planning.workload(trials, cache)
            logger.info("%s: %s", config.name, _summary(left))
            with progress(config.name, left.n_fits) as advance:
                records = run_trials(config, trials, folder, cache, workers, lambda unit: advance(unit.n_fits))
                failures = _report(records)
    if failures:
        raise click.ClickException(f"{failures} of {len(trials)} results failed; the others are in {folder}")
    click.echo(f"Records are in {folder}. To see them: pacda table {shlex.quote(str(folder))}")


@click.command()
@click.argument("kept", metavar="DIR", type=options.FOLDER)
def restore(kept: Path) -> None:
    """Put back an experiment that a run displaced.

    DIR is a numbered folder in OUT/<name>/.replaced. The experiment that it displaces is kept there in turn.
    """
    from pacda.experiment import folder

    click.echo(f"Restored {kept} to {folder.restore(kept)}.")


def _announce(notice: str, ask: bool) -> None:
    """Only someone at a terminal can see a question and answer it."""
    if notice:
        logger.info("%s", notice)
    if ask and all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr)):
        click.confirm("Go on?", abort=True, err=True)


def _report(records: Iterable[tuple["AlgorithmTrial", "Record"]]) -> int:
    """Log warnings and failures as they come, and count the failures."""
    failures = 0
    for trial, record in records:
        for warning in record.warnings:
            logger.warning("%s: %s", trial, warning)
        if record.failure:
            failures += 1
            logger.info("Failed: %s: %s", trial, record.failure)
    return failures


def _outline(config: "Config") -> str:
    lines = [f"Experiment: {config.name}", f"Tasks: {', '.join(config.task.rows())}", f"Repeats: {config.repeats}"]
    for algorithm in config.algorithms:
        rule = "by the lowest bound" if algorithm.bound else f"{algorithm.select} with {algorithm.folds} folds"
        search = f"{len(algorithm.cells)} cells, {rule}"
        lines.append(f"  {algorithm.label}: {'one fit' if algorithm.select == 'none' else search}")
    return "\n".join(lines)


def _summary(left: "Workload") -> str:
    return f"{left.n_units:,} work units to run (up to {left.n_fits:,} fits), {left.n_cached:,} cached."
