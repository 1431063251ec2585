"""The held-out scores of regions, as scores of their whole domain."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from corrkernel._learn.distances import octaves
from corrkernel._solve.fitted import Band, Forecast, GapScore

T = TypeVar("T")


def pooled_scores(scores: Iterable[GapScore]) -> list[GapScore]:
    """One score for each kind of gap and each variable, over the cells of all regions."""
    pooled = []
    # The last score of a kind is the one that a model is known by, so those in time stay last.
    ordered = sorted(scores, key=lambda score: score.in_time)
    for rows in _grouped(ordered, lambda score: (score.regime, score.in_time, score.variable)):
        shared = [name for name in rows[0].baselines if all(name in r.baselines for r in rows)]
        baselines = {name: _mean(rows, [r.baselines[name] for r in rows], 2) for name in shared}
        pooled.append(
            rows[0]._replace(
                cells=sum(row.cells for row in rows),
                rmse=_mean(rows, [row.rmse for row in rows], 2),
                mae=_mean(rows, [row.mae for row in rows]),
                coverage=_mean(rows, [row.coverage for row in rows]),
                baselines=baselines,
                by_distance=pooled_bands(band for row in rows for band in row.by_distance),
            )
        )
    return pooled


def pooled_forecasts(forecasts: Iterable[Forecast]) -> tuple[Forecast, ...]:
    """One forecast for each variable. Each region must count only its own share of the gaps."""
    return tuple(
        Forecast(
            rows[0].variable,
            sum(row.cells for row in rows),
            _mean(rows, [row.rmse for row in rows], 2),
            _mean(rows, [row.untried for row in rows]),
        )
        for rows in _grouped(forecasts, lambda forecast: forecast.variable)
    )


def pooled_bands(bands: Iterable[Band]) -> tuple[Band, ...]:
    """One band for each direction and octave of distance."""
    ordered = sorted(bands, key=lambda band: (band.direction, band.distance))
    return tuple(
        Band(
            rows[0].direction,
            _mean(rows, [row.distance for row in rows]),
            sum(row.cells for row in rows),
            _mean(rows, [row.coverage for row in rows]),
            _mean(rows, [row.rmse for row in rows], 2),
        )
        for rows in _grouped(ordered, lambda b: (b.direction, int(octaves(np.array(b.distance)))))
    )


def _grouped(rows: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return list(groups.values())


def _mean(rows: Sequence[Any], values: Sequence[float], power: int = 1) -> float:
    """The mean of some `power` of a value of each row, by the rows' cells."""
    weights = [max(1, row.cells) for row in rows]
    return float(np.average(np.power(values, power), weights=weights) ** (1 / power))
