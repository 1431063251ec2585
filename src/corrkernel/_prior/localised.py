"""The default kernel: the correlation function, localised, with a full-rank remainder.

    K(x, y) = c + R₀(x, y) + R₁(x, y) T₁(x, y) + s(x) s(y) T₂(x, y) + δ(x, y) (p(x) + γ(x))

R₀ and R₁ are the archive's R = Φ Λ Φᵀ with its eigenvalues reweighted, s² is the diagonal of a
third such R plus a floor, and T₁ and T₂ are tapers. The constant c lets a whole signal shift even
where an archive is too short for R₀ to be trusted. Between two steps of a series each of the four
*layers* (global c + R₀, local, stationary, and the site's own p) is multiplied by its own
correlation in time; the noise γ is new at every step.
"""

from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import compiled
from corrkernel._prior.kernel import Kernel
from corrkernel._prior.spectrum import Spectrum
from corrkernel._prior.taper import Taper, distances, distances_from, taper_at, tapered

KNOTS = np.log([1, 3, 10, 30, 100, 300])  # ranks at which the eigenvalues' weights are set
MEMORIES = np.array([1e-3, 1, 3, 10, 40, 400])  # e-folding times that a layer mixes, in steps
LAYERS = 4


@dataclass(frozen=True, eq=False)
class Settings:
    """The kernel's tuned numbers, as logarithms or logits so that any real values are valid."""

    offset: Floats  # (1,): c, over the archive's mean variance
    levels: Floats  # (3,): overall weight of the eigenvalues in R₀, R₁ and s²
    tilts: Floats  # (3, knots): their weight by rank, linear in log rank between the knots
    floors: Floats  # (2,): the constant in s² and in γ, over the archive's mean variance
    shares: Floats  # (2,): p / s² and γ / s²
    tapers: Floats  # (2, 3): length, a and b / a of T₁ and T₂
    stretch: Floats  # (groups,): the scale of each group of coordinates
    memory: Floats  # (layers, memories): each layer's mix of exponentials in time

    def vector(self) -> Floats:
        """All the numbers in one array."""
        return np.concatenate([getattr(self, field.name).ravel() for field in fields(self)])

    def with_vector(self, vector: Floats) -> Self:
        """The inverse of `vector`."""
        parts, at = {}, 0
        for field in fields(self):
            old = getattr(self, field.name)
            parts[field.name] = vector[at : at + old.size].reshape(old.shape)
            at += old.size
        return replace(self, **parts)

    def weights(self, eigenvalues: Floats) -> Floats:
        """The reweighted eigenvalues of R₀, R₁ and s², of shape (3, rank)."""
        tilts = self.tilts @ knot_weights(len(eigenvalues))
        return np.asarray(eigenvalues * np.exp(self.levels[:, None] + tilts))

    def taper(self, which: int) -> Taper:
        """T₁ for 0, T₂ for 1."""
        a, ratio = 1 / (1 + np.exp(-self.tapers[which, 1:]))
        return Taper(float(np.exp(self.tapers[which, 0])), float(a), float(a * ratio))

    def mixtures(self) -> Floats:
        """The share of each layer that fades at each of the `MEMORIES`."""
        weights = np.exp(self.memory)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))


@cache
def knot_weights(rank: int) -> Floats:
    """The (knots, rank) matrix that interpolates values at the knots to every component."""
    at = np.log(np.arange(1, rank + 1))
    return np.array([np.interp(at, KNOTS, row) for row in np.eye(len(KNOTS))])


def fading(times: Floats) -> Floats:
    """exp(−|t − t'| / τ) for each of the `MEMORIES`, of shape (memories, steps, steps)."""
    return np.asarray(np.exp(-np.abs(times[:, None] - times) / MEMORIES[:, None, None]))


@dataclass(frozen=True, eq=False)
class Sites:
    """Where the sites are, and how much they vary."""

    positions: Floats  # (sites, axes)
    groups: Ints  # (axes,): axes of one group share a length scale
    variance: float  # the archive's mean variance, which gives the floors their units
    extra: Floats  # (sites,): variance added where the archive says little about a site

    def at(self, sites: Ints) -> Self:
        """Some of the sites."""
        return replace(self, positions=self.positions[sites], extra=self.extra[sites])

    def stretched(self, settings: Settings) -> Floats:
        """Positions in the metric of the tapers."""
        return np.asarray(self.positions * np.exp(settings.stretch)[self.groups])


@dataclass(frozen=True, eq=False, repr=False)
class LocalisedKernel(Kernel):
    """The kernel of this module's formula."""

    basis: Floats  # (sites, rank)
    roots: Floats  # (2, rank): square roots of the eigenvalues of R₀ and R₁
    amplitude: Floats  # s
    positions: Floats
    tapers: tuple[Taper, Taper]
    own: Floats  # p
    nugget: Floats  # γ
    mixtures: Floats  # (layers, memories)
    offset: float = 0.0  # c

    @classmethod
    def build(cls, spectrum: Spectrum, sites: Sites, settings: Settings) -> Self:
        """The kernel that `settings` make of an archive's spectrum."""
        weights, basis = settings.weights(spectrum.eigenvalues), spectrum.basis
        floors, shares = np.exp(settings.floors) * sites.variance, np.exp(settings.shares)
        power = np.einsum("ik,ik,k->i", basis, basis, weights[2]) + floors[0]
        return cls(
            basis=basis,
            roots=np.sqrt(weights[:2]),
            amplitude=np.sqrt(power),
            positions=sites.stretched(settings),
            tapers=(settings.taper(0), settings.taper(1)),
            own=shares[0] * power + sites.extra,
            nugget=shares[1] * power + floors[1],
            mixtures=settings.mixtures(),
            offset=float(np.exp(settings.offset[0])) * sites.variance,
        )

    @property
    def size(self) -> int:
        return len(self.basis)

    def diagonal(self) -> Floats:
        return self._diagonal.copy()

    @cached_property
    def _diagonal(self) -> Floats:
        learned = np.einsum("ik,ik,k->i", self.basis, self.basis, (self.roots**2).sum(axis=0))
        return np.asarray(self.offset + learned + self.amplitude**2 + self.own + self.nugget)

    def block(self, rows: Ints, columns: Ints) -> Floats:
        wide, local = self._grams(rows, columns)
        rows, columns = np.array(rows, np.intp), np.array(columns, np.intp)
        diagonal = self.own[rows] + self.nugget[rows]
        parts = self.offset, self.amplitude, self.positions, diagonal, self.tapers
        _add_layers(wide, local, rows, columns, *parts)
        return wide

    def noiseless(self) -> Self:
        """The same kernel without γ."""
        return replace(self, nugget=np.zeros(self.size))

    def layers(self, sites: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        """The three dense layers on distinct `sites`, and the diagonal of the fourth."""
        wide, local = self._grams(sites, sites)
        wide += self.offset
        distance, amplitude = distances(self.positions[sites]), self.amplitude[sites]
        stationary = tapered(np.outer(amplitude, amplitude), distance, self.tapers[1])
        return wide, tapered(local, distance, self.tapers[0]), stationary, self.own[sites]

    def lags(self, times: Floats) -> Floats:
        """Each layer's correlation between `times`, given in steps: (layers, steps, steps)."""
        return np.tensordot(self.mixtures, fading(times), 1)

    def _grams(self, rows: Ints, columns: Ints) -> list[Floats]:
        """Blocks of R₀ and R₁."""
        left = self.basis[rows]
        if rows is columns:  # BLAS halves the work for a product with its own transpose
            return [factor @ factor.T for factor in left * self.roots[:, None]]
        right = self.basis[columns]
        if len(left) < len(right):
            return [(left * weight) @ right.T for weight in self.roots**2]
        return [left @ (right * weight).T for weight in self.roots**2]


@compiled
def _add_layers(
    wide: Floats,
    local: Floats,
    rows: Ints,
    columns: Ints,
    offset: float,
    amplitude: Floats,
    positions: Floats,
    diagonal: Floats,
    tapers: tuple[Taper, Taper],
) -> None:
    """Turn a block of R₀ into the kernel's, in one pass over memory."""
    by_axis, across = np.ascontiguousarray(positions[columns].T), amplitude[columns]
    distance = np.empty(len(columns))
    first, second = tapers
    for i, row in enumerate(rows):
        distances_from(positions[row], by_axis, distance)
        out, gram, height, own = wide[i], local[i], amplitude[row], diagonal[i]
        for j in range(len(columns)):
            out[j] += (
                offset
                + gram[j] * taper_at(distance[j], first)
                + height * across[j] * taper_at(distance[j], second)
                + (own if columns[j] == row else 0.0)
            )
