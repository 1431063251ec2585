"""Render sections into one self-contained page."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from corrkernel._io.atomic import atomic_output
from corrkernel._show.panels import Panel, png
from corrkernel._show.tables import ReportTable
from corrkernel._show.templates import render


@dataclass(frozen=True)
class Section:
    """A heading of the report, and all that stands under it."""

    title: str
    text: str
    facts: dict[str, str]
    panels: list[Panel] = field(default_factory=list)
    table: ReportTable | None = None
    warnings: list[str] = field(default_factory=list)


def write(
    path: Path,
    title: str,
    command: str,
    version: str,
    sections: Sequence[Section],
    warnings: Sequence[str],
) -> None:
    """Write the page, whole or not at all. The sections' own warnings follow those given."""
    page = render(
        "report.html",
        image=_image,
        title=title,
        command=command,
        sections=sections,
        warnings=dict.fromkeys([*warnings, *(w for part in sections for w in part.warnings)]),
        version=version,
    )
    with atomic_output(path) as draft:
        draft.write_text(page, "utf-8", "backslashreplace")


def _image(panel: Panel) -> str:
    return "data:image/png;base64," + base64.b64encode(png([panel])).decode()
