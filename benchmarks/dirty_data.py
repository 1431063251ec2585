"""Rain, concentrations, directions, spikes and uneven noise; and what `robust` costs clean data."""

import importlib
import warnings

import numpy as np
import xarray as xr
from _common import labelled, publish, start

import corrkernel as ck

SEEDS = 10


def rms(errors):
    return float(np.sqrt(np.nanmean(np.square(errors))))


def honesty(result, truth, error):
    """The coverage of the 95% intervals, and the expected error over the measured one."""
    lower, upper = result.interval(0.95)
    inside = (lower <= truth) & (truth <= upper)
    if result.model.transform == "circular":
        inside = (truth - lower) % 360 <= (upper - lower) % 360
    return float(inside.sum() / truth.count()), result.model.validation.expected_rmse / error


def rain(cases, seed):
    task = cases.rain(seed)
    result, truth = ck.fill(task.given.rain), task.truth.rain
    dry, drawn = truth == 0, result.sample(4).where(np.isfinite(truth))
    figures = {
        "Total of `expectation` over the truth's": result.expectation.where(truth >= 0).sum()
        / truth.sum(),
        "Share of dry days above 0.1": ((result.mean > 0.1) & dry).sum() / dry.sum(),
        "Dry share of samples less the truth's": (drawn == 0).sum() / drawn.count()
        - dry.sum() / truth.count(),
    }
    return figures, honesty(result, truth, rms(result.mean - truth))


def concentration(cases, seed):
    task = cases.concentration(seed)
    result, truth = ck.fill(task.given.concentration), task.truth.concentration
    negative = sum((f < 0).sum() for f in (result.mean, result.interval(0.99)[0], result.sample(2)))
    figures = {"Negative estimates, limits and samples": negative}
    return figures, honesty(result, truth, rms(result.mean - truth))


def wind_direction(cases, seed):
    task = cases.wind_direction(seed)
    given, truth = task.given.direction, task.truth.direction
    result, turned = ck.fill(given), ck.fill((given.drop_attrs() + 180) % 360).mean - 180
    error, plain = (rms((each - truth + 180) % 360 - 180) for each in (result.mean, turned))
    return {"Error over that of the data turned south": error / plain}, honesty(
        result, truth, error
    )


def spikes(cases, seed):
    task = cases.spikes(seed)
    given, spike, truth = task.given.value, task.given.spike, task.truth.value
    result, good = ck.fill(given, robust=True), given.where(~spike)
    error = rms(result.mean - truth)
    figures = {
        "Error over that with the spikes deleted": error / rms(ck.fill(good).mean - truth),
        "Share of spikes found": (result.suspect & spike).sum() / spike.sum(),
        "Share of good readings suspected": (result.suspect & ~spike).sum() / good.count(),
    }
    return figures, honesty(result, truth, error)


def uneven_noise(cases, seed):
    task = cases.uneven_noise(seed)
    given, noise, truth = task.given.value, task.given.noise, task.truth.value
    result, dropped = ck.fill(given, noise=noise), ck.fill(given.where(noise < 1))
    error = rms(result.mean - truth)
    figures = {"Error over that with the poor readings dropped": error / rms(dropped.mean - truth)}
    return figures, honesty(result, truth, error)


def cases(_):
    module, rows = importlib.import_module("cases"), []
    for case in rain, concentration, wind_direction, spikes, uneven_noise:
        figures, honest = zip(*(case(module, seed) for seed in range(SEEDS)), strict=True)
        coverage, expected = np.mean(honest, axis=0)
        for number, name in enumerate(figures[0]):
            mean = np.mean([float(each[name]) for each in figures])
            first = (
                [case.__name__, f"{coverage:.1%}", f"{expected:.2f}"] if not number else [""] * 3
            )
            rows.append([first[0], name, f"{mean:.4f}", *first[1:]])
            print(*rows[-1], flush=True)
    header = ["Case", "Measure", "Mean", "Coverage", "Expected over measured error"]
    publish("dirty-cases", header, rows)


def clean(tasks):
    """Real archives with fronts and peaks, to which nothing is added."""
    rows = []
    for name in "alboran_sst", "ostia_sst", "beijing_pm25":
        task = tasks.gappy_archive(name)
        given = labelled(task.archive, task.coords)
        plain, robust = ck.fill(given), ck.fill(given, robust=True)
        score = task.mae if name == "beijing_pm25" else task.rmse
        errors = score(plain.mean), score(robust.mean)
        steep = (
            xr.concat([abs(given.diff(dim)) for dim in given.dims[1:]], "axis", join="outer")
            if given.ndim > 2
            else None
        )
        sizes = given if steep is None else steep.max("axis").reindex_like(given)
        extreme = sizes >= sizes.quantile(0.99)
        shares = (
            float((robust.suspect & cells).sum() / cells.sum())
            for cells in (np.isfinite(given), extreme)
        )
        rows.append(
            [
                name,
                *(f"{e:.4g}" for e in errors),
                f"{errors[1] / errors[0] - 1:+.1%}",
                *(f"{s:.2%}" for s in shares),
            ]
        )
    header = ["Task", "Error", "With `robust`", "Change", "Suspect", "Suspect at fronts and peaks"]
    publish("robust-clean", header, rows)


def outliers(tasks):
    """New signals of which one reading in fifty is off by 4 to 8 standard deviations."""
    rows, rng = [], np.random.default_rng(0)
    for name in "npacific_5", "cbcl_20", "a1b_cloud":
        task = tasks.new_signals(*tasks.NEW_SIGNAL_TASKS[name])
        model, shape = ck.fit(task.archive), task.given.shape
        sizes = rng.uniform(4, 8, shape) * rng.choice([-1, 1], shape) * task.archive.std(axis=0)
        spoiled = task.given + sizes * (rng.random(shape) < 0.02)
        with warnings.catch_warnings(action="ignore"):
            ways = {}, {"method": "svr"}, {"robust": True}
            results = [
                model.reconstruct(task.given),
                *(model.reconstruct(spoiled, **w) for w in ways),
            ]
        rows.append([name, *(f"{task.rmse(result.mean):.4g}" for result in results)])
    header = ["Task", "Without outliers", "With them", '`method="svr"`', "`robust=True`"]
    publish("outliers", header, rows)


if __name__ == "__main__":
    tasks, parts = start(__doc__)
    for part in cases, clean, outliers:
        if not parts or part.__name__ in parts:
            part(tasks)
