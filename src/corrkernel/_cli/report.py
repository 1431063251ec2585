"""The ``--report`` flag."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import corrkernel as ck
from corrkernel._cli.console import command_line, say
from corrkernel._cli.outputs import check_outputs

if TYPE_CHECKING:
    from corrkernel._show.page import Section

ReportFile = Annotated[
    Path | None,
    typer.Option(
        "--report", metavar="FILE", help="Also write an HTML page of pictures and checks."
    ),
]


class Report:
    """A page that is checked before the work, and written after it."""

    def __init__(self, path: Path | None, force: bool) -> None:
        self.path = path
        self._warnings: list[str] = []
        if path is None:
            return
        if path.suffix.lower() not in (".html", ".htm"):  # nor can it then replace a data file
            raise ValueError(
                f"The report is a web page: name it {path.stem}.html, not {path.name}."
            )
        check_outputs([path], force)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Keep the warnings that are shown, for the page."""
        show = warnings.showwarning

        def keep(message: Warning | str, *details: Any, **more: Any) -> None:
            self._warnings.append(str(message))
            show(message, *details, **more)

        with warnings.catch_warnings():
            warnings.showwarning = keep
            yield

    def write(self, title: str, model: "ck.Model", *results: "Section") -> None:
        """The page: the results, then the validation and pictures of their model."""
        from corrkernel._cli import sections
        from corrkernel._show import page

        assert self.path
        parts = [*results, sections.of_validation(model), sections.of_model(model)]
        page.write(self.path, title, command_line(), ck.__version__, parts, self._warnings)
        say(f"Wrote the report {self.path}")
