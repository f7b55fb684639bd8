"""Which records may share a table, when no plan says that they come from one run."""

from collections.abc import Hashable, Sequence

from pacda.experiment.records import Record


def comparable_groups(records: Sequence[Record]) -> list[list[Record]]:
    """Put each record in the first group whose settings and data agree with its own."""
    groups: list[tuple[dict[Hashable, object], list[Record]]] = []
    # Sorted so that two runs that differ only in `scored_on` are not interleaved.
    for record in sorted(records, key=lambda record: record.scored_on):
        facts = _facts(record)
        for known, members in groups:
            if all(known.get(subject, value) == value for subject, value in facts.items()):
                known.update(facts)
                members.append(record)
                break
        else:
            groups.append((facts, [record]))
    return [members for _, members in groups]


def _facts(record: Record) -> dict[Hashable, object]:
    """The settings and checksums that must agree within a table, a row and a column."""
    config, row = record.config, record.task
    entry = {"labels": "source", **config.get("algorithm", {})}
    # A list only picks the rows. A setting that is off is the same as one that an older record lacks.
    task = {key: value for key, value in config["task"].items() if value and not isinstance(value, list)}
    files = {role: checksum for role, checksum in record.checksums.items() if role != "inputs"}
    return {
        "settings": (task, config.get("seed"), config.get("repeats")),
        ("data", row): (files, record.scored_on),
        ("size", row, record.repeat): record.n_scored,
        # The rows that the learner got, which include any target labels that it was given.
        ("inputs", row, record.repeat, str(entry["labels"])): record.checksums.get("inputs"),
        ("entry", row, record.repeat, record.algorithm): record.key,
        **{("column", record.algorithm, key): value for key, value in entry.items()},
    }
