"""`pacda run`: from a checked config to its records, each written as soon as it is complete."""

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from joblib import cpu_count

from pacda.core.errors import UserError
from pacda.core.progress import progress
from pacda.experiment.config import Config
from pacda.experiment.folder import adopt_plan, claimed, displaced, displacement_notice
from pacda.experiment.planning import AlgorithmTrial, downloads_needed, likely_displaced, make_plan, make_trials
from pacda.experiment.records import Record, record_name, write
from pacda.experiment.units import Cache, FinalUnit, Outcome, Unit, fingerprint
from pacda.experiment.workers import LokyWorkers, WorkerDeath, Workers
from pacda.selection import BOUND, NONE, ORACLE
from pacda.selection.validation import Validation
from pacda.tasks.store import Store

logger = logging.getLogger(__name__)

_MOST_TRIES = 3  # of a unit whose worker dies


def start_workers(config: Config, jobs: int | None, backend: str | None, scheduler: str | None, wait: float) -> Workers:
    """From the options of `pacda run`."""
    jobs = jobs or cpu_count()
    if backend != "dask" and scheduler is None:
        return Workers() if jobs == 1 else LokyWorkers(jobs)
    if backend == "loky":
        raise UserError("--scheduler joins a Dask cluster, so it cannot go with --backend loky")
    if find_spec("distributed") is None:
        raise UserError("the Dask backend needs the `dask` extra: in pacda's folder, pip install '.[dask]'")
    from pacda.experiment.dask import DaskWorkers

    return DaskWorkers(scheduler, jobs, config.folder, wait)


class Runner:
    """Runs a config into `<out>/<name>/`. With `force`, it computes even the units that are cached."""

    def __init__(self, config: Config, store: Store, out: Path, force: bool = False) -> None:
        self.config, self.store = config, store
        self.folder, self.cache = out / config.name, Cache(out / ".cache", reuse=not force)

    def dry_run(self) -> str:
        """What `run` would download, compute and displace."""
        config, folder = self.config, self.folder
        lines = [f"Experiment: {config.name}", f"Tasks: {', '.join(config.task.rows())}", f"Repeats: {config.repeats}"]
        for each in config.algorithms:
            rules = {BOUND: "by the lowest bound", ORACLE: "by the scored labels (oracle)"}
            rule = rules.get(each.select, f"{each.select} with {each.folds} folds")
            lines.append(f"  {each.label}: {'one fit' if each.select == NONE else f'{len(each.cells)} cells, {rule}'}")
        if downloads := downloads_needed(config, self.store):
            leaving = likely_displaced(config, downloads, folder)
            lines.append(f"Would first download {len(downloads)} files to {self.store.folders[0]}.")
        else:
            plan, trials = make_plan(config, make_trials(config, self.store), folder)
            leaving = displaced(folder, plan)
            lines.append(f"{self._work_left(trials)[0]} Records would go to {folder}.")
        return "\n".join([*lines, displacement_notice(folder, leaving, bool(downloads))]).rstrip()

    def run(self, workers: Workers, confirm: Callable[[], None]) -> tuple[int, int]:
        """Write every record, and return how many failed and how many there are. A failure stops no other trial.

        `confirm` is called before an earlier experiment is displaced, and may raise to prevent that.
        """
        config, folder, announced = self.config, self.folder, []
        if downloads := downloads_needed(config, self.store):
            announced = likely_displaced(config, downloads, folder)
            self._announce(announced, True, confirm if announced else None)
            self.store.fetch(downloads)
        trials = make_trials(config, self.store)
        with claimed(folder):
            plan, trials = make_plan(config, trials, folder)
            if (leaving := displaced(folder, plan)) != announced:
                self._announce(leaving, False, confirm if set(leaving) - set(announced) else None)
            summary, n_fits = self._work_left(trials)
            logger.info("%s: %s", config.name, summary)
            self.cache.prepare()
            adopt_plan(folder, plan)
            with progress(config.name, n_fits) as advance:
                return _Schedule(trials, folder, self.cache, workers).complete(advance), len(trials)

    def _announce(self, leaving: Sequence[Path], before_download: bool, confirm: Callable[[], None] | None) -> None:
        if notice := displacement_notice(self.folder, leaving, before_download):
            logger.info("%s", notice)
        if confirm:
            confirm()

    def _work_left(self, trials: Sequence[AlgorithmTrial]) -> tuple[str, int]:
        """A summary of the work left, and an upper limit on its fits. A shared unit counts once."""
        fits: dict[str, int] = {}  # 0 for a unit that is cached
        for trial in trials:
            keys = [unit.key for unit in trial.validation_units]
            cached = list(map(self.cache.load, keys))
            for unit, found in zip(trial.validation_units, cached, strict=True):
                fits[unit.key] = 0 if found else unit.n_fits
            if all(cached):
                final = trial.final_unit([found for found in cached if isinstance(found, Validation)])
                fits[final.key] = 0 if self.cache.load(final.key) else final.n_fits
            else:  # count one refit for each distinct search
                fits[fingerprint(keys, {**trial.algorithm.as_config(), "label": None})] = 1
        n_left, n_fits = sum(map(bool, fits.values())), sum(fits.values())
        return f"{n_left:,} work units to run (up to {n_fits:,} fits), {len(fits) - n_left:,} cached.", n_fits


class _Schedule:
    """Gives each trial the outcomes of the units that it asks for, from the cache or else from the workers.

    A trial starts only when a worker would otherwise be idle, so few trials hold their outcomes at any time.
    """

    def __init__(self, trials: Sequence[AlgorithmTrial], folder: Path, cache: Cache, workers: Workers) -> None:
        self._folder, self._cache, self._workers = folder, cache, workers
        self._unstarted, self._queue = deque(trials), deque[Unit]()
        self._waiting: dict[str, list[AlgorithmTrial]] = {}  # by the key of a unit that is queued or running
        self._n_awaited = Counter[AlgorithmTrial]()
        self._outcomes: dict[AlgorithmTrial, dict[str, Outcome]] = defaultdict(dict)
        # The cache keeps no failure, yet a later trial on the same data may ask for the same unit.
        self._failed: dict[str, dict[str, Outcome]] = defaultdict(dict)
        self._n_left_by_data = Counter(trial.inputs.digest for trial in trials)
        self._n_failures = 0

    def complete(self, advance: Callable[[int], None]) -> int:
        """Write all the records, calling `advance` with each unit's fits. Returns the number of failed trials."""
        deaths = Counter[str]()
        while self._fill_queue() or self._waiting:
            for unit, outcome in self._workers.compute(self._queued_units()):
                if isinstance(outcome, WorkerDeath):
                    deaths[unit.key] += 1
                    if deaths[unit.key] < _MOST_TRIES:
                        logger.warning("a worker died (%s), and its unit will be tried again", outcome.cause)
                        self._queue.appendleft(unit)
                        continue
                    outcome = f"its worker died {_MOST_TRIES} times ({outcome.cause}), from a crash or a lack of memory"
                advance(unit.n_fits)
                self._deliver(unit, outcome)
        return self._n_failures

    def _fill_queue(self) -> bool:
        """Start trials until a unit is queued, and return whether one is."""
        while self._unstarted and not self._queue:
            self._resume(self._unstarted.popleft())
        return bool(self._queue)

    def _queued_units(self) -> Iterator[Unit]:
        while self._fill_queue():
            yield self._queue.popleft()

    def _deliver(self, unit: Unit, outcome: Outcome) -> None:
        if isinstance(outcome, str) or not self._cache.save(unit.key, outcome):
            self._failed[unit.inputs.digest][unit.key] = outcome
        for trial in self._waiting.pop(unit.key):
            self._outcomes[trial][unit.key] = outcome
            self._n_awaited[trial] -= 1
            self._resume(trial)

    def _resume(self, trial: AlgorithmTrial) -> None:
        """Take the trial as far as known outcomes allow: to its record, or to units that it must wait for."""
        while not self._n_awaited[trial]:
            if isinstance(needed := trial.advance(self._outcomes[trial]), Record):
                self._finish(trial, needed)
                return
            for unit in needed:
                if known := self._failed[unit.inputs.digest].get(unit.key) or self._cache.load(unit.key):
                    self._outcomes[trial][unit.key] = known
                    continue
                if unit.key not in self._waiting:  # a final unit goes first, so that its record is written soon
                    self._queue.insert(0 if isinstance(unit, FinalUnit) else len(self._queue), unit)
                self._waiting.setdefault(unit.key, []).append(trial)
                self._n_awaited[trial] += 1

    def _finish(self, trial: AlgorithmTrial, record: Record) -> None:
        write(self._folder / record_name(record), record)
        for warning in record.warnings:
            logger.warning("%s: %s", trial, warning)
        if record.failure:
            self._n_failures += 1
            logger.info("Failed: %s: %s", trial, record.failure)
        del self._outcomes[trial]
        self._n_left_by_data[data := trial.inputs.digest] -= 1
        if not self._n_left_by_data[data]:
            self._failed.pop(data, None)
            self._workers.forget(data)
