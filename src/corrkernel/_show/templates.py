"""HTML from templates, which escape all text that they are given."""

from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from corrkernel._show.tables import ReportTable


def render(template: str, **content: Any) -> str:
    """One of this package's templates, filled in."""
    environment = Environment(
        loader=PackageLoader("corrkernel._show", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(**content)


def view(
    title: str,
    facts: Mapping[str, str],
    table: ReportTable | None = None,
    notes: Sequence[str] = (),
) -> str:
    """What a notebook shows of an object. It takes its colours from the notebook's theme."""
    return render("view.html", title=title, facts=facts, table=table, notes=notes)
