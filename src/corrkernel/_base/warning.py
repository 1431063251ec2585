"""Warn at the user's own line of code, however deep in the library the cause was found."""

import inspect
import warnings

_PACKAGE = __name__.partition(".")[0]


def warn(message: str) -> None:
    """Issue a `UserWarning` at the outermost call into the package."""
    level, outermost, frame = 1, 1, inspect.currentframe()
    while frame:
        if frame.f_globals.get("__name__", "").partition(".")[0] == _PACKAGE:
            outermost = level
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=outermost + 1)
