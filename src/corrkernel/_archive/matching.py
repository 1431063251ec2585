"""Which site of a grid each cell of an input is: by label where there are labels, else by shape."""

import math
import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from corrkernel._archive.labels import Bearing, Labels, listing
from corrkernel._base.arrays import Array, Floats, Ints

EARTH_RADIUS_KM = 6371.0
BEARINGS: tuple[Bearing, ...] = ("lat", "lon")

_NUMBER = re.compile(r"[-+]?\d+([.,]\d*)?(e[-+]?\d+)?", re.IGNORECASE)


def named_axis(labels: Labels, dim: str | int) -> str:
    """The axis that the user's `dim` stands for."""
    if isinstance(dim, int | np.integer) and -len(labels.dims) <= dim < len(labels.dims):
        return labels.dims[dim]
    names = {labels.title(axis): axis for axis in labels.dims}
    if labels.kind == "DataFrame":
        names = dict(zip(("index", "columns"), labels.dims, strict=True)) | names
    if dim not in names:
        raise ValueError(f"There is no axis {dim!r}. Choose one of {labels.summary()}.")
    return names[str(dim)]


def likely_signal_axis(labels: Labels, among: list[str]) -> str | None:
    """The time axis, else the first one that is longer than one and not geographic."""
    if labels.kind != "DataArray":
        return among[0] if among else None
    if timed := [dim for dim in among if labels.is_time_axis(dim)]:
        # Stations may carry dates too, such as when they opened, so the axis' own name counts.
        return min(timed, key=lambda d: (labels.sizes[d] == 1, d.lower() != "time"))
    places = {d for b in BEARINGS if (n := labels.bearing(b)) for d in labels.coords[n].dims}
    places |= {n for n, coord in labels.coords.items() if coord.attrs.get("axis") in ("X", "Y")}
    others = [dim for dim in among if dim not in places]
    return min(others, key=lambda dim: labels.sizes[dim] == 1, default=None)


def match(
    given: Labels, grid: Labels, dim: str | int | None, what: str
) -> tuple[str | None, Ints | None]:
    """Find the axis of the signals, and the flat index in `grid` of each site of `given`.

    The axis is None for a lone signal, and the indices are None where they would be 0, 1, 2, ...
    """
    signal_dim = None if dim is None else named_axis(given, dim)
    if given.kind in ("array", "masked"):
        return _match_shape(given, grid, signal_dim, what), None
    signal_dim, pairs = _pair_axes(given, grid, signal_dim, what)
    site_dims = [axis for axis in given.dims if axis != signal_dim]
    sites = np.zeros((), np.intp)
    for axis in filter(pairs.__contains__, site_dims):
        stride = math.prod(grid.shape[grid.dims.index(pairs[axis]) + 1 :])
        sites = np.add.outer(sites, stride * _match_axis(given, axis, grid, pairs[axis], what))
    sites = _match_places(given, site_dims, grid, sites.ravel(), what)
    return signal_dim, None if np.array_equal(sites, np.arange(grid.size)) else sites


def find_labels(wanted: Array, known: Array, period: float | None = None) -> Ints:
    """Where each of `wanted` is in `known`, or -1.

    Floats match up to rounding. Names match to the letter or, failing that, where only one name
    reads the same: 850 finds "850.0", and 1001 finds "001001".
    """
    if {wanted.dtype.kind, known.dtype.kind} in ({"f"}, {"f", "i"}, {"f", "u"}) or period:
        return _find_numbers(wanted.astype(np.float64), known.astype(np.float64), period)
    exact = {label: index for index, label in enumerate(known)}
    found = np.array([exact.get(label, -1) for label in wanted], np.intp)
    if (found < 0).any():
        readings = [_reading(label) for label in known]
        counts = Counter(readings)
        loose = {key: index for index, key in enumerate(readings) if counts[key] == 1}
        found[found < 0] = [loose.get(_reading(label), -1) for label in wanted[found < 0]]
    return found


def label_number(label: Any) -> float | None:
    """The number that a label spells, if any."""
    text = str(label).strip()
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def on_sphere(latitudes: Floats, longitudes: Floats) -> Floats:
    """Cartesian positions in km, between which the distance is the chord."""
    lat, lon = np.radians(latitudes), np.radians(longitudes)
    unit = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    return np.asarray(EARTH_RADIUS_KM * unit, np.float64)


def _reading(label: Any) -> float | str:
    text = label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
    number = label_number(text)
    if number is not None and abs(number) < 2**53:  # longer identifiers would be rounded
        return number
    return unicodedata.normalize("NFC", text.strip())


def _find_numbers(wanted: Floats, known: Floats, period: float | None) -> Ints:
    if period:
        wanted, known = wanted % period, known % period
    order = np.argsort(known)[: max(1, np.isfinite(known).sum())]  # NaN sorts last
    ranked = known[order]
    steps = np.diff(np.unique(ranked))
    step = steps.min() if steps.size else np.inf
    # Wide enough for float32 or a few printed decimals, and never near a neighbour.
    tolerance = min(0.02 * step, 1e-4 * (period or np.nanmax(np.abs(ranked))))
    after = np.searchsorted(ranked, wanted)
    candidates = np.stack([after - 1, after]) % len(ranked)
    misses = np.abs(ranked[candidates] - wanted)
    if period:
        misses = np.minimum(misses, period - misses)
    nearest = np.take_along_axis(candidates, misses.argmin(axis=0)[None], axis=0)[0]
    return np.where(misses.min(axis=0) <= tolerance, order[nearest], -1)


class OtherSitesError(ValueError):
    """Data lie on another grid than the model's, or have sites that it lacks."""


def _other_grid(given: Labels, grid: Labels, what: str, detail: str = "") -> ValueError:
    return OtherSitesError(
        f"The grid of the {what} differs from the model's{detail}: the shape given is "
        f"{given.summary()}, and one signal of the model is {grid.summary()}. "
        "Bring the data onto the model's grid, or fit a model on theirs."
    )


def _match_shape(given: Labels, grid: Labels, signal_dim: str | None, what: str) -> str | None:
    wanted = [grid.sizes[dim] for dim in grid.long_dims]
    options: list[str | None] = [signal_dim]
    if signal_dim is None:
        first = list(given.dims[:1])
        options = [*first, None] if len(given.dims) > len(grid.dims) else [None, *first]
    for option in options:
        if [given.sizes[dim] for dim in given.long_dims if dim != option] == wanted:
            return option
    raise _other_grid(given, grid, what)


def _pair_axes(
    given: Labels, grid: Labels, signal_dim: str | None, what: str
) -> tuple[str | None, dict[str, str]]:
    """The axis of the signals, and for each other long axis of `given` its partner in `grid`."""
    if given.kind == "DataFrame" and signal_dim is None:
        signal_dim = given.dims[0]
    free = [dim for dim in given.dims if dim != signal_dim]
    pairs, unpaired = {}, []
    for axis in grid.long_dims:
        alike = [given.bearing_axis(b) for b in BEARINGS if grid.bearing_axis(b) == axis]
        if grid.kind == "DataArray" or axis in grid.coords:
            alike += [axis, *(dim for dim in free if dim.lower() == axis.lower())]
        if partner := next((dim for dim in alike if dim in free), None):
            pairs[partner] = axis
            free.remove(partner)
        else:
            unpaired.append(axis)
    long = [dim for dim in free if given.sizes[dim] != 1]
    if signal_dim is None and len(free) > len(unpaired):
        spare = long if len(long) > len(unpaired) else [dim for dim in free if dim not in long]
        signal_dim = likely_signal_axis(given, spare) or spare[0]
    rest = [dim for dim in long if dim != signal_dim]
    if len(rest) < len(unpaired):  # a table may be down to one column
        rest = [dim for dim in free if dim != signal_dim]
    # Two named axes that the model does not know could be either way round.
    named = grid.kind == "DataArray" and not all(dim.startswith("dim_") for dim in rest)
    if len(rest) != len(unpaired) or (named and len(rest) > 1):
        raise _other_grid(given, grid, what, " in its axes")
    return signal_dim, pairs | dict(zip(rest, unpaired, strict=True))


def _axis_labels(labels: Labels, dim: str) -> tuple[Array | None, Bearing | None]:
    for which in BEARINGS:
        if labels.bearing_axis(which) == dim:
            return labels.degrees(str(labels.bearing(which))).to_numpy(), which
    return (labels.coords[dim].to_numpy() if dim in labels.coords else None), None


def _match_axis(given: Labels, dim: str, grid: Labels, axis: str, what: str) -> Ints:
    (wanted, bearing), (known, known_bearing) = _axis_labels(given, dim), _axis_labels(grid, axis)
    if bearing != known_bearing and dim in given.coords and axis in grid.coords:
        # Stations along a transect have names on both sides, but a latitude on one alone.
        wanted, known = given.coords[dim].to_numpy(), grid.coords[axis].to_numpy()
    same_length = given.sizes[dim] == grid.sizes[axis]
    if wanted is None or known is None or np.array_equal(wanted, known):
        if not same_length:
            raise _other_grid(given, grid, what)
        return np.arange(grid.sizes[axis])
    period = 360.0 if bearing == known_bearing == "lon" else None
    found = find_labels(wanted, known, period)
    if len(grid.long_dims) == 1 and not period and _are_identifiers(wanted, known):
        found[known[found] != wanted] = -1
    if len(grid.long_dims) > 1 and not (same_length and (found >= 0).all()):
        raise _other_grid(given, grid, what, f" along {dim!r}")
    thing = "columns" if given.kind == "DataFrame" else "sites"
    if (found < 0).any():
        raise OtherSitesError(
            f"Unknown {thing} in the {what}: {listing(wanted[found < 0])}. The model has "
            f"{listing(known)}. Rename or drop them, or fit a model that includes them."
        )
    repeated = np.bincount(found)[found] > 1
    if repeated.any():
        if same_length and np.array_equal(found, find_labels(known, known, period)):
            return np.arange(len(known))  # the same seam twice, as with longitudes 0 and 360
        raise ValueError(
            f"Duplicate {thing} in the {what}: {listing(wanted[repeated])}. Keep one of each."
        )
    return found


def _are_identifiers(*labels: Array) -> bool:
    """Whether all are whole numbers in full precision, so that a near one is another station's."""
    return all(a.dtype.kind in "iu" or (a.dtype == float and not (a % 1).any()) for a in labels)


def _match_places(given: Labels, dims: list[str], grid: Labels, sites: Ints, what: str) -> Ints:
    """Check the match against latitude and longitude, and go by them where it fails."""
    by_axes = all(
        side.bearing_axis(b) in side.long_dims for side in (given, grid) for b in BEARINGS
    )
    by_name = all(
        any(d in side.coords and side.coords[d].dtype.kind in "OUST" for d in axes)
        for side, axes in ((given, dims), (grid, grid.dims))
    )
    if by_axes or by_name:
        return sites
    lat, lon = given.flat_degrees("lat", dims), given.flat_degrees("lon", dims)
    known_lat, known_lon = grid.flat_degrees("lat"), grid.flat_degrees("lon")
    if lat is None or lon is None or known_lat is None or known_lon is None:
        return sites
    here, known = on_sphere(lat, lon), on_sphere(known_lat, known_lon)
    tolerance_km = 0.01  # a few roundings of a float32 longitude
    if not (np.linalg.norm(here - known[sites], axis=1) > tolerance_km).any():
        return sites
    if np.isfinite(here).all() and np.isfinite(known).all():
        from scipy.spatial import KDTree

        distances, nearest = KDTree(known).query(here)
        if distances.max() <= tolerance_km and len(np.unique(nearest)) == len(nearest):
            return np.asarray(nearest, np.intp)
    spans = [f"{np.nanmin(v):g} to {np.nanmax(v):g}" for v in (lat, lon, known_lat, known_lon)]
    detail = " (latitudes {} and longitudes {}, against {} and {})".format(*spans)
    raise _other_grid(given, grid, what, detail)
