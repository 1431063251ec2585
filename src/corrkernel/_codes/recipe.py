"""The atoms of format 1: fixed by a model's arrays and by numbers that the code file carries."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._prior.localised import LocalisedKernel, Sites
from corrkernel._prior.spectrum import Spectrum
from corrkernel._prior.taper import Taper
from corrkernel._solve.fitted import Fitted
from corrkernel._solve.predictor import CorrelationPredictor, LocalisedPredictor
from corrkernel._sparse.dictionary import relative_powers

_RIDGE = 1e-9  # of a tile's largest variance: every block can be factored, on any machine
_KNOTS = (1, 3, 10, 30, 100, 300)


@dataclass(frozen=True)
class Recipe:
    """Plain numbers, stored as JSON under these names.

    Attributes
    ----------
    tile : the most sites that are encoded together
    stretch : the factor on each axis of the model's positions
    orthogonal : whether levels count steps along orthonormalised atoms, or in value at their sites
    scales : the powers d of the kernels R_d, or empty for the localised kernel
    nugget : what is added to the diagonal of each R_d, which is scaled to a top eigenvalue of one
    localised : the numbers of the localised kernel; see `_localised`
    """

    tile: int
    stretch: list[float]
    orthogonal: bool
    scales: list[float]
    nugget: float
    localised: dict[str, Any]

    @property
    def layers(self) -> int:
        """Atoms per site. Atom number ``site * layers + layer`` is a kernel centred on `site`."""
        return max(1, len(self.scales))

    def tiles(self, positions: Floats) -> list[Ints]:
        """Compact sets of sites, each ascending, cut in turn across their longest axis."""
        places = positions * self.stretch

        def cut(sites: Ints, parts: int) -> list[Ints]:
            if parts == 1:
                return [sites]
            along = places[sites, np.ptp(places[sites], axis=0).argmax()]
            order, left = sites[along.argsort(kind="stable")], parts // 2
            at = len(sites) * left // parts
            return cut(np.sort(order[:at]), left) + cut(np.sort(order[at:]), parts - left)

        return cut(np.arange(len(places)), -(-len(places) // self.tile))

    def atoms(self, spectrum: Spectrum, sites: Sites, wanted: Ints | None = None) -> Floats:
        """The `wanted` atoms, by default all, as rows. `spectrum` and `sites` are one tile's."""
        basis, cells = spectrum.basis, np.arange(len(spectrum.basis))
        if not self.scales:
            kernel = self._localised(spectrum, sites)
            centres = cells if wanted is None else wanted
            rows = kernel.block(centres, cells)
            rows[np.arange(len(rows)), centres] += _RIDGE * kernel.diagonal().max()
            return rows
        wanted = np.arange(len(cells) * self.layers) if wanted is None else wanted
        centres, layers = np.divmod(wanted, self.layers)
        weights = np.array([relative_powers(spectrum.eigenvalues, d)[0] for d in self.scales])
        peaks = (basis**2 @ weights.T).max(axis=0)
        rows = (basis[centres] * weights[layers]) @ basis.T
        ridges = _RIDGE * np.maximum(peaks, 1e-30)  # a whole tile may be constant
        rows[np.arange(len(rows)), centres] += self.nugget + ridges[layers]
        return np.asarray(rows)

    def _localised(self, spectrum: Spectrum, sites: Sites) -> LocalisedKernel:
        """offset + R₀ + R₁ T₁ + s s T₂ + δ (share s² + extra + floor), over the mean variance.

        R₀, R₁ and s² − `base` weight the eigenvalues by exp(`tilts`), which are given at the ranks
        `knots` and are linear in log rank between them.
        """
        numbers, basis = self.localised, spectrum.basis
        ranks, knots = np.log(np.arange(1, spectrum.rank + 1)), np.log(numbers["knots"])
        tilts = np.array([np.interp(ranks, knots, tilt) for tilt in numbers["tilts"]])
        weights = spectrum.eigenvalues / sites.variance * np.exp(tilts)
        power = basis**2 @ weights[2] + numbers["base"]
        first, second = (Taper(*map(float, taper)) for taper in numbers["tapers"])
        return LocalisedKernel(
            basis=basis,
            roots=np.sqrt(weights[:2]),
            amplitude=np.sqrt(power),
            positions=sites.positions * self.stretch,
            tapers=(first, second),
            own=numbers["share"] * power + sites.extra / sites.variance,
            nugget=np.full(len(power), float(numbers["floor"])),
            mixtures=np.empty((0, 0)),
            offset=float(numbers["offset"]),
        )


def recipe_for(fitted: Fitted, scales: list[float], orthogonal: bool) -> Recipe:
    """The model's own kernel, or with `scales` its R_d. The signals play no part in the choice."""
    predictor, (count, axes) = fitted.alone.predictor, fitted.sites.positions.shape
    # Forming the atoms takes time in proportion to the tile; each seam costs a few terms.
    tile = min(4096 if count <= 2**15 else 1024, 8192 // max(1, len(scales)))
    eigenvalues, nugget = fitted.spectrum.eigenvalues, 0.0
    if not scales and isinstance(predictor, CorrelationPredictor):
        scales = [float(predictor.d)]
        nugget = predictor.gamma * np.exp(-relative_powers(eigenvalues, predictor.d)[1])
    if scales:
        if len(eigenvalues) < count and not orthogonal:
            # The nugget must then reach what lies outside the span, with coefficients that round.
            variance = relative_powers(eigenvalues, scales[0])[0].sum() / count
            nugget = max(nugget, 1e-6 * variance)
        return Recipe(tile, [1.0] * axes, orthogonal, scales, float(nugget), {})
    assert isinstance(predictor, LocalisedPredictor)
    settings = predictor.settings
    knots = np.unique(np.minimum(_KNOTS, len(eigenvalues)))
    base, floor = np.exp(settings.floors).tolist()
    localised = {
        "knots": knots.tolist(),
        "tilts": np.log(settings.weights(eigenvalues) / eigenvalues)[:, knots - 1].tolist(),
        "tapers": [list(settings.taper(0)), list(settings.taper(1))],
        "offset": float(np.exp(settings.offset[0])),
        "base": base,
        "floor": floor,
        "share": float(np.exp(settings.shares).sum()),
    }
    stretch = np.exp(settings.stretch)[fitted.sites.groups].tolist()
    return Recipe(tile, stretch, orthogonal, [], 0.0, localised)
