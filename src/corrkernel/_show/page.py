"""Render sections into one self-contained page."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from corrkernel._io.atomic import atomic_output
from corrkernel._show.panels import Panel, png

_MOST_ROWS = 50


class ReportTable(NamedTuple):
    """Cells of text."""

    caption: str
    header: list[str]
    rows: list[list[str]]

    @classmethod
    def of(cls, caption: str, frame: pd.DataFrame) -> "ReportTable":
        if len(frame) > _MOST_ROWS:
            caption += f" (the first {_MOST_ROWS} of {len(frame):,})"
        rows = frame.head(_MOST_ROWS).astype(object).to_numpy().tolist()
        return cls(caption, list(map(str, frame.columns)), [list(map(_cell, row)) for row in rows])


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
    environment = Environment(
        loader=PackageLoader("corrkernel._show", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["image"] = _image
    page = environment.get_template("report.html").render(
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


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "–" if np.isnan(value) else f"{value:.4g}" if abs(value) < 100 else f"{value:.6g}"
    return str(value)
