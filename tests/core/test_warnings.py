"""A warning names the user's own line, at whatever depth its cause was found."""

import numpy as np
import pandas as pd
import pytest
from fields import fields

import corrkernel as ck


def test_a_misfit_is_reported_at_the_call():
    signals = fields(60, (12,))
    signals[3, 0] = np.nan
    model = ck.fit(signals)
    with pytest.warns(UserWarning, match="unlike the archive") as caught:
        model.reconstruct(1000 * signals[3:4])
    assert {warning.filename for warning in caught} == {__file__}


def test_a_reader_warns_at_the_call_too(tmp_path):
    days = pd.date_range("2020-01-01", periods=6).astype(str)
    rows = [f"{day},{step},{step + 1}" for step, day in enumerate(days)]
    rows[2] = rows[2].rpartition(",")[0]
    (tmp_path / "in.csv").write_text("\n".join(["date,a,b", *rows, ""]))
    with pytest.warns(UserWarning, match="count as gaps") as caught:
        ck.read(tmp_path / "in.csv")
    assert {warning.filename for warning in caught} == {__file__}
