"""Run the tasks of regions: on the active Dask client, or else on threads.

A task carries all that it needs, and its result comes back here. So workers need no shared disk,
and one that dies loses only what it was working on.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple, cast

from corrkernel._base.parallel import helpers, thread_count
from corrkernel._run import checkpoints
from corrkernel._run.blocks import active_client, inside_task, large_graphs, on_worker, threads_for

RegionTask = Callable[[], bytes]


def spread(
    tasks: Iterable[RegionTask], cells: int, pilot: bool = False
) -> Generator[bytes, None, None]:
    """The results in order. Tasks of about so many `cells` are made only as there is room.

    Off a cluster, a task that would run alone uses every core: a last one that is left over, and
    the first if it is a `pilot`, whose result may make the others needless.
    """
    kept = checkpoints.current.get()
    pending: deque[tuple[Path | None, Callable[[], bytes]]] = deque()

    def finished() -> bytes:
        path, wait = pending.popleft()
        result = wait()
        if kept and path:
            kept.keep(path, result)
        return result

    with _workers(cells) as (submit, room, threads):
        for number, (task, following) in enumerate(pairwise(chain(tasks, [None])), -pilot):
            assert task is not None
            alone = threads and (number < 0 or (following is None and number % threads == 0))
            path = kept.path(task) if kept else None
            if kept and path and (earlier := kept.recall(path)):
                pending.append((None, partial(bytes, earlier)))
            else:
                pending.append((path, _here(task) if alone else submit(task)))
            while len(pending) > (0 if alone else room()):
                yield finished()
        while pending:
            yield finished()


class _Workers(NamedTuple):
    submit: Callable[[RegionTask], RegionTask]  # starts a task, and gives the call that awaits it
    room: Callable[[], int]  # how many tasks may wait
    threads: int  # of this process, and none on a cluster


@contextmanager
def _workers(cells: int) -> Iterator[_Workers]:
    if not on_worker() and (client := active_client()):
        yield _Workers(partial(_submit, client), lambda: 2 * sum(client.nthreads().values()), 0)
    elif (threads := threads_for(cells)) < 2:
        yield _Workers(_here, lambda: 0, 1)
    else:
        with helpers(threads) as start:
            yield _Workers(
                lambda task: start(partial(_run, task)), lambda: 2 * threads - 1, threads
            )


def _here(task: RegionTask) -> RegionTask:
    """The call that runs a task on the thread that awaits it, with all the cores that that has."""
    return partial(_run, task, thread_count() > 1)


def _submit(client: Any, task: RegionTask) -> RegionTask:
    with large_graphs():
        return cast(RegionTask, client.submit(partial(_run, task), pure=False).result)


def _run(task: RegionTask, alone: bool = False) -> bytes:
    with inside_task(alone):
        return task()
