"""A fitted model as its codes read it: as plain arrays, a recipe and an identity.

A code in bytes stores none of these, and its reader derives them again. So what they come to for a
released model must never change, the sizes of tiles included.
"""

import hashlib
import json

import numpy as np

from corrkernel._base.arrays import Bools
from corrkernel._prior.parameters import KNOTS
from corrkernel._prior.spectrum import relative_powers
from corrkernel._solve.fitted import Fitted
from corrkernel._solve.predictor import CorrelationPredictor, LocalisedPredictor
from corrkernel._store.format1.arrays import ModelArrays
from corrkernel._store.format1.recipe import Recipe

# In sites. Forming the atoms takes time in proportion to the tile; each seam costs a few terms.
_TILE, _SMALL_TILE, _LARGE_GRID = 4096, 1024, 2**15
_MOST_ATOMS = 8192  # in a tile: its sites times the scales


def arrays_of(fitted: Fitted, inside: Bools) -> ModelArrays:
    """The model's numbers on which its codes depend."""
    spectrum, sites = fitted.spectrum, fitted.sites
    learned = fitted.mean.level, spectrum.eigenvalues, spectrum.basis
    return ModelArrays(*learned, sites.positions, sites.extra, sites.variance, inside)


def recipe_for(fitted: Fitted, scales: list[float], orthogonal: bool) -> Recipe:
    """The model's own kernel, or with `scales` its R_d. The signals play no part in the choice."""
    predictor, (count, axes) = fitted.lone, fitted.sites.positions.shape
    tile = min(_TILE if count <= _LARGE_GRID else _SMALL_TILE, _MOST_ATOMS // max(1, len(scales)))
    eigenvalues, nugget = fitted.spectrum.eigenvalues, 0.0
    if not scales and isinstance(predictor, CorrelationPredictor):
        scales = [float(predictor.d)]
        nugget = predictor.gamma * np.exp(-relative_powers(eigenvalues, predictor.d)[1])
    if scales:
        if len(eigenvalues) < count and not orthogonal:
            # R_d is singular, so only the nugget can fit what lies outside its span. A smaller
            # one would need coefficients too large to round.
            variance = relative_powers(eigenvalues, scales[0])[0].sum() / count
            nugget = max(nugget, 1e-6 * variance)
        return Recipe(tile, [1.0] * axes, orthogonal, scales, float(nugget), {})
    assert isinstance(predictor, LocalisedPredictor)
    parameters = predictor.parameters
    knots = np.unique(np.minimum(KNOTS, len(eigenvalues)))
    base, floor = np.exp(parameters.floors).tolist()
    localised = {
        "knots": knots.tolist(),
        "tilts": np.log(parameters.weights(eigenvalues) / eigenvalues)[:, knots - 1].tolist(),
        "tapers": [list(taper) for taper in parameters.taper_pair],
        "offset": float(np.exp(parameters.constant[0])),
        "base": base,
        "floor": floor,
        "share": float(np.exp(parameters.shares).sum()),
    }
    stretch = np.exp(parameters.anisotropy)[fitted.sites.groups].tolist()
    return Recipe(tile, stretch, orthogonal, [], 0.0, localised)


def fingerprint(
    fitted: Fitted, shape: tuple[int, ...], inside: Bools, limits: tuple[float, float]
) -> str:
    """A model's identity: a hash of numbers that its file holds exactly.

    Codes store it, so a model read from a released file must keep its value for ever.
    """
    spectrum, sites, predictor = fitted.spectrum, fitted.sites, fitted.lone
    if isinstance(predictor, CorrelationPredictor):
        kernel = np.array([predictor.d, predictor.gamma])
    else:
        assert isinstance(predictor, LocalisedPredictor)
        kernel = predictor.parameters.levels
    digest = hashlib.sha256(json.dumps([fitted.transform, list(shape)]).encode())
    learned = fitted.mean.level, spectrum.eigenvalues, spectrum.basis, kernel
    given = inside, limits, sites.positions, sites.extra, sites.variance
    for numbers in (*learned, *given):
        digest.update(np.ascontiguousarray(numbers, "<f8").data)
    return digest.hexdigest()
