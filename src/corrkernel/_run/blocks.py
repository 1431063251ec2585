"""Cut signals into blocks, and run them on Dask: on its threads, or on the active client."""

import sys
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from corrkernel._base import limits
from corrkernel._base.parallel import serial, thread_count
from corrkernel._base.progress import listening, report

BLOCK_CELLS = 2**19
_FEWEST_STEPS = 4  # in a block that is read with the steps around it, which cost time too


def spans(count: int, sites: int, halo: int = 0) -> list[range]:
    """Blocks of consecutive signals. They depend on the data alone, and so do the results."""
    length = max(1, BLOCK_CELLS // sites, _FEWEST_STEPS if halo else 1, halo)
    return [range(at, min(at + length, count)) for at in range(0, count, length)]


@contextmanager
def inside_task(alone: bool) -> Iterator[None]:
    """Stay quiet, and on one core unless this block is `alone`: Dask fills the others."""
    with listening(lambda *_: None), serial(when=not alone):
        yield


def active_client() -> Any:
    """The dask.distributed client that computes by default, if there is one."""
    if "distributed" not in sys.modules:
        return None
    from dask.base import get_scheduler

    client = getattr(get_scheduler(), "__self__", None)
    return client if hasattr(client, "scheduler_info") else None


def on_worker() -> bool:
    """Whether this runs in a task of a dask.distributed worker."""
    try:
        return "distributed" in sys.modules and bool(sys.modules["distributed"].get_worker())
    except ValueError:
        return False


def threads_for(cells: int) -> int:
    """How many threads there are cores and memory for, if each works on so many `cells`."""
    return max(1, min(thread_count(), limits.memory() // (2 * cells * limits.BYTES_PER_CELL)))


def compute(label: str, block_cells: int, *collections: Any) -> tuple[Any, ...]:
    """``dask.compute`` with progress, on no more threads than there is memory for."""
    if all(isinstance(collection, np.ndarray) for collection in collections):
        return collections
    from dask import base, config
    from dask.callbacks import Callback

    def advance(key: Any, result: Any, graph: Any, state: dict[str, Any], worker: Any) -> None:
        done = len(state["finished"])
        report(label, done, done + sum(len(state[s]) for s in ("ready", "waiting", "running")))

    report(label, 0, 1)
    if active_client():
        with large_graphs():
            results = base.compute(*collections)
    else:
        threads = config.get("num_workers", None) or threads_for(block_cells)
        with Callback(posttask=advance):
            results = base.compute(*collections, num_workers=threads)
    report(label, 1, 1)
    return tuple(results)


def compute_anywhere(array: Any) -> Any:
    """Compute without waiting for a thread of the pool or the worker that this may be on."""
    if distributed := sys.modules.get("distributed"):
        if on_worker():
            with distributed.worker_client() as client:
                return client.compute(array).result()
        if distributed.futures_of(array):
            return array.compute()
    return array.compute(scheduler="synchronous")


def map_chunks(work: Callable[[Any], Any], matrix: Any, label: str) -> list[Any]:
    """``work(chunk)`` for each chunk of rows of a Dask matrix. One in memory is one chunk."""
    if isinstance(matrix, np.ndarray):
        return [work(matrix)]
    import dask

    task, remote = dask.delayed(_as_task), shared(work)  # type: ignore[attr-defined]
    chunks = matrix.to_delayed().ravel()
    tasks = [task(remote, chunk, len(chunks) == 1) for chunk in chunks]
    return list(compute(label, np.prod(matrix.chunksize), *tasks))


def _as_task(work: Callable[[Any], Any], chunk: Any, alone: bool) -> Any:
    with inside_task(alone):
        return work(chunk)


def shared(value: Any) -> Any:
    """`value` as one node of a graph, so that it travels once and Dask does not look inside."""
    import dask

    # Dask would take a dataclass apart, and hash every byte of a model for its name.
    return dask.delayed(partial(_same, value), name=f"shared-{uuid.uuid4().hex}")()  # type: ignore[attr-defined]


def _same(value: Any) -> Any:
    return value


def deliver(
    work: Callable[[Any, int], Any],
    job: Any,
    count: int,
    sink: Callable[[Any], None],
    label: str,
    block_cells: int,
) -> None:
    """Pass ``work(job, n)`` for each n below `count` to `sink`, here, holding few at a time."""
    import dask

    if not (client := active_client()):
        task = dask.delayed(lambda number: sink(work(job, number)))  # type: ignore[attr-defined]
        with dask.config.set(scheduler="threads"):
            compute(label, block_cells, *map(task, range(count)))
        return
    from distributed import as_completed

    # Unlike scattered data, the result of a task outlives the death of the workers that hold it.
    with large_graphs():
        remote = client.compute(shared(job))
    numbers, running = iter(range(count)), as_completed()
    report(label, 0, count)
    for done in range(count):
        ahead = 2 * max(1, sum(client.nthreads().values())) - running.count()
        for number in islice(numbers, max(0, ahead)):
            running.add(client.submit(work, remote, number, priority=-number))
        sink(next(running).result())
        report(label, done + 1, count)


@contextmanager
def large_graphs() -> Iterator[None]:
    """The model travels in the graph on purpose, and once."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield
