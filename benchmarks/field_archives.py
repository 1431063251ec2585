"""Archives as users have them, with seasons, cycles, drivers and several variables."""

import importlib
import resource

import numpy as np
from _common import publish, start, timed
from _error_bars import HEADER, error_bar_row
from _field_peers import boosted_trees, marginal_distribution_sampling

import corrkernel as ck

# The target, and the best published figure, which is not run here.
TASKS = {
    "tharandt_nee": (3.05, ""),
    "beijing_air": (0.185, ""),
    "hangzhou_random_30": (24.9, "24.97 LATC"),
    "hangzhou_random_70": (28.2, "28.25 LATC"),
    "hangzhou_days_30": (47.3, "47.38 LATC"),
    "lst_8day": (1.85, ""),
    "florida_sst": (0.55, ""),
    "heaton_lst": (1.60, "1.53 SPDE"),
}
# The most error allowed, as a multiple of the best simple fill's.
CASES = {
    "network_outage": 1.03,
    "summer_only": 0.8,
    "missing_year": 1.03,
    "lone_series": 0.95,
    "random_walks": 1.03,
    "mixed_units": 0.5,
}
SEEDS = 10


def ours(task):
    result = ck.fill(task.given, targets=list(task.truth))
    return task.score(result.mean), task.coverage(*result.interval(0.95)), result


def fields(names):
    made, rows, bars = importlib.import_module("field_tasks").FIELD_TASKS, [], []
    for name in names:
        task, (target, published) = made[name](), TASKS[name]
        (error, _, result), seconds = timed(ours, task)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        trees = f"{task.score(boosted_trees(task)):.4g}" if "time" in task.given.dims else ""
        sampling = (
            f"{task.score(marginal_distribution_sampling(task.given)):.4g}"
            if "NEE" in task.truth
            else ""
        )
        row = [name, target, f"{error:.4g}", f"{seconds:.0f}", f"{peak:.1f}"]
        rows.append([*row, trees, sampling, published])
        bars.append(error_bar_row(name, result, task.given, task.truth))
        print(*rows[-1], *bars[-1], flush=True)
    header = [
        "Task",
        "Target",
        "Error",
        "Seconds",
        "Peak GB so far",
        "Trees",
        "MDS",
        "Published",
    ]
    publish("field-tasks", header, rows)
    publish("field-error-bars", HEADER, bars)


def expected_ratio(task, result):
    """The expected RMSE over the measured one, as a mean over the targets."""
    expected, errors = result.model.validation.expected_rmse, result.mean - task.truth
    each = expected if isinstance(expected, dict) else dict.fromkeys(task.truth, expected)
    return np.mean([each[name] / float(np.sqrt((errors[name] ** 2).mean())) for name in each])


def cases():
    module, rows = importlib.import_module("cases"), []
    for name, target in CASES.items():
        tasks = [module.CASES[name](seed) for seed in range(SEEDS)]
        errors, coverages, results = zip(*map(ours, tasks), strict=True)
        error, coverage = np.mean(errors), np.mean(coverages)
        expected = np.mean(list(map(expected_ratio, tasks, results)))
        simple = np.mean([task.score(module.simple_fill(task)) for task in tasks])
        row = [f"{error:.3g}", f"{simple:.3g}", f"{error / simple:.3f}", target, f"{coverage:.1%}"]
        rows.append([name, *row, f"{expected:.2f}"])
        print(*rows[-1], flush=True)
    header = [
        "Case",
        "Error",
        "Simple fill",
        "Ratio",
        "Target",
        "Coverage",
        "Expected over measured",
    ]
    publish("cases", header, rows)


if __name__ == "__main__":
    _, parts = start(__doc__)
    if names := [name for name in TASKS if name in parts or "fields" in parts or not parts]:
        fields(names)
    if "cases" in parts or not parts:
        cases()
