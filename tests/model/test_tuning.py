"""The optimiser that tunes the kernel."""

import numpy as np
import pytest

from corrkernel._learn.tuning import _Adam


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
