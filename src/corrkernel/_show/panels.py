"""A picture is a list of panels, which make one figure or one image each."""

import io
from collections.abc import Callable, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

_HEIGHT = 3.3  # of an ordinary panel, in inches
USUAL_ASPECT = 1.3  # its width over its height
_WIDE = 2.4  # from this aspect on, a panel takes a row of its own


class Panel(NamedTuple):
    """One set of axes, and how to draw on it."""

    title: str
    draw: Callable[[Axes], None]
    aspect: float = USUAL_ASPECT

    @property
    def wide(self) -> bool:
        return self.aspect >= _WIDE

    def height(self, width: float) -> float:
        """Inches that the panel needs at this width, with its title and labels."""
        return min(1.15 * _HEIGHT, (width - 1.6) / self.aspect + 1.0)

    def draw_on(self, axes: Axes) -> None:
        axes.set_title(plain(self.title), fontsize="medium", loc="left", wrap=True)
        axes.tick_params(labelsize="small")
        self.draw(axes)


def plain(text: object) -> str:
    """Text that Matplotlib shows as it is. It would read dollar signs as the ends of a formula."""
    return str(text).replace("$", r"\$")


def compose(panels: Sequence[Panel], figure: Figure | None = None) -> Figure:
    """Draw the panels on `figure`, or on a new figure of pyplot's."""
    narrow = sum(not panel.wide for panel in panels)
    columns = 2 if narrow == 4 else min(max(narrow, 1), 3)
    width = max(4.3 * columns, 10.0 * (narrow < len(panels)))
    rows: list[list[Panel]] = []
    for panel in panels:
        if not rows or panel.wide or rows[-1][0].wide or len(rows[-1]) == columns:
            rows.append([])
        rows[-1].append(panel)
    heights = [max(panel.height(width / len(row)) for panel in row) for row in rows]
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    figure.set_size_inches(width, sum(heights))
    figure.set_layout_engine("constrained")
    strips = figure.subfigures(len(rows), squeeze=False, height_ratios=heights)
    for strip, row in zip(strips[:, 0], rows, strict=True):
        for axes, panel in zip(strip.subplots(1, len(row), squeeze=False)[0], row, strict=True):
            panel.draw_on(axes)
    return figure


def png(panels: Sequence[Panel]) -> bytes:
    """The panels as an image, drawn without pyplot and so without any window."""
    buffer = io.BytesIO()
    compose(panels, Figure()).savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return buffer.getvalue()
