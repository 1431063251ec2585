"""Show the kernels R_d(·, x) growing more local as d falls.

python examples/locality.py [--data images.npy] [--rank 60] [-o locality.png]

Without --data it uses simulated air temperature over North America, from the iris-sample-data
package of the demo extra.
"""

import argparse
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import corrkernel as ck
from corrkernel import methods

POWERS = (2, 1, 0.5, 0, -0.5)
PLACES = ((0.35, 0.35), (0.65, 0.6))  # as shares of the height and width


def sample_archive() -> np.ndarray:
    try:
        import iris_sample_data
    except ImportError:
        raise SystemExit("Pass --data, or run: pip install iris-sample-data") from None
    with xr.open_dataset(Path(iris_sample_data.path) / "A1B_north_america.nc") as dataset:
        return dataset["air_temperature"].to_numpy()[:, ::-1]  # north at the top


def draw(archive: np.ndarray, rank: int) -> Figure:
    model = ck.fit(archive, kernel="correlation", rank=rank, gamma=1.0)
    cells = np.argwhere(model.mask)
    figure = Figure(figsize=(12, 5), layout="constrained")
    for row, place in zip(figure.subplots(len(PLACES), len(POWERS)), PLACES, strict=True):
        site = np.linalg.norm(cells - np.multiply(place, model.mask.shape), axis=1).argmin()
        squares = ((cells - cells[site]) ** 2).sum(axis=1)
        for axes, d in zip(row, POWERS, strict=True):
            kernel = methods.correlation_kernel(model.eigenvalues, model.components, d)
            values = kernel.block(np.array([site]), np.arange(len(cells)))[0]
            order = squares.argsort()
            half = np.searchsorted(np.cumsum(values[order] ** 2), (values**2).sum() / 2)
            radius = np.sqrt(squares[order][half])
            print(f"site {cells[site]}, d = {d:4}: half the energy within {radius:.1f} cells")

            field = np.full(model.mask.shape, np.nan)
            field[model.mask] = values / np.abs(values).max()
            image = axes.imshow(field, cmap="RdBu_r", vmin=-1, vmax=1)
            axes.plot(*cells[site][::-1], "k+")
            axes.set(title=f"d = {d}", xlabel=f"radius {radius:.1f}", xticks=[], yticks=[])
    figure.colorbar(image, ax=figure.axes, shrink=0.7, label="kernel over its largest value")
    figure.suptitle(
        rf"$R_d(\cdot, x)$ at rank {len(model.eigenvalues)}, with x at the cross, "
        "and the radius in cells that holds half its energy"
    )
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Draw R_d for falling d.")
    parser.add_argument("--data", help="a .npy file of shape (signals, height, width)")
    parser.add_argument("--rank", type=int, default=60, help="the components to keep")
    parser.add_argument("-o", "--output", default="locality.png", help="the picture to write")
    arguments = parser.parse_args()
    archive = np.load(arguments.data) if arguments.data else sample_archive()
    if np.ndim(archive) != 3:
        parser.error("--data must be a .npy file of shape (signals, height, width)")
    draw(archive, arguments.rank).savefig(arguments.output, dpi=110)
    print(f"Wrote {arguments.output}")
