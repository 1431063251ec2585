"""One pass over an archive to find its domain, then a bounded sample of it to learn from."""

import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from corrkernel._archive.catalogue import Catalogue
from corrkernel._archive.grid import Grid
from corrkernel._archive.labels import listing
from corrkernel._archive.stack import check_positions
from corrkernel._base import limits
from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._learn.learning import Options
from corrkernel._learn.policy import sample_rows
from corrkernel._run.blocks import compute
from corrkernel._run.bundle import Bundle


class TrainingSample(NamedTuple):
    """The signals to learn from, in time order."""

    values: Floats  # (signals, sites of the domain)
    times: Floats | None
    inside: Bools


def take_sample(archive: Bundle, mask: Any, options: Options) -> TrainingSample:
    """Check every value of the archive, and choose among the signals that have data."""
    catalogue, grid = archive.catalogue, archive.layout.grid
    # One image has no signals to correlate, but its cells have neighbours.
    image = archive.layout.n_signals == 1 and len(grid.long_dims) > 1 and options.d is None
    times = None if image else archive.layout.times
    if options.window and times is None:
        raise ValueError("A window needs the signals' times. Pass times=, or leave the window out.")
    allowed = None if mask is None else _mask(grid, mask)
    blocks = [np.asarray(span) for span in archive.spans()]
    matrix, count = archive.matrix(blocks), len(catalogue.grids)
    lowest = partial(_lowest, variables=count, where=True if allowed is None else allowed)
    if archive.lazy:
        lows = matrix.map_blocks(lowest, chunks=(matrix.chunks[0], count), meta=np.empty((0, 0)))
    else:
        lows = lowest(matrix)
    cells = len(blocks[0]) * catalogue.width
    ever_seen, lows = compute("Checking the archive", cells, np.isfinite(matrix).any(axis=0), lows)
    ever_seen = ever_seen.reshape(count, -1)
    check_positions(grid, np.where(ever_seen[0], 0.0, np.nan)[None])
    inside = _domains(catalogue, allowed, ever_seen, image)
    rows = archive.order
    with_data = np.flatnonzero(np.isfinite(lows[rows]).any(axis=1))
    # In a series the empty steps are kept, to show what its outages are like.
    rows = rows[with_data if times is None else slice(with_data[0], with_data[-1] + 1)]
    rows = rows[
        _chosen(lows[rows], None if times is None else times[rows], int(inside.sum()), options)
    ]
    values = archive.take(rows, inside)
    _check_varies(values, image)
    return TrainingSample(values, None if times is None else times[rows], inside)


def _check_varies(values: Floats, image: bool) -> None:
    if image:
        if not np.nanmax(values) > np.nanmin(values):
            raise ValueError(
                "Every observed cell of the image has the same value, so there is no correlation "
                "to learn. Fill the gaps with that value."
            )
    elif len(values) < 2:
        raise ValueError(
            "The archive has only one signal with data, and a correlation needs at least two. "
            "Its shape must be (signals, *grid); pass dim= if the signals lie on another axis."
        )
    elif not (np.fmax.reduce(values) > np.fmin.reduce(values)).any():
        raise ValueError(
            "No site varies from one signal to another, so there is no correlation to learn. "
            "The archive needs different signals, seen at the same sites."
        )


def _lowest(values: Floats, variables: int, where: Bools | bool) -> Floats:
    """Each signal's least value of each variable, or NaN if it has none."""
    values = values.reshape(len(values), variables, -1)
    return np.asarray(np.fmin.reduce(values, axis=2, where=where, initial=np.nan))


def _domains(catalogue: Catalogue, mask: Bools | None, ever_seen: Bools, image: bool) -> Bools:
    """The columns of the model. `ever_seen` is (variables, grid.size)."""
    grids, targets = catalogue.grids, catalogue.targets
    whole = [number for number in range(targets) if grids[number].size == grids[0].size]
    places = _domain(mask, np.asarray(ever_seen[whole].any(axis=0))) | (image and mask is None)
    inside = ever_seen & places
    for number in range(targets):
        if number not in whole:  # repeats of a target would give its held-out cells away
            inside[number] = False
            columns = catalogue.columns(number)
            inside.ravel()[columns] = ever_seen.ravel()[columns]
        elif inside[number].any() and (image or mask is not None):
            inside[number] = places
    if empty := [grids[number].name for number in range(targets) if not inside[number].any()]:
        warnings.warn(f"{listing(empty)} cannot be filled, having no observed cell.", stacklevel=4)
    return np.asarray(inside.ravel())


def _mask(grid: Grid, mask: Any) -> Bools:
    flags = grid.flatten(mask, "mask")
    if flags.dtype.kind not in "biuf" or not np.isin(np.nan_to_num(flags), (0, 1)).all():
        raise ValueError("The mask must hold true or 1 inside the domain, and false or 0 outside.")
    return np.asarray(flags == 1)


def _domain(mask: Bools | None, ever_seen: Bools) -> Bools:
    if not ever_seen.any():
        raise ValueError("The archive has no observed cell: every value is missing.")
    if mask is None:
        return ever_seen
    if not (mask & ever_seen).any():
        raise ValueError("No observed cell is inside the mask. It must be true inside the domain.")
    if (mask & ever_seen).sum() < 0.1 * min(mask.sum(), ever_seen.sum()):
        message = "The mask leaves out most observed cells. Is it true inside the domain?"
        warnings.warn(message, stacklevel=5)
    return mask


def _chosen(lows: Floats, times: Floats | None, sites: int, options: Options) -> Ints:
    """Which signals to learn from, given the least value of each variable in each."""
    count, paper, each = len(lows), options.d is not None, sites * limits.LEARNING_BYTES_PER_CELL
    if paper and count * each <= limits.memory():
        return np.arange(count)
    chosen = sample_rows(count, sites, times)
    limits.check_memory(len(chosen) * each, "The sample to learn from")
    if paper and len(chosen) < count:
        warnings.warn(
            f"The archive does not fit in memory, so the kernel is that of {len(chosen):,} of "
            f"its {count:,} signals.",
            stacklevel=4,
        )
    # A transform must suit every signal, so learning has to see a zero or a negative value.
    for signs in np.nan_to_num(np.sign(lows.T), nan=1.0) if options.transform != "none" else ():
        if signs.min() < signs[chosen].min():
            chosen = np.union1d(chosen, [signs.argmin()])
    return chosen
