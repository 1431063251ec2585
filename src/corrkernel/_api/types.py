"""Names for what the public functions take and give."""

from collections.abc import Hashable, Mapping, Sequence
from datetime import timedelta
from os import PathLike
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

FileName: TypeAlias = str | PathLike[str]
# Values with or without labels, which may be backed by Dask.
Data: TypeAlias = ArrayLike | xr.DataArray | pd.DataFrame | pd.Series
DataOrFiles: TypeAlias = Data | xr.Dataset | FileName | Sequence[FileName]
# A result is of its input's kind, and is backed by Dask if the input is lazy.
Field: TypeAlias = NDArray[np.floating] | xr.DataArray | xr.Dataset | pd.DataFrame | pd.Series
Flags: TypeAlias = NDArray[np.bool_] | xr.DataArray | xr.Dataset | pd.DataFrame | pd.Series
Columns: TypeAlias = pd.DataFrame | Mapping[str, ArrayLike]
# Places that an archive lacks: a row each, or the cells of another object's grid.
NewPlaces: TypeAlias = Columns | xr.DataArray | xr.Dataset
Bounds: TypeAlias = tuple[float | None, float | None]
PerAxis: TypeAlias = int | Sequence[int] | Mapping[str, int]
PerSite: TypeAlias = Data | Mapping[str, float]
Noise: TypeAlias = PerSite | Mapping[str, PerSite] | xr.Dataset
# A name such as "year", a duration such as "6h", or a number of steps.
TimeSpan: TypeAlias = str | float | timedelta | np.timedelta64
SiteIndex: TypeAlias = Hashable | Mapping[str, float | str]
SiteSet: TypeAlias = Data | Mapping[str, ArrayLike | slice]

# Always `Model`. Results take its type as a parameter because its module imports theirs.
ModelT = TypeVar("ModelT")
