"""The default kernel: the correlation function, localised, with a full-rank remainder.

    K(x, y) = c + R₀(x, y) + R₁(x, y) T₁(x, y) + s(x) s(y) T₂(x, y) + δ(x, y) p(x)

These are its four terms: global, local, stationary, and a site's own. R₀ and R₁ are the archive's
R = Φ Λ Φᵀ with its eigenvalues reweighted, s² is the diagonal of a third such R plus a floor, and
T₁ and T₂ are tapers. The constant c lets a whole signal shift even where an archive is too short
for R₀ to be trusted. The stationary term joins sites of one variable alone.
A reading also has the nugget γ(x), a noise that is new at every step.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy.special import expit

from corrkernel._base.arrays import Floats, Ints, plain
from corrkernel._prior import memory
from corrkernel._prior.gradient import TermGradient
from corrkernel._prior.kernel import weighted_squares
from corrkernel._prior.spectrum import Spectrum
from corrkernel._prior.taper import EVERYWHERE, SAME_SITE, Taper
from corrkernel._prior.terms import SumKernel, Term

KNOTS = (1, 3, 10, 30, 100, 300)  # ranks at which the eigenvalues' weights are set
TUNED = (
    "constant", "levels", "eigenvalue_weights", "floors", "shares", "tapers", "anisotropy", "memory"
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Sites:
    """Where the sites are, and how much they vary."""

    positions: Floats  # (sites, axes)
    groups: Ints  # (axes,): axes of one group share a length scale
    variance: float  # the archive's mean variance, which gives the floors their units
    extra: Floats  # (sites,): variance added where the archive says little about a site
    ranks: Ints  # (sites,): each site's place in the canonical order, which settles all ties
    variables: Ints  # (sites,): the number of the variable that each holds

    @classmethod
    def in_order(cls, positions: Floats, groups: Ints) -> Self:
        """Sites in the canonical order: well known, of one variable and of unit variance."""
        ranks = np.arange(len(positions))
        return cls(positions, groups, 1.0, np.zeros(len(ranks)), ranks, 0 * ranks)

    def at(self, sites: Ints) -> Self:
        """Some of the sites."""
        parts = self.positions[sites], self.groups, self.variance, self.extra[sites]
        return type(self)(*parts, self.ranks[sites], self.variables[sites])

    def stretched(self, anisotropy: Floats) -> Floats:
        """Positions in the metric of the tapers."""
        return np.ascontiguousarray(self.positions * np.exp(anisotropy)[self.groups])


def rounded(positions: Floats) -> Floats:
    """Less the last bits, which would choose among equidistant places if a file changed them."""
    unit = 2.0 ** (np.frexp(np.ptp(positions, axis=0))[1] - 28)
    return np.asarray(np.round(positions / unit) * unit)


def untuned_places(sites: Sites) -> Floats:
    """Positions in the metric from which tuning starts."""
    return sites.stretched(KernelParameters.first_guess(sites).anisotropy)


@dataclass(frozen=True, eq=False)
class KernelParameters:
    """The kernel's tuned numbers, as logarithms or logits so that any real values are valid."""

    constant: Floats  # (1,): c, over the archive's mean variance
    levels: Floats  # (3,): overall weight of the eigenvalues in R₀, R₁ and s²
    eigenvalue_weights: Floats  # (3, knots): their weight by rank, linear in log rank in between
    floors: Floats  # (2,): the constant in s² and in γ, over the archive's mean variance
    shares: Floats  # (2,): p / s² and γ / s²
    tapers: Floats  # (2, 3): length, a and b / a of T₁ and T₂
    anisotropy: Floats  # (groups,): the scale of each group of coordinates
    memory: Floats  # (terms, components): each term's mix of correlations in time
    periods: tuple[float, ...] = ()  # in steps, of the cycles that echo in those; not tuned

    @classmethod
    def first_guess(cls, sites: Sites, trust: float = 1.0) -> Self:
        """Numbers that are fair for most fields, given the `trust` in R, from 0 to 1."""
        spreads = np.sqrt(np.bincount(sites.groups, sites.positions.var(axis=0))) + 1e-300
        # A later group in other units, such as height in metres, must not drown the first.
        anisotropy = np.log(np.minimum(1, 2 * spreads[0] / spreads)) * (spreads[0] > 1e-299)
        extent = np.log(np.linalg.norm(spreads * np.exp(anisotropy)) or 1.0)
        return cls(
            constant=np.log([0.3]),
            levels=np.log([0.1 * trust, 0.5 * trust, 0.2]),
            eigenvalue_weights=np.zeros((3, len(KNOTS))),
            floors=np.log([0.05 + 0.1 * (1 - trust), 1e-4]),
            shares=np.log([1e-2, 1e-2]),
            tapers=np.array([[extent - 1.2, 0, 0], [extent - 2, 0, 0]]),
            anisotropy=anisotropy,
            memory=np.zeros((4, len(memory.DECAY_LENGTHS))),
        )

    def with_echoes(self, periods: tuple[float, ...]) -> Self:
        """The same kernel within a signal, with an even mix in time that takes in these cycles."""
        mix = np.zeros((len(self.memory), len(memory.components(periods))))
        return replace(self, memory=mix, periods=periods)

    def scaled(self, factor: float) -> Self:
        """The parameters of this kernel and nugget, times `factor`."""
        names = "constant", "levels", "floors"
        return replace(self, **{name: getattr(self, name) + np.log(factor) for name in names})

    def vector(self) -> Floats:
        """All the tuned numbers in one array."""
        return np.concatenate([getattr(self, name).ravel() for name in TUNED])

    def with_vector(self, vector: Floats) -> Self:
        """The inverse of `vector`."""
        parts, at = {}, 0
        for name in TUNED:
            old = getattr(self, name)
            parts[name] = vector[at : at + old.size].reshape(old.shape)
            at += old.size
        return type(self)(**parts, periods=self.periods)

    def weights(self, eigenvalues: Floats) -> Floats:
        """The reweighted eigenvalues of R₀, R₁ and s², of shape (3, rank)."""
        by_rank = self.eigenvalue_weights @ _from_knots(len(eigenvalues))
        return np.asarray(eigenvalues * np.exp(self.levels[:, None] + by_rank))

    @cached_property
    def taper_pair(self) -> tuple[Taper, Taper]:
        """T₁ and T₂."""
        lengths, (a, ratio) = np.exp(self.tapers[:, 0]), expit(self.tapers[:, 1:].T)
        first, second = np.column_stack([lengths, a, a * ratio]).tolist()
        return Taper(*first), Taper(*second)

    @cached_property
    def mixtures(self) -> Floats:
        """The share of each term that follows each correlation in time."""
        weights = np.exp(self.memory)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def kernel(self, spectrum: Spectrum, sites: Sites) -> tuple[SumKernel, Floats]:
        """The kernel that these numbers make of an archive's spectrum, and its nugget γ."""
        weights, basis = self.weights(spectrum.eigenvalues), plain(spectrum.basis, float)
        floors, shares = np.exp(self.floors) * sites.variance, np.exp(self.shares)
        power = weighted_squares(basis, weights[2]) + floors[0]
        own, one = shares[0] * power + sites.extra, np.ones(1)
        amplitudes = np.zeros((len(power), sites.variables.max(initial=0) + 1))
        amplitudes[np.arange(len(power)), sites.variables] = np.sqrt(power)
        terms = (
            Term(basis, weights[0], EVERYWHERE, float(np.exp(self.constant[0]) * sites.variance)),
            Term(basis, weights[1], self.taper_pair[0]),
            Term(amplitudes, np.ones(amplitudes.shape[1]), self.taper_pair[1]),
            Term(np.sqrt(own).reshape(-1, 1), one, SAME_SITE),
        )
        kernel = SumKernel(terms, sites.stretched(self.anisotropy), self.mixtures, self.periods)
        return kernel, shares[1] * power + floors[1]

    def gradient(
        self,
        spectrum: Spectrum,
        sites: Sites,
        kernel: SumKernel,
        in_terms: Sequence[TermGradient],
        in_nugget: Floats,
        in_mixtures: Floats,
    ) -> Floats:
        """Carry a gradient in what `kernel` returned back to `vector`."""
        in_global, in_local, in_stationary, in_own = in_terms
        power, own = ((term.basis**2).sum(axis=1) for term in kernel.terms[2:])
        in_diagonals, shares = np.array([in_own.scales / own, in_nugget]), np.exp(self.shares)
        in_power = in_stationary.scales / power + shares @ in_diagonals
        in_third = self.weights(spectrum.eigenvalues)[2] * (in_power @ spectrum.basis**2)
        in_weights = np.array([in_global.weights, in_local.weights, in_third])
        in_tapers = [
            (in_length, (in_a * a + in_b * b) * (1 - a), in_b * b * (1 - b / a))
            for (in_length, in_a, in_b), (_, a, b) in zip(
                (in_local.taper, in_stationary.taper), self.taper_pair, strict=True
            )
        ]
        in_axes, mixed = in_local.axes + in_stationary.axes, self.mixtures * in_mixtures
        return KernelParameters(
            constant=np.array([in_global.constant]),
            levels=in_weights.sum(axis=1),
            eigenvalue_weights=in_weights @ _from_knots(spectrum.rank).T,
            floors=np.exp(self.floors) * sites.variance * [in_power.sum(), in_nugget.sum()],
            shares=shares * (in_diagonals @ power),
            tapers=np.array(in_tapers),
            anisotropy=np.bincount(sites.groups, in_axes, len(self.anisotropy)).astype(float),
            memory=mixed - self.mixtures * mixed.sum(axis=1, keepdims=True),
        ).vector()


@cache
def _from_knots(rank: int) -> Floats:
    """The (knots, rank) matrix that interpolates values at the knots to every component."""
    at = np.log(np.arange(1, rank + 1))
    return np.array([np.interp(at, np.log(KNOTS), row) for row in np.eye(len(KNOTS))])
