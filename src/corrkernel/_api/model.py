"""The fitted model: one small front over the kernel and the jobs that use it."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from corrkernel._api import encoding, observation, placement
from corrkernel._api.lazy_result import reconstruct_lazily
from corrkernel._api.reconstruction import Reconstruction, reconstruct
from corrkernel._api.validation import Validation
from corrkernel._archive.grid import Grid
from corrkernel._archive.stack import stack_signals
from corrkernel._base.arrays import Bools, Floats
from corrkernel._io.container import read_container, write_container
from corrkernel._prior import transforms
from corrkernel._prior.kernel import Kernel
from corrkernel._run.signals import is_lazy
from corrkernel._solve.fitted import Fitted
from corrkernel._solve.predictor import CorrelationPredictor
from corrkernel._store import model_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Model:
    """A class of signals, learned from an archive. Make one with `fit` or `load`.

    Fields come back like one signal of the archive, with NaN outside the domain. Under a
    transform, the eigenvalues, components and kernel describe the transformed signals.
    """

    def __init__(
        self, fitted: Fitted, grid: Grid, inside: Bools, limits: tuple[float, float]
    ) -> None:
        self._fitted, self._grid, self._inside, self._limits = fitted, grid, inside, limits

    @property
    def mean(self) -> Any:
        """The mean signal, in the data's units."""
        mean = transforms.inverse(self.transform, self._fitted.spectrum.mean)
        return self._grid.wrap(self._on_grid(mean))

    @property
    def eigenvalues(self) -> Floats:
        """The eigenvalues of the covariance with divisor Q, largest first."""
        return self._fitted.spectrum.eigenvalues.copy()

    @property
    def components(self) -> Any:
        """The orthonormal principal components, of shape (rank, *grid)."""
        return self._grid.wrap(
            self._on_grid(self._fitted.spectrum.basis.T), "component", "components"
        )

    @property
    def mask(self) -> Any:
        """True inside the domain."""
        return self._grid.wrap(self._inside, name="mask")

    @property
    def kernel(self) -> Kernel:
        """The kernel over the domain's sites in C order, without its matrix being formed.

        It has ``diagonal()``, ``block(rows, columns)`` and ``matvec(coef)``; ``np.asarray`` gives
        the matrix. The paper's kernel is R_d without γ, and the default includes its noise.
        """
        return self._fitted.kernel

    @property
    def transform(self) -> str:
        """The transform in use: "none", "log" or "sqrt"."""
        return self._fitted.transform

    @property
    def window(self) -> int:
        """How many steps on either side can inform a step; 0 if the model knows no time."""
        return self._fitted.window

    @cached_property
    def validation(self) -> Validation:
        """Held-out error and coverage, beside simple baselines."""
        return Validation(self._fitted.validation)

    def kernel_at(self, index: Any) -> Any:
        """The kernel K(·, x) as a field.

        `index` gives x as a flat index, a tuple of indices, a column's name, or a mapping such as
        ``{"lat": 0, "lon": 180}``.
        """
        site = self._grid.flat_index(index)
        if not self._inside[site]:
            raise ValueError(f"The site {index!r} is outside the model's domain. See `model.mask`.")
        column = self.kernel.matvec(np.ones(1), np.array([self._inside[:site].sum()]))
        return self._grid.wrap(self._on_grid(column), name="kernel")

    def reconstruct(
        self,
        signals: Any,
        *,
        method: str = "ridge",
        noise: Any = None,
        denoise: bool = False,
        causal: bool = False,
        dim: str | int | None = None,
        times: Any = None,
    ) -> Reconstruction:
        """Fill the gaps of one signal or many, each with any pattern of gaps.

        Parameters
        ----------
        signals : array, DataArray or DataFrame
            NaN means missing. Labelled input is matched to the model by label. Dask-backed data,
            and the names or globs of NetCDF files and Zarr stores, give a lazy result.
        method : {"ridge", "svr", "pca"}
            The regularisation network of eq. 10 and 12; support vector regression (eq. 21-23),
            which shrugs off outliers; or least squares on principal components (eq. 11, 18).
        noise : float or array, optional
            The observations' standard deviation beyond that of the archive's own, in the data's
            units: one number, one per site, or one per cell.
        denoise : bool
            Estimate the observed cells too. Otherwise they come back unchanged.
        causal : bool
            Use no step later than the one being filled. Neighbouring steps are used by "ridge"
            alone, and only if both the archive and `signals` carry times.
        dim, times : optional
            As in `fit`.
        """
        if is_lazy(signals):
            return reconstruct_lazily(self, signals, method, noise, denoise, causal, dim, times)
        stack = stack_signals(signals, self._grid, dim, times)
        return reconstruct(self, stack, method, noise, denoise, causal)

    encode = encoding.encode
    decode = encoding.decode

    place = placement.place
    assimilate = observation.assimilate
    upsample = observation.upsample

    def plot(self, *, figure: "Figure | None" = None) -> "Figure":
        """Draw the mean, the leading components, a local kernel and the spectrum.

        Returns the Matplotlib `figure`, which by default is a new one of pyplot's.
        """
        from corrkernel._api import pictures

        return pictures.compose(pictures.of_model(self), figure)

    def save(self, path: str | Path) -> None:
        """Write the model as one NetCDF file, which appears whole or not at all."""
        dataset = model_file.to_dataset(self._fitted, self._grid, self._inside, self._limits)
        write_container(path, "model", dataset)

    def __repr__(self) -> str:
        fitted, predictor = self._fitted, self._fitted.alone.predictor
        parts = ["localised kernel"]
        if isinstance(predictor, CorrelationPredictor):
            parts = [f"correlation kernel, d={predictor.d:g}, gamma={predictor.gamma:.3g}"]
        parts.append(f"rank {fitted.spectrum.rank}")
        parts += [f"{self.transform} transform"] * (self.transform != "none")
        parts += [f"window {self.window}"] * (self.window > 0)
        return (
            f"<Model of {fitted.signals:,} signals on {self._inside.sum():,} sites of "
            f"{self._grid.summary()}: {', '.join(parts)}; held-out RMSE {self.validation.rmse:.4g}>"
        )

    def _on_grid(self, values: Floats) -> Floats:
        """(..., sites of the domain) as (..., all cells)."""
        out = np.full((*values.shape[:-1], self._grid.size), np.nan)
        out[..., self._inside] = values
        return out


def load(path: str | Path) -> Model:
    """Read a model that `Model.save` or ``corrkernel fit`` wrote."""
    return Model(*model_file.from_dataset(read_container(path, "model")))
