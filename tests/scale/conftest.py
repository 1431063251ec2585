import numpy as np
import pytest
import regional_archive
import xarray as xr
from fields import fields, hide
from typer.testing import CliRunner

import corrkernel as ck
from corrkernel._cli import app
from corrkernel._run import blocks

SHAPE = 26, 42


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Four steps to a block."""
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 4 * np.prod(SHAPE))


@pytest.fixture(scope="session")
def archive():
    """Clouds, land, and an outage that is longer than a block and straddles two."""
    values = hide(fields(22, SHAPE, memory=0.9), 0.3, clouds=True).astype(np.float32)
    values[:, :2, :3] = values[7:13] = np.nan
    coords = {
        "time": np.datetime64("2020-01-01", "ns") + np.arange(22) * np.timedelta64(1, "D"),
        "lat": np.linspace(30, 35, SHAPE[0]),
        "lon": np.linspace(0, 9, SHAPE[1]),
    }
    return xr.DataArray(values, coords, tuple(coords), "sst", {"units": "degC"})


@pytest.fixture(scope="session")
def model(archive):
    return ck.fit(archive, window=2)


@pytest.fixture(scope="session")
def expected(archive, model):
    return model.reconstruct(archive)


@pytest.fixture
def run(tmp_path, monkeypatch, archive, model):
    """Run a command line beside sst.nc and model.nc, and check its exit status."""
    monkeypatch.chdir(tmp_path)
    archive.to_netcdf("sst.nc")
    model.save("model.nc")

    def run(line, status=0):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def in_regions():
    with regional_archive.regional_sizes():
        yield


@pytest.fixture(scope="session")
def large():
    """The truth, and the archive under cloud. One step shows nothing of the western region."""
    truth = fields(30, regional_archive.SHAPE, memory=0.8)
    given = hide(truth, 0.3, clouds=True)
    given[10, :, :30] = np.nan
    return truth, regional_archive.labelled(given)


@pytest.fixture(scope="session")
def regional_fill(large):
    with regional_archive.regional_sizes():
        return ck.fill(large[1], correction="none")
