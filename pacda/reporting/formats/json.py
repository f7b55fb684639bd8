"""JSON, for scripts. Keys are only ever added."""

import json
from collections.abc import Sequence

from pacda.reporting.table import Columns, Table


def render(tables: Sequence[Table]) -> str:
    return json.dumps({table.name: _table(table) for table in tables}, indent=1)


def _table(table: Table) -> dict[str, object]:
    columns, ranks = table.ours.columns, table.ranks
    content = {
        "description": table.experiment.plan.description,
        "metric": table.view.metric.name,
        "scored_on": table.overall_scored_on,
        **_figures(table.ours, table.rows),
        "averaged_over": table.averaged,
        "missing": [
            {"task": row, "algorithm": column.label}
            for row in table.rows
            for column in columns
            if row not in column.errors
        ],
        "scored_on_by_task": table.scored_on,
        "selection": {column.label: column.mark or None for column in columns},
        "notes": table.notes,
        "mean_ranks": ranks.means if ranks else {},
        "friedman": ranks.friedman._asdict() if ranks and ranks.friedman else None,
        "mcnemar": [test._asdict() for test in table.task_tests],
        "sweep": table.experiment.plan.sweep,
    }
    if any(column.deviations for column in columns):
        content["std"] = {
            row: {column.label: column.deviations[row] for column in columns if row in column.deviations}
            for row in table.rows
        }
    if table.published:
        figures = _figures(table.published, table.rows)
        content["published"] = {"source": table.published.source, "scored_on": "test", **figures}
    return content


def _figures(group: Columns, rows: list[str]) -> dict[str, object]:
    columns = group.columns
    return {
        "errors": {
            row: {column.label: column.errors[row] for column in columns if row in column.errors} for row in rows
        },
        "average": {column.label: column.average for column in columns if column.average is not None},
        "wilcoxon": [test._asdict() for test in group.tests],
        "differences": [each._asdict() for each in group.differences],
    }
