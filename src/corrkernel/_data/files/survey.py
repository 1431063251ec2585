"""What a set of signals holds, in words."""

from collections.abc import Callable
from typing import Any

import cftime
import numpy as np
import xarray as xr

from corrkernel._base.arrays import Bools, Floats
from corrkernel._data.files.source import Facts
from corrkernel._data.labels import labels_of
from corrkernel._data.layout import Layout, archive_layout
from corrkernel._data.limits import BYTES_PER_CELL, memory, size_text
from corrkernel._data.matching import likely_signal_axis
from corrkernel._data.times import holds_dates
from corrkernel._data.values import SentinelError, check_values, numbers


def survey(
    outline: Any,
    read: Callable[[], Any],
    dim: str | int | None = None,
    coords: Any = None,
    mask: Bools | None = None,
) -> Facts:
    """Describe the axes, and the values too if they fit in memory."""
    labels = labels_of(outline)
    lone = outline.ndim < 2 or (dim is None and not likely_signal_axis(labels, list(labels.dims)))
    if lone:
        outline = outline.expand_dims("signal") if labels.kind == "DataArray" else outline[None]
    layout = archive_layout(outline, dim, coords=coords)
    needed = outline.size * BYTES_PER_CELL
    facts = _axes(layout)
    if needed > memory():
        facts.append(("Values", "not read: too large for the memory here"))
    else:
        try:
            values = numbers(read(), "data").reshape(outline.shape)
            facts += _contents(layout.to_matrix(values), mask)
        except SentinelError as error:
            facts.append(("Problem", str(error)))
    text = f"about {size_text(needed)} for the data of a job, of {size_text(memory())} here"
    return [*facts, ("Memory", text)]


def _axes(layout: Layout) -> Facts:
    grid, labels, dim = layout.grid, layout.labels, str(layout.signal_dim)
    along = "the rows" if labels.kind == "DataFrame" else f"the axis {dim!r}"
    located = grid.latitudes() is not None and grid.longitudes() is not None
    facts = [
        ("Units", grid.units or "not stated"),
        ("Signals", f"{layout.n_signals:,} along {along}"),
        ("Sites", f"{grid.size:,} {grid.summary()}"),
        (
            "Distance",
            "from latitude and longitude" if located else "from other coordinates or order",
        ),
    ]
    time = labels.time_coord(dim)
    if time is None or layout.times is None:
        return [*facts, ("Time", "none: each signal is filled alone")]
    times = layout.times
    text = "{} to {}".format(*_readable(time[[times.argmin(), times.argmax()]]))
    steps = np.diff(np.sort(times))
    if steps.size and holds_dates(time):
        text += f"; usual step {_duration(float(np.median(steps)))}"
    remarks = {
        "unsorted": (np.diff(times) < 0).any(),
        "uneven": steps.size and np.ptp(steps) > 0.15 * np.median(steps),  # months count as even
        "some repeated": (steps == 0).any(),
    }
    facts.append(("Time", "; ".join([text, *(remark for remark, true in remarks.items() if true)])))
    if holds_dates(time):
        facts.append(("Calendar", str(time.attrs.get("calendar", "standard"))))
    return facts


def _readable(time: xr.Variable) -> list[str]:
    values, units = time.to_numpy(), str(time.attrs.get("units", ""))
    if values.dtype.kind == "M":
        return list(np.datetime_as_string(values, unit="auto"))
    try:
        dates = cftime.num2date(values, units, str(time.attrs.get("calendar", "standard")))
    except (TypeError, ValueError, OverflowError):  # plain numbers, or "months since"
        return [f"{value} {units}".strip() for value in values]
    return [str(date).removesuffix(" 00:00:00") for date in dates]


def _duration(seconds: float) -> str:
    units = {"d": 86400, "h": 3600, "min": 60}
    unit = next((unit for unit, length in units.items() if seconds >= length), "s")
    return f"{seconds / units.get(unit, 1):.4g} {unit}"


def _contents(matrix: Floats, mask: Bools | None) -> Facts:
    observed = ~np.isnan(matrix)
    if not observed.any():
        return [("Problem", "No cell is observed.")]
    seen = np.asarray(observed.any(axis=0))
    domain = seen if mask is None else mask.ravel()
    inside, outside = observed[:, domain], ~domain
    low, high = np.fmin.reduce(matrix, axis=0), np.fmax.reduce(matrix, axis=0)
    reason = "never seen, such as land" if mask is None else "outside the mask"
    facts = [
        ("Values", f"{np.nanmin(low):.6g} to {np.nanmax(high):.6g}, mean {np.nanmean(matrix):.6g}"),
        ("Outside", f"{outside.sum():,} sites ({outside.mean():.1%}) {reason}: not filled"),
        (
            "Gaps",
            f"{(~inside).sum():,} cells ({(~inside).sum() / max(inside.size, 1):.1%} of the rest)",
        ),
        ("Empty signals", f"{(~inside.any(axis=1)).sum():,}"),
        ("Constant sites", f"{((low == high) & (observed.sum(axis=0) > 1)).sum():,}"),
    ]
    if mask is not None:
        facts.append(("Never seen", f"{(domain & ~seen).sum():,} sites inside the mask"))
    try:
        check_values(matrix, "data")
    except ValueError as error:
        facts.append(("Problem", str(error)))
    return facts
