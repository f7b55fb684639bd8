"""The records that are in a run's folder already: which are its own, and what to say of the others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pacda.core.settings import SettingError
from pacda.experiment.algorithms import Algorithm, resolve
from pacda.experiment.cache import fingerprint
from pacda.experiment.config import Config
from pacda.experiment.records import Record, entry_name, read_folder
from pacda.experiment.replaced import next_place
from pacda.experiment.trial import Trial
from pacda.tasks.store import DataFile


def recognise(trials: Sequence[Trial], folder: Path) -> list[Trial]:
    """The trials, each under the key of its record in `folder`, if that is of the same config and data.

    A key hashes the config as it was stored, and an older record lacks the config's newer keys.
    """
    found = read_folder(folder)

    def recognised(trial: Trial) -> Trial:
        record = found.get(folder / entry_name(trial.row, trial.algorithm.label, trial.repeat))
        if isinstance(record, Record) and record.key != trial.key and _is_of(record, trial.algorithm):
            older = replace(trial, stored_entry=record.config["algorithm"])
            return older if older.key == record.key else trial
        return trial

    return list(map(recognised, trials))


def _is_of(record: Record, algorithm: Algorithm) -> bool:
    """Whether the record's entry, with today's defaults for what it lacks, is this one."""
    entry = record.config.get("algorithm", {})
    if entry.get("name") != algorithm.name:  # resolving it would import a module that the config does not name
        return False
    try:
        return fingerprint(resolve(entry, ()).as_config()) == fingerprint(algorithm.as_config())
    except SettingError:
        return False


def foreseen(config: Config, downloads: Sequence[DataFile], folder: Path) -> list[Path]:
    """The records that a run will displace, as far as can be known without its data."""
    algorithms = {algorithm.label: algorithm for algorithm in config.algorithms}
    gets_test_file = {
        row: any(file.optional and file in downloads for file in config.task.data_files(row))
        for row in config.task.rows()
    }

    def may_stay(record: Record) -> bool:
        return (
            record.task in gets_test_file
            and not (gets_test_file[record.task] and record.scored_on == "target")
            and record.repeat < config.repeats
            and record.config.get("seed") == config.seed
            and record.algorithm in algorithms
            and _is_of(record, algorithms[record.algorithm])
        )

    return [path for path, found in read_folder(folder).items() if isinstance(found, Record) and not may_stay(found)]


def notice(folder: Path, leaving: Sequence[Path], before_download: bool = False) -> str:
    """What to tell the user before a run displaces these files. It is empty if there is nothing to tell."""
    found, kept, lines = read_folder(folder), next_place(folder), []
    if leaving:
        labels = Counter(getattr(found.get(path), "algorithm", "unreadable") for path in leaving)
        lines += [
            f"This run displaces {len(leaving)} of the {len(found)} records in {folder}, which are of another config "
            f"or other data ({', '.join(f'{label}: {count}' for label, count in labels.items())}).",
            f"It first keeps that experiment whole in {kept}. To leave it in place, give another --out.",
        ]
    if before_download and len(found) > len(leaving):
        lines.append(f"{len(found) - len(leaving)} records in {folder} stay only if the data turn out to be theirs.")
    return "\n".join(lines)
