"""What a set of signals holds, in words."""

from collections.abc import Callable, Iterable
from typing import Any

import cftime
import numpy as np
import xarray as xr

from corrkernel._archive.labels import labels_of
from corrkernel._archive.layout import Layout, archive_axis, archive_layout
from corrkernel._archive.times import DAY, holds_dates
from corrkernel._archive.values import SentinelError, check_values, numbers
from corrkernel._base.arrays import Bools, Floats
from corrkernel._base.limits import (
    BYTES_PER_CELL,
    FEWEST_SAMPLED,
    LEARNING_BYTES_PER_CELL,
    SAMPLE_CELLS,
    STREAM_CELLS,
    memory,
    size_text,
)
from corrkernel._base.progress import track
from corrkernel._io.netcdf import NetcdfSource
from corrkernel._io.source import Facts, Source

_MOST_CELLS = 2**28  # that are looked at in a streamed archive
_BLOCK_CELLS = 2**20


def survey(
    source: Source,
    read: Callable[[], Any],
    dim: str | int | None = None,
    coords: Any = None,
    mask: Bools | None = None,
) -> Facts:
    """Describe the axes and the values, and the memory that a job will need."""
    outline = source.outline()
    labels = labels_of(outline)
    try:
        archive_axis(labels, dim, None)
    except ValueError:
        if dim is not None:
            raise
        outline = outline.expand_dims("signal") if labels.kind == "DataArray" else outline[None]
    layout = archive_layout(outline, dim, coords=coords)
    lone = layout.n_signals == 1
    facts, count, sites = _axes(layout), layout.n_signals, layout.grid.size
    needed, remark = outline.size * BYTES_PER_CELL, ""
    blocks: Iterable[Floats] | None = None
    if isinstance(source, NetcdfSource) and not lone and outline.size > STREAM_CELLS:
        needed = (
            min(outline.size, max(SAMPLE_CELLS, FEWEST_SAMPLED * sites)) * LEARNING_BYTES_PER_CELL
        )
        remark = ", since it is streamed"
        rows = np.arange(0, count, -(-outline.size // _MOST_CELLS))
        parts = np.array_split(rows, min(len(rows), -(-len(rows) * sites // _BLOCK_CELLS)))
        reader = source.rows(layout.signal_dim)
        source.close()
        blocks = (layout.to_matrix(reader.read(p)) for p in track(parts, "Reading", len(parts)))
        if len(rows) < count:
            facts.append(("Looked at", f"{len(rows):,} of the signals, evenly spaced"))
    if needed > memory():
        facts.append(("Values", "not read: too large for the memory here"))
    else:
        try:
            blocks = blocks or [layout.to_matrix(numbers(read(), "data").reshape(outline.shape))]
            facts += _contents(blocks, sites, mask)
        except SentinelError as error:
            facts.append(("Problem", str(error)))
    text = f"about {size_text(needed)} for the data of a job{remark}, of {size_text(memory())} here"
    return [*facts, ("Memory", text)]


def _axes(layout: Layout) -> Facts:
    grid, labels, dim = layout.grid, layout.labels, str(layout.signal_dim)
    along = "the rows" if labels.kind == "DataFrame" else f"the axis {dim!r}"
    located = grid.latitudes() is not None and grid.longitudes() is not None
    facts = [
        ("Units", grid.units or "not stated"),
        ("Signals", f"{layout.n_signals:,} along {along}" if layout.signal_dim else "one image"),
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
    units = {"d": DAY, "h": 3600, "min": 60}
    unit = next((unit for unit, length in units.items() if seconds >= length), "s")
    return f"{seconds / units.get(unit, 1):.4g} {unit}"


def _contents(blocks: Iterable[Floats], sites: int, mask: Bools | None) -> Facts:
    counts, (low, high) = np.zeros(sites, int), np.full((2, sites), np.nan)
    total, signals, empty, problems = 0.0, 0, 0, []
    for matrix in blocks:
        observed = ~np.isnan(matrix)
        counts += observed.sum(axis=0)
        low, high = np.fmin(low, np.fmin.reduce(matrix)), np.fmax(high, np.fmax.reduce(matrix))
        total, signals = total + float(matrix.sum(where=observed)), signals + len(matrix)
        empty += int((~(observed if mask is None else observed & mask.ravel()).any(axis=1)).sum())
        try:
            check_values(matrix, "data")
        except ValueError as error:
            problems.append(("Problem", str(error)))
    if not counts.any():
        return [("Problem", "No cell is observed.")]
    domain = counts > 0 if mask is None else mask.ravel()
    outside, gaps = ~domain, (signals - counts[domain]).sum()
    reason = "never seen, such as land" if mask is None else "outside the mask"
    span = f"{np.nanmin(low):.6g} to {np.nanmax(high):.6g}"
    facts = [
        ("Values", f"{span}, mean {total / counts.sum():.6g}"),
        ("Outside", f"{outside.sum():,} sites ({outside.mean():.1%}) {reason}: not filled"),
        ("Gaps", f"{gaps:,} cells ({gaps / max(signals * domain.sum(), 1):.1%} of the rest)"),
        ("Empty signals", f"{empty:,}"),
        ("Constant sites", f"{((low == high) & (counts > 1)).sum():,}"),
    ]
    if mask is not None:
        facts.append(("Never seen", f"{(domain & (counts == 0)).sum():,} sites inside the mask"))
    return facts + problems[:1]
