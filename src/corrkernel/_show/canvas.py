"""How one value per site is drawn: as a map or image, as stations, or as a curve."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.ticker import MaxNLocator

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._show.panels import USUAL_ASPECT, plain

INK, ACCENT, LAND = "#1f4e79", "#d62728", "#d9d2c5"
_MOST_PIXELS = 1500  # along an axis; a finer grid is thinned
_MOST_NAMES = 24  # along an axis
_CLIPPED = 0.003  # the share of the values that may lie beyond each end of a colour scale


class Scale(NamedTuple):
    """A colour scale."""

    low: float
    high: float
    label: str
    kind: str  # "value", "signed" or "spread"

    @classmethod
    def of(cls, values: Floats, label: str, kind: str = "value") -> "Scale":
        """A scale for `values` that a few extremes do not stretch."""
        known = values[np.isfinite(values)]
        tail = _CLIPPED if kind != "signed" else 0.0
        low, high = np.quantile(known, [tail, 1 - tail]) if known.size else (0.0, 1.0)
        if kind != "value":
            high = max(high, -low)
            low = -high if kind == "signed" else 0.0
        return cls(float(low), float(high if high > low else low + (abs(low) or 1)), label, kind)


@dataclass(frozen=True, eq=False)
class Canvas(ABC):
    """Where each site is drawn. All arrays of values have one entry for every site."""

    x: Floats
    y: Floats
    labels: tuple[str, str]
    inside: Bools

    @property
    def aspect(self) -> float:
        """The width over the height that suits a panel."""
        width, height = (np.ptp(axis[np.isfinite(axis)]) or 1.0 for axis in (self.x, self.y))
        return float(np.clip(width / height, 0.6, 6))

    @abstractmethod
    def draw(self, axes: Axes, values: Floats, scale: Scale) -> None:
        """Draw a field."""

    def mark(self, axes: Axes, sites: Ints, values: Floats) -> None:
        """Mark some sites on a drawn field."""
        size = np.clip(2500 / max(len(sites), 1), 4, 36)
        axes.scatter(self.x[sites], self.y[sites], size, ACCENT, edgecolors="w", linewidths=0.4)

    def _finish(self, axes: Axes, artist: Any, scale: Scale | None) -> None:
        axes.set(xlabel=plain(self.labels[0]), ylabel=plain(self.labels[1]))
        axes.locator_params(axis="x", nbins=round(3 * self.aspect) + 1)
        if scale:
            place = axes.inset_axes((1.02, 0, min(0.04, 0.06 / self.aspect), 1))
            axes.figure.colorbar(artist, cax=place, label=plain(scale.label))
            place.tick_params(labelsize="small")


def _colours(scale: Scale, grey: bool = False) -> Colormap:
    names = {"value": "gray" if grey else "viridis", "signed": "RdBu_r", "spread": "magma"}
    # White would not show a gap in a grey picture.
    gap = "#9ecae1" if names[scale.kind] == "gray" else "white"
    return colormaps[names[scale.kind]].with_extremes(bad=gap)


@dataclass(frozen=True, eq=False)
class Mesh(Canvas):
    """A map or an image."""

    sites: Ints  # (rows, columns, channels): those shown, with one channel or red, green and blue
    image: bool  # grey, with its first row on top
    to_scale: bool  # x and y have one unit

    @property
    def aspect(self) -> float:
        return super().aspect if self.to_scale else USUAL_ASPECT

    def draw(self, axes: Axes, values: Floats, scale: Scale) -> None:
        sites = self.sites[*(slice(None, None, 1 + n // _MOST_PIXELS) for n in self.sites.shape)]
        x, y, shown = self.x[sites[0, :, 0]], self.y[sites[:, 0, 0]], values[sites]
        colours = _colours(scale, self.image)
        in_colour = sites.shape[2] == 3 and scale.kind == "value"
        if in_colour:
            levels = np.clip((shown - scale.low) / (scale.high - scale.low), 0, 1)
            gaps = np.isnan(levels).any(axis=2, keepdims=True)
            shown = np.where(gaps, colours.get_bad()[:3], levels)
        else:
            shown = shown.mean(axis=2)
        artist = axes.pcolormesh(
            x, y, shown, cmap=colours, vmin=scale.low, vmax=scale.high, rasterized=True
        )
        if not self.inside.all():
            land = np.where(self.inside[sites].any(axis=2), np.nan, 0)
            axes.pcolormesh(x, y, land, cmap=ListedColormap([LAND]), rasterized=True)
        axes.set_box_aspect(1 / self.aspect)
        if self.image:
            axes.invert_yaxis()
        self._finish(axes, artist, None if in_colour else scale)


class StationMap(Canvas):
    """Scattered points. One with no value is an empty ring."""

    def draw(self, axes: Axes, values: Floats, scale: Scale) -> None:
        known, size = np.isfinite(values), np.clip(12000 / len(values), 3, 80)
        gaps, width = self.inside & ~known, 0.5 * (size > 10)
        axes.scatter(self.x[gaps], self.y[gaps], size, "w", edgecolors="0.6", linewidths=width)
        artist = axes.scatter(
            *(self.x[known], self.y[known], size, values[known]),
            cmap=_colours(scale),
            vmin=scale.low,
            vmax=scale.high,
            edgecolors="0.3",
            linewidths=width,
        )
        axes.set_box_aspect(1 / self.aspect)
        self._finish(axes, artist, scale)


@dataclass(frozen=True, eq=False)
class Curve(Canvas):
    """A spectrum or, with `names`, columns whose order may mean nothing."""

    names: list[str]

    @property
    def aspect(self) -> float:
        return USUAL_ASPECT

    def draw(self, axes: Axes, values: Floats, scale: Scale) -> None:
        order = np.argsort(self.x, kind="stable")
        dotted = self.names or np.isnan(values[self.inside]).any()
        style = ("." if dotted else "") + ("" if self.names else "-")
        axes.plot(self.x[order], values[order], style, color=INK)
        axes.update_datalim([[self.x.min(), scale.low], [self.x.max(), scale.high]])
        axes.autoscale_view()
        if self.names:
            step = 1 + (len(self.names) - 1) // _MOST_NAMES
            names = [plain(name[:16]) for name in self.names[::step]]
            axes.set_xticks(self.x[::step], names, rotation=90, fontsize="x-small")
        else:
            axes.xaxis.set_major_locator(MaxNLocator(6))
        axes.set(xlabel=plain(self.labels[0]), ylabel=plain(scale.label))

    def mark(self, axes: Axes, sites: Ints, values: Floats) -> None:
        axes.scatter(self.x[sites], values[sites], 22, ACCENT, zorder=3)
