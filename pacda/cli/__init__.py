"""The `pacda` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import io
import logging
import signal
import sys
from typing import Any

import click

from pacda import __version__
from pacda.cli.bound import bound
from pacda.cli.data import data
from pacda.cli.evidence import audit, certify, check, score
from pacda.cli.fit import fit, update, wrap
from pacda.cli.plot import plot
from pacda.cli.predict import predict
from pacda.cli.run import restore, run
from pacda.cli.table import report, table
from pacda.core.errors import UserError

_SECTIONS = {
    "Experiments": [run, table, report, plot, restore, data],
    "Your own data": [fit, wrap, predict, update],
    "Evidence": [score, check, audit, certify, bound],
}


class _StandardError(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            print(record.getMessage(), file=sys.stderr)
        elif (message := record.getMessage()) not in self.warned:  # a column may be read many times
            self.warned.add(message)
            print(f"Warning: {message}", file=sys.stderr)


class _Commands(click.Group):
    """Turns a user's mistake into a short message with exit status 2, and an interruption into status 130."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # Windows gives a file or a pipe a code page that lacks most characters. A terminal knows what it can show.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                suits = stream.isatty() or stream.encoding.lower().startswith("utf")
                stream.reconfigure(encoding=stream.encoding if suits else "utf-8", errors="backslashreplace")
        return super().main(*args, **kwargs)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{each.name:8}", each.get_short_help_str(100)) for each in commands])

    def invoke(self, ctx: click.Context) -> Any:
        logger = logging.getLogger("pacda")
        logger.setLevel(logging.INFO)
        logger.addHandler(handler := _StandardError())
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except UserError as error:
            message, status = f"Error: {error}", 2
        except MemoryError as error:
            message, status = f"Error: out of memory. {error}", 1
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            message, status = f"Error: {place}{error.strerror or error}", 2
        except KeyboardInterrupt:
            message, status = "Interrupted.", 130
            if ctx.invoked_subcommand == run.name:
                message += " The same command, without any --force, goes on from the finished work."
        finally:
            logger.removeHandler(handler)
            signal.signal(signal.SIGTERM, previous)
        click.echo(message, err=True)
        raise click.exceptions.Exit(status)


@click.group(
    cls=_Commands,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="pacda")
def main() -> None:
    """PAC-Bayesian domain adaptation: learn where you have labels, and predict where you have none.

    Try `pacda run moons`, then `pacda table results/moons`. On your own files, start with `pacda fit`.
    """
