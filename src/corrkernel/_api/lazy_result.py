"""The result of filling lazy signals: Dask arrays that share one solve for each block."""

import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter, methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np

from corrkernel._api.lazy_job import Job, detached, noise_reader
from corrkernel._api.reconstruction import METHODS, Reconstruction, warn_if_strange
from corrkernel._archive.layout import signal_layout
from corrkernel._base.arrays import Array, Floats, Ints
from corrkernel._base.checks import choice, number, position, whole
from corrkernel._run.blocks import inside_task
from corrkernel._run.signals import LazySignals, lazy_signals, shared

if TYPE_CHECKING:
    from corrkernel._api.model import Model


class LazyReconstruction(Reconstruction):
    """A `Reconstruction` whose fields are backed by Dask. Nothing is read until they are computed.

    Compute fields together, as one Dataset or one ``dask.compute``, and each block is solved once.
    """

    _job: Job

    def __init__(self, job: Job) -> None:
        vars(self).update(model=job.model, _job=job)

    @cached_property
    def mean(self) -> Any:
        """The best estimate. Under a transform it is the back-transformed centre: the median."""
        return self._field(attrgetter("mean"), "")

    @cached_property
    def std(self) -> Any:
        """The calibrated standard deviation. At a cell kept as observed it is the given noise."""
        return self._field(attrgetter("std"), "_std")

    @cached_property
    def filled(self) -> Any:
        """True where the value is an estimate of a cell that was missing."""
        return self._field(attrgetter("filled"), "_filled")

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """Lower and upper limits that hold the truth with probability `level`."""
        if not 0 < number(level, "level") < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
        lower, upper = (partial(_end, methodcaller("interval", level), end) for end in (0, 1))
        return self._field(lower, "_lower"), self._field(upper, "_upper")

    def sample(self, n: int = 1, seed: int | np.random.Generator | None = 0) -> Any:
        """`n` plausible versions of the signals, along a new first axis.

        Their errors are correlated between cells, and between the steps of one block.
        """
        entropy = int(np.random.default_rng(seed).integers(2**63))
        draw = partial(_draw, whole(n, "n", least=1), entropy)
        layout = self._job.signals.layout
        values = self._assembled(draw, self._padded, layout.dtype, (n,))
        return layout.labels.attach(values, "sample")

    def __repr__(self) -> str:
        job = self._job
        return (
            f"<Lazy Reconstruction of {len(job.order):,} signal{'s' * (len(job.order) != 1)} in "
            f"{len(job.spans):,} block{'s' * (len(job.spans) != 1)}>"
        )

    def _excerpt(self, signal: int | None = None) -> tuple[Reconstruction, int | None]:
        """For pictures: the block that holds `signal`, or the middle one, and its place there."""
        job = self._job
        if signal is None:
            return job.fill(len(job.spans) // 2), None
        signal = position(signal, "signal", len(job.order))
        block, place = divmod(int(np.flatnonzero(job.order == signal)[0]), len(job.spans[0]))
        return job.fill(block), place

    @cached_property
    def _shared(self) -> Any:
        return shared(self._job)

    @cached_property
    def _padded(self) -> Any:
        job = self._job
        return job.signals.matrix([job.order[job.padded(n)] for n in range(len(job.spans))])

    @cached_property
    def _solved(self) -> Any:
        """One task for each block, on which all the fields depend. Its chunks are not arrays."""
        return self._per_block(_solve, self._padded, [(1,) * len(self._job.spans)], 0, object)

    def _field(self, get: Callable[[Reconstruction], Any], suffix: str) -> Any:
        layout = self._job.signals.layout
        dtype = bool if suffix == "_filled" else layout.dtype
        return layout.attach(self._assembled(partial(_get, get), self._solved, dtype), suffix)

    def _assembled(
        self, task: Callable[..., Array], given: Any, dtype: Any, lead: tuple[int, ...] = ()
    ) -> Any:
        """The blocks that `task` makes, as one array in the input's order of axes and signals."""
        job, layout = self._job, self._job.signals.layout
        chunks: list[tuple[int, ...]] = [(length,) for length in (*lead, *layout.labels.shape)]
        if layout.signal_axis is None:
            return self._per_block(task, given, chunks, 0, dtype)
        axis = len(lead) + layout.signal_axis
        chunks[axis] = tuple(map(len, job.spans))
        values = self._per_block(task, given, chunks, axis, dtype)
        if (np.diff(job.order) == 1).all():
            return values
        return values[(*[slice(None)] * axis, job.order.argsort())].rechunk(tuple(chunks))

    def _per_block(
        self, task: Callable[..., Any], given: Any, chunks: list[Any], axis: int, dtype: Any
    ) -> Any:
        """The array whose n-th chunk along `axis` is ``task(job, n, n-th chunk of given)``."""
        import dask.array as da
        from dask.highlevelgraph import HighLevelGraph

        name = f"{getattr(task, 'func', task).__name__.strip('_')}-{uuid.uuid4().hex}"
        layer = {}
        for block in range(len(self._job.spans)):
            key = (name, *(block * (other == axis) for other in range(len(chunks))))
            layer[key] = task, self._shared.key, block, (given.name, block, *[0] * (given.ndim - 1))
        graph = HighLevelGraph.from_collections(name, layer, [self._shared, given])  # type: ignore[arg-type]
        return da.Array(graph, name, tuple(chunks), dtype)


def reconstruct_lazily(
    model: "Model",
    signals: Any,
    method: str,
    noise: Any,
    denoise: bool,
    causal: bool,
    dim: str | int | None,
    times: Any,
) -> LazyReconstruction:
    """`Model.reconstruct`, for what `is_lazy` accepts."""
    method = choice(method, "method", METHODS)
    lazy = on_grid(model, signals, dim, times)
    return LazyReconstruction(Job(model, lazy, method, noise_reader(noise, lazy), denoise, causal))


def on_grid(model: "Model", signals: Any, dim: str | int | None, times: Any = None) -> LazySignals:
    """Lazy signals, matched to a model's grid."""
    grid = model._grid
    return lazy_signals(
        signals, lambda data, axis: signal_layout(data, grid, axis, times), dim, "input", grid.name
    )


def _solve(job: Job, block: int, values: Floats) -> Reconstruction:
    with inside_task(len(job.spans) == 1):
        result = job.fill(block, values)
    rows: Ints = job.order[job.spans[block]]
    warn_if_strange(result._filled.strangeness, rows)
    return detached(result)


def _get(get: Callable[[Reconstruction], Any], job: Job, _: int, result: Reconstruction) -> Array:
    return np.asarray(get(replace(result, model=job.model)))


def _end(interval: Callable[[Reconstruction], Any], end: int, result: Reconstruction) -> Any:
    return interval(result)[end]


def _draw(count: int, entropy: int, job: Job, block: int, values: Floats) -> Array:
    with inside_task(len(job.spans) == 1):
        rng = np.random.default_rng([entropy, block])
        return np.asarray(job.fill(block, values).sample(count, rng))
