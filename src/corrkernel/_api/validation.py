"""How well a model did on data that it had not seen."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from corrkernel._learn.series import UNCORRECTED
from corrkernel._learn.trials import OWN_GAPS
from corrkernel._solve.fitted import GapScore


class Validation:
    """Held-out error and coverage, beside simple baselines on the same cells.

    The single figures are for the archive's own kind of gap or, if it is complete, for a mix of
    densities and shapes. Print the object for the whole table.

    Attributes
    ----------
    rmse, mae : float
        Errors in the data's units.
    coverage : float
        The share of held-out cells inside their 95% intervals.
    baselines : dict
        RMSE of the mean, of inverse-distance interpolation of the anomaly, of gappy POD at its
        best rank and, where there are times, of linear interpolation in time.

    Examples
    --------
    >>> archive = np.random.default_rng(0).normal(size=(30, 8)).cumsum(axis=1)
    >>> validation = ck.fit(archive).validation
    >>> validation.rmse < validation.baselines["mean"]
    True
    """

    def __init__(self, rows: Sequence[GapScore]) -> None:
        self._rows = list(rows)
        own = [row for row in rows if row.regime == OWN_GAPS]
        main = own[-1:] or [row for row in rows if not row.in_time]

        def pooled(values: list[float], power: int = 1) -> float:
            return float(np.mean(np.power(values, power)) ** (1 / power)) if values else np.nan

        self.rmse = pooled([row.rmse for row in main], 2)
        self.mae = pooled([row.mae for row in main])
        self.coverage = pooled([row.coverage for row in main])
        self.baselines = {
            name: pooled([row.baselines[name] for row in main], 2)
            for name in (main[0].baselines if main else ())
            if name != UNCORRECTED
        }

    @property
    def table(self) -> pd.DataFrame:
        """A row for each kind of gap: cells, rmse, mae, coverage, and each baseline's RMSE."""
        rows = {
            row.regime + (", using time" if row.in_time else ""): {
                "cells": row.cells,
                "rmse": row.rmse,
                "mae": row.mae,
                "coverage": row.coverage,
                **row.baselines,
            }
            for row in self._rows
        }
        return pd.DataFrame.from_dict(rows, orient="index")

    def __str__(self) -> str:
        if not self._rows:
            return "The archive is too small to hold anything out: the error bars are untested."
        table = self.table.drop(columns=["cells", "mae"]).rename(columns={"rmse": "corrkernel"})
        table["95% coverage"] = table.pop("coverage").map("{:.1%}".format)
        text = table.to_string(float_format="{:.4g}".format, na_rep="-")
        return f"Held-out RMSE, and coverage of the intervals\n{text}"

    def __repr__(self) -> str:
        others = ", ".join(f"{name} {rmse:.4g}" for name, rmse in self.baselines.items())
        return f"<Validation: RMSE {self.rmse:.4g} ({others}), 95% coverage {self.coverage:.1%}>"
