"""Signals as images: one file, a list, or nested folders."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from PIL import Image, ImageOps

from corrkernel._archive.values import equals_any
from corrkernel._base.arrays import Array
from corrkernel._base.limits import BYTES_PER_CELL, MAX_IMAGE_PIXELS, check_count, check_memory
from corrkernel._base.progress import track
from corrkernel._base.warning import warn
from corrkernel._io.atomic import atomic_output
from corrkernel._io.source import (
    Facts,
    Fields,
    ReadOptions,
    Source,
    kept,
    relative_names,
    sibling,
    sibling_folder,
)

LOSSLESS_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".ppm", ".pnm", ".bmp")
IMAGE_SUFFIXES = (*LOSSLESS_SUFFIXES, ".jpg", ".jpeg", ".pbm", ".gif", ".webp")

# A file's ending does not bind Pillow, some of whose other readers start external programs.
_FORMATS = ("PNG", "JPEG", "TIFF", "PPM", "BMP", "GIF", "WEBP")
UNNAMED = "image_values"
CHANNELS = ("red", "green", "blue")
_DEPTHS: dict[str, Any] = {"8-bit": np.uint8, "16-bit": np.uint16, "32-bit": np.float32}
_ORIENTATION, _BITS_PER_SAMPLE = 274, 258


class ImageSource(Source):
    """Images of one size as (image, y, x), or (image, y, x, channel) if any is in colour.

    Attributes
    ----------
    names : each image's path below the folder that holds them all
    depth : "8-bit", "16-bit" or "32-bit"
    skipped : how many other files lay among them
    """

    dim, name = "image", UNNAMED

    def __init__(
        self,
        paths: Sequence[Path],
        options: ReadOptions,
        root: Path | None = None,
        skipped: int = 0,
    ) -> None:
        self.paths, self.skipped, self.missing = list(paths), skipped, options.missing_numbers
        self.names = relative_names(paths, root)
        headers = [_header(path) for path in paths]
        sizes, depths, colours, whites = zip(*headers, strict=True)
        # The odd one out may be the first, so the others are compared with the most common.
        for found, remedy in ((sizes, "Resize it"), (depths, "Convert it")):
            usual = max(dict.fromkeys(found), key=found.count)
            if odd := [index for index, own in enumerate(found) if own != usual]:
                raise ValueError(
                    f"{paths[odd[0]]} is {_described(found[odd[0]])}, but "
                    f"{paths[found.index(usual)]} is {_described(usual)}. {remedy} or remove it."
                )
        self.depth, self.colour = depths[0], any(colours)
        # One level of white for all, so that writing clips no observed pixel.
        self.maxval = None if None in whites else max(filter(None, whites))
        self.keep = options.keep
        self.shape = (len(paths), *sizes[0][::-1], *([3] if self.colour else []))

    def outline(self) -> xr.DataArray:
        return self._labelled(np.broadcast_to(np.float32(np.nan), self.shape))

    def read(self) -> xr.DataArray:
        check_memory(self.outline().size * BYTES_PER_CELL, self.paths[0].parent)
        values = np.empty(self.shape, np.float32)
        for index, path in enumerate(track(self.paths, "Reading images", len(self.paths))):
            pixels = read_pixels(path)
            values[index] = pixels if self.colour else pixels[..., 0]
        values[equals_any(values, self.missing)] = np.nan
        return self._labelled(kept(values, self, self.keep))

    def facts(self) -> Facts:
        return [
            ("Format", f"images, {self.depth} {'colour' if self.colour else 'grey'}"),
            ("Other files", f"{self.skipped:,} skipped"),
        ]

    def _labelled(self, values: Array) -> xr.DataArray:
        coords = {"image": self.names} | ({"channel": list(CHANNELS)} if self.colour else {})
        dims = ("image", "y", "x", "channel")[: values.ndim]
        attrs = {"depth": self.depth} | ({"maxval": self.maxval} if self.maxval else {})
        return xr.DataArray(values, coords, dims, UNNAMED, attrs)


def read_pixels(path: Path) -> Array:
    """An image as float32 (y, x, 1 or 3), upright, with NaN where it is fully transparent."""
    with _opened(path) as stored:
        stretch = _stretch(stored)
        depth, colour = _depth(stored, path), _is_colour(stored)
        image = ImageOps.exif_transpose(stored)
        if depth != "8-bit":
            pixels = np.array(image, np.float32)[..., None]
            pixels[pixels == image.info.get("transparency", np.nan)] = np.nan
            return pixels if stretch == 1 else np.rint(pixels / stretch)
        with_alpha = np.array(image.convert("RGBA"), np.float32)
    with_alpha[with_alpha[..., 3] == 0] = np.nan
    return np.asarray(np.rint(with_alpha[..., : 3 if colour else 1] / stretch))


def check_image_output(path: Path, outline: Any, suffixes: Sequence[str]) -> list[Path]:
    """The files or folders that `write_images` would write, if it can."""
    if not isinstance(outline, xr.DataArray) or outline.attrs.get("depth") not in _DEPTHS:
        raise ValueError(
            f"Only images can be written to {path}. End the name with .nc, .csv, .xlsx or .npz."
        )
    if "channel" in outline.dims and outline.attrs["depth"] != "8-bit":
        raise ValueError(f"{path} could not hold colours of this depth. Write a .tif or .nc file.")
    if path.suffix.lower() in IMAGE_SUFFIXES:
        if len(outline) > 1:
            raise ValueError(f"{len(outline)} images need a folder, not the file {path}.")
        if _lossless_name(path.name, outline) != path.name:
            better = Path(_lossless_name(path.name, outline)).suffix
            raise ValueError(f"{path} would not keep these pixels exactly. Write a {better} file.")
        return [sibling(path, suffix) for suffix in suffixes]
    folders = [sibling_folder(path, suffix) for suffix in suffixes]
    check_folders(folders, _output_names(outline))
    return folders


def check_folders(folders: Sequence[Path], written: Sequence[str]) -> None:
    """Refuse to replace a folder that holds a file which would not be `written` again."""
    names = {*written}
    for folder in folders:
        for file in folder.rglob("*"):
            name = file.relative_to(folder).as_posix()
            if not file.is_dir() and name not in names and file.name != ".DS_Store":
                raise ValueError(
                    f"The folder {folder} exists and holds {name}, which replacing it would "
                    "lose, even with --force. Choose a new folder."
                )


def safe_names(names: Any) -> list[str]:
    """The names of files to write. They may come from a code file, which must not say where."""
    given = [str(name) for name in names]
    if odd := [name for name in given if Path(name).anchor or ".." in Path(name).parts]:
        raise ValueError(f"The image name {odd[0]!r} points outside the output folder.")
    return given


def white_level(images: xr.DataArray) -> int:
    """The value of a white pixel. Of floats it is one."""
    dtype = np.dtype(_DEPTHS[images.attrs["depth"]])
    return int(images.attrs.get("maxval", 1 if dtype.kind == "f" else np.iinfo(dtype).max))


def write_images(path: Path, fields: Fields, source: Source | None = None) -> None:
    """Write each result as a folder of images, or as one image, at the depth of the input."""
    main, lone = fields[""], path.suffix.lower() in IMAGE_SUFFIXES
    dtype, names = _DEPTHS[main.attrs["depth"]], _output_names(main)
    with ExitStack() as drafts:
        for suffix, field in fields.items():
            target = sibling(path, suffix) if lone else sibling_folder(path, suffix)
            draft = drafts.enter_context(atomic_output(target, folder=not lone))
            images = zip(names, field.to_numpy(), strict=True)
            for name, pixels in track(images, f"Writing {target.name}", len(names)):
                file = draft if lone else draft / name
                file.parent.mkdir(parents=True, exist_ok=True)
                if "maxval" in main.attrs and file.suffix.lower() in (".pgm", ".ppm", ".pnm"):
                    _write_netpbm(file, pixels, int(main.attrs["maxval"]))
                else:
                    _as_image(pixels, dtype, file.suffix.lower()).save(file)


def _write_netpbm(path: Path, pixels: Array, maxval: int) -> None:
    """Pillow can state no other level of white than 255 or 65535."""
    levels = np.clip(np.rint(np.nan_to_num(pixels)), 0, maxval).astype(
        ">u2" if maxval > 255 else "u1"
    )
    header = f"P{5 if pixels.ndim == 2 else 6}\n{pixels.shape[1]} {pixels.shape[0]}\n{maxval}\n"
    path.write_bytes(header.encode() + levels.tobytes())


def _lossless_name(name: str, images: xr.DataArray) -> str:
    """`name`, with another ending if its format would change the pixels."""
    file, depth = Path(name), images.attrs["depth"]
    able = {"32-bit": (".tif", ".tiff"), "16-bit": (".png", ".tif", ".tiff", ".pgm", ".pnm")}
    suffixes = able.get(depth, LOSSLESS_SUFFIXES)
    grey_only = file.suffix.lower() == ".pgm" and "channel" in images.dims
    keeps = file.suffix.lower() in suffixes and not grey_only
    return name if keeps else file.with_suffix(suffixes[0]).as_posix()


def _output_names(images: xr.DataArray) -> list[str]:
    given = safe_names(images["image" if "image" in images.coords else "file"].to_numpy())
    names = [_lossless_name(name, images) for name in given]
    if len(set(names)) < len(names):  # a.jpg beside a.png
        return [o if o == n else o + Path(n).suffix for o, n in zip(given, names, strict=True)]
    return names


def _as_image(pixels: Array, dtype: Any, suffix: str) -> Image.Image:
    if dtype == np.float32:
        return Image.fromarray(pixels.astype(dtype))
    levels = np.clip(np.rint(np.nan_to_num(pixels)), 0, np.iinfo(dtype).max).astype(dtype)
    image = Image.fromarray(levels)
    unknown = np.isnan(pixels) if pixels.ndim == 2 else np.isnan(pixels).any(axis=-1)
    if unknown.any() and dtype == np.uint8 and suffix in (".png", ".tif", ".tiff"):
        image.putalpha(Image.fromarray(np.where(unknown, 0, 255).astype(np.uint8)))
    elif unknown.any():
        warn("Pixels outside the model's domain are written as black.")
    return image


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    quiet = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
    try:
        # Given a name, Pillow maps a TIFF into memory, which scrambles one that is stored turned.
        with quiet, path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
            check_count(image.width * image.height, MAX_IMAGE_PIXELS, "pixels", path)
            yield image
    except Image.DecompressionBombError as error:
        raise ValueError(
            f"{path} is too large: it is past the limit of {MAX_IMAGE_PIXELS:,} pixels."
        ) from error
    except (OSError, SyntaxError, ValueError) as error:
        if str(error).startswith(str(path)):  # one of the messages above
            raise
        raise ValueError(
            f"{path} is empty, truncated, damaged or not an image. Replace it, or move it away."
        ) from error


def _header(path: Path) -> tuple[tuple[int, int], str, bool, int | None]:
    """The upright size, the depth, whether there is colour, and `_maxval`, without the pixels."""
    with _opened(path) as image:
        if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:  # MPO adds a preview
            raise ValueError(f"{path} holds several pages. Save each as an image of its own.")
        depth, colour = _depth(image, path), _is_colour(image)
        # Pillow reports a TIFF's size upright already, and decodes a PNG to look for EXIF.
        tagged = image.format != "TIFF" and "exif" in image.info
        turned = tagged and image.getexif().get(_ORIENTATION, 1) in (5, 6, 7, 8)
        return (image.size[::-1] if turned else image.size), depth, colour, _maxval(image)


def _maxval(image: Any) -> int | None:
    """The level of white that a PGM or PPM file states, unless it is 255 or 65535."""
    coding = image.tile[0].args if image.format == "PPM" and image.tile else None
    stated = coding[-1] if isinstance(coding, tuple) and image.mode != "F" else None
    return stated if isinstance(stated, int) and stated not in (255, 65535) else None


def _stretch(image: Any) -> float:
    """The factor by which Pillow stretches a file's own numbers to the full range."""
    maxval = _maxval(image)
    return 1.0 if maxval is None else (65535 if maxval > 255 else 255) / maxval


def _depth(image: Any, path: Path) -> str:
    if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
        return "32-bit"
    if image.mode.startswith("I"):
        return "16-bit"
    coding = image.tile[0].args if image.tile else ""
    bits = np.max(image.tag_v2.get(_BITS_PER_SAMPLE, 8)) if image.format == "TIFF" else 8
    wide_ppm = (
        image.format == "PPM" and isinstance(coding, tuple) and coding[-1] in range(256, 2**16)
    )
    if bits > 8 or wide_ppm or (image.format == "PNG" and ";16" in str(coding)):
        raise ValueError(
            f"{path} has several channels of 16 bits, of which only 8 could be read. Save the "
            "images as grey, as 8-bit colour, or as one .npy array."
        )
    return "8-bit"


def _is_colour(image: Image.Image) -> bool:
    if image.mode in ("P", "PA"):
        palette = np.reshape(image.getpalette() or [], (-1, 3))
        return bool(np.ptp(palette, axis=1).any())
    return Image.getmodebase(image.mode) != "L"


def _described(size_or_depth: Any) -> str:
    if isinstance(size_or_depth, str):
        return size_or_depth
    return "{} x {} pixels".format(*size_or_depth)
