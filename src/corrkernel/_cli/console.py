"""What a command shows on standard error: progress, warnings and errors."""

import functools
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, ParamSpec

import typer

from corrkernel._base.progress import listening
from corrkernel._io.atomic import replacing

P = ParamSpec("P")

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
    """Show a bar for each running stage on a terminal, and a line for each in a log."""
    if not sys.stderr.isatty():
        announce = functools.cache(lambda label: say(f"{label}...", err=True))
        with listening(lambda label, done, total: announce(label)):
            yield
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bars = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    running: dict[str, TaskID] = {}

    def advance(label: str, done: int, total: int) -> None:
        if label not in running:
            running[label] = bars.add_task(printable(label))
        bars.update(running[label], completed=done, total=total, visible=done < total)

    with bars, listening(advance):
        yield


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
