"""One pass over the blocks of a result, for work that keeps only a little of each."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.progress import track
from corrkernel._run.blocks import deliver, inside_task, on_worker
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

    if job.by_region:
        _in_turn(work, job, receive, label)
    else:
        cells = (len(job.spans[0]) + 2 * job.halo) * len(job.model.inside)
        deliver(partial(_worked, work), job, len(job.spans), receive, label, cells)
    warn_of_misfits(misfit_ratio, np.arange(len(misfit_ratio)))


def _in_turn(
    work: Callable[[FilledBlock], T],
    job: FillJob,
    receive: Callable[[tuple[Ints, Floats, T]], None],
    label: str,
) -> None:
    """Solve here, one by one, blocks that spread their own work.

    One more thread meanwhile passes the last block on and reads the next.
    """
    count = len(job.spans)
    with _side_thread() as start:
        coming, received = start(job.read, 0), start(lambda: None)
        for number in track(range(count), label, count):
            values = coming()
            if number + 1 < count:
                coming = start(job.read, number + 1)
            done = _worked(work, job, number, values)
            received()
            received = start(receive, done)
            del done, values  # or they would be held while the next block is solved
        received()


@contextmanager
def _side_thread() -> Iterator[Callable[..., Callable[[], Any]]]:
    """A function that starts a call on one more thread, and gives the call that awaits it.

    On a Dask worker the call waits its turn instead. Only a task's own thread can give up its place
    there to the tasks that read its input.
    """
    if on_worker():
        yield partial
        return
    pool, context = ThreadPoolExecutor(1), copy_context()
    try:
        yield lambda *call: pool.submit(lambda: context.run(*call)).result
    finally:
        pool.shutdown(cancel_futures=True)


def _worked(
    work: Callable[[FilledBlock], T], job: FillJob, number: int, values: Floats | None = None
) -> tuple[Ints, Floats, T]:
    with inside_task(job.by_region or len(job.spans) == 1):
        block = job.solve(number, values)
        return block.rows, block.estimates.misfit_ratio, work(block)


def unwritten(shape: tuple[int, ...], **storage: Any) -> Any:
    """A lazy array that stands for values which a pass will write."""
    import dask.array

    return dask.array.empty(shape, **storage)
