"""Correlation in time: each term of the kernel mixes exponential decays, and echoes of cycles.

    decay(τ) = exp(−|τ| / length)
    echo(τ)  = exp(−|τ| / length) Σₕ (1 − ρ) ρʰ⁻¹ cos(2π h τ / period),   h = 1, 2, ...

An echo is a cycle whose shape changes from one turn to the next. Times are in steps.
"""

from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints

DECAY_LENGTHS = (1e-3, 1.0, 3.0, 10.0, 40.0, 400.0, 1e4)  # the last is a level that drifts
_ECHO_TURNS = (1.5, 12.0)  # the lengths of a cycle's echoes, in its periods
_OVERTONES = 0.35  # ρ: the variance of each harmonic of an echo, relative to the one before


class Lags(NamedTuple):
    """The lags between cells, as compiled loops take them."""

    values: Floats  # the distinct lags
    between: Ints  # (steps, steps): which of them lies between two steps
    steps: Ints  # (cells,): the step of each cell

    @classmethod
    def of(cls, times: Floats) -> "Lags":
        """From the time of each cell."""
        distinct, steps = np.unique(times, return_inverse=True)
        values, between = np.unique(np.abs(distinct[:, None] - distinct), return_inverse=True)
        return cls(values, between.reshape(len(distinct), -1), steps)

    @classmethod
    def none(cls, cells: int) -> "Lags":
        """For cells of one signal."""
        return cls(np.zeros(1), np.zeros((1, 1), np.intp), np.zeros(cells, np.intp))


def components(periods: tuple[float, ...]) -> list[tuple[float, float]]:
    """The (length, frequency) of every correlation that a term can mix."""
    echoes = [(turns * period, 2 * np.pi / period) for period in periods for turns in _ECHO_TURNS]
    return [(length, 0.0) for length in DECAY_LENGTHS] + echoes


def correlations(periods: tuple[float, ...], lags: Floats) -> Floats:
    """Each of the `components` at each of `lags`."""
    lengths, frequencies = np.array(components(periods)).T[:, :, None]
    found = np.exp(-lags / lengths)
    if periods:
        turn = np.exp(1j * frequencies * lags)
        found *= ((1 - _OVERTONES) * turn / (1 - _OVERTONES * turn)).real
    return np.asarray(found)


def draw_series(
    periods: tuple[float, ...], mixture: Floats, times: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """`count` series of unit variance at increasing `times`, of shape (times, count).

    Each component is an Ornstein-Uhlenbeck process that turns at one harmonic, drawn at random.
    """
    lengths, frequencies = np.array(components(periods)).T[:, :, None]
    frequencies = frequencies * rng.geometric(1 - _OVERTONES, (len(lengths), count))
    # Without cycles nothing turns, and real numbers take under half the time.
    kind, parts = (complex, 2) if periods else (float, 1)
    out, state = np.empty((len(times), count)), np.zeros(frequencies.shape, kind)
    for step, lag in enumerate(np.diff(times, prepend=-np.inf)):
        kept = np.exp(-lag / lengths)
        fresh = rng.standard_normal((*state.shape, parts)).view(kind)[..., 0]
        state = kept * state + np.sqrt(1 - kept**2) * fresh
        turned = state * np.exp(1j * frequencies * times[step]) if periods else state
        out[step] = np.sqrt(mixture) @ turned.real
    return out
