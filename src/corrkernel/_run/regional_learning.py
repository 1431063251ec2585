"""Learn a large archive region by region, each in one task."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from corrkernel._base.arrays import Array, Bools, Floats, Ints
from corrkernel._base.progress import report, track
from corrkernel._base.shelf import Shelf
from corrkernel._learn import policy
from corrkernel._learn.learning import Options, learn
from corrkernel._learn.overview import common_variables, overview, signal_scores
from corrkernel._learn.pooling import pooled_forecasts, pooled_scores
from corrkernel._learn.transform import AUTO
from corrkernel._prior import transforms
from corrkernel._prior.variables import Variables
from corrkernel._run.blocks import map_chunks
from corrkernel._run.bundle import Bundle, Reader
from corrkernel._run.regional import RegionalFitted
from corrkernel._run.sample import Census, read_sample, sample_signals, scarce, topped_up
from corrkernel._run.spread import spread
from corrkernel._solve.fitted import Fitted, Forecast, GapScore
from corrkernel._solve.members import fingerprints
from corrkernel._solve.regions import Region, cover
from corrkernel._store.region_file import pack, pack_model, unpack, unpack_model

# Up to either size one model learns from everything, and soon enough.
WHOLE_PLACES, WHOLE_CELLS = 2**16, 2**23
REGION_PLACES = 18_000  # in a region's core. Smaller ones lose more time to overlap and tuning
_FEWEST_SIGNALS = 16  # with fewer, a region might have too few with data
_COMPLETE_SIGNALS = 64  # a complete archive is one region while its sample has this many
_COMPLETE = 0.99  # the share of its cells that it has
_SIGNALS = 384  # that a region learns from: a year of days
_RANK = 48  # the work of a solve grows with it, and a region needs fewer than a whole domain
_WINDOW = 1  # a long one can take ten times as long
_READ_CELLS = 2**23  # of the sample at a time
_LABEL = "Learning regions"


def regions_of(census: Census, positions: Floats, groups: Ints, options: Options) -> list[Region]:
    """The regions of an archive that needs several, and else none."""
    varies, signals = census.varies[census.inside], census.signals
    places = int(census.varies.reshape(census.lows.shape[1], -1).any(axis=0).sum())
    if options.d is not None or signals < _FEWEST_SIGNALS:
        return []
    if places <= WHOLE_PLACES or signals * len(varies) <= WHOLE_CELLS:
        return []
    # A complete archive is there for other signals, which may have so few readings that they
    # need the correlations between far places.
    sampled = policy.sample_size(len(varies))
    complete = census.counts[census.inside][varies].mean() > _COMPLETE * signals
    if complete and sampled >= min(signals, _COMPLETE_SIGNALS):
        return []
    return cover(positions, groups, varies, -(-places // REGION_PLACES))


class _CutSample:
    """The sample, read once in the order of time and kept on disk in the regions' pieces."""

    def __init__(
        self,
        archive: Bundle,
        census: Census,
        rows: Ints,
        regions: Sequence[Region],
        noise: Reader | None,
    ) -> None:
        self.rows = rows
        self._regions, self._pieces, self._sites = regions, Shelf(), int(census.inside.sum())
        steps = max(1, _READ_CELLS // self._sites)
        self._blocks = -(-len(rows) // steps)
        for at in track(range(0, len(rows), steps), "Reading a sample", self._blocks):
            values, deviations = read_sample(archive, rows[at : at + steps], census.inside, noise)
            arrays = {"values": values, "noise": deviations}
            for sites, _ in regions:
                cut = {n: _compact(a[:, sites]) for n, a in arrays.items() if a is not None}
                self._pieces.append(pack(**cut))

    def region(self, number: int) -> tuple[Floats, Floats | None]:
        """One region's values, and their noise if there is any."""
        pieces = [self._piece(block, number) for block in range(self._blocks)]
        values = np.vstack([piece["values"] for piece in pieces])
        if not any("noise" in piece for piece in pieces):
            return values, None
        return values, np.vstack([p.get("noise", np.zeros_like(p["values"])) for p in pieces])

    def blocks(self) -> Iterator[Floats]:
        """The whole signals, a few at a time."""
        for block in range(self._blocks):
            values = np.empty((len(self._piece(block, 0)["values"]), self._sites))
            for number, region in enumerate(self._regions):
                values[:, region.sites] = self._piece(block, number)["values"]
            yield values

    def _piece(self, block: int, number: int) -> dict[str, Floats]:
        return dict(unpack(self._pieces[block * len(self._regions) + number]))


def _compact(values: Floats) -> Array:
    """In single precision, if that loses nothing."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return single if np.array_equal(single, values, equal_nan=True) else values


def _cut_sample(
    archive: Bundle,
    census: Census,
    regions: Sequence[Region],
    variables: Variables,
    noise: Reader | None,
) -> _CutSample:
    """The sample. If it misses a variable in some region, one more pass finds steps with that."""
    rows, order = sample_signals(census, _SIGNALS), census.order
    sample = _CutSample(archive, census, rows, regions, noise)
    if len(rows) == len(order):
        return sample
    interiors, of_site = (sites[own == own.max()] for sites, own in regions), variables.of_site
    parts = [sites[of_site[sites] == n] for sites in interiors for n in np.unique(of_site[sites])]
    if not scarce(np.vstack([_present(parts, block) for block in sample.blocks()])).any():
        return sample
    columns = np.flatnonzero(census.inside)
    look = partial(_present, [columns[sites] for sites in parts])
    matrix = archive.matrix([order[span] for span in archive.spans()])
    present = np.vstack(map_chunks(look, matrix, "Checking the regions"))
    rows = order[topped_up(np.flatnonzero(np.isin(order, rows)), present)]
    return _CutSample(archive, census, rows, regions, noise)


def _present(parts: Sequence[Ints], values: Floats) -> Bools:
    """Whether each signal has data in each list of columns: (signals, parts)."""
    seen = np.isfinite(values)
    return np.column_stack([seen[:, columns].any(axis=1) for columns in parts])


def learn_regions(
    archive: Bundle,
    census: Census,
    regions: list[Region],
    positions: Floats,
    groups: Ints,
    options: Options,
    variables: Variables,
    noise: Reader | None,
) -> RegionalFitted:
    """As `learn`. The best observed region goes first, and settles what all must share."""
    counts = census.counts[census.inside]
    _check_observed(regions, counts, variables)
    for variable, lows in zip(variables.each, census.lows.T, strict=True):
        # The region that holds such a value may be the last to learn.
        stated = variable.transform != AUTO and not options.robust
        if stated and transforms.outside(variable.base, lows).any():
            raise transforms.refusal(variable.transform, "some are not", np.nanmin(lows))
    regions = sorted(regions, key=lambda region: -counts[region.sites].sum())
    sample, models = _cut_sample(archive, census, regions, variables, noise), Shelf()
    rows = sample.rows
    times = None if census.times is None else census.times[rows]
    window = _WINDOW if options.window is None and times is not None else options.window
    regional = replace(options, rank=options.rank or _RANK, window=window, region=True)

    def task(number: int, options: Options, variables: Variables) -> partial[bytes]:
        region, (values, deviations) = regions[number], sample.region(number)
        where = positions[region.sites], groups
        own = _for_sites(variables, region.sites)
        return partial(_learn_region, region, values, deviations, times, *where, options, own)

    def others(options: Options, variables: Variables) -> Iterator[partial[bytes]]:
        return (task(number, options, variables) for number in range(1, len(regions)))

    cells, lows = len(rows) * len(regions[0].sites), np.fmin.reduce(census.lows)
    report(_LABEL, 0, len(regions))
    # A cluster does not wait for the first, but starts the others on the likeliest choices.
    guess, suits = (replace(regional, correction=False), _untransformed(variables)), False
    with ExitStack() as running:  # an error stops the tasks, even while its traceback is kept
        while not suits:
            tasks = chain([task(0, regional, variables)], others(*guess))
            results = running.enter_context(closing(spread(tasks, cells, pilot=True)))
            pilot = unpack_model(first := next(results))
            variables, suits = _shared_transforms(variables, pilot.variables, lows)
            # Trying a correction takes a third of the time, so others try only if it gained here.
            rest = replace(regional, correction=bool(pilot.timing and pilot.timing.corrected))
            if not suits or (rest, variables.each) != (guess[0], guess[1].each):
                results.close()
                results = running.enter_context(closing(spread(others(rest, variables), cells)))
        for packed in chain([first], results):
            models.append(packed)
            report(_LABEL, len(models), len(regions))
    with_data = np.flatnonzero(census.with_data[rows])
    rank = options.rank or min(policy.DEFAULT_RANK, policy.sample_size(len(positions)))
    return _joined(regions, models, sample, variables, positions, with_data, times, rank)


def _check_observed(regions: Sequence[Region], counts: Ints, variables: Variables) -> None:
    """Refuse a mask that asks a region for a variable of which it has not one reading."""
    for sites, _ in regions:
        own = variables.of_site[sites]
        if len(unseen := np.setdiff1d(own, own[counts[sites] > 0])):
            raise ValueError(
                f"The mask takes in a whole region where {variables.each[unseen[0]].name!r} was "
                "never observed. Narrow the mask, leave it out, or fill that variable alone."
            )


def _joined(
    regions: list[Region],
    models: Shelf,
    sample: _CutSample,
    stated: Variables,
    positions: Floats,
    rows: Ints,
    times: Floats | None,
    rank: int,
) -> RegionalFitted:
    """The regions, with their overview and their pooled scores."""

    def each() -> Iterator[tuple[Region, Fitted, Floats]]:
        for region, packed in zip(regions, models, strict=True):
            yield region, unpack_model(packed), unpack(packed)["signal_scores"]

    variables = common_variables(each, stated)
    blocks = (variables.forward(_possible(variables, block)) for block in sample.blocks())
    marks = np.concatenate([fingerprints(block) for block in blocks])
    example = unpack_model(models[0])
    whole = overview(each, example, variables, positions, rows, marks[rows], times, rank)
    scores, forecasts, reach = list[GapScore](), list[Forecast](), 0
    for _, fitted, _ in each():
        scores += fitted.validation
        forecasts += fitted.forecasts
        reach = max(reach, fitted.timing.reach if fitted.timing else 0)
    whole = replace(whole, validation=pooled_scores(scores), forecasts=pooled_forecasts(forecasts))
    return RegionalFitted.of(whole, tuple(regions), models, reach)


def _learn_region(
    region: Region,
    values: Floats,
    noise: Floats | None,
    times: Floats | None,
    positions: Floats,
    groups: Ints,
    options: Options,
    variables: Variables,
) -> bytes:
    values, noise = values.astype(float), None if noise is None else noise.astype(float)
    fitted = learn(values, times, positions, groups, options, variables, noise)
    gaps = np.bincount(variables.of_site, np.isnan(values).sum(axis=0) * region.weights)
    shares = {v.name: round(share) for v, share in zip(variables.each, gaps, strict=False)}
    forecasts = tuple(each._replace(cells=shares[each.variable]) for each in fitted.forecasts)
    return pack_model(
        replace(fitted, forecasts=forecasts),
        region_sites=region.sites,
        region_weights=region.weights,
        signal_scores=signal_scores(fitted, _possible(fitted.variables, values)),
    )


def _possible(variables: Variables, values: Floats) -> Floats:
    """Without the values that a transform cannot take, which a robust fit has set aside."""
    return np.where(variables.refuses(values), np.nan, values)


def _for_sites(variables: Variables, sites: Ints) -> Variables:
    """The variables of a region. One that has no site in it needs no transform."""
    own = variables.at(sites)
    each = (
        variable if number in own.of_site else variable._replace(transform="none", turn=0.0)
        for number, variable in enumerate(own.each)
    )
    return replace(own, each=tuple(each))


def _untransformed(variables: Variables) -> Variables:
    """With no transform where the choice is open."""
    each = (v._replace(transform="none") if v.transform == AUTO else v for v in variables.each)
    return replace(variables, each=tuple(each))


def _shared_transforms(
    stated: Variables, chosen: Variables, lows: Floats
) -> tuple[Variables, bool]:
    """The transforms for all regions, and whether they are those that the first has `chosen`.

    They differ if its choice cannot take the lowest value of the whole archive.
    """
    each, suits = [], True
    for variable, own, low in zip(stated.each, chosen.each, lows, strict=True):
        if variable.transform == AUTO:
            name = own.transform
            if transforms.outside(own.base, low):
                name, suits = "sqrt" if low == 0 else "none", False
            variable = variable._replace(transform=name)
        each.append(variable)
    return replace(stated, each=tuple(each)), suits
