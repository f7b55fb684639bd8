"""Finding the table in a grid of cells: its header, if any, and the titles and totals around it."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, islice, takewhile
from typing import NamedTuple

import numpy as np

from pacda.core.errors import UserError
from pacda.io.cells import category, is_no_number, is_number, name_key, plain, to_date
from pacda.io.files import check_padding
from pacda.io.readers.parts import Parts, batches, row_bytes
from pacda.io.table import Table, filled_names, numbered, text_column

_MOST_ABOVE = 30  # rows above the header
_SAMPLE = 500  # rows at each end of the file that show what its data looks like
_NUMERIC_SHARE = 0.6  # of a column's cells, for it to count as numbers
_TOTAL = re.compile(r"(grand |sub)?totals?( \d+)?:?|(?P<common>sum|summe|gesamt|average|mean):?")
_RULE = re.compile(r"[-–—─=:+|\s]*")
_QUALTRICS = re.compile(r"""\{["']ImportId["']:""")
_SURVEYMONKEY = {"response", "open-ended response", "other (please specify)"}


class GridRow(NamedTuple):
    """A line of a CSV file or a row of a sheet, which may be data, a heading or a note."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]

    @property
    def is_rule(self) -> bool:
        """Whether it is only dashes, as Markdown and database shells draw under a header. One dash is a value."""
        text = "".join(self.filled)
        return bool(_RULE.fullmatch(text)) and sum(map(text.count, "-–—─=")) > 1


Grid = Callable[[], Iterable[GridRow]]
"""Each call starts again from the top."""


def find_table(origin: str, grid: Grid, expected: Sequence[str] | None, separator: str = "") -> Parts:
    """The rows of data under their header, with a notice for each row that is skipped.

    `expected` are names that the header may have, or None if the file probably has none.
    """
    one_column = not any(len(row.cells) > 1 and row.filled for row in grid())

    def rows() -> Iterator[GridRow]:
        # In a single column, "" is a row and a blank line is not.
        return (row for row in grid() if any(map(str.strip, row.cells)) or (one_column and len(row.cells) == 1))

    def body() -> Iterator[GridRow]:
        # Files joined end to end repeat their headings, each perhaps after its own byte order mark.
        repeats = [header.cells, ["\ufeff" + header.cells[0], *header.cells[1:]]] if header and width > 1 else []
        is_heading = False
        for row in islice(rows(), start, None):
            if not (is_heading := row.cells in repeats or (is_heading and row.cells in under)):
                yield row

    widths = _widths(row for row in rows() if len(row.cells) > 1 or not row.is_rule)
    if not widths:
        raise UserError(f"{origin}: the file is empty; export it again")
    width, head = widths.most_common(1)[0][0], list(islice(rows(), _SAMPLE))
    keys = set(map(name_key, expected or ()))
    header, start = _find_header(head, width, None if expected is None else keys)
    first_line = header.line if header else 0
    under = [row.cells for row in head[:start] if header and row.line > first_line]
    last_line, used, footers = _find_end(body(), width)
    notices = tuple(
        f"{origin}: line {row.line} is not data, and was skipped: {' '.join(row.filled)[:50]!r}"
        for row in (*head[:start], *footers)
        if row is not header
    )
    if blank := [row.line for row in grid() if row.line > first_line and len(row.cells) > 1 and not row.filled]:
        notices += (
            f"{origin}: {len(blank):,} rows have no value at all and were skipped, the first on line {blank[0]}",
        )

    named = _numbered_repeats(_names(header.cells, under, width, used, keys), keys) if header else []
    fewest = max(used, min(len(named), width), 1)
    n_columns = max(fewest, len(named))
    check_padding(origin, widths.total(), n_columns, sum(n * count for n, count in widths.items()))
    padding = [""] * n_columns
    names = filled_names((named + padding)[:n_columns]) if header else numbered(n_columns)

    def fitted(row: GridRow) -> list[str]:
        if len(row.cells) == n_columns:
            return row.cells
        if len(row.cells) < fewest or len(_trimmed(row.cells)) > n_columns:
            raise UserError(
                f"{origin}, line {row.line}: {len(row.cells)} cells, where most rows have {width}. "
                "Is a cell missing, or is there a separator in a text that needs quotes?"
            )
        return (row.cells + padding)[:n_columns]

    def parts() -> Iterator[Table]:
        for batch in batches(takewhile(lambda row: row.line <= last_line, body()), lambda row: row_bytes(row.cells)):
            columns = [text_column(column) for column in zip(*map(fitted, batch), strict=True)]
            lines = np.array([row.line for row in batch])
            yield Table(origin, names, columns, lines, header is not None, separator=separator, notices=notices)

    return parts


def _widths(rows: Iterable[GridRow]) -> Counter[int]:
    """How many rows have each number of cells. The latest width comes first, so data wins a tie against a title."""
    counts: dict[int, int] = {}
    for row in rows:
        counts[len(row.cells)] = counts.pop(len(row.cells), 0) + 1
    return Counter(dict(reversed(counts.items())))


def _find_end(body: Iterable[GridRow], width: int) -> tuple[int, int, list[GridRow]]:
    """The last line of data, the number of columns in use down to it, and the totals and notes under it."""
    tail: deque[GridRow] = deque(maxlen=2 * _SAMPLE)
    first_to_use: dict[int, int] = {}
    for row in body:
        tail.append(row)
        if len(row.cells) <= width:  # separators at the end of every row make no column
            first_to_use.setdefault(len(_trimmed(row.cells)), row.line)
    data, footers = list(tail), []
    while len(data) > 1 and _is_footer(data, width):
        footers.append(data.pop())
    last_line = data[-1].line if data else 0
    return last_line, max((n for n, line in first_to_use.items() if line <= last_line), default=0), footers


def _names(header: list[str], under: list[list[str]], width: int, used: int, expected: set[str]) -> list[str]:
    """The columns' names, from the header and any rows of headings `under` it."""
    if under and _lists_options(header, under[0]):  # two files may have their options in different orders
        questions: Iterator[str] = accumulate(header, lambda last, name: name.strip() or last)
        header = [
            name if name.strip() or f"column {k}" in expected else f"{question}: {option}"
            for k, (name, question, option) in enumerate(zip(header, questions, under[0], strict=True), 1)
        ]
    names = _trimmed(header)
    if len(header) == width - 1 and used == width:
        return ["", *names]  # R gives its row names no name
    if names and names[0].startswith("#") and names[0].strip("# "):
        names[0] = names[0].lstrip("# ")
    return names


def _numbered_repeats(names: list[str], expected: set[str]) -> list[str]:
    """A second `x` becomes `x.1`, as in pandas, but only for a caller who asks for that name."""
    seen, result = Counter[str](), []
    for name in names:
        other = f"{name.strip()}.{seen[name]}"
        result.append(other if seen[name] and name_key(other) in expected else name)
        seen[name] += 1
    return result


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _is_footer(body: list[GridRow], width: int) -> bool:
    """Whether the last row is a note or a total."""
    last = body[-1]
    if not last.filled:
        return False
    first = plain(last.filled[0])
    if len(last.cells) == 1 < width and not is_number(first):
        return True
    total = _TOTAL.fullmatch(first)
    if not total or width == 1 or (total["common"] and len(last.filled) == width):  # "average" may be a grade
        return False
    return not any(first in map(plain, row.cells) for row in body[-_SAMPLE:-1])


class _DataProfile:
    """What the rows of data look like: which columns hold numbers, and which repeat a few words."""

    def __init__(self, rows: list[GridRow], width: int) -> None:
        whole = [row.cells for row in rows[:_SAMPLE] if len(row.cells) == width]
        if whole and whole[0] in whole[3:] and any(map(is_number, whole[-1])) and not any(map(is_number, whole[0])):
            whole = whole[: whole.index(whole[0], 3)]  # joined files' headings must not pass for categories
        self.width, self.numeric, self.repeated = width, [], {}
        for position, column in enumerate(zip(*whole, strict=True)):
            values = [cell for cell in column[min(len(column) // 2, _MOST_ABOVE) :] if not is_no_number(cell)]
            if values and sum(map(is_number, values)) >= _NUMERIC_SHARE * len(values):
                self.numeric.append(position)
            elif values and 2 * len(set(map(category, values))) <= len(column) - 1:
                self.repeated[position] = Counter(map(category, column))

    def is_data(self, cells: list[str]) -> bool | None:
        """Whether a row has numbers, or familiar words, where the data has. None if the columns cannot tell."""
        if len(cells) < self.width:
            return False
        shown = [cells[position] for position in self.numeric if not is_no_number(cells[position])]
        known = [
            counts[category(cells[position])] > 1
            for position, counts in self.repeated.items()
            if cells[position].strip()
        ]
        if self._names_by_number(shown, known):
            return False
        if shown:
            return (
                2 * sum(map(is_number, shown)) > len(shown)
                or (any(map(is_number, shown)) and any(known))
                or (bool(known) and all(known))
            )
        return any(known) if known else False if self.numeric or self.repeated else None

    def is_heading(self, header: list[str], cells: list[str]) -> bool:
        """Whether a row under the header holds units or a survey's questions. One odd cell is a mistake in the data."""
        filled = {position: cell.strip() for position, cell in enumerate(cells) if not is_no_number(cell)}
        words = {filled.pop(position) for position in self.numeric if position in filled}
        if self.width == 1 or any(map(is_number, words)) or any(map(to_date, filled.values())):
            return False
        others = [cell.strip() for position, cell in enumerate(cells) if position not in self.numeric]
        known = {at: counts[category(filled[at])] > 1 for at, counts in self.repeated.items() if at in filled}
        if words and all(len(cell) <= 1 or cell[0] in "([" for cell in others) and not any(known.values()):
            return True
        if not cells[0].strip() and any(
            plain(cell) in _SURVEYMONKEY and not known.get(at) for at, cell in filled.items()
        ):
            return True
        asked = {at for at, cell in filled.items() if cell.endswith("?")}
        echoes = [
            name
            for name, cell in zip(header, cells, strict=False)
            if name_key(cell).replace(" ", "") == name_key(name) != ""
        ]
        n_signs = len(words) + len(echoes) + len(known.keys() | asked if words else known.keys() & asked)
        return n_signs > 1 and not any(known.values())

    def _names_by_number(self, shown: list[str], known: list[bool]) -> bool:
        """Whether a row is a header like pandas' 0, 1, 2, or like 2022, 2023, label."""
        numbers = [float(cell.strip()) for cell in shown if cell.strip().isdecimal()]
        words = sum(not is_number(cell) for cell in shown)
        if len(numbers) < 2 or len(numbers) + words < len(shown) or numbers != sorted(set(numbers)) or any(known):
            return False
        odd_one_out = bool(known) and all(
            list(counts.values()).count(1) == 1 and counts.total() > 10 for counts in self.repeated.values()
        )
        return bool(words) or odd_one_out or (len(numbers) + len(known) > 2 and numbers == list(range(len(numbers))))


def _find_header(rows: list[GridRow], width: int, expected: set[str] | None) -> tuple[GridRow | None, int]:
    """The header, and the position of the first row of data.

    The header is the row with the most expected names. Failing that, it is a survey's first row, or the row above a
    drawn line, or the fullest row above the first that looks like data.
    """
    profile, top = _DataProfile(rows, width), rows[:_MOST_ABOVE]
    full = next((k for k, row in enumerate(top) if len(row.filled) > max(1, width / 2) and not row.is_rule), len(top))
    # Only a drawn line shows a header whatever it holds. Short dashes may be a row of missing values.
    underlined = any(
        row.is_rule and "---" in "".join(row.filled[:1]).replace(":", "-") for row in rows[full + 1 : full + 2]
    )
    survey = [k for k in range(len(top) - 1) if _starts_survey(top[k:])][:1]
    if expected is None and not (profile.numeric or underlined or survey):
        return None, 0  # among words alone, nothing could show that the first row is a header
    matches = [len((expected or set()) & {name_key(cell.lstrip("#")) for cell in row.filled}) for row in top]
    fullest = max(len(row.filled) for row in top)
    half = min(width, fullest) / 2
    wide = [k for k, row in enumerate(top) if k in survey or (len(row.cells) >= width - 1 and len(row.filled) >= half)]
    if named := [k for k in wide if matches[k] and not (profile.is_data(top[k].cells) and matches[k] < 2)]:
        at = max(named, key=matches.__getitem__)
    elif survey or underlined:
        at = survey[0] if survey else full
    else:
        verdicts = [profile.is_data(row.cells) for row in top]
        start = next((k for k, verdict in enumerate(verdicts) if verdict), None)
        if start is None:
            # With nothing but free text to go by, a header is the first full row, if its cells are short.
            at = next((k for k, row in enumerate(top) if len(row.filled) == fullest), 0)
            short = all(len(cell.split()) <= 3 and not cell.strip().endswith((".", "!", "?")) for cell in top[at].cells)
            return (top[at], _first_row(rows, at, profile)) if short else (None, at)
        above = [k for k in wide if k < start and len(top[k].filled) > (width > 2)]
        if not above:
            return None, start
        # Titles and group names fill fewer cells than the header, and a blank line parts it from the former.
        at = max(above, key=lambda k: (len(set(top[k].filled)), top[k].line - k, -k))
    return top[at], _first_row(rows, at, profile)


def _first_row(rows: list[GridRow], header: int, profile: _DataProfile) -> int:
    """Where the data starts. Under the header may be two more rows of headings, and a rule before or after them."""
    names, at = rows[header].cells, header + 1
    at += at < len(rows) and rows[at].is_rule
    for k, row in enumerate(rows[at : at + 2], at):
        has_ids = all(each.cells[0].strip() for each in rows[k + 1 : k + 4] if each.cells)  # as a survey's answers do
        is_heading = (has_ids and _lists_options(names, row.cells)) or profile.is_heading(names, row.cells)
        if _has_import_ids(row) or (is_heading and k == at < len(rows) - 1):
            at = k + 1
    return at + (at < len(rows) and rows[at].is_rule)


def _has_import_ids(row: GridRow) -> bool:
    """Whether it is the last of the three rows of headings that Qualtrics writes."""
    return bool(row.filled and _QUALTRICS.match(row.filled[0]))


def _lists_options(header: list[str], cells: list[str]) -> bool:
    """SurveyMonkey names only the first of a question's columns, and gives each its option in a second row."""
    if len(header) != len(cells) or cells[0].strip() or all(map(str.strip, header)):
        return False
    return all(not is_number(cell) if name.strip() else cell.strip() for name, cell in zip(header, cells, strict=True))


def _starts_survey(rows: list[GridRow]) -> bool:
    """Whether the first row is a survey's header, though the rows of headings under it may be fuller."""
    header, second = rows[0].cells, rows[1].cells
    if _lists_options(header, second) and len(rows[0].filled) > 1:
        return not second[1].strip() or not _SURVEYMONKEY.isdisjoint(map(plain, second))
    return len(rows) > 2 and len(rows[0].filled) == len(rows[2].filled) and _has_import_ids(rows[2])
