"""The fitted model: one small front over the kernel and the jobs that use it."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from corrkernel._api import observation, placement
from corrkernel._api.candidates import among_candidates
from corrkernel._api.code import Code, CodeOwner, encoded_of
from corrkernel._api.description import describe
from corrkernel._api.placement import Placement
from corrkernel._api.provenance import provenance
from corrkernel._api.reconstruction import Reconstruction
from corrkernel._api.types import (
    Columns,
    Data,
    DataOrFiles,
    Field,
    FileName,
    Flags,
    NewPlaces,
    Noise,
    PerAxis,
    PerSite,
    SiteIndex,
    SiteSet,
    TimeSpan,
)
from corrkernel._api.validation import Validation
from corrkernel._api.views import model_view
from corrkernel._base.arrays import Floats
from corrkernel._base.checks import choice
from corrkernel._io.provenance import Provenance
from corrkernel._prior.kernel import Kernel
from corrkernel._run import encoding
from corrkernel._run.bundle import bundle_on
from corrkernel._run.coder import chosen_signals
from corrkernel._run.fill import METHODS, FillJob
from corrkernel._run.long_gaps import GapLimit
from corrkernel._run.parts import ModelParts
from corrkernel._run.regional import read_model, write_model
from corrkernel._run.results import run
from corrkernel._run.signals import signals_on

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Model(CodeOwner):
    """A class of signals, learned from an archive. Make one with `fit` or `load`.

    Fields come back like one signal of the archive, with NaN outside the domain. Under a
    transform, the eigenvalues, components and kernel describe the transformed signals.

    The fields of a Dataset's model are Datasets, and those of a DataFrame with targets have an
    entry for each column. Both include the helpers. The components and the kernel then span all
    the variables, each scaled to unit variance.

    Examples
    --------
    >>> archive = np.random.default_rng(0).normal(size=(30, 8)).cumsum(axis=1)
    >>> model = ck.fit(archive, kernel="correlation", rank=4)
    >>> model.mean.shape, model.components.shape
    ((8,), (4, 8))
    """

    def __init__(self, parts: ModelParts) -> None:
        self._parts = parts
        self._fitted, self._catalogue, self._inside, _ = parts

    @property
    def mean(self) -> Field:
        """The mean signal in the data's units, of shape (*grid)."""
        mean = self._fitted.variables.inverse(self._fitted.mean.level)
        return cast(Field, self._catalogue.wrap(self._parts.on_grid(mean)))

    @property
    def eigenvalues(self) -> Floats:
        """The eigenvalues of the covariance with divisor Q, largest first, of shape (rank,)."""
        return self._fitted.spectrum.eigenvalues.copy()

    @property
    def components(self) -> Field:
        """The orthonormal principal components, of shape (rank, *grid)."""
        basis = self._parts.on_grid(self._fitted.spectrum.basis.T)
        return cast(Field, self._catalogue.wrap(basis, "component", "components"))

    @property
    def mask(self) -> Flags:
        """True inside the domain, of shape (*grid)."""
        return cast(Flags, self._catalogue.wrap(self._inside, name="mask"))

    @property
    def kernel(self) -> Kernel:
        """The kernel over the domain's sites in C order, without its matrix being formed.

        It has ``diagonal()``, ``block(rows, columns)`` and ``matvec(coef)``; ``np.asarray`` gives
        the matrix. The paper's kernel is R_d without γ, and the default includes its noise.
        """
        return self._fitted.kernel

    @property
    def transform(self) -> str | dict[Hashable, str]:
        """The transform in use, as `fit` names it. Of several variables, a dict by name."""
        each = [variable.transform for variable in self._fitted.variables.each]
        return each[0] if len(each) == 1 else dict(zip(self._catalogue.names, each, strict=True))

    @property
    def window(self) -> int:
        """How many steps on either side inform the Gaussian estimate; 0 if time is not used.

        A learned correction looks up to 500 steps away, and folded time up to 65 turns of a cycle.
        """
        return self._fitted.window

    @cached_property
    def validation(self) -> Validation:
        """Held-out error and coverage, beside simple baselines."""
        targets = self._catalogue.names[: self._catalogue.targets]
        rows, several = self._fitted.validation, len(self._catalogue.grids) > 1
        if not several and not self._parts.grid.dims:
            # A step of one series, without its neighbours, has nothing but the mean.
            rows = [row for row in rows if row.in_time] or rows
        return Validation(rows, targets if several else (), self._fitted.forecasts)

    def kernel_at(self, index: SiteIndex) -> Field:
        """The kernel K(·, x) as a field.

        `index` gives x as a flat index, a tuple of indices, a column's name, or a mapping such as
        ``{"lat": 0, "lon": 180}``. Of several variables x is the first target's, unless the
        mapping names another as ``"variable"``.

        Returns
        -------
        like `mean`, of shape (*grid)

        Examples
        --------
        >>> np.allclose(model.kernel_at(2), np.asarray(model.kernel)[2])
        True
        """
        site = self._catalogue.column(index)
        if not self._inside[site]:
            raise ValueError(f"The site {index!r} is outside the model's domain. See `model.mask`.")
        column = self.kernel.matvec(np.ones(1), np.array([self._inside[:site].sum()]))
        return cast(Field, self._catalogue.wrap(self._parts.on_grid(column), name="kernel"))

    def reconstruct(
        self,
        signals: DataOrFiles,
        *,
        method: str = "ridge",
        noise: Noise | None = None,
        denoise: bool = False,
        causal: bool = False,
        max_gap: TimeSpan | None = None,
        dim: str | int | None = None,
        times: ArrayLike | None = None,
        robust: bool = False,
    ) -> Reconstruction[Self]:
        """Fill the gaps of one signal or many, each with any pattern of gaps.

        Parameters
        ----------
        signals : array, DataArray, Dataset, DataFrame or Series
            Shape (*grid) or (signals, *grid). NaN means missing. Labelled input is matched to the
            model by label, and variables by name; one that is absent counts as all gaps.
            Dask-backed data, and the names or globs of NetCDF files and Zarr stores, give a lazy
            result.
        method : {"ridge", "svr", "pca"}
            The regularisation network of eq. 10 and 12; support vector regression (eq. 21-23),
            which bounds the pull of a reading; or least squares on the components (eq. 11, 18).
        noise : float, array or mapping, optional
            The observations' standard deviation beyond that of the archive's own, in the data's
            units: one number, one per site, or one per cell. The targets share it, unless a
            mapping, Dataset or DataFrame gives one for each variable. Under "svr" and "pca" it
            changes the error bars, but not the estimates.
        denoise : bool
            Estimate the observed cells too. Otherwise they come back unchanged.
        causal : bool
            Use no step later than the one being filled. Neighbouring steps are used by "ridge"
            alone, and only if both the archive and `signals` carry times. The other methods still
            choose their parameter and scale their error bars from all the signals.
        max_gap : int, str or timedelta, optional
            The longest run of missing cells at a site to fill, in steps or as a duration such as
            "6h". Longer runs stay missing, whole.
        dim, times : optional
            As in `fit`.
        robust : bool
            Set aside the readings that those around them contradict, and mark them in the result's
            ``suspect``. Like all readings they come back unchanged, unless `denoise` is true.

        Returns
        -------
        Reconstruction
            Its fields are like `signals`; of several variables, they hold the targets.

        Examples
        --------
        >>> signal = np.where(np.arange(8) == 3, np.nan, archive[0])
        >>> bool(np.isfinite(model.reconstruct(signal).mean).all())
        True
        """
        method = choice(method, "method", METHODS)
        given = bundle_on(self._catalogue, signals, dim, times)
        limit = GapLimit.of(max_gap, given.layout)
        read_noise = given.noise_reader(noise)
        job = FillJob(self._parts, given, method, read_noise, denoise, causal, limit, bool(robust))
        made = self._provenance(
            "reconstruct", signals, method=method, noise=noise, denoise=denoise, causal=causal,
            max_gap=max_gap, dim=dim, times=times, robust=robust,
        )  # fmt: skip
        return Reconstruction(self, run(job), made)

    def assimilate(
        self, readings: Columns, *, noise: float = 0.0, skip_outside: bool = False
    ) -> Reconstruction[Self]:
        """Rebuild a whole signal for each time in a long table of readings.

        Each time is treated alone. The result is of the archive's kind, with the times in order on
        its first axis; without a column of times it is one signal.

        Parameters
        ----------
        readings : DataFrame or mapping of columns
            A row per reading, with the columns ``time`` (optional), ``value``, ``noise`` (optional)
            and a place: ``lat`` and ``lon`` in either convention, ``station``, the model's own
            axes, or the flat ``index``. Places may lie between sites. A missing value is a gap.
        noise : float
            The standard deviation, beyond that of the archive's own, of readings that give none.
        skip_outside : bool
            Leave out readings outside the domain, with a warning. Otherwise they are an error.

        Returns
        -------
        Reconstruction
            Its fields have the shape (times, *grid), or (*grid) without times.

        Examples
        --------
        >>> model.assimilate({"index": [1, 6], "value": [0.5, 2.0]}).mean[[1, 6]].tolist()
        [0.5, 2.0]
        """
        fill = observation.assimilate(self._parts, readings, noise, skip_outside)
        made = self._provenance("assimilate", readings, noise=noise, skip_outside=skip_outside)
        return Reconstruction(self, fill, made)

    def upsample(
        self,
        coarse: Data,
        factor: PerAxis,
        *,
        kind: str = "average",
        offset: PerAxis = 0,
        noise: PerSite | None = None,
        dim: str | int | None = None,
    ) -> Reconstruction[Self]:
        """Rebuild signals on the model's grid from coarser ones. Each is treated alone.

        Parameters
        ----------
        coarse : array, DataArray or DataFrame
            One signal or many; NaN means missing. Labelled input is matched by label, to the
            coordinates that xarray's ``coarsen(...).mean()`` or slicing gives.
        factor : int, or one per axis as a sequence or mapping
            Fine cells per coarse cell along an axis. One number leaves an axis ``channel`` alone.
        kind : {"average", "sample"}
            Each coarse cell is the mean of a block's cells inside the domain, or the value of one
            cell, as in ``fine[offset::factor]``.
        offset : int, or one per axis
            For samples: the first cell of the lattice.
        noise : float or array, optional
            The coarse values' standard deviation beyond what the archive's own noise gives them.
        dim : str or int, optional
            The axis of the signals, as in `fit`.

        Returns
        -------
        Reconstruction
            Its fields have the shape (*grid) or (signals, *grid).

        Examples
        --------
        >>> model.upsample([0.0, 1.0, 1.5, 1.0], 2).mean.shape
        (8,)
        """
        fill = observation.upsample(self._parts, coarse, factor, kind, offset, noise, dim)
        settings = {"factor": factor, "kind": kind, "offset": offset, "noise": noise, "dim": dim}
        return Reconstruction(self, fill, self._provenance("upsample", coarse, **settings))

    def encode(
        self,
        signals: DataOrFiles,
        epsilon: float | None = None,
        *,
        max_support: int | None = None,
        method: str | None = None,
        scales: float | Sequence[float] | None = None,
        dim: str | int | None = None,
    ) -> Code:
        """Write each signal as a few kernels, or in few bytes, within a guaranteed maximum error.

        Parameters
        ----------
        signals : array, DataArray or DataFrame, of shape (*grid) or (signals, *grid)
            One signal or many. NaN means missing. Labelled input is matched to the model by label.
        epsilon : float
            The largest error allowed in any observed cell, in the data's units. It holds for any
            signal, after saving, loading and decoding.
        max_support : int
            Instead of `epsilon`: the most support points for each signal. The code's ``error``
            tells what they reached.
        method : {"reweighted", "svr", "bpdn", "kmp", "omp", "lp", "compact"}, optional
            "compact" aims at few bytes, and takes `epsilon` alone. The rest aim at few kernels.
            "svr" is support vector regression, which is basis pursuit in the kernel's norm (eq.
            21-24). "reweighted", the default, repeats it to shed weak points. The others are basis
            pursuit de-noising in L2 (eq. 25), and kernel and orthogonal matching pursuit, each for
            up to 16,384 sites times scales; and the linear programming machine, for up to 1,200.
        scales : float or sequence of float, optional
            Use the paper's R_d for these powers d instead of the model's kernel. With several, the
            default method is "kmp", and the first two do not apply.
        dim : str or int, optional
            As in `fit`.

        Returns
        -------
        Code

        Examples
        --------
        >>> bool(model.encode(archive[:2], 0.1).error.max() <= 0.1)
        True
        """
        self._parts.check_one_variable("encode")
        given = signals_on(self._parts.grid, signals, dim)
        plan = encoding.plan(self._coder, given.layout, epsilon, max_support, method, scales)
        return Code(encoding.encode(self._coder, plan, given), self)

    def decode(self, code: Code, *, signals: int | slice | Sequence[int] | None = None) -> Field:
        """The signals of a `code` that this model made.

        Cells that were missing are missing again; `reconstruct` fills them.

        Parameters
        ----------
        signals : int, slice or sequence of int, optional
            Decode only these, counting from 0. The axis of the signals stays, even for one.

        Returns
        -------
        like the signals that were encoded, with their shape and labels

        Examples
        --------
        >>> decoded = model.decode(model.encode(archive[:2], 0.1))
        >>> bool(np.abs(decoded - archive[:2]).max() <= 0.1)
        True
        """
        if not isinstance(code, Code):
            raise ValueError(
                f"decode needs a Code, not {type(code).__name__}. Read a file with `load_code`."
            )
        encoded = encoded_of(code)
        rows = chosen_signals(encoded.layout, signals)
        values = self._coder.decode(encoded, rows, "Decoding")
        return cast(Field, encoded.layout.part(rows).restore(values))

    def place(
        self,
        n: int | None = None,
        *,
        target_rmse: float | None = None,
        budget: float | None = None,
        costs: PerSite | None = None,
        allowed: SiteSet | None = None,
        forbidden: SiteSet | None = None,
        installed: SiteSet | None = None,
        spacing: float = 0.0,
        region: SiteSet | None = None,
        noise: PerSite | None = None,
        candidates: NewPlaces | None = None,
    ) -> Placement[Self]:
        """Choose the sites whose readings leave the least expected error in a signal.

        Give one of `n`, `target_rmse` and `budget`.

        Parameters
        ----------
        n : int
            How many sensors to add to those installed. Zero rates the installed ones.
        target_rmse : float
            Add as few sensors, or with `costs` as cheap ones, as it takes to expect this RMSE.
        budget : float
            The most that the new sensors may cost together.
        costs : float, field or table, optional
            The cost of a sensor at each site; 1 by default. A site without a cost takes no sensor.
        allowed, forbidden, installed : sites, optional
            Where new sensors may go, where they may not, and where there are sensors already. Sites
            are a boolean field, a list of flat indices or names, a DataFrame of names or
            coordinates, or ranges such as ``{"lat": (-5, 5), "lon": (170, -120)}``.
        spacing : float
            The least distance from a new sensor to any other: in km where the sites have latitude
            and longitude, else in the units of their coordinates, else in cells.
        region : sites or field of weights, optional
            Where the error counts; by default the whole domain. On a globe, cells weigh by area
            too.
        noise : float, field or table, optional
            The sensors' standard deviation beyond that of the archive's own, in the data's units.
        candidates : DataFrame, DataArray or Dataset, optional
            Places that the archive lacks, like `at` in `fill`. New sensors go only there, and the
            plan's indices count them. `costs`, `allowed`, `forbidden` and `noise` then concern the
            candidates. The error counts at the candidates too, unless `region` leaves them out.

        Returns
        -------
        Placement

        Raises
        ------
        ValueError
            If the constraints cannot all hold, with the reason.

        Examples
        --------
        >>> model.place(2, installed=[0]).installed.tolist()
        [True, False, False]
        """
        parts = self._parts
        parts.check_one_variable("place")
        if parts.fitted.signals == 1:
            raise ValueError(
                "This model learned from one signal, so it cannot tell how others differ from it. "
                "To place sensors, fit a model to several signals."
            )
        if sum(goal is not None for goal in (n, target_rmse, budget)) != 1:
            raise ValueError("Give exactly one of a number of sensors, a target RMSE and a budget.")
        given = placement.SiteArguments(costs, allowed, forbidden, installed, region, noise)
        if candidates is not None:
            parts, given = among_candidates(parts, candidates, given)
        return placement.place(self, parts, given, spacing, n, target_rmse, budget)

    def plot(self, *, figure: "Figure | None" = None) -> "Figure":
        """Draw the mean, the leading components, a local kernel, the spectrum and the cycles.

        Returns
        -------
        Figure
            `figure`, or a new one of pyplot's.

        Examples
        --------
        >>> model.plot().savefig("model.png")
        """
        from corrkernel._show import panels, pictures

        return panels.compose(pictures.of_model(self._parts), figure)

    def save(self, path: FileName) -> None:
        """Write the model as one NetCDF file, which appears whole or not at all.

        Examples
        --------
        >>> model.save("model.nc")
        """
        write_model(Path(path), self._parts)

    def __repr__(self) -> str:
        return describe(self._parts, self.validation)

    def _repr_html_(self) -> str:
        return model_view(self._parts, self.validation)

    def _provenance(self, method: str, data: object, /, **settings: object) -> Provenance:
        return provenance(self._parts, self.validation, f"Model.{method}", data, **settings)


def parts_of(model: Model) -> ModelParts:
    """What a model consists of, for the commands and estimators that are built on it."""
    return model._parts  # noqa: SLF001


def load(path: FileName) -> Model:
    """Read a model that `Model.save` or ``corrkernel fit`` wrote.

    Returns
    -------
    Model

    Examples
    --------
    >>> archive = np.random.default_rng(0).normal(size=(30, 8)).cumsum(axis=1)
    >>> ck.fit(archive, kernel="correlation").save("model.nc")
    >>> ck.load("model.nc").mean.shape
    (8,)
    """
    return Model(read_model(Path(path)))
