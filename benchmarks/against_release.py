"""Every fixed task beside the first release, each in a process of its own, taken in turn."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from _common import labelled, publish, start, timed

import corrkernel as ck

RELEASE = "636cb1c"
RUNS = 3  # of each version in turn, since one short run says little on a shared machine
ROOT = Path(__file__).parent.parent


def serve(tasks):
    """Run each task that is named on the standard input, with the corrkernel on the path."""
    warm = np.random.default_rng(0).normal(size=(8, 40, 40)).cumsum(axis=0)
    for series in warm, warm.reshape(-1, 8)[:300]:  # compile before any timing
        ck.fill(np.where(series > -1, series, np.nan), times=np.arange(len(series)))
    for name in map(str.strip, sys.stdin):
        own_gaps = name in tasks.GAPPY_ARCHIVE_TASKS
        task = (
            tasks.gappy_archive(name)
            if own_gaps
            else tasks.new_signals(*tasks.NEW_SIGNAL_TASKS[name])
        )

        def job(task=task):
            model = ck.fit(labelled(task.archive, task.coords))
            result = model.reconstruct(labelled(task.given, task.coords))
            return result.mean, result.interval(0.95)

        (mean, interval), seconds = timed(job)
        error = task.mae(mean) if name == "beijing_pm25" else task.rmse(mean)
        print(json.dumps([error, task.coverage(*interval), seconds]), flush=True)


def server(source, tasks):
    command = [sys.executable, __file__, "--shared", Path(tasks.__file__).parent, "serve"]
    environment = os.environ | {"PYTHONPATH": str(source)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen(command, env=environment, text=True, **pipes)
    process.stdout.readline()  # the machine's description
    return process


def ask(process, name):
    print(name, file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def released_source():
    folder = Path(tempfile.gettempdir()) / f"corrkernel-{RELEASE}"  # kept, for its compiled loops
    if not folder.exists():
        subprocess.run(["git", "clone", "--quiet", ROOT, folder], check=True)
        subprocess.run(["git", "-C", folder, "checkout", "--quiet", RELEASE], check=True)
    return folder / "src"


def main(tasks, names):
    rows = []
    with server(released_source(), tasks) as old, server(ROOT / "src", tasks) as new:
        for process in old, new:
            ask(process, "tecator_5")
        for name in names or [*tasks.NEW_SIGNAL_TASKS, *tasks.GAPPY_ARCHIVE_TASKS]:
            runs = [(ask(old, name), ask(new, name)) for _ in range(RUNS)]
            (before, _, theirs), (error, coverage, ours) = np.median(runs, axis=0)
            row = [
                name + (", MAE" if name == "beijing_pm25" else ""),
                f"{error:.4g}",
                f"{before:.4g}",
            ]
            row += [f"{error / before - 1:+.1%}", f"{coverage:.1%}", f"{ours:.1f}", f"{theirs:.1f}"]
            rows.append([*row, f"{ours / theirs:.2f}"])
            print(*rows[-1], flush=True)
    header = ["Task", "Error", "Release", "Change", "Coverage", "Seconds", "Release", "Time ratio"]
    publish("against-release", header, rows)


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    tasks, parts = start(__doc__)
    serve(tasks) if parts == ["serve"] else main(tasks, parts)
