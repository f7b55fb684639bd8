"""`pacda run`."""

import logging
import shlex
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pacda.cli import completion, options

if TYPE_CHECKING:
    from pacda.experiment.config import Config
    from pacda.experiment.trial import Trial

logger = logging.getLogger(__name__)


@click.command()
@click.argument("config_name", metavar="CONFIG", shell_complete=completion.configs)
@click.option("--out", type=options.FOLDER, default="results", show_default=True, help="Write to OUT/<name>/.")
@click.option("--jobs", type=click.IntRange(min=1), help="Worker processes.  [default: all cores]")
@click.option("--set", "overrides", metavar="KEY=VALUE", multiple=True, help="Override a dotted key of the config.")
@click.option("--force", is_flag=True, help="Recompute the work units that are cached.")
@click.option("--dry-run", is_flag=True, help="Say what would run, and write nothing.")
@options.data_dir
def run(
    config_name: str,
    out: Path,
    jobs: int | None,
    overrides: tuple[str, ...],
    force: bool,
    dry_run: bool,
    data_dir: Path | None,
) -> None:
    """Run the experiment that CONFIG describes.

    CONFIG is a YAML file, or the name of a shipped one, such as amazon, moons or gaussians.
    """
    from joblib import cpu_count

    from pacda.cli.progress import progress
    from pacda.datasets.store import Store
    from pacda.experiment.cache import Cache
    from pacda.experiment.config import load_config
    from pacda.experiment.planning import downloads_needed, fits_left, make_trials
    from pacda.experiment.runner import run_trials

    config, store = load_config(config_name, overrides), Store(data_dir)
    folder, cache = out / config.name, Cache(out / ".cache", reuse=not force)
    downloads = downloads_needed(config, store)
    if dry_run and downloads:
        click.echo(f"{_outline(config)}\nWould first download {len(downloads)} files to {store.folders[0]}.")
        return
    store.fetch(downloads)
    trials = make_trials(config, store)
    left = [n_fits for trial in trials for n_fits in fits_left(trial, cache)]
    if dry_run:
        click.echo(f"{_outline(config)}\n{_workload(trials, left)} Records would go to {folder}.")
        return

    logger.info("%s: %s", config.name, _workload(trials, left))
    failures = 0
    with progress(config.name, sum(left)) as advance:
        records = run_trials(config, trials, folder, cache, jobs or cpu_count(), lambda unit: advance(unit.n_fits))
        with closing(records):
            for trial, record in records:
                for warning in record.warnings:
                    logger.warning("%s: %s", trial, warning)
                if record.failure:
                    failures += 1
                    logger.info("Failed: %s: %s", trial, record.failure)
    if failures:
        raise click.ClickException(f"{failures} of {len(trials)} results failed; the others are in {folder}")
    click.echo(f"Records are in {folder}. To see them: pacda table {shlex.quote(str(folder))}")


def _outline(config: "Config") -> str:
    lines = [f"Experiment: {config.name}", f"Tasks: {', '.join(config.task.rows())}", f"Repeats: {config.repeats}"]
    for algorithm in config.algorithms:
        rule = "by the lowest bound" if algorithm.bound else f"{algorithm.select} with {algorithm.folds} folds"
        search = f"{len(algorithm.cells)} cells, {rule}"
        lines.append(f"  {algorithm.label}: {'one fit' if algorithm.select == 'none' else search}")
    return "\n".join(lines)


def _workload(trials: Sequence["Trial"], left: Sequence[int]) -> str:
    total = sum(len(trial.validation_units) + 1 for trial in trials)
    return f"{len(left):,} work units to run (up to {sum(left):,} fits), {total - len(left):,} cached."
