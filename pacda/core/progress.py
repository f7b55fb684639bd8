"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

_SECONDS_BETWEEN_LINES = 15


@contextmanager
def progress(name: str, total: int) -> Iterator[Callable[[int], None]]:
    """A function to call with each amount of work that gets done."""
    console = Console(stderr=True)
    columns = [TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()]
    bar = Progress(*columns, TextColumn("{task.fields[left]}"), console=console, transient=True)
    task = bar.add_task(name, total=total, left="")
    start = last_line = time.monotonic()
    done = 0

    def advance(amount: int) -> None:
        nonlocal done, last_line
        done, now = min(done + amount, total), time.monotonic()
        # From the whole run's pace, because a recent window swings with each algorithm's cost.
        left = f"about {timedelta(seconds=round((now - start) * (total - done) / max(done, 1)))} left"
        bar.update(task, completed=done, left=left)
        if not console.is_terminal and now - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = now
            console.print(f"{name}: {done / max(total, 1):.0%}, {left}", markup=False)

    with bar if console.is_terminal else nullcontext():
        yield advance
