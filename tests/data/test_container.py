"""Model and code files are verified, and every output appears whole or not at all."""

import netCDF4
import numpy as np
import pytest
import xarray as xr

from corrkernel._io.atomic import atomic_output
from corrkernel._io.container import read_container, write_container

CONTENT = xr.Dataset(
    {"a": ("n", np.linspace(0, 1, 5000)), "flags": ("m", [True, False]), "names": ("m", ["é", ""])},
    attrs={"gamma": 0.1, "kernel": "localised", "bounds": [0.0, np.inf]},
)


@pytest.fixture
def path(tmp_path):
    write_container(tmp_path / "model.nc", "model", CONTENT, 1)
    return tmp_path / "model.nc"


def test_round_trip(path):
    loaded = read_container(path, "model")
    path.unlink()
    xr.testing.assert_equal(loaded, CONTENT)
    assert loaded["flags"].dtype == bool
    assert loaded.attrs["gamma"] == 0.1
    assert loaded.attrs["format_version"] == 1


def edit(**attrs):
    def change(path):
        with netCDF4.Dataset(path, "a") as file:
            file.setncatts(attrs)

    return change


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[content.index(CONTENT["a"].to_numpy()[100:102].tobytes())] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "no model file"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_bytes(path.read_bytes()[:-2000]), "truncated"),
        (lambda path: path.write_text("a,b\n1,2\n"), "not a corrkernel model"),
        (lambda path: CONTENT.to_netcdf(path), "not a corrkernel model"),
        (lambda path: write_container(path, "code", CONTENT, 1), "is a code file"),
        (edit(format_version=3), "newer format version 3"),
        (edit(gamma=0.2), "checksum"),
        (flip_a_bit, "checksum"),
    ],
)
def test_the_cause_is_named(path, damage, message):
    damage(path)
    with pytest.raises(ValueError, match=message):
        read_container(path, "model")


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize("folder", [False, True])
def test_a_failure_leaves_the_old_output_and_nothing_else(tmp_path, folder, failure):
    def inside(output):
        return output / "file" if folder else output

    target = tmp_path / "out"
    for text in ("older", "old"):
        with atomic_output(target, folder=folder) as draft:
            inside(draft).write_text(text)
    with pytest.raises(failure), atomic_output(target, folder=folder) as draft:
        inside(draft).write_text("half")
        raise failure
    assert list(tmp_path.iterdir()) == [target]
    assert inside(target).read_text() == "old"


def test_impossible_destinations(tmp_path):
    with pytest.raises(ValueError, match="no folder"):
        write_container(tmp_path / "absent" / "model.nc", "model", CONTENT, 1)
    with pytest.raises(ValueError, match="not an ordinary file"):
        write_container(tmp_path, "model", CONTENT, 1)
