"""Section 4.1's advice: check that the class is Gaussian, and how far a signal lies from it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from corrkernel._base.arrays import Floats, Ints
from corrkernel._core.paper import arguments
from corrkernel._core.paper.network import column_space
from corrkernel._core.spectrum import from_gram

_FEWEST_SIGNALS = 20  # the test of kurtosis is not valid below
_LARGE = 1.0  # skewness or excess kurtosis
_CHANCE = 1e-3


class Distance(NamedTuple):
    """How far signals lie from a class. For a batch, each field has an entry per signal.

    Attributes
    ----------
    distance : float or ndarray
        The Mahalanobis distance ‖f‖_R of the part within the span of the components.
    outside : float or ndarray
        The length of the rest, in units of y, to which that distance is blind.
    degrees : int or ndarray
        The dimension of the span on the observed sites. For a Gaussian class whose correlation
        is known, ``distance**2`` is χ² with these degrees of freedom.
    """

    distance: float | Floats
    outside: float | Floats
    degrees: int | Ints


def mahalanobis(components: ArrayLike, eigenvalues: ArrayLike, y: ArrayLike) -> Distance:
    """The distance √(yᵀR⁺y) of a signal from the class, on its observed sites (section 4).

    An archive underestimates its smallest eigenvalues, so new signals seem far away unless the
    rank is well below the number of signals.

    Parameters
    ----------
    components : array of shape (rank, sites)
    eigenvalues : array of shape (rank,)
    y : array of shape (sites,) or (signals, sites)
        Signals less their mean, with NaN for gaps.

    Returns
    -------
    Distance
    """
    basis = arguments.basis(components)
    factor = basis * np.sqrt(arguments.spectrum(eigenvalues, basis.shape[1]))
    signals = arguments.vectors(y, "y", len(basis), gaps=True)
    batch = np.atleast_2d(signals)
    distance, outside = np.empty((2, len(batch)))
    degrees = np.empty(len(batch), np.intp)
    for rows, sites in arguments.patterns(batch):
        vectors, variances = column_space(factor[sites])
        values = batch[np.ix_(rows, sites)]
        along = values @ vectors
        distance[rows] = np.linalg.norm(along / np.sqrt(variances), axis=1)
        outside[rows] = np.linalg.norm(values - along @ vectors.T, axis=1)
        degrees[rows] = len(variances)
    if signals.ndim == 1:
        return Distance(float(distance[0]), float(outside[0]), int(degrees[0]))
    return Distance(distance, outside, degrees)


@dataclass(frozen=True, eq=False, repr=False)
class Gaussianity:
    """Whether an archive is near enough to Gaussian. Printing it says why.

    A variable *departs* if its skewness or excess kurtosis is beyond ±1, by more than chance.

    Attributes
    ----------
    skewness, kurtosis : ndarray of shape (rank,)
        Of the coefficients of each leading component. Both are zero for a Gaussian.
    departing_components : ndarray of int
        The components that depart, counting from 0.
    departing_share : float
        The share of the varying sites that depart.
    """

    skewness: Floats
    kurtosis: Floats
    departing_components: Ints
    departing_share: float

    @property
    def near_gaussian(self) -> bool:
        """True if no leading component departs, and at most a quarter of the sites do."""
        return not len(self.departing_components) and self.departing_share <= 0.25

    def __repr__(self) -> str:
        lines = [
            f"{'Near' if self.near_gaussian else 'Not'} Gaussian: "
            f"{len(self.departing_components)} of {len(self.skewness)} leading components and "
            f"{self.departing_share:.0%} of the sites depart."
        ]
        for index in self.departing_components:
            skewness, kurtosis = self.skewness[index], self.kurtosis[index]
            advice = (
                "is skewed: if the data are positive, try a log or sqrt transform"
                if abs(skewness) > _LARGE
                else "has heavy tails: look for outliers"
                if kurtosis > 0
                else "is flat or has two peaks: remove a cycle or trend, or split the archive"
            )
            lines.append(
                f"Component {index} (skewness {skewness:.1f}, kurtosis {kurtosis:.1f}) {advice}."
            )
        return "\n".join(lines)


def gaussianity(archive: ArrayLike, rank: int = 10) -> Gaussianity:
    """Check the Gaussian prior that makes R the kernel of choice (section 4.1).

    Any large archive fails a test of significance, so this asks whether departures are large
    too. It looks at components, which show clusters and cycles, and at single sites, whose
    skew a component would average away. Chance is judged as if the signals were independent.

    Parameters
    ----------
    archive : array of shape (signals, *grid)
        At least 20 signals. A site is NaN in all of them or in none.
    rank : int
        The most components to examine.

    Returns
    -------
    Gaussianity
    """
    rank, values = arguments.count(rank, "rank"), arguments.numbers(archive, "The archive")
    if values.ndim < 2 or len(values) < _FEWEST_SIGNALS:
        raise ValueError(
            f"The archive must have the shape (signals, *grid) with at least {_FEWEST_SIGNALS} "
            f"signals to judge from, not {values.shape}."
        )
    values = values.reshape(len(values), -1)
    values = values[:, ~np.isnan(values).all(axis=0)]
    if np.isnan(values).any():
        raise ValueError("The archive has gaps. Fill them first: corrkernel.fill(archive).mean.")
    values = values[:, np.ptp(values, axis=0) > 0]
    if not values.size:
        raise ValueError("No site varies from one signal to another. Give different signals.")
    values -= values.mean(axis=0)
    skewness, kurtosis, departs = _moments(from_gram(values).truncated(rank).scores(values))
    share = float(_moments(values)[2].mean())
    return Gaussianity(skewness, kurtosis, np.flatnonzero(departs), share)


def _moments(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Each column's skewness and excess kurtosis, and whether it departs."""
    from scipy import stats  # slow to import

    values = values / np.abs(values).max(axis=0)
    skewness, kurtosis = stats.skew(values), stats.kurtosis(values)
    skewed = (np.abs(skewness) > _LARGE) & (stats.skewtest(values).pvalue < _CHANCE)
    tailed = (np.abs(kurtosis) > _LARGE) & ~(stats.kurtosistest(values).pvalue >= _CHANCE)
    return skewness, kurtosis, skewed | tailed
