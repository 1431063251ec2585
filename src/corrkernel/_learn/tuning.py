"""Tune the localised kernel by stochastic gradient descent on held-out probes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats
from corrkernel._base.parallel import thread_map
from corrkernel._base.progress import report
from corrkernel._learn.objective import Probe, score
from corrkernel._prior.localised import KNOTS, LAYERS, MEMORIES, Settings, Sites

_BATCH = 6  # probes in each step
_PRIOR_CELLS = 4000  # observed cells that it takes to outweigh the prior on the eigenvalues
_LEAST_NOISE = np.log(1e-10)
_THREADED_RANK = 100  # below it a probe is scored before a thread could be woken


class Effort(NamedTuple):
    """How long and how boldly to tune."""

    probes: int
    steps: int
    rate: float = 0.2
    pull: float = 0.0  # of every setting toward the first guess


def first_guess(sites: Sites) -> Settings:
    """Settings that are fair for most fields."""
    spreads = np.sqrt(np.bincount(sites.groups, sites.positions.var(axis=0))) + 1e-300
    # A later group in other units, such as height in metres, must not drown the first.
    stretch = (
        np.log(np.minimum(1, 2 * spreads[0] / spreads)) if spreads[0] > 1e-299 else 0 * spreads
    )
    extent = np.log(np.linalg.norm(spreads * np.exp(stretch)) or 1.0)
    return Settings(
        offset=np.log([0.3]),
        levels=np.log([0.1, 0.5, 0.2]),
        tilts=np.zeros((3, len(KNOTS))),
        floors=np.log([5e-2, 1e-4]),
        shares=np.log([1e-2, 1e-2]),
        tapers=np.array([[extent - 1.2, 0, 0], [extent - 2, 0, 0]]),
        stretch=stretch,
        memory=np.zeros((LAYERS, len(MEMORIES))),
    )


def tune(
    settings: Settings,
    sites: Sites,
    probes: Sequence[Probe],
    effort: Effort,
    cells: int,
    label: str,
) -> Settings:
    """Run Adam, then scale the kernel to its errors.

    The fewer `cells` the archive has, the nearer the eigenvalues' weights stay to each other.
    """
    if not probes:
        return settings
    rng, steps = np.random.default_rng(0), effort.steps
    queue = np.concatenate(
        [rng.permutation(len(probes)) for _ in range(1 + steps * _BATCH // len(probes))]
    )
    vector, guess = settings.vector(), first_guess(sites).vector()
    spread = thread_map if probes[0].spectrum.rank >= _THREADED_RANK else map
    momentum, energy = np.zeros((2, len(vector)))
    stiffness = max(2e-3, _PRIOR_CELLS / cells)
    misfits: list[float] = []
    for step in range(steps):
        chosen = [probes[i] for i in queue[step * _BATCH : (step + 1) * _BATCH]]
        scores = list(spread(partial(score, settings), chosen))
        misfits += [result.misfit for result in scores]
        gradient = (
            np.mean([result.gradient for result in scores], axis=0)
            + _roughness(settings) * stiffness
            + (vector - guess) * effort.pull
        )
        momentum += (gradient - momentum) * max(0.3, 1 / (step + 1))
        energy += (gradient**2 - energy) * max(0.07, 1 / (step + 1))
        pace = effort.rate * min(1.0, 1.5 * (1 - step / steps))
        settings = _bounded(settings, vector - pace * momentum / (np.sqrt(energy) + 1e-4))
        vector = settings.vector()
        report(label, step + 1, steps)
    scale = np.log(np.median(misfits[-max(_BATCH, len(misfits) // 3) :]))
    scaled = {name: getattr(settings, name) + scale for name in ("offset", "levels", "floors")}
    rescaled = replace(settings, **scaled)
    return _bounded(rescaled, rescaled.vector())


def _roughness(settings: Settings) -> Floats:
    """The gradient of ½ Σ (change in log weight from one knot to the next)²."""
    bends = np.diff(settings.tilts)
    flat = settings.with_vector(np.zeros_like(settings.vector()))
    return replace(flat, tilts=-np.diff(bends, prepend=0, append=0)).vector()


def _bounded(settings: Settings, vector: Floats) -> Settings:
    """The settings for `vector`, with enough noise to keep every system well posed."""
    moved = settings.with_vector(vector)
    return replace(moved, floors=np.maximum(moved.floors, _LEAST_NOISE))
