"""The result of filling: a distribution in the user's units and labels."""

from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Generic, cast

import numpy as np
import xarray as xr

from corrkernel._api import analysis, saving, views
from corrkernel._api.types import Field, FileName, Flags, ModelT, SiteSet
from corrkernel._base.checks import number, whole
from corrkernel._io.provenance import Provenance
from corrkernel._run.fill import FilledBlock
from corrkernel._run.results import Fill, SolvedFill

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Reconstruction(Generic[ModelT]):
    """Signals with their gaps filled, and how sure each value is.

    Every field has the input's shape, kind and labels. Those of lazy input are backed by Dask:
    compute them together, as one Dataset or one ``dask.compute``, and each block is solved once.
    Of a Dataset, or a DataFrame with targets, every field holds the targets under their own names.

    Attributes
    ----------
    model : Model
        The model that filled them.

    Examples
    --------
    >>> archive = np.random.default_rng(0).normal(size=(30, 8)).cumsum(axis=1)
    >>> archive[0, 3] = np.nan
    >>> result = ck.fill(archive)
    >>> np.argwhere(result.filled).tolist(), bool(result.std[0, 3] > 0)
    ([[0, 3]], True)
    """

    def __init__(
        self, model: ModelT, fill: Fill, provenance: Provenance, stations: SolvedFill | None = None
    ) -> None:
        self.model, self._fill, self._provenance = model, fill, provenance
        self._stations = stations  # of a fill at new places, what it was made from

    @cached_property
    def mean(self) -> Field:
        """The best estimate. Under a transform it is the back-transformed centre: the median."""
        return cast(Field, self._fill.field(FilledBlock.mean))

    @cached_property
    def expectation(self) -> Field:
        """The expected value, for totals and budgets. Without a transform it equals `mean`."""
        return cast(Field, self._fill.field(FilledBlock.expectation))

    @cached_property
    def std(self) -> Field:
        """The calibrated standard deviation. At a cell kept as observed it is the given noise.

        Under a transform it is half the range from one deviation below to one above.
        """
        return cast(Field, self._fill.field(FilledBlock.std, "_std"))

    @cached_property
    def filled(self) -> Flags:
        """True where the value is an estimate of a cell that was missing."""
        return cast(Flags, self._fill.field(FilledBlock.filled, "_filled"))

    @cached_property
    def suspect(self) -> Flags:
        """True at the readings that ``robust=True`` set aside."""
        return cast(Flags, self._fill.field(FilledBlock.suspect, "_suspect"))

    def interval(self, level: float = 0.95) -> tuple[Field, Field]:
        """Limits that hold the truth with probability `level`.

        The interval of a direction runs clockwise from the first to the second, and may pass north.

        Returns
        -------
        lower, upper : like `mean`

        Examples
        --------
        >>> lower, upper = result.interval(0.9)
        >>> bool(lower[0, 3] < result.mean[0, 3] < upper[0, 3])
        True
        """
        if not 0 < number(level, "level") < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
        lower, upper = (partial(FilledBlock.limit, level=level, side=side) for side in (-1, 1))
        return self._fill.field(lower, "_lower"), self._fill.field(upper, "_upper")

    def sample(self, n: int = 1, seed: int | np.random.Generator | None = 0) -> Field:
        """Draw `n` plausible versions of the signals.

        Their errors are correlated between cells, so the spread of any statistic over the
        samples is its error bar. The blocks of lazy input are drawn independently.

        Returns
        -------
        like `mean`, of shape (n, *mean.shape)

        Examples
        --------
        >>> result.sample(5).shape
        (5, 30, 8)
        """
        return cast(Field, self._fill.sample(whole(n, "n", least=1), np.random.default_rng(seed)))

    def average(self, region: SiteSet | None = None) -> xr.Dataset:
        """The area-weighted mean of each signal, with an error bar that counts correlated errors.

        It is the mean of `expectation`, so it is unbiased under a transform. Stations count
        equally. A lazy result is solved now, block by block.

        Parameters
        ----------
        region : sites or field of weights, optional
            By default the whole domain. A boolean field, a field of weights, a list of names, or
            ranges such as ``{"lat": (-5, 5), "lon": (190, 240)}``. A DataArray with one more axis
            than the grid holds several regions, which together take little longer than one.

        Returns
        -------
        Dataset
            ``["mean"]`` and ``["std"]`` along the signals, in the data's units. Several targets lie
            along ``variable``. Both are NaN where `max_gap` left a cell of the region missing.

        Examples
        --------
        >>> average = result.average([2, 3])
        >>> bool(average["std"][0] > 0), float(average["std"][1])
        (True, 0.0)
        """
        return analysis.average(self._fill, region)

    def eofs(self, n: int) -> xr.Dataset:
        """The `n` leading empirical orthogonal functions of `mean`, weighted by area.

        They describe the anomalies from each site's own mean, with the seasons in them. A lazy
        result is solved now, and waits in a temporary file.

        Returns
        -------
        Dataset
            ``patterns``, ``scores`` and ``explained_variance_ratio``, by ``mode`` from 1. A pattern
            has an area-weighted mean square of one, and its largest loading is positive. Scores are
            in the data's units, and the sum of scores times patterns approaches the anomalies.
            Several targets are analysed apart, and lie along ``variable``.

        Examples
        --------
        >>> modes = result.eofs(2)
        >>> modes["patterns"].shape, modes["scores"].shape
        ((2, 8), (30, 2))
        """
        return analysis.eofs(self._fill, n)

    def to_dataset(self) -> xr.Dataset:
        """What `save` writes to NetCDF. It is lazy if the result is.

        Returns
        -------
        Dataset
            Each target with its ``_std`` and the flag ``_filled``; under a transform with the ends
            ``_lower`` and ``_upper`` of its 95% interval; and after ``robust=True`` with the flag
            ``_suspect``. The attributes record the version, inputs, settings and validation.

        Examples
        --------
        >>> list(result.to_dataset())
        ['values', 'values_std', 'values_filled']
        """
        return saving.to_dataset(self._fill, self._provenance)

    def save(self, path: FileName) -> None:
        """Write the result as ``corrkernel fill`` does, in the format that the name's ending says.

        Each file appears whole or not at all, and replaces one of its name. A lazy result is
        streamed to NetCDF and Zarr.

        Examples
        --------
        >>> result.save("filled.nc")
        """
        saving.save(self._fill, self._provenance, Path(path).expanduser())

    def plot(self, signal: int | None = None, *, figure: "Figure | None" = None) -> "Figure":
        """Draw a signal as given and as filled, its error bars and, of a series, one site.

        `signal` counts from 0; by default it is one with more gaps than most. Of several
        variables, the first six targets are drawn.

        Returns
        -------
        Figure
            `figure`, or a new one of pyplot's.

        Examples
        --------
        >>> result.plot(0).savefig("filled.png")
        """
        from corrkernel._show import fills, panels

        return panels.compose(fills.of_fill(self._fill, signal, self._stations), figure)

    def __repr__(self) -> str:
        return repr(self._fill)

    def _repr_html_(self) -> str:
        return views.result_view(self._fill, self._provenance)


def fill_of(result: Reconstruction[ModelT]) -> Fill:
    """The blocks behind a result, for the commands that write and report it."""
    return result._fill  # noqa: SLF001


def provenance_of(result: Reconstruction[ModelT]) -> Provenance:
    """How it was made, for the commands that write it."""
    return result._provenance  # noqa: SLF001


def stations_of(result: Reconstruction[ModelT]) -> SolvedFill | None:
    """What a fill at new places was made from, for the report."""
    return result._stations  # noqa: SLF001
