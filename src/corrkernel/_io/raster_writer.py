"""Results as GeoTIFF: one file with a band for each step, or a folder like the input's."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._archive.labels import labels_of
from corrkernel._archive.matching import BEARINGS
from corrkernel._archive.references import grid_mapping, is_map_axis, map_scale
from corrkernel._archive.times import with_dates
from corrkernel._base.progress import track
from corrkernel._io.atomic import atomic_output
from corrkernel._io.images import check_folders, safe_names
from corrkernel._io.provenance import Provenance
from corrkernel._io.source import FLAG_SUFFIXES, Fields, Source, sibling, sibling_folder
from corrkernel._io.tiff import MAPPING, PIXELS, TIFF_SUFFIXES, opened_tiff

_MOST_BANDS = 65_535
_UNEVEN = 0.05  # the share of a cell by which a centre may miss an evenly spaced grid


def wants_raster(path: Path, outline: Any, folder: bool) -> bool:
    """Whether `path`, which may name a `folder`, asks for GeoTIFF, as opposed to pictures."""
    if not isinstance(outline, xr.DataArray):
        return False
    if _is_one_file(path):
        return "band_name" in outline.coords or "depth" not in outline.attrs
    return "band_name" in outline.coords and folder


def _is_one_file(path: Path) -> bool:
    return path.suffix.lower() in TIFF_SUFFIXES


def check_raster_output(path: Path, outline: xr.DataArray, suffixes: Sequence[str]) -> list[Path]:
    """The files or folders that `write_rasters` would write, if it can."""
    steps = _as_steps(outline, path)
    _placement(steps, path)
    if not _is_one_file(path):
        folders = [sibling_folder(path, suffix) for suffix in suffixes]
        check_folders(folders, safe_names(outline["file"].to_numpy()))
        return folders
    if len(steps) > (1 if "channel" in steps.dims else _MOST_BANDS):
        raise ValueError(
            f"{len(steps):,} steps do not fit in the file {path}. Write a folder or .nc."
        )
    return [sibling(path, suffix) for suffix in suffixes]


def write_rasters(
    path: Path, fields: Fields, source: Source | None, provenance: Provenance | None
) -> None:
    """Write each result in physical units, as floats, with the input's place and band names."""
    like, lone = _as_steps(fields[""], path), _is_one_file(path)
    profile = _placement(like, path)
    names = safe_names(like["file"].to_numpy()) if not lone else [""] * len(like)
    descriptions = _descriptions(like, lone)
    tags = provenance.attributes({}) if provenance else {}
    with ExitStack() as drafts:
        for suffix, field in fields.items():
            target = sibling(path, suffix) if lone else sibling_folder(path, suffix)
            draft = drafts.enter_context(atomic_output(target, folder=not lone))
            values = _as_steps(field, path).to_numpy()
            nodata = like.attrs.get("tiff_nodata", np.nan)
            # A result may be the very number that marked the input's gaps, as a std of 0 is.
            if (values == nodata).any() or abs(nodata) > float(np.finfo(values.dtype).max):
                nodata = np.nan
            files = dict.fromkeys(names)
            for name in track(files, f"Writing {target.name}", len(files)):
                steps = [step for step, own in enumerate(names) if own == name]
                bands = np.moveaxis(values[steps[0]], -1, 0) if values.ndim == 4 else values[steps]
                titles = (
                    like["channel"].to_numpy()
                    if values.ndim == 4
                    else [descriptions[s] for s in steps]
                )
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                _write(
                    draft / name,
                    bands,
                    titles,
                    None if suffix in FLAG_SUFFIXES else like.attrs.get("units"),
                    profile | {"nodata": nodata},
                    tags,
                )


def _write(
    path: Path, bands: Any, titles: Any, units: Any, profile: dict[str, Any], tags: dict[str, str]
) -> None:
    count, height, width = bands.shape
    shape = {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    storage = {"compress": "deflate", "interleave": "band", "bigtiff": "if_safer"}
    with opened_tiff(path, "w", **shape, **storage, **profile) as file:
        file.write(np.where(np.isnan(bands), profile["nodata"], bands))
        file.descriptions = [str(title) or None for title in titles]
        file.update_tags(**tags)
        if units:
            file.units = [str(units)] * count
    with opened_tiff(path) as file:  # GDAL only logs a failure to write the last blocks
        file.read(count)


def _as_steps(field: xr.DataArray, path: Path) -> xr.DataArray:
    """The field as (step, y, x), with north up unless it came from a TIFF."""
    if "band_name" in field.coords and {"y", "x"} <= set(field.dims):
        field = field if set(field.dims) - {"y", "x", "channel"} else field.expand_dims("step")
        field = field.transpose(..., "y", "x", "channel", missing_dims="ignore")
        each = {name: field[name] for name in ("band_name", "file") if name in field.coords}
        lone = {name: (field.dims[0], [c.item()]) for name, c in each.items() if not c.ndim}
        return field.assign_coords(lone)
    labels = labels_of(field)
    axes = []
    for which, letter in zip(BEARINGS, "yx", strict=True):
        marked = [
            dim
            for dim in labels.dims
            if dim in labels.coords and is_map_axis(letter, dim, labels.coords[dim].attrs)
        ]
        axes.append(labels.bearing_axis(which) or next(iter(marked), None))
    y, x = axes
    others = [dim for dim in labels.long_dims if dim not in axes]
    if y not in field.coords or x not in field.coords or len(others) > 1:
        raise ValueError(
            f"Only images, or maps with labelled x and y, can be written to {path}. End the name "
            "with .nc, .csv, .xlsx or .npz."
        )
    field = field.squeeze([dim for dim in field.dims if dim not in (*axes, *others)])
    field = field if others else field.expand_dims("step")
    ends = field[y].to_numpy()[[0, -1]]
    return field.transpose(..., y, x).isel({y: slice(None, None, -1 if ends[0] < ends[1] else 1)})


def _placement(steps: xr.DataArray, path: Path) -> dict[str, Any]:
    """The CRS and the transform."""
    import pyproj
    from rasterio.transform import Affine

    if "band_name" in steps.coords:
        attrs = steps[MAPPING].attrs if MAPPING in steps.coords else {}
        if "GeoTransform" not in attrs:
            return {}
        stored = Affine.from_gdal(*map(float, attrs["GeoTransform"].split()))
        if set(PIXELS.values()) <= set(steps.coords):
            cut = _evenly({dim: steps[name] + 0.5 for dim, name in PIXELS.items()}, path)
            # Versions of Affine differ in their operator for this product.
            outer, inner = np.reshape([tuple(stored), tuple(cut)], (2, 3, 3))
            transform = Affine(*(outer @ inner)[:2].ravel())
        else:
            transform = stored if _still_fits(stored, steps) else _transform(steps, path)
        return {"crs": attrs.get("crs_wkt"), "transform": transform}
    transform = _transform(steps, path)
    crs = "EPSG:4326" if labels_of(steps).bearing_axis("lon") else None
    if name := grid_mapping(steps.coords):
        try:
            crs = pyproj.CRS.from_cf(steps[name].attrs).to_wkt()
        except (pyproj.exceptions.CRSError, KeyError) as error:
            raise ValueError(
                f"The grid mapping {name!r} cannot be written to {path}: {error}"
            ) from error
    return {"crs": crs, "transform": transform}


def _still_fits(stored: Any, steps: xr.DataArray) -> bool:
    """Whether the input's transform gives these cells, which the user may have cut or flipped."""
    axes = {"y": (stored.f, stored.e), "x": (stored.c, stored.a)}
    return all(
        np.allclose((steps[dim] - edge) / size, np.arange(steps.sizes[dim]) + 0.5, 0, _UNEVEN)
        for dim, (edge, size) in axes.items()
        if dim in steps.indexes
    )


def _transform(steps: xr.DataArray, path: Path) -> Any:
    """The affine transform that gives the centres of the cells."""
    labels, axes = labels_of(steps), {}
    for dim in steps.dims[1:3]:
        centres = steps[dim].to_numpy().astype(np.float64)
        centres = np.unwrap(centres, period=360) if dim == labels.bearing_axis("lon") else centres
        axes[dim] = centres * map_scale(steps[dim].attrs)
    return _evenly(axes, path)


def _evenly(axes: dict[Any, Any], path: Path) -> Any:
    """The transform for cells with these centres along the vertical and the horizontal axis."""
    from rasterio.transform import Affine

    edges = []
    for dim, given in axes.items():
        centres = np.asarray(given)
        size = (centres[-1] - centres[0]) / max(len(centres) - 1, 1)
        even = centres[0] + size * np.arange(len(centres))
        if not size or np.abs(even - centres).max() > _UNEVEN * abs(size):
            raise ValueError(
                f"{path} needs evenly spaced cells, and those along {dim!r} are not. Write .nc."
            )
        edges.append((size, centres[0] - size / 2))
    (height, top), (width, left) = edges
    return Affine(width, 0, left, 0, height, top)


def _descriptions(steps: xr.DataArray, lone: bool) -> list[str]:
    """The input's names of the bands, or dates where those would not tell the bands apart."""
    names = (
        list(steps["band_name"].to_numpy()) if "band_name" in steps.coords else [""] * len(steps)
    )
    time = labels_of(with_dates(steps)).time_coord(str(steps.dims[0]))
    if time is None or not lone or (all(names) and len(set(names)) == len(names)):
        return names
    times = [str(when)[:19].replace(" ", "T") for when in time.to_numpy()]
    return [when[:10] for when in times] if all(t.endswith("T00:00:00") for t in times) else times
