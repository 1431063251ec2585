"""What `solve_svr` accepts, returns and refuses."""

import dataclasses

import numpy as np
import pytest
from scipy import sparse

import corrkernel as ck

EYE, Y = np.eye(3), np.array([1.0, -2.0, 0.05])


def test_one_signal_gives_plain_numbers():
    found = ck.solve_svr(EYE.tolist(), Y.tolist(), tol=1e-12)
    assert found.coef == pytest.approx([0.9, -1.9, 0])
    assert found.converged is True
    assert isinstance(found.intercept, float) and isinstance(found.gap, float)
    assert repr(found).startswith("<Solution: 2 of 3 points")
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.gap = 0


@pytest.mark.parametrize("signals", [0, 1, 3])
def test_a_batch_gives_a_row_per_signal(signals):
    found = ck.solve_svr(EYE, np.tile(Y, (signals, 1)), C=[0.5, 0, 1])
    np.testing.assert_array_equal(found.coef, np.tile([0.5, 0, 0], (signals, 1)))
    assert found.intercept.shape == found.gap.shape == found.converged.shape == (signals,)
    assert f"{signals} signals" in repr(found)


def test_inputs_are_not_modified():
    start = ck.solve_svr(EYE, Y)
    arrays = [EYE.copy(), np.array([1, np.nan, 3]), np.full(3, 0.2), np.full(3, 0.5), start.coef]
    copies = [array.copy() for array in arrays]
    ck.solve_svr(*arrays[:4], fit_intercept=True, warm_start=start)
    for array, copy in zip(arrays, copies, strict=True):
        np.testing.assert_array_equal(array, copy)
        assert array.flags.writeable


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"K": np.ones((3, 2))}, "square"),
        ({"K": np.empty((0, 0))}, "square"),
        ({"K": np.triu(np.ones((3, 3)))}, "not symmetric"),
        ({"K": np.full((3, 3), np.nan)}, "NaN"),
        ({"K": 1j * EYE}, "real numbers"),
        ({"K": sparse.eye_array(3)}, "dense"),
        ({"y": Y[:2]}, r"shape \(3,\) or \(signals, 3\)"),
        ({"y": Y[:, None]}, r"shape \(3,\)"),
        ({"y": [1, np.inf, 0]}, "infinity"),
        ({"y": [Y, Y * np.nan]}, "Signal 1 .* no observed site"),
        ({"y": ["a", "b", "c"]}, "real numbers"),
        ({"epsilon": -1}, "epsilon must be zero or positive"),
        ({"epsilon": np.inf}, "finite"),
        ({"epsilon": [0.1, 0.2]}, "one per point"),
        ({"C": np.nan}, "C must be zero or positive"),
        ({"tol": 0}, "tol must be"),
        ({"tol": [1, 2]}, "tol must be"),
        ({"warm_start": Y}, "must be a Solution"),
        ({"warm_start": ck.Solution(np.zeros(4), 0, 0, True)}, "must be a Solution"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        ck.solve_svr(**{"K": EYE, "y": Y} | change)


@pytest.mark.parametrize(("entry", "message"), [(np.nan, "NaN"), (0.4, "not symmetric")])
def test_one_bad_entry_of_a_large_kernel_is_found_when_it_matters(entry, message):
    K, y = np.eye(1000), np.zeros(1000)
    K[501, 703], y[[501, 703]] = entry, 1
    with pytest.raises(ValueError, match=message):
        ck.solve_svr(K, y)
