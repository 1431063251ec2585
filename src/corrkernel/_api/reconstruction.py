"""The result of filling: a distribution in the user's units and labels."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, Generic, cast

import numpy as np

from corrkernel._api.types import Field, Flags, ModelT
from corrkernel._base.checks import number, whole
from corrkernel._run.fill import FilledBlock
from corrkernel._run.results import Fill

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

    def __init__(self, model: ModelT, fill: Fill) -> None:
        self.model, self._fill = model, fill

    @cached_property
    def mean(self) -> Field:
        """The best estimate. Under a transform it is the back-transformed centre: the median."""
        return cast(Field, self._fill.field(FilledBlock.mean))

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

    def interval(self, level: float = 0.95) -> tuple[Field, Field]:
        """Limits that hold the truth with probability `level`.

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

        Their errors are correlated between cells, so the spread of a regional mean over the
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

    def plot(self, signal: int | None = None, *, figure: "Figure | None" = None) -> "Figure":
        """Draw a signal as given and as filled, its error bars and, of a series, one site.

        `signal` counts from 0; by default it is one with more gaps than most. Of several
        variables, the first target is drawn.

        Returns
        -------
        Figure
            `figure`, or a new one of pyplot's.

        Examples
        --------
        >>> result.plot(0).savefig("filled.png")
        """
        from corrkernel._show import panels, pictures

        return panels.compose(pictures.of_fill(self._fill, signal), figure)

    def __repr__(self) -> str:
        return repr(self._fill)


def fill_of(result: Reconstruction[ModelT]) -> Fill:
    """The blocks behind a result, for the commands that write and report it."""
    return result._fill  # noqa: SLF001
