"""Signals to compact codes: the choices that the format leaves to the encoder.

Each stream is written with and without its gaps bridged, and then with ever more reliance on the
previous signal. The shortest is kept.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints, patterns
from corrkernel._base.parallel import thread_map
from corrkernel._prior import transforms
from corrkernel._store.format1.output import OutputRule
from corrkernel._store.format2.codec import CompactCodec
from corrkernel._store.format2.factor import TileFactor
from corrkernel._store.format2.stream import (
    BOOSTS,
    BRIDGED_SITES,
    LEAST_SLACK,
    StreamSettings,
    full_step,
    pack_cells,
    write_stream,
)

_LARGEST_WHOLE = 2**23  # above this, every float32 is a whole number
_PROMISING = 0.15  # a stronger boost is tried only if the last one saved this share of the bytes


class CompactBlock(NamedTuple):
    """The streams of some whole groups, and for each signal what they hold."""

    streams: list[bytes]
    n_support: Ints
    error: Floats


def encode_compactly(codec: CompactCodec, values: Floats, label: str = "") -> CompactBlock:
    """Encode (signals, cells), with NaN for gaps. The first signal begins a group."""
    output, epsilon = codec.output, codec.epsilon
    groups = np.split(values, range(codec.group, len(values), codec.group))

    def encode_tile(tile: int, label: str) -> list[CompactBlock]:
        parts = [group.take(codec.cells[tile], axis=1) for group in groups]
        if all(np.isnan(signals).all() for signals in parts):
            return [_nothing(len(signals)) for signals in parts]
        bridge = GapBridge(codec.factor(tile), output, full_step(output.whole, epsilon))
        return list(thread_map(lambda signals: _shortest(bridge, epsilon, signals), parts, label))

    streams, n_support, error = [], [], []
    for group, *tiles in zip(groups, *codec.each_tile(encode_tile, label), strict=True):
        streams += [tile.streams[0] for tile in tiles]
        if len(codec.cells) > len(tiles):
            outside = group[:, codec.cells[-1]]
            observed = ~np.isnan(outside)
            streams.append(pack_cells(outside, observed) if observed.any() else b"")
        n_support.append(np.sum([tile.n_support for tile in tiles], axis=0))
        error.append(np.max([tile.error for tile in tiles], axis=0))
    return CompactBlock(streams, np.concatenate(n_support), np.concatenate(error))


class GapBridge:
    """Fills a tile's gaps with the values that are cheapest to code: their conditional means.

    A gap that is skipped keeps its prediction from the sites before it, and so misleads the
    predictions of those after it. The decoder never repeats this work, so BLAS may do it.
    """

    def __init__(self, tile: TileFactor, output: OutputRule, step: float) -> None:
        self.tile, self.output, self._step = tile, output, step
        self._sites, self._mean = tile.sites[:BRIDGED_SITES], tile.mean[:BRIDGED_SITES]

    @cached_property
    def _covariance(self) -> Floats:
        size, upper = len(self.tile.sites), np.eye(len(self._sites))
        for i, row in enumerate(upper):
            row[i + 1 :] = self.tile.weights[i * (2 * size - i - 1) // 2 :][: len(row) - i - 1]
        upper *= np.sqrt(self.tile.pivots[: len(upper), None])
        return np.asarray(upper.T @ upper)

    @cached_property
    def _precision(self) -> Floats:
        return np.asarray(np.linalg.inv(self._covariance), float)

    def filled(self, signals: Floats) -> Floats:
        """The signals with their early gaps filled from their other early sites."""
        output, sites = self.output, self._sites
        ordered = np.clip(signals[:, sites], output.lower, output.upper)
        if output.transform == "log":
            ordered = np.maximum(ordered, self._step / 4)
        anomalies = transforms.forward(output.transform, ordered) - self._mean
        for rows, observed in patterns(anomalies):
            if len(observed) in (0, anomalies.shape[1]):
                continue
            gaps = np.isnan(anomalies[rows[0]])
            known = np.where(gaps, 0, anomalies[rows])
            # Of the two forms of the conditional mean, take the one with the smaller system.
            if 2 * gaps.sum() < len(gaps):
                part = self._precision[gaps]
                means = -np.linalg.solve(part[:, gaps], part @ known.T).T
            else:
                part = self._covariance[~gaps]
                means = (np.linalg.solve(part[:, ~gaps], known[:, ~gaps].T).T @ part)[:, gaps]
            anomalies[np.ix_(rows, gaps)] = means
        estimates = signals.copy()
        estimates[:, sites] = transforms.inverse(output.transform, anomalies + self._mean)
        return np.where(np.isnan(signals), estimates, signals)


def _shortest(bridge: GapBridge, epsilon: float, signals: Floats) -> CompactBlock:
    """The shortest stream of one group on one tile."""
    gaps = np.isnan(signals)
    if gaps.all():
        return _nothing(len(signals))
    settings, filled = (
        StreamSettings(_slack(bridge.output, epsilon, signals[~gaps]), 0, False),
        signals,
    )
    write = partial(write_stream, bridge.tile, bridge.output, epsilon, signals=signals)
    stream, decoded = write(settings, filled=filled)
    if (gaps.any(axis=1) & ~gaps.all(axis=1)).any():
        with np.errstate(over="ignore", invalid="ignore"):  # wild values only waste the trial
            estimates = bridge.filled(signals)
        trial = write(settings._replace(bridged=True), filled=estimates)
        if len(trial[0]) < len(stream):
            settings, filled, (stream, decoded) = settings._replace(bridged=True), estimates, trial
    for chaining in range(1, len(BOOSTS) if len(signals) > 1 else 1):
        trial = write(settings._replace(chaining=chaining), filled=filled)
        saving = 1 - len(trial[0]) / len(stream)
        if saving > 0:
            stream, decoded = trial
        if saving < _PROMISING:
            break
    error = np.fmax.reduce(np.abs(decoded.values - signals), axis=1, initial=0)
    return CompactBlock([stream], np.count_nonzero(decoded.kinds, axis=1), error)


def _slack(output: OutputRule, epsilon: float, values: Floats) -> int:
    """The setting that narrows the step by the spacing of the output type's numbers.

    Rounding to that type then keeps the bound. Half a step always does, since the true value is
    itself of that type. The largest hundredth of the values are left to be stored verbatim if need
    be, so that one outlier does not narrow the step for all.

    Values that are all whole numbers take the setting for those, if that widens the step.
    """
    whole = (values == np.rint(values)).all() and np.abs(values).max() < _LARGEST_WHOLE
    if output.whole or (whole and full_step(True, epsilon) > full_step(False, epsilon)):
        return 0
    rank = int(0.99 * (len(values) - 1))
    large = float(np.partition(np.abs(values), rank)[rank])
    spacing = float(np.finfo(output.dtype).eps) * (large + epsilon)
    return int(np.clip(np.log2(epsilon) - np.log2(spacing), 1, LEAST_SLACK))


def _nothing(signals: int) -> CompactBlock:
    return CompactBlock([b""], np.zeros(signals, np.intp), np.zeros(signals))
