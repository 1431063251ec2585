"""Compiled loops and the threads that run them.

Numba's own ``parallel=True`` aborts under Dask's threads and kills forked children. Loops are
therefore serial and release the GIL, and a thread pool spreads them over the cores.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from typing import Any, TypeVar, cast
from weakref import WeakSet

import numba
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the controller looks for it)
from threadpoolctl import ThreadpoolController

from corrkernel._base.progress import track

T = TypeVar("T")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

# Every fast-math flag but those that assume away NaN and infinity.
_FASTMATH = {"reassoc", "contract", "arcp", "nsz"}
_thread = threading.local()


def compiled(function: F) -> F:
    """Compile a loop with Numba, keeping the machine code on disk where that is possible."""
    return _compile(function, _FASTMATH)


def inlined(function: F) -> F:
    """As `compiled`, for a piece of an inner loop, which becomes part of each of its callers."""
    return _compile(function, _FASTMATH, forceinline=True)


def reproducible(function: F) -> F:
    """As `compiled`, but every operation is rounded as written, and so alike on every machine."""
    return _compile(function, False)


def _compile(function: F, fastmath: set[str] | bool, **options: Any) -> F:
    options |= {"nogil": True, "fastmath": fastmath, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no writable cache folder
        return cast(F, numba.njit(**options)(function))


def thread_count() -> int:
    """Threads that a loop may use here: every core, or ``OMP_NUM_THREADS``, or one if nested."""
    if getattr(_thread, "serial", False):
        return 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit() and int(limit) > 0:
        return int(limit)
    return int(numba.config.NUMBA_DEFAULT_NUM_THREADS)


class _BlasLimit:
    """One BLAS thread for as long as any caller, in any thread, is inside."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                with _in_control():
                    self._limit = _controller().limit(limits=1, user_api="blas")
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                with _in_control():
                    self._limit.restore_original_limits()


def _in_control() -> Any:
    """A context that limits no library, and gives up this thread's control of OpenBLAS at its end.

    threadpoolctl 3.8 ignores every thread but the first to set a limit, until that one leaves a
    context. Here one thread may set the limit, and another lift it.
    """
    return _controller().select(user_api=[]).limit()


@cache
def _controller() -> Any:
    return ThreadpoolController()


single_blas = _BlasLimit()


@contextmanager
def serial(when: bool = True) -> Iterator[None]:
    """Keep the work of this thread on one core, as when a scheduler already fills the others."""
    before = getattr(_thread, "serial", False)
    _thread.serial = before or when
    try:
        with single_blas if when else nullcontext():
            yield
    finally:
        _thread.serial = before


def thread_map(function: Callable[[T], R], items: Sequence[T], label: str = "") -> Iterator[R]:
    """Yield ``function(item)`` in order, computed on all cores, reporting progress as `label`."""
    threads = thread_count()
    results = (
        map(function, items) if min(threads, len(items)) < 2 else _pooled(function, items, threads)
    )
    return track(results, label, len(items))


def _pooled(function: Callable[[T], R], items: Sequence[T], threads: int) -> Iterator[R]:
    # A short queue bounds the memory held by results, and lets Ctrl-C through quickly.
    pending = deque[Callable[[], R]]()
    with single_blas, helpers(threads) as start:
        for item in items:
            pending.append(start(partial(function, item)))
            if len(pending) > 2 * threads:
                yield pending.popleft()()
        while pending:
            yield pending.popleft()()


@contextmanager
def helpers(threads: int) -> Iterator[Callable[[Callable[[], Any]], Callable[[], Any]]]:
    """A function that starts a task on one of so many threads, and gives the call that awaits it.

    No task outlives the context, but the threads do. Tuning calls on them hundreds of times a
    second, and the allocator holds on to freed memory for every thread that there is.
    """
    key = threads, os.getpid()  # a forked child has none of its parent's threads
    if getattr(_thread, "pool_key", None) != key:
        _thread.pool = ThreadPoolExecutor(threads, "corrkernel", _stay_serial)
        _thread.pool_key = key
    pool, started = _thread.pool, WeakSet[Future[Any]]()

    def start(task: Callable[[], Any]) -> Callable[[], Any]:
        future: Future[Any] = pool.submit(task)
        started.add(future)
        return future.result

    try:
        yield start
    finally:
        wait([future for future in list(started) if not future.cancel()])


def _stay_serial() -> None:
    _thread.serial = True
