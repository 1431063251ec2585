"""Render sections into one self-contained page."""

import base64
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from corrkernel import __version__
from corrkernel._io.atomic import atomic_output
from corrkernel._show.panels import Panel, png
from corrkernel._show.sections import Section


def write(
    path: Path, title: str, command: str, sections: Sequence[Section], warnings: Sequence[str]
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
        version=__version__,
    )
    with atomic_output(path) as draft:
        draft.write_text(page, "utf-8", "backslashreplace")


def _image(panel: Panel) -> str:
    return "data:image/png;base64," + base64.b64encode(png([panel])).decode()
