"""Run the tasks of regions: on the active Dask client, or else on threads.

A task carries all that it needs, and its result comes back here. So workers need no shared disk,
and one that dies loses only what it was working on.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

from corrkernel._base.parallel import helpers, thread_count
from corrkernel._run import checkpoints
from corrkernel._run.blocks import active_client, inside_task, large_graphs, on_worker, threads_for

RegionTask = Callable[[], bytes]


def spread(tasks: Iterable[RegionTask], cells: int, alone: bool = False) -> Iterator[bytes]:
    """The results in order. Tasks of about so many `cells` are made only as there is room.

    Off a cluster, a task that is `alone` may use every core.
    """
    kept = checkpoints.current.get()
    pending: deque[tuple[Path | None, Callable[[], bytes]]] = deque()

    def finished() -> bytes:
        path, wait = pending.popleft()
        result = wait()
        if kept and path:
            kept.keep(path, result)
        return result

    with _workers(cells, alone) as (submit, room):
        for task in tasks:
            path = kept.path(task) if kept else None
            if kept and path and (earlier := kept.recall(path)):
                pending.append((None, partial(bytes, earlier)))
            else:
                pending.append((path, submit(task)))
            while len(pending) > room():
                yield finished()
        while pending:
            yield finished()


@contextmanager
def _workers(
    cells: int, alone: bool
) -> Iterator[tuple[Callable[[RegionTask], RegionTask], Callable[[], int]]]:
    """A function that starts a task and gives the call that waits for it; and how many may wait."""
    if not on_worker() and (client := active_client()):
        yield partial(_submit, client), lambda: 2 * sum(client.nthreads().values())
        return
    threads = threads_for(cells)
    if threads < 2 or alone:
        yield lambda task: partial(_run, task, thread_count() > 1), lambda: 0
        return
    with helpers(threads) as start:
        yield lambda task: start(partial(_run, task)), lambda: 2 * threads


def _submit(client: Any, task: RegionTask) -> RegionTask:
    with large_graphs():
        return cast(RegionTask, client.submit(partial(_run, task), pure=False).result)


def _run(task: RegionTask, alone: bool = False) -> bytes:
    with inside_task(alone):
        return task()
