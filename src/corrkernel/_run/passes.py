"""One pass over the blocks of a result, for work that keeps only a little of each."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._run.blocks import deliver, inside_task
from corrkernel._run.fill import FilledBlock, FillJob, warn_of_misfits
from corrkernel._run.results import Fill, SolvedFill

T = TypeVar("T")


def each_block(
    fill: Fill, work: Callable[[FilledBlock], T], sink: Callable[[Ints, T], None], label: str
) -> None:
    """Pass the rows of each block and ``work(block)`` to `sink`, in any order and on any thread.

    A lazy result is solved anew, a few blocks at a time. `work` may be sent to a worker.
    """
    if isinstance(fill, SolvedFill):
        sink(fill.block.rows, work(fill.block))
        return
    job, misfit_ratio = fill.job, np.zeros(fill.layout.n_signals)

    def receive(done: tuple[Ints, Floats, T]) -> None:
        rows, ratio, result = done
        misfit_ratio[rows] = ratio
        sink(rows, result)

    cells = (len(job.spans[0]) + 2 * job.halo) * len(job.model.inside)
    deliver(partial(_worked, work), job, len(job.spans), receive, label, cells, job.by_region)
    warn_of_misfits(misfit_ratio, np.arange(len(misfit_ratio)))


def _worked(work: Callable[[FilledBlock], T], job: FillJob, number: int) -> tuple[Ints, Floats, T]:
    with inside_task(job.by_region or len(job.spans) == 1):
        block = job.solve(number)
        return block.rows, block.estimates.misfit_ratio, work(block)


def unwritten(shape: tuple[int, ...], **storage: Any) -> Any:
    """A lazy array that stands for values which a pass will write."""
    import dask.array

    return dask.array.empty(shape, **storage)
