"""Section 4.1's advice: check that the class is Gaussian, and how far a signal lies from it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from corrkernel._base.arrays import Bools, Floats, Ints, patterns
from corrkernel._base.checks import whole
from corrkernel._paper import arguments
from corrkernel._prior.moments import Moments
from corrkernel._prior.spectrum import Spectrum

_FEWEST_SIGNALS = 20  # the test of kurtosis is not valid below
_SKEWED = 1.0
_FLAT, _TAILED = -1.0, 2.0  # excess kurtosis: a uniform law has −1.2, Student's t₇ has 2
_CHANCE = 1e-4  # for each of about twenty tests
_MOST_DEPARTING_SHARE = 0.25


class Distance(NamedTuple):
    """How far signals lie from a class. For a batch, each field has an entry per signal.

    Attributes
    ----------
    distance : float or ndarray
        The Mahalanobis distance ‖f‖_R of the part within the span of the components.
    outside : float or ndarray
        The length of the rest, in the data's units, to which that distance is blind.
    degrees : int or ndarray
        The dimension of the span on the observed sites. For a Gaussian class whose correlation
        is known, ``distance**2`` is χ² with these degrees of freedom.
    """

    distance: float | Floats
    outside: float | Floats
    degrees: int | Ints


def mahalanobis(signals: ArrayLike, eigenvalues: ArrayLike, components: ArrayLike) -> Distance:
    """The distance √(yᵀR⁺y) of a signal from the class, on its observed sites (section 4).

    An archive underestimates its smallest eigenvalues, so new signals seem far away unless the
    rank is well below the number of signals.

    Parameters
    ----------
    signals : array of shape (*grid) or (signals, *grid)
        With the archive's mean subtracted. NaN means missing.
    eigenvalues : array of shape (rank,)
    components : array of shape (rank, *grid)
        With NaN outside the domain, as a model gives them.

    Returns
    -------
    Distance

    Examples
    --------
    >>> mahalanobis([4.0, 3.0], [4.0], [[1.0, 0.0]])
    Distance(distance=2.0, outside=3.0, degrees=1)
    """
    given = arguments.components(components)
    factor = given.basis * np.sqrt(given.weights(eigenvalues))
    flat = given.flatten(signals, "signals", gaps=True)
    batch = np.atleast_2d(flat)
    distance, outside = np.empty((2, len(batch)))
    degrees = np.empty(len(batch), np.intp)
    for rows, sites in patterns(batch):
        there = Spectrum.from_factor(factor[sites])
        vectors, variances = there.basis, there.eigenvalues
        values = batch[np.ix_(rows, sites)]
        along = values @ vectors
        distance[rows] = np.linalg.norm(along / np.sqrt(variances), axis=1)
        outside[rows] = np.linalg.norm(values - along @ vectors.T, axis=1)
        degrees[rows] = len(variances)
    if flat.ndim == 1:
        return Distance(float(distance[0]), float(outside[0]), int(degrees[0]))
    return Distance(distance, outside, degrees)


@dataclass(frozen=True, eq=False, repr=False)
class Gaussianity:
    """Whether an archive is near enough to Gaussian. Printing it says why.

    A variable *departs* if its skewness is outside ±1 or its excess kurtosis outside −1 to 2,
    and chance would not explain it.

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
        return not len(self.departing_components) and self.departing_share <= _MOST_DEPARTING_SHARE

    def __repr__(self) -> str:
        lines = [
            f"{'Near' if self.near_gaussian else 'Not'} Gaussian: "
            f"{len(self.departing_components)} of {len(self.skewness)} leading components and "
            f"{self.departing_share:.0%} of the sites depart."
        ]
        for index in self.departing_components:
            skewness, kurtosis = self.skewness[index], self.kurtosis[index]
            advice = (
                "is skewed: look for a trend, or if the data are skewed too, transform them"
                if abs(skewness) > _SKEWED
                else "has heavy tails: look for outliers"
                if kurtosis > 0
                else "is flat or has two peaks: remove a cycle or trend, or split the archive"
            )
            lines.append(
                f"Component {index} (skewness {skewness:.1f}, kurtosis {kurtosis:.1f}) {advice}."
            )
        if self.departing_share > _MOST_DEPARTING_SHARE:
            lines.append(
                "At single sites, the usual causes are a cycle, a bound, or positive data."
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

    Examples
    --------
    >>> gaussianity(np.random.default_rng(0).lognormal(size=(200, 4))).near_gaussian
    False
    """
    rank, values = whole(rank, "rank", least=1), arguments.numbers(archive, "The archive")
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
    skewness, kurtosis, departs = _moments(Moments.by_gram(values).truncated(rank).scores(values))
    share = float(_moments(values)[2].mean())
    return Gaussianity(skewness, kurtosis, np.flatnonzero(departs), share)


def _moments(values: Floats) -> tuple[Floats, Floats, Bools]:
    """Each column's skewness and excess kurtosis, and whether it departs."""
    from scipy import stats  # slow to import

    values = values / np.abs(values).max(axis=0)
    skewness, kurtosis = stats.skew(values), stats.kurtosis(values)
    skewed = (np.abs(skewness) > _SKEWED) & (stats.skewtest(values).pvalue < _CHANCE)
    unlikely = ~(stats.kurtosistest(values).pvalue >= _CHANCE)  # NaN at the edge of its range
    tailed = ((kurtosis < _FLAT) | (kurtosis > _TAILED)) & unlikely
    return skewness, kurtosis, skewed | tailed
