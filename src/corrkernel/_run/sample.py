"""One pass over an archive to find its domain, then a bounded sample of it to learn from."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from corrkernel._archive.catalogue import Catalogue
from corrkernel._archive.grid import Grid
from corrkernel._archive.labels import listing
from corrkernel._archive.stack import check_positions
from corrkernel._base import limits
from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.warning import warn
from corrkernel._learn.learning import Options
from corrkernel._learn.policy import sample_rows, sample_size
from corrkernel._run.blocks import compute, spans
from corrkernel._run.bundle import Bundle, Reader
from corrkernel._run.fill import checked_noise

_INVERTED_MASK = 0.1  # a mask that keeps a smaller share of the data is probably inverted
_LEAST_STEPS = 16  # with data, that a variable or a region needs in a sample


class Census(NamedTuple):
    """What one pass tells of an archive. Its columns are those of the bundle's matrix."""

    inside: Bools  # (columns,): the domain
    counts: Ints  # (columns,): of the observations
    varies: Bools  # (columns,): inside the domain, with two different values
    lows: Floats  # (signals, variables): the least value, or NaN if there is none
    highs: Floats  # and the greatest
    order: Ints  # the signals in time order
    times: Floats | None
    image: bool  # whether it is one image, with no signals to correlate but cells with neighbours

    @property
    def with_data(self) -> Bools:
        """Whether each signal has any."""
        return np.asarray(np.isfinite(self.lows).any(axis=1))

    @property
    def signals(self) -> int:
        """How many have data."""
        return int(self.with_data.sum())


class TrainingSample(NamedTuple):
    """The signals to learn from, in time order."""

    values: Floats  # (signals, sites of the domain)
    times: Floats | None
    noise: Floats | None  # the standard deviations that the user stated, like `values`


def take_census(archive: Bundle, mask: Any, options: Options) -> Census:
    """Check every value of the archive, and find its domain."""
    catalogue, grid = archive.catalogue, archive.layout.grid
    image = archive.layout.n_signals == 1 and len(grid.long_dims) > 1 and options.d is None
    times = None if image else archive.layout.times
    if options.window and times is None:
        raise ValueError("A window needs the signals' times. Pass times=, or leave the window out.")
    allowed = None if mask is None else _mask(grid, mask)
    blocks = [np.asarray(span) for span in archive.spans()]
    matrix, count = archive.matrix(blocks), len(catalogue.grids)
    of_block = partial(_extremes, variables=count, where=True if allowed is None else allowed)
    if archive.lazy:
        chunks = matrix.chunks[0], 2 * count
        extremes = matrix.map_blocks(of_block, chunks=chunks, meta=np.empty((0, 0)))
        ranges = matrix.map_blocks(_ranges, chunks=(2, catalogue.width), meta=np.empty((0, 0)))
    else:
        extremes, ranges = of_block(matrix), _ranges(matrix)
    spread = np.fmax(ranges, -np.inf).max(axis=0) > np.fmin(ranges, np.inf).min(axis=0)
    cells, seen = len(blocks[0]) * catalogue.width, np.isfinite(matrix).sum(axis=0)
    counts, varies, extremes = compute("Checking the archive", cells, seen, spread, extremes)
    ever_seen = counts.reshape(count, -1) > 0
    check_positions(grid, ever_seen[0])
    inside = _domains(catalogue, allowed, ever_seen, image)
    lows, highs = np.hsplit(extremes, 2)
    return Census(inside, counts, varies & inside, lows, highs, archive.order, times, image)


def take_sample(
    archive: Bundle, census: Census, options: Options, noise: Reader | None
) -> TrainingSample:
    """The signals from which one model of the whole domain learns."""
    sites = int(census.inside.sum())
    paper, each = options.d is not None, sites * limits.LEARNING_BYTES_PER_CELL
    whole = paper and census.signals * each <= limits.memory()
    rows = sample_signals(census, len(census.order) if whole else sample_size(sites))
    if paper and not whole and len(rows) < census.signals:
        warn(
            f"The archive does not fit in memory, so the kernel is that of {len(rows):,} of "
            f"its {census.signals:,} signals."
        )
    limits.check_memory(len(rows) * each, "The sample to learn from")
    values, deviations = read_sample(archive, rows, census.inside, noise)
    _check_varies(values, census.image)
    return TrainingSample(values, None if census.times is None else census.times[rows], deviations)


def sample_signals(census: Census, most: int) -> Ints:
    """The signals to learn from, in time order: about the `most`, or all if they are fewer."""
    rows, lows, times = census.order, census.lows, census.times
    with_data = np.flatnonzero(census.with_data[rows])
    # In a series the empty steps are kept, to show what its outages are like.
    kept = with_data if times is None else np.arange(with_data[0], with_data[-1] + 1)
    idle, among = np.delete(np.arange(len(rows)), kept), rows[kept]
    taken = _chosen(lows[among], None if times is None else times[among], most)
    # The other empty signals teach nothing, but their share counts in the expected error.
    idle = idle[: min(len(taken), len(idle) * len(taken) // len(kept))]
    return rows[np.union1d(kept[taken], idle)]


def scarce(present: Bools) -> Bools:
    """The parts of an archive that a sample hardly shows, given where each is `present` in it."""
    return np.asarray(present.sum(axis=0) < min(_LEAST_STEPS, len(present) // 4))


def topped_up(chosen: Ints, present: Bools) -> Ints:
    """The `chosen` signals, and more for each part of the archive that is `scarce` among them.

    `present` is (all signals, parts), and true where the part has data.
    """
    for part in present.T:
        if scarce(part[chosen]):
            own = np.flatnonzero(part)
            more = sample_rows(len(own), _LEAST_STEPS)
            chosen = np.union1d(chosen, own[more])
    return chosen


def read_sample(
    archive: Bundle, rows: Ints, inside: Bools, noise: Reader | None
) -> tuple[Floats, Floats | None]:
    """Some signals on the domain, and their noise if they have any."""
    values = archive.take(rows, inside)
    if noise is None:
        return values, None
    parts = [noise(rows[span]).compress(inside, 1) for span in spans(len(rows), len(inside))]
    deviations = checked_noise(np.vstack(parts), np.isfinite(values))
    return values, deviations if deviations.any() else None


def _check_varies(values: Floats, image: bool) -> None:
    if image:
        if not np.nanmax(values) > np.nanmin(values):
            raise ValueError(
                "Every observed cell of the image has the same value, so there is no correlation "
                "to learn. Fill the gaps with that value."
            )
    elif np.isfinite(values).any(axis=1).sum() < 2:
        raise ValueError(
            "The archive has only one signal with data, and a correlation needs at least two. "
            "Its shape must be (signals, *grid); pass dim= if the signals lie on another axis."
        )
    elif not (np.fmax.reduce(values) > np.fmin.reduce(values)).any():
        raise ValueError(
            "No site varies from one signal to another, so there is no correlation to learn. "
            "The archive needs different signals, seen at the same sites."
        )


def _extremes(values: Floats, variables: int, where: Bools | bool) -> Floats:
    """Each signal's least value of each variable, then its greatest. NaN stands for none."""
    values = values.reshape(len(values), variables, -1)
    return np.hstack([f.reduce(values, 2, where=where, initial=np.nan) for f in (np.fmin, np.fmax)])


def _ranges(values: Floats) -> Floats:
    """A row of each column's least value, and one of its greatest. NaN stands for none."""
    return np.stack([f.reduce(values, initial=np.nan) for f in (np.fmin, np.fmax)])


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
        warn(f"{listing(empty)} cannot be filled, having no observed cell.")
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
    if (mask & ever_seen).sum() < _INVERTED_MASK * min(mask.sum(), ever_seen.sum()):
        message = "The mask leaves out most observed cells. Is it true inside the domain?"
        warn(message)
    return mask


def _chosen(lows: Floats, times: Floats | None, most: int) -> Ints:
    """Which signals to learn from, given the least value of each variable in each."""
    chosen = topped_up(sample_rows(len(lows), most, times), np.isfinite(lows))
    # A transform and a floor must suit every signal, so learning has to see a zero or a negative.
    for signs in np.nan_to_num(np.sign(lows.T), nan=1.0):
        if signs.min() < signs[chosen].min():
            chosen = np.union1d(chosen, [signs.argmin()])
    return chosen
