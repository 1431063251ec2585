"""Folders of images, and NumPy's files."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from PIL import Image

from corrkernel._archive.stack import stack_archive
from corrkernel._io.formats import open_source, plan_output
from corrkernel._io.masks import hide_gaps
from corrkernel._io.source import ReadOptions

COLOUR = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
GREY = COLOUR[..., 0]
HOLE = GREY > 200


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)
    return path


def read(path, **options):
    return open_source([path], ReadOptions(**options)).read()


def copy(path, output):
    source = open_source([path])
    plan_output(output, source.outline(), [""]).write({"": source.read()}, source)
    return output


def test_nested_folders_in_natural_order(tmp_path):
    names = ["s2/2.pgm", "s2/10.PNG", "s10/1.tif", "s10/3.jpg"]
    for level, name in enumerate(names):
        save(np.full((4, 6), level, np.uint8), tmp_path / "in" / name)
    for name in ("README", "s2/.DS_Store", "s2/._2.pgm"):
        (tmp_path / "in" / name).write_text("not an image")
    source = open_source([tmp_path / "in"])
    assert list(source.read()["image"]) == names
    assert_array_equal(source.read()[:, 0, 0], range(4))
    assert ("Other files", "3 skipped") in source.facts()
    written = read(copy(tmp_path / "in", tmp_path / "out"))
    assert list(written["image"]) == [*names[:3], "s10/3.png"]
    assert_array_equal(written, source.read())


@pytest.mark.parametrize(
    ("pixels", "name"),
    [
        (GREY, "a.png"),
        (COLOUR, "a.png"),
        (COLOUR, "a.ppm"),
        *((GREY.astype(np.uint16) * 257, f"a.{ending}") for ending in ("png", "tif", "pgm")),
        (GREY.astype(np.float32) / 7, "a.tif"),
    ],
)
def test_depth_and_colour_are_kept(pixels, name, tmp_path):
    path = save(pixels, tmp_path / "in" / name)
    assert_array_equal(read(path)[0], pixels)
    with Image.open(copy(path.parent, tmp_path / "out") / name) as written:
        assert_array_equal(written, pixels)


def test_palettes_are_looked_up(tmp_path):
    image = Image.fromarray(COLOUR).quantize(8)
    assert_array_equal(read(save(image, tmp_path / "a.png"))[0], image.convert("RGB"))
    grey = Image.fromarray(GREY).convert("P")
    assert_array_equal(read(save(grey, tmp_path / "b.png"))[0], GREY)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_photographs_are_turned_upright(name, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    assert_array_equal(read(save(GREY, tmp_path / name, exif=exif))[0], np.rot90(GREY, -1))


def test_gaps_as_transparency_or_as_a_mask(tmp_path):
    expected = np.where(HOLE[..., None], np.nan, COLOUR)
    alpha = np.where(HOLE, 0, 255).astype(np.uint8)
    assert_array_equal(read(save(np.dstack([COLOUR, alpha]), tmp_path / "a.png"))[0], expected)
    for name in ("1.png", "2.png"):
        save(COLOUR, tmp_path / "in" / name)
    images, mask = read(tmp_path / "in"), save(HOLE, tmp_path / "masks" / "2.bmp")
    assert_array_equal(hide_gaps(images, mask), [expected, expected])
    assert_array_equal(hide_gaps(images, mask.parent), [COLOUR, expected])
    with pytest.raises(ValueError, match="4 x 6 pixels.*6 x 4"):
        hide_gaps(images, save(HOLE.T, tmp_path / "turned.png"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: save(GREY[:3], path), "0.png is 6 x 3 pixels.*1.png is 6 x 4"),
        (lambda path: save(GREY.astype(np.uint16), path), "0.png is 16-bit.*8-bit"),
        (lambda path: path.write_bytes(b""), "0.png is empty"),
        (lambda path: path.write_bytes(save(GREY, path).read_bytes()[:50]), "0.png.*truncated"),
        (lambda path: path.write_bytes(b"P6 6 4 65535 " + bytes(144)), "0.png.*16 bits"),
        (
            lambda path: save(GREY, path, append_images=[Image.fromarray(~GREY)], save_all=True),
            "pages",
        ),
    ],
)
def test_the_odd_image_is_named(make, message, tmp_path):
    save(GREY, tmp_path / "1.png")
    save(GREY, tmp_path / "2.png")
    make(tmp_path / "0.png")
    with pytest.raises(ValueError, match=message):
        read(tmp_path)


def test_a_folder_that_holds_other_files_is_never_replaced(tmp_path):
    path = save(GREY, tmp_path / "in" / "a.png")
    save(GREY, tmp_path / "out" / "holiday.png")
    with pytest.raises(ValueError, match="holiday.png"):
        copy(path, tmp_path / "out")


def test_arrays(tmp_path):
    values = COLOUR.astype(np.float32)
    np.save(tmp_path / "a.npy", np.where(values > 200, -1, values))
    assert_array_equal(
        read(tmp_path / "a.npy", missing=["-1"]), np.where(values > 200, np.nan, values)
    )
    np.savez(
        tmp_path / "a.npz", X=values, lat=np.arange(6), lon=[7, 8, 9], time=[1, 2, 4, 8], y=[1]
    )
    stack = stack_archive(read(copy(tmp_path / "a.npz", tmp_path / "b.npz")))
    assert_array_equal(stack.values, values.reshape(4, -1))
    assert_array_equal(stack.layout.times, [1, 2, 4, 8])
    assert_array_equal(stack.grid.longitudes()[:4], [7, 8, 9, 7])
    np.savez(tmp_path / "one.npz", X=values[0], lat=np.arange(6), lon=[7, 8, 9])
    assert read(tmp_path / "one.npz").dims == ("lat", "lon")


def test_bad_arrays(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    np.savez(tmp_path / "two.npz", a=GREY, b=GREY)
    np.save(tmp_path / "cut.npy", COLOUR)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-5])
    (tmp_path / "a.zip").write_bytes(b"PK")
    for name, message in [
        ("objects.npy", "Pickled objects are never loaded"),
        ("two.npz", "--var: 'a', 'b'"),
        ("cut.npy", "truncated"),
        ("a.zip", "Unpack it"),
        ("absent.nc", "no file"),
        ("*.nc", "No file matches"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(tmp_path / name)


def test_the_first_files_white_clips_no_other(tmp_path):
    (tmp_path / "in").mkdir()
    for name, white in (("1", 156), ("2", 255), ("3", 200)):
        (tmp_path / "in" / f"{name}.pgm").write_bytes(b"P5\n2 1\n%d\n" % white + bytes([7, white]))
    copy(tmp_path / "in", tmp_path / "out")
    assert_array_equal(read(tmp_path / "out")[:, 0], [[7, 156], [7, 255], [7, 200]])


def test_an_npz_output_keeps_no_result_of_an_earlier_fill(tmp_path):
    np.savez(tmp_path / "in.npz", x=np.ones((3, 4)), x_lower=np.zeros((3, 4)), other=[1])
    source = open_source([tmp_path / "in.npz"], ReadOptions(var="x"))
    plan_output(tmp_path / "out.npz", source.outline(), [""]).write({"": source.read()}, source)
    assert set(np.load(tmp_path / "out.npz")) == {"x", "other"}


def test_one_series_takes_its_times_from_an_npz_file(tmp_path):
    days = np.datetime64("2024-01-01", "ns") + np.arange(5) * np.timedelta64(1, "D")
    np.savez(tmp_path / "a.npz", flow=np.arange(5.0), time=days)
    assert_array_equal(read(tmp_path / "a.npz")["time"], days)


def test_labels_that_need_pickle_stay_out_of_an_npz_file(tmp_path):
    days = xr.date_range("2000-02-28", periods=4, calendar="360_day", use_cftime=True)
    field = xr.DataArray(COLOUR, {"time": days}, ("time", "y", "x")).stack(site=("y", "x"))
    plan_output(tmp_path / "a.npz", field, [""]).write({"": field})
    with np.load(tmp_path / "a.npz") as arrays:
        assert set(arrays) == {"values", "y", "x"}
