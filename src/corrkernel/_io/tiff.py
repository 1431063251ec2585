"""One TIFF file, through rasterio: its bands, their dates, and its place on Earth."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from corrkernel._archive.values import unpack, unpacked_dtype
from corrkernel._base.arrays import Array
from corrkernel._base.limits import MAX_IMAGE_PIXELS, check_count
from corrkernel._io.images import CHANNELS
from corrkernel._io.name_dates import dates_in

TIFF_SUFFIXES = (".tif", ".tiff")
# A rotated grid has no x for a whole column. These coordinates tell where a cut part of it lies.
PIXELS = {"y": "tiff_row", "x": "tiff_column"}
MAPPING = "spatial_ref"  # the name that GDAL and rioxarray give it

# The last of these often says when the file was made, and then is alike in all files.
_DATE_TAGS = (
    "time", "date", "datetime", "acquisition_date", "acquisitiondatetime", "time_coverage_start",
    "rangebeginningdate", "tifftag_datetime",
)  # fmt: skip
_PICTURE_CODECS = (
    None, "LZW", "DEFLATE", "PACKBITS", "JPEG", "YCbCr JPEG", "CCITTFAX3", "CCITTFAX4",
)  # fmt: skip
_ROUNDING = 0.02  # of a pixel: what programs that write the same grid may differ by


class RasterBand(NamedTuple):
    """One band of one file. `number` counts from 1."""

    path: Path
    number: int
    description: str
    tags: dict[str, str]


class Header(NamedTuple):
    """What a file says about itself."""

    bands: list[RasterBand]
    shape: tuple[int, int]
    dtype: str
    crs: Any
    transform: Any
    nodata: float | None
    units: tuple[str | None, ...]
    scaled: bool
    colour: bool


@contextmanager
def opened_tiff(path: Path, mode: str = "r", **profile: Any) -> Iterator[Any]:
    """A rasterio dataset. Only the driver for TIFF may open it, since others follow links."""
    import rasterio

    quiet = warnings.catch_warnings(
        action="ignore", category=rasterio.errors.NotGeoreferencedWarning
    )
    try:
        with quiet, rasterio.open(path.absolute(), mode, driver="GTiff", **profile) as file:
            yield file
    except rasterio.errors.RasterioError as error:
        if mode != "r":
            raise OSError(f"Could not write {path.name} ({error}). Is the disk full?") from error
        raise ValueError(
            f"{path} is empty, truncated, damaged or not an image. Replace it, or move it away."
        ) from error


def is_raster(path: Path) -> bool:
    """Whether a file is a TIFF of measurements, as opposed to a plain picture."""
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return False
    with path.open("rb") as file:
        order = file.read(2)
    if order not in (b"II", b"MM"):
        return False
    with opened_tiff(path) as file:
        placed = file.crs or not file.transform.is_identity
        masks = {flag.name for flag in file.mask_flag_enums[0]}
        coded = masks - {"all_valid"} and "alpha" not in masks
        scaled = any(file.offsets) or set(file.scales) != {1}
        codec = file.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION")
        kinds = [kind.name for kind in file.colorinterp if kind.name != "alpha"]
        if file.dtypes[0] == "uint8":
            picture = len(kinds) == 1 or "undefined" not in kinds
        else:
            picture = file.dtypes in (("uint16",), ("float32",)) and (order == b"II" or not codec)
        bits = file.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", "1")  # Pillow stretches 2 or 4
        picture = picture and (bits == "1" or "palette" in kinds)
        picture = picture and codec in _PICTURE_CODECS and not file.overviews(1)
        return bool(placed or coded or scaled or not picture)


def read_header(path: Path) -> Header:
    """What a file says about itself, without its pixels."""
    with opened_tiff(path) as file:
        check_count(file.width * file.height, MAX_IMAGE_PIXELS, "pixels", path)
        if "complex" in file.dtypes[0]:
            raise ValueError(f"{path} holds complex numbers. Save their magnitude instead.")
        if len(file.subdatasets) > 1:
            raise ValueError(f"{path} holds several pages. Save each as an image of its own.")
        kinds = {n: kind.name for n, kind in enumerate(file.colorinterp, 1) if kind.name != "alpha"}
        named = any(name and name.lower() not in CHANNELS for name in file.descriptions[:3])
        colour = tuple(kinds.values())[:3] == CHANNELS and not named
        if not colour or len(kinds) > 3:  # GDAL calls any fourth band of bytes alpha, unasked
            kinds |= {n: "" for n, name in enumerate(file.descriptions, 1) if name}
        tags = file.tags()
        bands = [
            RasterBand(
                path,
                n,
                file.descriptions[n - 1] or "",
                {k.lower(): v for k, v in (tags | file.tags(n)).items()},
            )
            for n in sorted(kinds)
        ]
        scaled = any(file.offsets) or set(file.scales) != {1}
        return Header(
            bands, file.shape, file.dtypes[0], file.crs, file.transform, file.nodata, file.units,
            scaled, colour and len(bands) == 3,
        )  # fmt: skip


def read_bands(path: Path, numbers: list[int], missing: Sequence[float], is_flag: bool) -> Array:
    """Physical values (band, y, x), with NaN for nodata and under the mask."""
    with opened_tiff(path) as file:
        stored = file.read(numbers)
        values = np.empty(stored.shape, unpacked_dtype(stored.dtype, {}))
        # One nodata serves all the bands of a file, but 0 is a flag's best value.
        nodata = () if file.nodata is None or (is_flag and file.nodata == 0) else file.nodata
        for slot, number in enumerate(numbers):
            attrs = {"_FillValue": nodata}
            if (file.scales[number - 1], file.offsets[number - 1]) != (1, 0):
                attrs |= {
                    "scale_factor": file.scales[number - 1],
                    "add_offset": file.offsets[number - 1],
                }
            values[slot] = unpack(stored[slot], attrs, missing)
        masks = {flag.name for flag in file.mask_flag_enums[0]}
        alpha_is_data = "alpha" in masks and file.descriptions[-1]
        if "per_dataset" in masks and not alpha_is_data:
            values[:, file.read_masks(1) == 0] = np.nan
    return values


def band_times(bands: list[RasterBand]) -> Any:
    """Dates from the bands' descriptions, or else from a tag."""
    times = dates_in([band.description for band in bands])
    for tag in _DATE_TAGS:
        texts = [
            band.tags.get(tag, "").replace(":", "-", 2 * (tag == "tifftag_datetime"))
            for band in bands
        ]
        if times is None and (len(bands) > 1 or tag != "tifftag_datetime"):
            # Files that were made on one day, a few seconds apart, are not dated by that.
            times = dates_in([text[:10] for text in texts] if tag == "tifftag_datetime" else texts)
    return times


def check_same_grid(header: Header, path: Path, first: Header, home: Path) -> None:
    """Refuse a file whose size, CRS or transform differs from the first one's."""

    def described(own: Header) -> str:
        corner, size = (own.transform.c, own.transform.f), own.shape[::-1]
        crs = own.crs.to_string()[:80] if own.crs else "no CRS"
        return "{} x {} pixels of {:g} from ({:g}, {:g}) in {}".format(
            *size, own.transform.a, *corner, crs
        )

    height, width = first.shape
    corners = np.array([(0, 0, 1), (width, 0, 1), (width, height, 1)], float).T
    own, usual = (np.reshape(tuple(each.transform), (3, 3)) for each in (header, first))
    moved = np.linalg.pinv(usual[:2, :2]) @ ((own - usual) @ corners)[:2]
    if header.shape != first.shape or header.crs != first.crs or np.abs(moved).max() > _ROUNDING:
        raise ValueError(
            f"{path} is {described(header)}, but {home} is {described(first)}. Bring the files "
            "onto one grid, as with gdalwarp."
        )


def georeference(header: Header) -> dict[str, Any]:
    """The centres of the cells, and the grid mapping, as the CF conventions have them."""
    transform = header.transform
    if not header.crs and transform.is_identity:
        return {}
    attrs: dict[str, Any] = {"GeoTransform": " ".join(map(repr, transform.to_gdal()))}
    axes = {}
    if header.crs:
        import pyproj

        crs = pyproj.CRS(header.crs.to_wkt())
        with warnings.catch_warnings(action="ignore"):  # about parameters that only the WKT holds
            attrs |= crs.to_cf() | {"crs_wkt": header.crs.to_wkt()}
        axes = {axis.get("axis"): axis for axis in crs.cs_to_cf()}
    coords: dict[str, Any] = {MAPPING: ((), np.int32(0), attrs)}
    if transform.b or transform.d:
        for (dim, name), length in zip(PIXELS.items(), header.shape, strict=True):
            coords[name] = dim, np.arange(length, dtype=np.int32)
    else:
        y, x = (np.arange(length) + 0.5 for length in header.shape)
        coords["y"] = "y", transform.f + transform.e * y, axes.get("Y", {"axis": "Y"})
        coords["x"] = "x", transform.c + transform.a * x, axes.get("X", {"axis": "X"})
    return coords
