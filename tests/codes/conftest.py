import numpy as np
import pytest
import xarray as xr
from fields import fields

import corrkernel as ck


def _sea(count, seed):
    values = 15 + fields(count, (10, 12), seed)
    values[:, :3, :4] = np.nan
    days = np.datetime64("2020-01-01") + np.arange(count).astype("m8[D]")
    coords = {"time": days, "lat": np.linspace(-9, 9, 10), "lon": np.linspace(170, 192, 12)}
    return xr.DataArray(values, coords, ("time", "lat", "lon"), "sst", {"units": "degC"})


@pytest.fixture(scope="package")
def sea_model():
    """The default kernel, on a globe with land."""
    return ck.fit(_sea(60, 0), window=0)


@pytest.fixture
def sea():
    return _sea(4, 1)


@pytest.fixture
def round_trip(tmp_path):
    """Encode, save, load and decode; check the bound and the gaps; return the code and result."""

    def run(model, signals, **options):
        model.encode(signals, **options).save(tmp_path / "code.nc")
        code = ck.load_code(tmp_path / "code.nc")
        restored = model.decode(code)
        assert type(restored) is type(signals)
        given, found = (
            np.ma.filled(np.ma.asarray(part, float), np.nan).reshape(len(code), -1)
            for part in (signals, restored)
        )
        np.testing.assert_array_equal(np.isnan(found), np.isnan(given))
        errors = np.nan_to_num(np.abs(found - given)).max(axis=1)
        assert (errors <= options.get("epsilon", np.inf)).all()
        np.testing.assert_allclose(code.error, errors, rtol=1e-5)
        return code, restored

    return run
