"""From filled blocks to labelled fields: at once for one block in memory, and else through Dask."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from corrkernel._archive.catalogue import Container
from corrkernel._archive.layout import Layout
from corrkernel._base.arrays import Array, Floats
from corrkernel._base.checks import position
from corrkernel._run.blocks import inside_task, shared
from corrkernel._run.bundle import Target
from corrkernel._run.fill import FilledBlock, FillJob, warn_of_misfits
from corrkernel._run.parts import ModelParts

Getter = Callable[[FilledBlock], Array]  # a method of the block, which gives one of its matrices


@dataclass(frozen=True, eq=False)
class SolvedFill:
    """The result for signals in memory, which are one block."""

    model: ModelParts
    targets: tuple[Target, ...]
    container: Container
    block: FilledBlock

    @property
    def layout(self) -> Layout:
        """That of the first target."""
        return self.targets[0].layout

    def matrix(self, get: Getter) -> Array:
        """One of the block's matrices, with the signals in the input's order."""
        values, rows = get(self.block), self.block.rows
        return values if (np.diff(rows) > 0).all() else values[..., rows.argsort(), :]

    def field(self, get: Getter, suffix: str = "") -> Any:
        """The same, labelled like the input. `suffix` is appended to its name."""
        matrix = self.matrix(get)
        return self.container.join(
            {name: layout.restore(matrix[:, own], suffix) for name, layout, own in self.targets}
        )

    def sample(self, count: int, rng: np.random.Generator) -> Any:
        draws = self.matrix(lambda block: block.sample(count, rng))
        return self.container.join(
            {name: layout.restore_samples(draws[..., own]) for name, layout, own in self.targets}
        )

    def excerpt(self, signal: int | None) -> tuple["SolvedFill", int | None]:
        """For pictures: a part in memory that holds `signal`, and its place there."""
        return self, None if signal is None else position(signal, "signal", self.layout.n_signals)

    def __repr__(self) -> str:
        count, gaps = self.layout.n_signals, self.block.filled().sum()
        cells = count * sum(self.model.inside[target.columns].sum() for target in self.targets)
        return (
            f"<Reconstruction of {count:,} signal{'s' * (count != 1)}: "
            f"{gaps:,} cells filled ({gaps / max(1, cells):.0%} of the domain)>"
        )


class LazyFill:
    """The result for lazy signals: Dask arrays that share one solve for each block."""

    def __init__(self, job: FillJob) -> None:
        self.job, self.model, self.layout = job, job.model, job.signals.layout
        self.targets, self.container = job.signals.targets, job.signals.container

    def field(self, get: Getter, suffix: str = "") -> Any:
        fields = {}
        for number, (name, layout, _) in enumerate(self.targets):
            dtype = bool if get in (FilledBlock.filled, FilledBlock.suspect) else layout.dtype
            fields[name] = layout.attach(self._assembled(get, self._solved, number, dtype), suffix)
        return self.container.join(fields)

    def sample(self, count: int, rng: np.random.Generator) -> Any:
        draw = partial(_draw, count, int(rng.integers(2**63)))
        # The variables are drawn together, so that their errors are correlated too.
        draws = self._per_block(draw, self._padded, [(1,) * len(self.job.spans)], 0, object)
        fields = {}
        for number, (name, layout, _) in enumerate(self.targets):
            values = self._assembled(None, draws, number, layout.dtype, (count,))
            fields[name] = layout.labels.attach(values, "sample")
        return self.container.join(fields)

    def excerpt(self, signal: int | None) -> tuple[SolvedFill, int | None]:
        """The block that holds `signal`, or the middle one, and the signal's place there."""
        job, number, place = self.job, len(self.job.spans) // 2, None
        if signal is not None:
            step = job.signals.order.argsort()[position(signal, "signal", self.layout.n_signals)]
            number, place = divmod(int(step), len(job.spans[0]))
        block = job.solve(number)
        renumbered = replace(block, rows=np.arange(len(block.rows)))
        targets = tuple(t._replace(layout=t.layout.part(block.rows)) for t in self.targets)
        return SolvedFill(self.model, targets, self.container, renumbered), place

    def __repr__(self) -> str:
        count, blocks = self.layout.n_signals, len(self.job.spans)
        return (
            f"<Lazy Reconstruction of {count:,} signal{'s' * (count != 1)} in "
            f"{blocks:,} block{'s' * (blocks != 1)}>"
        )

    @cached_property
    def _shared(self) -> Any:
        return shared(self.job)

    @cached_property
    def _padded(self) -> Any:
        job, signals = self.job, self.job.signals
        return signals.matrix([signals.order[job.padded(n)] for n in range(len(job.spans))])

    @cached_property
    def _solved(self) -> Any:
        """One task for each block, on which all the fields depend. Its chunks are not arrays."""
        return self._per_block(_solve, self._padded, [(1,) * len(self.job.spans)], 0, object)

    def _assembled(
        self, get: Getter | None, given: Any, number: int, dtype: Any, lead: tuple[int, ...] = ()
    ) -> Any:
        """A target's part of the blocks, as one array in the input's order of axes and signals."""
        layout, order = self.targets[number].layout, self.job.signals.order
        task = partial(_get, get, number)
        chunks: list[tuple[int, ...]] = [(length,) for length in (*lead, *layout.labels.shape)]
        if layout.signal_axis is None:
            return self._per_block(task, given, chunks, 0, dtype)
        axis = len(lead) + layout.signal_axis
        chunks[axis] = tuple(map(len, self.job.spans))
        values = self._per_block(task, given, chunks, axis, dtype)
        if (np.diff(order) == 1).all():
            return values
        return values[(*[slice(None)] * axis, order.argsort())].rechunk(tuple(chunks))

    def _per_block(
        self, task: Callable[..., Any], given: Any, chunks: list[Any], axis: int, dtype: Any
    ) -> Any:
        """The array whose n-th chunk along `axis` is ``task(job, n, n-th chunk of given)``."""
        import dask.array as da
        from dask.highlevelgraph import HighLevelGraph

        name = f"{getattr(task, 'func', task).__name__.strip('_')}-{uuid.uuid4().hex}"
        layer = {}
        for block in range(len(self.job.spans)):
            key = (name, *(block * (other == axis) for other in range(len(chunks))))
            layer[key] = task, self._shared.key, block, (given.name, block, *[0] * (given.ndim - 1))
        graph = HighLevelGraph.from_collections(name, layer, [self._shared, given])  # type: ignore[arg-type]
        return da.Array(graph, name, tuple(chunks), dtype)


Fill = SolvedFill | LazyFill


def run(job: FillJob) -> Fill:
    """Solve the one block of signals in memory now, or leave the blocks of lazy ones to Dask."""
    if job.signals.lazy:
        return LazyFill(job)
    block = job.solve(0)
    warn_of_misfits(block.estimates.misfit_ratio, block.rows)
    return SolvedFill(job.model, job.signals.targets, job.signals.container, block)


def _solve(job: FillJob, number: int, values: Floats) -> FilledBlock:
    with inside_task(len(job.spans) == 1):
        block = job.solve(number, values)
    warn_of_misfits(block.estimates.misfit_ratio, block.rows)
    # The function that draws errors holds the whole model, which must not travel between workers.
    return replace(block, estimates=block.estimates._replace(errors=None))  # type: ignore[arg-type]


def _get(get: Getter | None, number: int, job: FillJob, _: int, block: Any) -> Array:
    """One target's part of a block's matrix. Without `get`, the block is the matrix itself."""
    target = job.signals.targets[number]
    return target.layout.from_matrix((get(block) if get else block)[..., target.columns])


def _draw(count: int, entropy: int, job: FillJob, number: int, values: Floats) -> Array:
    with inside_task(len(job.spans) == 1):
        return job.solve(number, values).sample(count, np.random.default_rng([entropy, number]))
