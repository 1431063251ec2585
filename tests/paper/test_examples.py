"""The scripts in examples/ run, and show what they say."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(script, folder, monkeypatch):
    monkeypatch.setattr(sys, "argv", [script, "-o", str(folder / "picture.png")])
    names = runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    with Image.open(folder / "picture.png") as picture:
        assert np.asarray(picture.convert("L")).std() > 10
    return names


def test_figure_1_is_flat_within_the_threshold(tmp_path, monkeypatch):
    figure = run("figure_1.py", tmp_path, monkeypatch)["draw"]()
    projection, coef = figure.axes[0].lines[0].get_data()
    np.testing.assert_allclose(np.abs(coef), np.maximum(np.abs(projection) - 1.5, 0), atol=1e-12)


def test_kernels_grow_more_local_as_d_falls(tmp_path, monkeypatch, capsys):
    run("locality.py", tmp_path, monkeypatch)
    radii = np.array(re.findall(r"within (\S+) cells", capsys.readouterr().out), float)
    radii = radii.reshape(2, 5)[:, :4]  # from d = 2 to the projection
    assert (np.diff(radii) < 0).all()
    assert (radii[:, -1] < radii[:, 1] / 2).all()
