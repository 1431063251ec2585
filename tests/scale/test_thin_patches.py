"""The direct way to a patch's system, against the one through blocks of the kernel."""

import numpy as np
import pytest

from corrkernel._solve import thin_patches


@pytest.mark.parametrize("in_time", [False, True])
def test_both_ways_agree(archive, model, expected, monkeypatch, in_time):
    alone = expected.mean[:3].where(archive.lon > 0.3).values  # too many for one exact solve
    signals = archive[:3] if in_time else alone
    calls, system = [], thin_patches._system
    monkeypatch.setattr(thin_patches, "_system", lambda *given: calls.append(1) or system(*given))
    direct = model.reconstruct(signals.astype(float))
    count = len(calls)
    monkeypatch.setattr(thin_patches, "_MOST_RANK", 0)
    gathered = model.reconstruct(signals.astype(float))
    assert 0 < count == len(calls)
    np.testing.assert_allclose(direct.mean, gathered.mean, atol=1e-9)
    np.testing.assert_allclose(direct.std, gathered.std, atol=1e-9)
