import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import fields
from typer.testing import CliRunner

import corrkernel as ck
from corrkernel._cli import app


@pytest.fixture(scope="session")
def ocean():
    """A model of 12 x 16 cells across the date line, with land, and 40 signals it has not seen."""
    values = fields(160, (12, 16))
    values[:, :3, :3] = np.nan
    coords = {"lat": np.arange(66.0, 0, -5.5), "lon": np.arange(150.0, 230, 5)}
    data = xr.DataArray(values, coords, ("member", "lat", "lon"), "sst", {"units": "K"})
    return ck.fit(data[:120]), data[120:]


@pytest.fixture(scope="session")
def network():
    """A model of 30 named stations, and 20 signals it has not seen."""
    cells = np.random.default_rng(0).choice(14 * 18, 30, replace=False)
    names = ["001", "=SUM(A1)", "Zürich", "NA", *(f"s{i}" for i in range(4, 30))]
    data = pd.DataFrame(fields(120).reshape(120, -1)[:, cells], columns=names)
    places = pd.DataFrame({"lat": 40 + cells // 18 / 5, "lon": -2 + cells % 18 / 5}, names)
    return ck.fit(data[:100], coords=places), data[100:], places


@pytest.fixture
def command(tmp_path, monkeypatch, ocean, network):
    """Run a command line in a folder that holds both models, and check its exit status."""
    monkeypatch.chdir(tmp_path)
    ocean[0].save("ocean.nc")
    network[0].save("network.nc")

    def run(line, status=0):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
