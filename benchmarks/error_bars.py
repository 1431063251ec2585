"""Do the error bars hold, near data and far from them, and do samples look like the truth?"""

import numpy as np
from _common import labelled, publish, start
from _error_bars import HEADER, error_bar_row

import corrkernel as ck


def intervals(tasks, names):
    rows = []
    for name in names or [*tasks.NEW_SIGNAL_TASKS, *tasks.GAPPY_ARCHIVE_TASKS]:
        if name in tasks.GAPPY_ARCHIVE_TASKS:
            task = tasks.gappy_archive(name)
        else:
            task = tasks.new_signals(*tasks.NEW_SIGNAL_TASKS[name])
        archive, given, truth = (
            labelled(part, task.coords) for part in (task.archive, task.given, task.truth)
        )
        rows.append(error_bar_row(name, ck.fit(archive).reconstruct(given), given, truth))
        print(*rows[-1], flush=True)
    publish("error-bars", HEADER, rows)


def expected(tasks):
    """Complete archives under gaps of our own making, so that every gap is scored."""
    rows = []
    for name, pattern in ("ostia_sst", "cloud"), ("um_a1b", "cloud"), ("cbcl_faces", "random"):
        truth = tasks.split(name)[0][:120]
        seen = tasks.observed_cells(truth.shape, pattern, 0.6, seed=2)
        for empty in [False, True] if pattern == "cloud" else [False]:
            seen[5::10] &= not empty
            times = np.arange(len(truth)) if pattern == "cloud" else None
            result = ck.fill(np.where(seen, truth, np.nan), times=times)
            error = np.sqrt(np.mean((result.mean - truth)[result.filled] ** 2))
            validation = result.model.validation
            gaps = f"40% {pattern}" + ", and every tenth step" * empty
            figures = validation.rmse, validation.expected_rmse, error
            ratio = validation.expected_rmse / error
            rows.append([name, gaps, *(f"{figure:.4g}" for figure in figures), f"{ratio:.2f}"])
    header = ["Data", "Gaps", "Held-out RMSE", "Expected", "Measured", "Expected over measured"]
    publish("expected-error", header, rows)


if __name__ == "__main__":
    tasks, parts = start(__doc__)
    if parts != ["expected"]:
        intervals(tasks, [part for part in parts if part != "intervals"])
    if parts in ([], ["expected"]):
        expected(tasks)
