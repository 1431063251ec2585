"""Predicting and rounding a tile's sites, wave by wave. Encoder and decoder run the same loops.

`open_wave` gives each site of a wave its law, from earlier waves alone, so that the range decoder
can read the whole wave at once. `close_wave` then takes the sites in turn: it predicts, adds the
level, and passes the surprise on to the predictions of all later sites.

The scale of a surprise is the kernel's standard deviation times two factors that are learned on
the way. The *activity* is how large this signal's earlier surprises were beside their expected
sizes, nearby and overall. The wave's *calibration* is the same for the group's earlier signals.

A share of the previous signal's surprise at the same site is added to each prediction. That share,
the *persistence*, is a running regression for each wave, so that broad and fine structure can fade
at different rates. A persistence of one repeats the previous signal. Rounding makes the regression
too low for a series that hardly changes, so it is multiplied by a *boost*, which the encoder
chooses. A boost of zero ignores the previous signal.

The constants were fitted once, to images, sea temperatures, spectra and station series. Each has
a flat optimum.
"""

from typing import Any

import numpy as np

from corrkernel._base.arrays import Array, Bools, Floats
from corrkernel._base.parallel import reproducible
from corrkernel._store.format2.factor import TileFactor
from corrkernel._store.format2.laws import (
    LEVEL_BITS,
    PROBABILITIES,
    SMALLEST_SCALE,
    law_of,
    mean_size,
    read_level,
    write_level,
)
from corrkernel._store.format2.units import Quantiser, forward, inverse, user_width

_SCALE_PER_SIZE = 1.07  # the scale of Student's t, for surprises with a mean size of one
_NEARBY_SHARE = 0.55  # of the activity; the rest is the signal's overall activity
_PRIOR_SITES = 32.0  # the kernel's own claim, an activity of one, counts as this many sites
_WAVE_MEMORY = 0.7  # the weight that earlier waves keep in the overall activity
_LARGEST_SURPRISE = 20.0  # in scales: one outlier counts for no more than this
_SLOWEST_LEARNING = 0.13  # the least weight of the newest signal in a wave's calibration
_REGRESSION_MEMORY = 0.8  # the weight that earlier signals and waves keep in the persistence
_OTHER_WAVES = 0.3  # the weight there of this signal's earlier waves, beside the wave's own past
_PRIOR_SQUARES = 2.0  # shrinks the persistence towards zero, in squared standard deviations

# What is kept of each site, of each wave and of the whole stream, while a group is coded.
SITE = np.dtype(
    [
        ("surprise", float),  # the last signal's, in transformed units
        ("activity", float),  # expected while its wave is open, and then as found
        ("scale", float),  # in steps
        ("law", np.intp),
        ("shift", np.intp),
    ]
)
WAVE = np.dtype([("calibration", float), ("products", float), ("squares", float)])
PROGRESS = np.dtype(
    [
        ("signal", np.intp),
        ("wave", np.intp),
        ("tokens", np.intp),  # how many have been written
        ("bits", np.intp),  # how many plain bits have been written or read
        ("activity", float),  # a weighted sum over this signal's earlier waves
        ("weight", float),
        ("products", float),  # the regression's sums over the same waves
        ("squares", float),
        ("boost", float),
    ]
)
# The state is a plain tuple of few arrays, because each one slows a call from Python.
State = tuple[Array, Array, Array, Floats]


def new_state(tile: TileFactor, boost: float) -> State:
    """The records of the sites, the waves and the progress, and the predicted anomalies."""
    waves, progress = np.zeros(len(tile.waves) - 1, WAVE), np.zeros(1, PROGRESS)
    waves["calibration"], progress["boost"] = 1, boost
    return np.zeros(len(tile.mean), SITE), waves, progress, np.zeros(len(tile.mean))


@reproducible
def encode_group(
    tile: TileFactor,
    rule: Quantiser,
    state: State,
    coded: Bools,
    values: Floats,
    moved: Bools,
    tokens: Array,
    laws: Array,
    bits: Array,
) -> None:
    """Round the `coded` cells of `values` in place, and write their tokens, laws and plain bits.

    `moved` is set where the level is not zero.
    """
    progress = state[2][0]
    while progress["signal"] < len(values):
        at = progress["tokens"]
        progress["tokens"] += open_wave(tile, rule, state, coded, laws[at:])
        close_wave(tile, rule, state, coded, values, moved, tokens[at:], bits, True)


@reproducible
def decode_wave(
    tile_fields: Any,
    rule_fields: Any,
    state: State,
    coded: Bools,
    values: Floats,
    moved: Bools,
    bits: Array,
    probabilities: Floats,
    tokens: Array,
) -> int:
    """Decode the open wave from its `tokens`, which are none at first, and open the next one.

    Writes the `probabilities` of the next tokens and returns their number, which is zero at the
    end of the group. Tile and rule come as plain tuples, which Numba takes in far more quickly.
    """
    tile, rule = TileFactor(*tile_fields), Quantiser(*rule_fields)
    progress, laws = state[2][0], np.empty(len(probabilities), np.intp)
    if len(tokens):
        close_wave(tile, rule, state, coded, values, moved, tokens, bits, False)
    count = 0
    while count == 0 and progress["signal"] < len(values):
        count = open_wave(tile, rule, state, coded, laws)
        if count == 0:
            close_wave(tile, rule, state, coded, values, moved, tokens, bits, False)
    for row in range(count):
        for token in range(PROBABILITIES.shape[1]):
            probabilities[row, token] = PROBABILITIES[laws[row], token]
    return count


@reproducible
def open_wave(tile: TileFactor, rule: Quantiser, state: State, coded: Bools, laws: Array) -> int:
    """Write the laws of the next wave's coded sites into `laws`, and return how many they are."""
    sites, waves, records, predicted = state
    progress = records[0]
    signal, wave = progress["signal"], progress["wave"]
    if wave == 0:
        predicted[:] = 0.0
        progress["activity"] = progress["weight"] = _PRIOR_SITES
        progress["products"] = progress["squares"] = 0.0
    overall, persistence = progress["activity"] / progress["weight"], _persistence(waves, records)
    count = 0
    for i in range(tile.waves[wave], tile.waves[wave + 1]):
        site, nearby = sites[i], 0.0 if wave else 1.0
        for k in range(tile.neighbours.shape[1] if wave else 0):
            nearby += tile.nearness[i, k] * sites[tile.neighbours[i, k]]["activity"]
        site["activity"] = _NEARBY_SHARE * nearby + (1 - _NEARBY_SHARE) * overall
        if coded[signal, i]:
            size = tile.deviations[i] * waves[wave]["calibration"] * site["activity"]
            centre = tile.mean[i] + (predicted[i] + persistence * site["surprise"])
            site["scale"] = user_width(centre, _SCALE_PER_SIZE * size, rule.transform) / rule.step
            site["law"], site["shift"] = law_of(site["scale"])
            laws[count], count = site["law"], count + 1
    return count


@reproducible
def close_wave(
    tile: TileFactor,
    rule: Quantiser,
    state: State,
    coded: Bools,
    values: Floats,
    moved: Bools,
    tokens: Array,
    bits: Array,
    encoding: bool,
) -> None:
    """Put the open wave's decoded values into `values`, and learn from them.

    The levels come from `values` if `encoding`, and otherwise from `tokens` and `bits`.
    """
    sites, waves, records, predicted = state
    progress, weights, size = records[0], tile.weights, len(sites)
    signal, wave = progress["signal"], progress["wave"]
    persistence = _persistence(waves, records)
    count, activity, products, squares = 0, 0.0, 0.0, 0.0
    for i in range(tile.waves[wave], tile.waves[wave + 1]):
        site = sites[i]
        surprise = persistence * site["surprise"]
        if coded[signal, i]:
            centre = inverse(tile.mean[i] + (predicted[i] + surprise), rule.transform)
            centre = _clipped(np.rint(centre) if rule.whole else centre, rule)
            shift, at = int(site["shift"]), int(progress["bits"])
            if encoding:
                steps = np.rint((_clipped(values[signal, i], rule) - centre) / rule.step)
                level = int(steps) if abs(steps) < 2.0**LEVEL_BITS else 0
                tokens[count], progress["bits"] = write_level(level, shift, bits, at)
            else:
                level, progress["bits"] = read_level(int(tokens[count]), shift, bits, at)
            values[signal, i] = value = _clipped(centre + level * rule.step, rule)
            moved[signal, i] = level != 0
            if level:
                surprise = (forward(value, rule.transform, rule.step) - tile.mean[i]) - predicted[i]

            scale = site["scale"] if site["scale"] > SMALLEST_SCALE else SMALLEST_SCALE
            relative = min(mean_size(level, site["law"], shift) / scale, _LARGEST_SURPRISE)
            site["activity"] *= _SCALE_PER_SIZE * max(relative, 1 / _LARGEST_SURPRISE)
            now, before = surprise / tile.deviations[i], site["surprise"] / tile.deviations[i]
            count, activity = count + 1, activity + site["activity"]
            products, squares = products + now * before, squares + before * before
        site["surprise"] = surprise
        if surprise != 0:
            # Unsigned indices need no test for wrapping around, which lets the loop vectorise.
            row, later = np.uintp(i * (2 * size - i - 1) // 2), np.uintp(i + 1)
            for j in range(np.uintp(size - i - 1)):
                predicted[later + j] += surprise * np.float64(weights[row + j])
    _learn(waves, records, count, activity, products, squares)


@reproducible
def _clipped(value: float, rule: Quantiser) -> float:
    return min(max(value, rule.lower), rule.upper)


@reproducible
def _persistence(waves: Array, records: Array) -> float:
    progress = records[0]
    wave = waves[progress["wave"]]
    products = wave["products"] + _OTHER_WAVES * progress["products"]
    slope = products / (wave["squares"] + _OTHER_WAVES * progress["squares"] + _PRIOR_SQUARES)
    return float(min(progress["boost"] * slope, 1.0)) if slope > 0 else 0.0


@reproducible
def _learn(
    waves: Array, records: Array, count: int, activity: float, products: float, squares: float
) -> None:
    """Take in a wave's sums over its `count` coded sites, and move on to the next wave."""
    progress = records[0]
    wave = waves[progress["wave"]]
    if count:
        progress["activity"] = _WAVE_MEMORY * progress["activity"] + activity
        progress["weight"] = _WAVE_MEMORY * progress["weight"] + count
        rate = max(_SLOWEST_LEARNING, 1 / (progress["signal"] + 2))
        wave["calibration"] *= 1 + rate * (activity - count) / (count + 1)
        wave["products"] = _REGRESSION_MEMORY * wave["products"] + products
        wave["squares"] = _REGRESSION_MEMORY * wave["squares"] + squares
        progress["products"] = _REGRESSION_MEMORY * progress["products"] + products
        progress["squares"] = _REGRESSION_MEMORY * progress["squares"] + squares
    progress["wave"] += 1
    if progress["wave"] == len(waves):
        progress["signal"], progress["wave"] = progress["signal"] + 1, 0
