"""Tables of text, for the report and for notebooks."""

from typing import NamedTuple

import numpy as np
import pandas as pd

_MOST_ROWS = 50


class ReportTable(NamedTuple):
    """Cells of text."""

    caption: str
    header: list[str]
    rows: list[list[str]]

    @classmethod
    def of(cls, caption: str, frame: pd.DataFrame) -> "ReportTable":
        if len(frame) > _MOST_ROWS:
            caption += f" (the first {_MOST_ROWS} of {len(frame):,})"
        rows = frame.head(_MOST_ROWS).astype(object).to_numpy().tolist()
        return cls(caption, list(map(str, frame.columns)), [list(map(_cell, row)) for row in rows])


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "–" if np.isnan(value) else f"{value:.4g}" if abs(value) < 100 else f"{value:.6g}"
    return str(value)
