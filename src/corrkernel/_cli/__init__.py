"""The command line: parse, call, print.

Each command is a module. They import NumPy and the rest only once they run, so that ``--help``
answers at once.
"""

import io
import sys
from typing import Annotated

import typer

from corrkernel import __version__
from corrkernel._cli import assimilate, decode, demo, encode, fill, fit, info, place
from corrkernel._cli.console import reported
from corrkernel._cli.flag_groups import with_groups
from corrkernel._cli.stopping import end_on_signals

app = typer.Typer(
    help="Learn a correlation kernel from an archive of aligned signals, "
    "then fill gaps, encode signals and place sensors.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(reported(demo.demo))
app.command()(with_groups(reported(info.info)))
app.command()(with_groups(reported(fit.fit)))
app.command()(with_groups(reported(fill.fill)))
app.command()(reported(place.place))
app.command()(reported(assimilate.assimilate))
app.command()(with_groups(reported(encode.encode)))
app.command()(reported(decode.decode))


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"corrkernel {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command that the arguments name."""
    end_on_signals()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a station's name may not exist in the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="corrkernel")
