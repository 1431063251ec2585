"""The least error bound that a number of terms allows, found for each signal by search."""

import numpy as np

from corrkernel._base.arrays import Floats
from corrkernel._base.progress import track
from corrkernel._codes.encoder import Encoder
from corrkernel._store.format1.codec import SignalCode

_TRIALS = 16  # the most values of ε that are tried for one signal
_USUAL_POWER = 1.5  # until there is a bracket, the terms are taken to grow as ε to minus this
_MARGIN = 0.15  # of the bracket, which a trial keeps from both ends so that it always shrinks
_LEAST_STRIDE = 0.1  # in log ε
_STRIDE = np.log(6)  # the largest fall of log ε in one trial, since a tiny ε is slow to encode
_RESOLUTION = 0.005  # the search stops when ε, or the number of terms, is within this share


def encode_within(encoder: Encoder, values: Floats, most: int, label: str = "") -> list[SignalCode]:
    """Codes of at most `most` terms each."""
    codec = encoder.codec
    bare = codec.output.values(codec.arrays.mean, 0, 0)
    worst = np.fmax.reduce(np.abs(values[:, codec.arrays.inside] - bare), axis=1, initial=0)
    # The mean alone meets this bound, with room for rounding in the output's type.
    rounding = 100 * np.finfo(codec.output.dtype).eps * np.abs(bare).max()
    loose = 1.001 * worst + rounding + 1e-150 + codec.output.whole
    best = encoder.encode(values, loose)

    # Each signal's answer lies between a trial that fits the budget and one that fails it. A trial
    # is kept as (log ε, log terms).
    fits = np.column_stack([np.log(loose), np.zeros(len(values))])
    fails = np.full_like(fits, -np.inf)
    searching, aim = (worst > 0) & (most > 0), np.log(most + 0.5)
    for _ in track(range(_TRIALS), label, _TRIALS):
        rows = np.flatnonzero(searching)
        if not len(rows):
            continue
        trials = [_next_trial(fits[row], fails[row], aim) for row in rows]
        codes = encoder.encode(values[rows], np.exp(trials))
        for row, trial, code in zip(rows, trials, codes, strict=True):
            within = code.terms <= most
            (fits if within else fails)[row] = trial, np.log(max(code.terms, 1))
            if within and code.error <= best[row].error:
                best[row] = code
            spent = within and (code.terms >= (1 - _RESOLUTION) * most or code.error == 0)
            searching[row] = not spent and fits[row, 0] - fails[row, 0] > _RESOLUTION
    return best


def _next_trial(fits: Floats, fails: Floats, aim: float) -> float:
    """The log ε at which a power law puts the budget, kept well inside the bracket."""
    if np.isinf(fails[0]):
        return float(fits[0] - np.clip((aim - fits[1]) / _USUAL_POWER, _LEAST_STRIDE, _STRIDE))
    share = np.clip((aim - fits[1]) / (fails[1] - fits[1]), _MARGIN, 1 - _MARGIN)
    return float(fits[0] + share * (fails[0] - fits[0]))
