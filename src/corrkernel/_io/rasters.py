"""Signals in GeoTIFF, or in any other TIFF of measurements: a stack of bands, or a folder."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._base.arrays import Array
from corrkernel._base.limits import BYTES_PER_CELL, check_memory
from corrkernel._base.progress import track
from corrkernel._base.warning import warn
from corrkernel._io.images import CHANNELS, UNNAMED
from corrkernel._io.name_dates import dates_in
from corrkernel._io.rules import likely_rule, names_quality
from corrkernel._io.source import Facts, ReadOptions, Source, choose_variable, relative_names
from corrkernel._io.tiff import (
    MAPPING,
    RasterBand,
    band_times,
    check_same_grid,
    georeference,
    read_bands,
    read_header,
)

_DEPTHS = {"uint8": "8-bit", "uint16": "16-bit"}


class RasterSource(Source):
    """Rasters on one grid as (time, y, x), or as (image, y, x) if they have no dates.

    The bands of a lone file are its steps, and so are bands that are dated. Otherwise each file is
    a step, and its bands are colours or variables.

    Attributes
    ----------
    layers : for each variable, the bands of each step
    """

    def __init__(
        self,
        paths: Sequence[Path],
        options: ReadOptions,
        root: Path | None = None,
        skipped: int = 0,
    ) -> None:
        self.paths, self.options, self.skipped = list(paths), options, skipped
        self.file_names = dict(zip(paths, relative_names(paths, root), strict=True))
        self.headers = {path: read_header(path) for path in paths}
        self.first = first = self.headers[paths[0]]
        for path, header in self.headers.items():
            check_same_grid(header, path, first, paths[0])
        bands = [band for header in self.headers.values() for band in header.bands]
        stacked = any(len(header.bands) > 1 for header in self.headers.values())
        self.times = band_times(bands) if stacked and not first.colour else None
        if (self.times is None and len(paths) > 1) or first.colour or not stacked:
            self.layers = self._variables()
            self.times = self._file_times()
        else:
            self.layers = {UNNAMED: [[band] for band in bands]}
        if self.times is not None:
            order = np.argsort(self.times) if paths[1:] else np.arange(len(self.times))
            self.times = pd.DatetimeIndex(self.times)[order].as_unit("us")
            self.layers = {name: [steps[i] for i in order] for name, steps in self.layers.items()}
        self.dim = "image" if self.times is None else "time"
        names = list(self.layers)
        self.name = names[0]
        if len(names) > 1 or len(options.variables) > 1:
            data = [name for name in names if not names_quality(name)]
            self.name = choose_variable(paths[0], names, data, options)

    def outline(self) -> xr.DataArray:
        steps = self.layers[self.name]
        shape = (len(steps), *self.first.shape, *([3] if self.first.colour else []))
        dtypes = {header.dtype for header in self.headers.values()}
        dtype = np.result_type(np.float32, *dtypes)
        return self._labelled(np.broadcast_to(np.array(np.nan, dtype), shape))

    def read(self) -> xr.DataArray:
        values = self._values(self.name, self.options.missing_numbers)
        for rule in self.options.keep:
            if rule.name not in self.layers:
                raise ValueError(
                    f"{self.paths[0]} has no band {rule.name!r}, which --keep names. It has "
                    f"{', '.join(self.layers)}."
                )
            flags = values if rule.name == self.name else self._values(rule.name, is_flag=True)
            values[~rule.passes(flags)] = np.nan
        return self._labelled(values)

    def variable(self, name: str) -> xr.DataArray | None:
        return self._labelled(self._values(name)) if name in self.layers else None

    def select(self, name: str) -> "RasterSource":
        other = copy.copy(self)
        other.name = choose_variable(self.paths[0], list(self.layers), [], ReadOptions(name))
        return other

    def quality_rules(self) -> list[str]:
        return [likely_rule(n, {}) for n in self.layers if names_quality(n) and n != self.name]

    def facts(self) -> Facts:
        first, count = self.first, f", {len(self.paths):,} files" if self.paths[1:] else ""
        others = ", ".join(name for name in self.layers if name != self.name)
        return [
            ("Format", f"{'GeoTIFF' if first.crs else 'TIFF'}{count}"),
            ("Variable", self.name),
            ("Other variables", others or "none"),
            ("Packing", f"packed {first.dtype}" if first.scaled else f"none, {first.dtype}"),
            ("Declared", "no nodata" if first.nodata is None else f"nodata = {first.nodata:g}"),
            ("CRS", first.crs.to_proj4() if first.crs else "none"),
            ("Other files", f"{self.skipped:,} skipped"),
        ]

    def _variables(self) -> dict[str, list[list[RasterBand]]]:
        """The layers of files that are one step each."""
        files = [header.bands for header in self.headers.values()]
        if odd := [bands for bands in files if len(bands) != len(files[0])]:
            raise ValueError(
                f"{odd[0][0].path} has {len(odd[0])} bands, but {self.paths[0]} has "
                f"{len(files[0])}. Remove it, or name all bands by their dates."
            )
        if self.first.colour:
            return {UNNAMED: files}
        names = [band.description for band in files[0]]
        alike = all([band.description for band in bands] == names for bands in files)
        if all(names) and len(set(names)) == len(names) > 1:  # they may come in any order
            if odd := [
                bands for bands in files if {band.description for band in bands} != set(names)
            ]:
                raise ValueError(
                    f"{odd[0][0].path} names its bands otherwise than {self.paths[0]}."
                )
            return {n: [[b for b in bands if b.description == n] for bands in files] for n in names}
        if len(names) > 1:
            names = [f"band_{band.number}" for band in files[0]]
        elif not (alike and names[0]) or dates_in(names):
            names = [UNNAMED]
        return {name: [[bands[n]] for bands in files] for n, name in enumerate(names)}

    def _file_times(self) -> Any:
        names = list(self.file_names.values())
        times = dates_in([path.name for path in self.paths]) or dates_in(names)
        times = times or band_times([header.bands[0] for header in self.headers.values()])
        if times is None and (dated := [name for name in names if dates_in([name])]):
            undated = next((name for name in names if name not in dated), None)
            problem = f"{undated} has no date in its name" if undated else "Some files share a date"
            warn(f"{problem}, so the files are read as having no times.")
        return times

    def _values(self, name: str, missing: Sequence[float] = (), is_flag: bool = False) -> Array:
        outline = self.outline()
        check_memory(outline.size * BYTES_PER_CELL, self.paths[0])
        values = np.empty(outline.shape, outline.dtype)
        slots: dict[Path, list[int]] = {}
        for slot, bands in enumerate(self.layers[name]):
            slots.setdefault(bands[0].path, []).append(slot)
        for path in track(slots, "Reading files" if self.paths[1:] else "", len(slots)):
            numbers = [band.number for slot in slots[path] for band in self.layers[name][slot]]
            found = read_bands(path, numbers, missing, is_flag)
            values[slots[path]] = np.moveaxis(found, 0, -1) if self.first.colour else found
        return values

    def _labelled(self, values: Array) -> xr.DataArray:
        first, dim = self.first, str(self.dim)
        bands = [bands[0] for bands in self.layers[self.name]]
        coords: dict[str, Any] = georeference(first)
        coords["file"] = dim, [self.file_names[band.path] for band in bands]
        coords["band_name"] = dim, [band.description for band in bands]
        if self.times is not None:
            coords["time"] = self.times
        elif len(bands) == len(self.paths):
            coords["image"] = coords["file"]
        if first.colour:
            coords["channel"] = list(CHANNELS)
        attrs = {
            "grid_mapping": MAPPING if first.crs else None,
            "units": self.headers[bands[0].path].units[bands[0].number - 1] or None,
            "tiff_nodata": first.nodata,
            "depth": None if first.scaled else _DEPTHS.get(first.dtype),
        }
        attrs = {key: value for key, value in attrs.items() if value is not None}
        return xr.DataArray(
            values, coords, (dim, "y", "x", "channel")[: values.ndim], self.name, attrs
        )
