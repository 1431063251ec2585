"""`read`: labelled data from files, as the command line reads them."""

import os
from collections.abc import Sequence
from contextlib import closing
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from corrkernel._api.types import FileName
from corrkernel._archive.times import with_dates
from corrkernel._base.checks import choice
from corrkernel._io.formats import open_source
from corrkernel._io.rules import parse_rule
from corrkernel._io.source import ReadOptions, warn_of_quality

_DATE_ORDERS = "dmy", "mdy", "ymd"


def read(
    path: FileName | Sequence[FileName],
    var: str | Sequence[str] | None = None,
    *,
    helper: str | Sequence[str] = (),
    site: str | None = None,
    time: str | None = None,
    dim: str | int | None = None,
    keep: str | Sequence[str] = (),
    missing: float | str | Sequence[float | str] = (),
    decimal: Literal["point", "comma"] | None = None,
    date_order: Literal["dmy", "mdy", "ymd"] | None = None,
) -> xr.DataArray | xr.Dataset | pd.DataFrame | NDArray[np.floating]:
    """Read signals from files, with NaN for gaps. Each argument is the flag of the same name.

    Parameters
    ----------
    path
        A file, a folder, a glob or a list of them: NetCDF, Zarr, GRIB, GeoTIFF, a wide or long
        table, images, .npy or .npz.
    var
        The variable, array or worksheet, or several variables. A wide table keeps its other
        columns, since they help, unless `helper` names some of them.
    helper
        Further variables or columns, as NAME, or as FILE:NAME for one in another file.
    site, time
        The columns that are the keys of a long table, where they are not plain.
    dim
        The axis of the signals. In a wide table, the column that labels the rows.
    keep
        Rules such as ``"quality_level>=4"`` or ``"QC_Day&3==0"``. Cells that fail one are gaps.
    missing
        Further marks for a gap: numbers or, in a table, words.
    decimal, date_order
        These settle ``1,234`` and ``01/02/2024`` in a table.

    Returns
    -------
    DataArray, Dataset, DataFrame or ndarray
        The values in memory, in physical units. A wide table gives a DataFrame, a long one a
        DataArray (time, station), several variables a Dataset, and an array without labels an
        ndarray.

    Examples
    --------
    >>> from pathlib import Path
    >>> rows = ["date,station,pm25", "2024-01-01,A,8.1", "2024-01-01,B,7.4", "2024-01-02,A,9.0"]
    >>> _ = Path("air.csv").write_text("\\n".join(rows))
    >>> ck.read("air.csv").to_numpy()
    array([[8.1, 7.4],
           [9. , nan]])
    """
    options = ReadOptions(
        var=var,
        helpers=_texts(helper),
        dim=None if dim is None else str(dim),
        missing=_texts(missing),
        decimal=None if decimal is None else choice(decimal, "decimal", ("point", "comma")),
        date_order=None if date_order is None else choice(date_order, "date_order", _DATE_ORDERS),
        site=site,
        time=time,
        keep=[parse_rule(rule) for rule in _texts(keep)],
    )
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    with closing(open_source(paths, options)) as source:
        warn_of_quality(source, options)
        data: xr.DataArray | xr.Dataset | pd.DataFrame | NDArray[np.floating] = source.read()
    return with_dates(data) if isinstance(data, xr.DataArray | xr.Dataset) else data


def _texts(given: object) -> list[str]:
    """One value or several, as they would stand on the command line."""
    return [] if given is None else [str(value) for value in np.ravel(np.array(given, object))]
