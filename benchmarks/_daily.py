"""A synthetic daily archive under cloud, of any size, made a step at a time."""

from collections.abc import Iterator
from pathlib import Path

import netCDF4
import numpy as np
from scipy.fft import irfft2

CLOUD = 0.4


def steps(count: int, side: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each step's truth and cloud. Lengths are in cells, so a larger grid has more of everything.

    The truth is a season, weather that lasts about four days, noise, and three fixed fine patterns
    whose strengths change from day to day and from one region to the next.
    """
    rng = np.random.default_rng(0)
    waves = 2 * np.pi * np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))

    def field(spectrum: np.ndarray) -> np.ndarray:
        noise = rng.standard_normal((*waves.shape, 2), np.float32).view(np.complex64)[..., 0]
        values = irfft2(noise * spectrum.astype(np.float32), (side, side))
        return values / np.sqrt(np.mean(values**2))

    wide, narrow, fine = ((1 + (length * waves) ** 2) ** -1.25 for length in (30, 12, 4))
    overcast, regional = (np.exp(-((length * waves) ** 2) / 2) for length in (12, 30))
    level, swing, phase = 15 + 2 * field(wide), 3 + field(wide), 0.4 * field(wide)
    patterns = np.stack([0.3 * field(fine) for _ in range(3)])
    strengths, weather = np.stack([field(regional) for _ in patterns]), field(narrow)
    for day in range(count):
        strengths = 0.8 * strengths + 0.6 * np.stack([field(regional) for _ in patterns])
        weather = 0.75 * weather + 0.66 * field(narrow)
        truth = level + swing * np.sin(2 * np.pi * day / 365.25 + phase) + 0.4 * weather
        truth += (strengths * patterns).sum(axis=0) + 0.05 * rng.standard_normal((side, side))
        cloud = field(overcast)
        yield truth.astype(np.float32), cloud < np.quantile(cloud, CLOUD)


def write_archive(folder: Path, count: int, side: int) -> Path:
    """A folder with one file a day."""
    days = folder / f"days-{count}-{side}"
    days.mkdir()
    for day, (truth, cloud) in enumerate(steps(count, side)):
        axes = {"time": [day], "lat": 0.05 * np.arange(side), "lon": 0.05 * np.arange(side)}
        with netCDF4.Dataset(days / f"{day:05}.nc", "w") as file:
            for name, values in axes.items():
                file.createDimension(name, len(values))
                file.createVariable(name, "f8", (name,))[:] = values
            file["time"].units = "days since 2020-01-01"
            file.createVariable("sst", "f4", tuple(axes))[0] = np.where(cloud, np.nan, truth)
    return days
