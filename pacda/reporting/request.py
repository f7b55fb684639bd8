"""From a command's folders and options to its experiments and tables."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pacda.core.errors import UserError, unknown
from pacda.reporting.join import join
from pacda.reporting.measures import lack
from pacda.reporting.results import Experiment, load_experiments
from pacda.reporting.table import Table, View, make_table, published_figures


def load_runs(folders: Sequence[Path]) -> dict[str, Experiment]:
    """The experiments in all the folders, by name, or by folder and name where two have one name."""
    distinct = {folder.resolve(): folder for folder in folders}.values()
    found = [(folder, *item) for folder in distinct for item in load_experiments(folder).items()]
    names = [name for _, name, _ in found]
    return {
        name if names.count(name) == 1 else (folder if folder.name == name else folder / name).as_posix(): run
        for folder, name, run in found
    }


def gather(folders: Sequence[Path]) -> dict[str, Experiment]:
    """One folder's experiments, with those that a paper has published first, or several folders' joined."""
    runs, n_folders = load_runs(folders), len({folder.resolve() for folder in folders})
    if n_folders == 1:
        return dict(sorted(runs.items(), key=lambda item: item[1].plan.task not in published_figures()))
    if len(runs) > n_folders:
        raise UserError(f"to be joined, each folder must hold one experiment, but these hold {', '.join(runs)}")
    joined = join(runs)
    return {joined.plan.name: joined}


def make_tables(folders: Sequence[Path], view: View) -> list[Table]:
    """Of several experiments, those without `view.against` or any of `view.columns` are left out."""
    experiments = gather(folders)
    known = [label for each in experiments.values() for label in each.plan.columns]
    named = [*view.columns, *filter(None, [view.against])]
    for label in named:
        if label not in known:
            raise UserError(unknown("column", label, known))
    if view.columns:
        experiments = {name: _narrowed(each, named) for name, each in experiments.items()}
    tables = [
        make_table(name, each, view)
        for name, each in experiments.items()
        if (view.against in each.plan.columns if view.against else each.plan.columns or not view.columns)
    ]
    lacking = [record for table in tables for record in table.lacking]
    if lacking and not any(column.errors for table in tables for column in table.ours.columns):
        raise UserError(f"there is no {view.metric.noun} for {lacking[0].experiment}: {lack(lacking[0])}")
    return tables


def one_table(folders: Sequence[Path], view: View) -> Table:
    table, *others = make_tables(folders, view)
    if others:
        names = ", ".join(each.name for each in (table, *others))
        raise UserError(f"{folders[0]} holds several experiments ({names}); give the folder of one")
    return table


def _narrowed(experiment: Experiment, labels: Sequence[str]) -> Experiment:
    columns = {label: experiment.plan.columns[label] for label in labels if label in experiment.plan.columns}
    records = [record for record in experiment.records if record.algorithm in columns]
    return replace(experiment, plan=experiment.plan.model_copy(update={"columns": columns}), records=records)
