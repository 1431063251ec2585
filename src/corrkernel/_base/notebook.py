"""A progress bar in Jupyter, which shows while a cell works for long."""

import functools
import html
import sys
import threading
import time
from typing import Any

_PATIENCE = 1.0  # seconds of work before the bar appears
_REFRESH = 0.2  # seconds between its updates


class NotebookBar:
    """One line of output under the running cell, for whichever stage reported last."""

    def __init__(self, shell: Any) -> None:
        self._handle: Any = None
        self._began: float | None = None
        self._due = 0.0
        shell.events.register("post_run_cell", self._clear)

    def __call__(self, label: str, done: int, total: int) -> None:
        now = time.monotonic()
        if self._began is None:
            self._began, self._due = now, now + _PATIENCE
        if now < self._due:
            return
        self._due, text = now + _REFRESH, f"{label} ({now - self._began:.0f} s)"
        bar = f'<progress value="{done}" max="{max(total, 1)}"></progress> {html.escape(text)}'
        content = {"text/plain": f"{text}: {done} of {total}", "text/html": bar}
        if self._handle is None:
            self._handle = sys.modules["IPython"].display.display(
                content, raw=True, display_id=True
            )
        else:
            self._handle.update(content, raw=True)

    def _clear(self, _: object) -> None:
        if self._handle is not None:
            self._handle.update({"text/plain": "", "text/html": ""}, raw=True)
        self._handle = self._began = None


def notebook_bar() -> NotebookBar | None:
    """The bar, if this is the thread in which a Jupyter kernel runs its cells."""
    if "IPython" not in sys.modules or threading.current_thread() is not threading.main_thread():
        return None
    shell = sys.modules["IPython"].get_ipython()
    return _bar_of(shell) if hasattr(shell, "kernel") else None


_bar_of = functools.cache(NotebookBar)
