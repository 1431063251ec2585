"""Single steps of learning: the optimiser, and the rules that keep or drop an optional part."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import fields, hide, rmse

import corrkernel as ck
from corrkernel._learn import transform
from corrkernel._learn.correction import Examples, _gain, _has_signal
from corrkernel._learn.splits import Split
from corrkernel._learn.tuning import _Adam
from corrkernel._prior.variables import Variables


@pytest.mark.parametrize("seed", range(3))
def test_steps_follow_a_narrow_valley_that_runs_aslant(seed):
    """Noise across the valley drowns the slope along it, in each parameter taken alone."""
    rng, adam = np.random.default_rng(seed), _Adam(2)
    across, along = np.array([[1, 1], [1, -1]]) / np.sqrt(2)
    slopes = rng.normal([0, 0.02], [1, 0.01], size=(300, 8, 2))
    steps = [adam.direction(batch @ [across, along]) for batch in slopes]
    # Scaled for each parameter alone, a step would be the slope over the noise of a batch's mean.
    plain = 0.02 / np.sqrt(0.5 / 8)
    assert np.mean(steps[50:] @ along) > 1.8 * plain


@pytest.mark.parametrize("seed", range(5))
def test_a_pilot_that_loses_goes_on_only_if_it_has_found_a_signal(seed):
    signal, rest, noise = np.random.default_rng(seed).normal(size=(3, 6000))
    errors = 0.3 * signal + rest
    examples = Examples(
        np.empty((6000, 0)), errors, np.ones(6000), np.arange(6000) // 100, *[None] * 5
    )
    noisy, blind = errors - (0.3 * signal + 0.5 * noise), errors - 0.5 * noise
    assert _gain(examples, noisy)[0] > 1
    assert _has_signal(examples, noisy)
    assert not _has_signal(examples, blind)


@pytest.mark.parametrize(
    ("error", "width", "kept"),
    [(0.97, 1.1, True), (0.99, 0.7, True), (0.99, 0.99, False), (1.01, 0.7, False)],
)
def test_a_transform_must_lower_the_error_and_clearly_improve_that_or_the_bars(
    monkeypatch, error, width, kept
):
    losses = {"none": (1.0, 1.0), "sqrt": (error, width), "log": (2.0, 2.0)}
    monkeypatch.setattr(transform, "_losses", lambda a: [losses[a.variables.each[0].transform]])
    skewed = np.random.default_rng(0).lognormal(size=(30, 12))
    assert ("sqrt transform" in repr(ck.fit(skewed))) == kept


def test_one_image_is_tried_on_several_sets_of_its_own_gaps():
    seen = np.isfinite(hide(fields(1, (60, 70)), 0.3, clouds=True)).reshape(1, -1)
    places = np.argwhere(np.ones((60, 70))).astype(float)
    variables = Variables.single(len(places))
    split = Split.of(seen, places, variables, seen)
    each = [roles > 0 for roles in (split.hidden, *split.others)]
    assert len({cells.tobytes() for cells in each}) == 7
    assert not any((cells & ~seen).any() for cells in each)
    assert np.any(each, axis=0).sum() > 3 * each[0].sum()


@pytest.mark.parametrize("seed", range(3))
def test_what_time_gains_is_shown_on_the_same_cells(seed):
    """With little memory the two errors are close, which different cells would not keep them."""
    times = {"time": pd.date_range("2020-01-01", periods=40)}
    gappy = hide(fields(40, (10, 12), seed, memory=0.3), 0.4, seed, clouds=True)
    model = ck.fit(xr.DataArray(gappy, times, ("time", "y", "x")), window=2, correction="none")
    errors = re.findall(r"^(?:each signal alone|with time) +(\S+)$", str(model.validation), re.M)
    alone, in_time = map(float, errors)
    assert 0.92 < in_time / alone < 1.04


@pytest.mark.parametrize("seed", range(2))
def test_time_is_kept_for_the_steps_that_are_nearly_empty(seed):
    truth = fields(120, (10, 12), seed, memory=0.8)
    gappy = hide(truth, 0.2, seed, clouds=True)
    gappy[5::20, 1:] = gappy[5::20, :, 1:] = np.nan
    times = {"time": pd.date_range("2020-01-01", periods=120)}
    timed = ck.fill(xr.DataArray(gappy, times, ("time", "y", "x")), correction="none")
    assert rmse(timed.mean, truth, gappy) < 0.8 * rmse(ck.fill(gappy).mean, truth, gappy)
