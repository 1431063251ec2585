"""What a command shows on standard error: progress, warnings and errors."""

import functools
import re
import shlex
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NoReturn, ParamSpec

import typer

from corrkernel._base.progress import listening
from corrkernel._io.atomic import replacing

P = ParamSpec("P")

_LOG_SECONDS = 60  # between two lines on one stage
_PACE_SECONDS = 900  # over which a bar measures its pace; a region can take a minute
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def reported(command: Callable[P, None]) -> Callable[P, None]:
    """Run `command` with plain warnings, and with a message instead of a traceback."""

    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            with warnings.catch_warnings(), replacing(bool(kwargs.get("force"))):
                warnings.showwarning = _show_warning
                command(*args, **kwargs)
        except BrokenPipeError:
            raise  # the reader has left, as `head` does; Typer ends quietly
        except SystemError as error:
            # Numba wraps a Ctrl-C or a termination that arrives during compiled code.
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            if isinstance(cause, KeyboardInterrupt | SystemExit):
                raise cause from None
            raise
        except MemoryError:
            _fail("Out of memory. Cut the data into parts, or use a larger machine.")
        except OSError as error:
            reason = error.strerror or str(error)
            _fail(f"{error.filename}: {reason}." if error.filename else reason)
        except ValueError as error:
            _fail(str(error))

    return run


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show a bar for each running stage on a terminal, and lines in a log, with the time left."""
    if not sys.stderr.isatty():
        with listening(_Log()):
            yield
        return

    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        speed_estimate_period=_PACE_SECONDS,
    )
    running: dict[str, progress.TaskID] = {}

    def advance(label: str, done: int, total: int) -> None:
        if label not in running:
            running[label] = bars.add_task(printable(label))
        bars.update(running[label], completed=done, total=total, visible=done < total)

    with bars, listening(advance):
        yield


class _Log:
    """A listener that names each stage once, and now and then tells how long one still needs."""

    def __init__(self) -> None:
        self._began: dict[str, float] = {}
        self._said = time.monotonic()

    def __call__(self, label: str, done: int, total: int) -> None:
        now = time.monotonic()
        if label not in self._began:
            say(f"{label}...", err=True)
            self._began[label] = self._said = now
        elif not done:
            self._began[label] = now
        elif done < total and now - self._said >= _LOG_SECONDS:
            left = timedelta(seconds=round((now - self._began[label]) * (total - done) / done))
            say(f"{label}: {done:,} of {total:,}, about {left} left", err=True)
            self._said = now


def command_line() -> str:
    """The running command, as a shell would take it."""
    return shlex.join(["corrkernel", *sys.argv[1:]])


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a file cannot steer the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def say(text: str = "", err: bool = False) -> None:
    """Print a line."""
    typer.echo(printable(text), err=err)


def print_facts(facts: list[tuple[str, str]]) -> None:
    """Print headings and texts in two columns, on standard output."""
    width = max(len(heading) for heading, _ in facts)
    for heading, text in facts:
        say(f"{heading:<{width}}  {text}")


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    # Not typer.echo, which would bypass the stream that keeps text clear of the bars.
    print(printable(f"Warning: {message}"), file=sys.stderr)


def _fail(message: str) -> NoReturn:
    say(f"Error: {message}", err=True)
    raise typer.Exit(1)
