"""Sparse codes of unseen signals: support points, bytes, and a new process's first encode.

Parts: the names of data sets, which run only those and publish nothing.

Every code goes through its file, and its error is measured after decoding. The stationary kernel
is a Matérn of order 1/2, 3/2 or 5/2 with a nugget, tuned for fewest support points on archive
signals, and solved by plain SVR with an intercept on the anomalies, with no rounding. PCA keeps
the leading components until the bound holds; a signal that all of them cannot bring within it is
counted at the full rank, and the share of those is given. SZ3 compresses all test signals as one
float32 array, with its best algorithm, on values or on anomalies from the archive's mean.
"""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import ModuleType

import numpy as np
from _common import labelled, publish, start, timed
from scipy.spatial.distance import cdist

import corrkernel as ck

# name: (epsilon, the most support points that are aimed for)
PROBLEMS = {
    "cbcl_faces": (16.0, 70),
    "ersst_npacific": (0.1, 80),
    "um_a1b": (0.25, 218),
    "pedestrians": (24.0, 325),
    "orl_faces": (24.0, 760),
}
TUNING_SITES = 2048  # a larger grid is tuned on its middle
MATERN = [lambda u: 1, lambda u: 1 + u, lambda u: 1 + u + u * u / 3]
FIRST = """
import sys, time, numpy, corrkernel
corrkernel.load(sys.argv[1]).encode(numpy.load(sys.argv[2]), epsilon=float(sys.argv[3]))
print(time.time())
"""


def fitted(tasks: ModuleType, name: str) -> tuple[ck.Model, np.ndarray, np.ndarray]:
    """The default model of a data set, its archive, and its test signals."""
    archive, test = tasks.split(name)
    data = np.load(tasks.ARRAYS / f"{name}.npz")
    coords = {key: data[key] for key in ("lat", "lon") if key in data}
    return ck.fit(labelled(archive, coords)), archive, test


def stationary(cells: np.ndarray, archive: np.ndarray, test: np.ndarray, epsilon: float) -> float:
    def support(sites: np.ndarray, signals: np.ndarray, order: int, length: float, ridge: float):
        K = np.empty((len(sites), len(sites)))
        for at in range(0, len(K), 256):
            u = cdist(cells[sites[at : at + 256]], cells[sites]) / length
            K[at : at + 256] = MATERN[order](u) * np.exp(-u)
        K[np.diag_indices_from(K)] += ridge
        found = ck.solve_svr(K, signals[:, sites], epsilon, np.inf, True, 1e-3 * epsilon)
        return np.count_nonzero(found.coef) / len(signals)

    middle = np.sort(np.abs(cells - cells.mean(axis=0)).max(axis=1).argsort()[:TUNING_SITES])
    sample = archive[np.linspace(0, len(archive) - 1, 4).astype(int)]
    choices = itertools.product(range(3), (1.5, 4, 10, 30), (1e-6, 1e-3))
    best = min(choices, key=lambda choice: support(middle, sample, *choice))
    return support(np.arange(len(cells)), test, *best)


def pca_terms(archive: np.ndarray, test: np.ndarray, epsilon: float) -> str:
    _, singular, basis = np.linalg.svd(archive, full_matrices=False)
    basis = basis[singular > 1e-10 * singular[0]]
    residual, terms = test.copy(), np.full(len(test), -1)
    for count, component in enumerate([*basis, 0 * basis[0]]):
        terms[(terms < 0) & (np.abs(residual).max(axis=1) <= epsilon)] = count
        residual -= np.outer(residual @ component, component)
    text = f"{np.where(terms < 0, len(basis), terms).mean():.0f}"
    return f"over {text}; {np.mean(terms < 0):.0%} never" if (terms < 0).any() else text


def sz3_bytes(test: np.ndarray, mean: np.ndarray, epsilon: float) -> tuple[float, float]:
    """Per signal: with all signals in one array, and with each alone."""
    from pysz import sz, szAlgorithm, szConfig, szErrorBoundMode

    def size(values: np.ndarray, algorithm: int) -> int:
        config = szConfig()
        config.errorBoundMode, config.absErrorBound = szErrorBoundMode.ABS, epsilon
        config.cmprAlgo = algorithm
        return len(sz.compress(np.ascontiguousarray(values, np.float32), config)[0])

    forms = np.where(np.isnan(test), np.nanmean(test), test), np.nan_to_num(test - mean)
    algorithms = szAlgorithm.INTERP_LORENZO, szAlgorithm.INTERP, szAlgorithm.LORENZO_REG
    trials = list(itertools.product(forms, algorithms))
    together = min(size(*trial) for trial in trials)
    alone = min(sum(size(signal, algorithm) for signal in form) for form, algorithm in trials)
    return together / len(test), alone / len(test)


def first_encode(model_file: Path, signal: np.ndarray, epsilon: float) -> list[str]:
    """Seconds from starting Python to having a code, and to its exit: the best of three."""
    np.save(signal_file := model_file.with_name("signal.npy"), signal)
    command = [sys.executable, "-c", FIRST, model_file, signal_file, str(epsilon)]
    runs = []
    for _ in range(3):
        began = time.time()
        encoded, whole = timed(subprocess.check_output, command)
        runs.append((float(encoded) - began, whole))
    return [f"{seconds:.2f}" for seconds in min(runs)]


def main() -> None:
    tasks, asked = start(__doc__)
    if unknown := set(asked) - set(PROBLEMS):
        raise SystemExit(f"Unknown parts: {', '.join(sorted(unknown))}")
    supports, sizes, starts = [], [], []
    for name in asked or PROBLEMS:
        (epsilon, target), (model, archive, test) = PROBLEMS[name], fitted(tasks, name)
        model.encode(test[0], epsilon)  # loads the compiled loops
        code, encoding = timed(model.encode, test, epsilon)
        with tempfile.TemporaryDirectory() as folder:
            model_file, code_file = Path(folder, "model.nc"), Path(folder, "code.nc")
            model.save(model_file), code.save(code_file)
            restored, decoding = timed(ck.load(model_file).decode, ck.load_code(code_file))
            model_bytes, code_bytes = model_file.stat().st_size, code_file.stat().st_size
            if not starts:
                starts.append([f"`{name}`", 2, *first_encode(model_file, test[0], epsilon)])
        inside, mean = np.asarray(model.mask), archive.mean(axis=0)
        error = np.abs(restored - test)[:, inside].max()
        if not error <= epsilon:
            raise SystemExit(f"{name}: the error {error} breaks the bound {epsilon}")
        known, unseen = (archive - mean)[:, inside], (test - mean)[:, inside]
        title = f"`{name}` ({inside.sum():,}), {epsilon:g}"
        supports.append([
            title, target, f"{code.n_support.mean():.1f}",
            f"{model.encode(test, epsilon, method='svr').n_support.mean():.1f}",
            f"{stationary(np.argwhere(inside), known, unseen, epsilon):.1f}",
            pca_terms(known, unseen, epsilon),
            f"{1e3 * encoding / len(test):.1f}, {1e3 * decoding / len(test):.1f}",
        ])  # fmt: skip
        own = code.nbytes / len(test), code_bytes / len(test)
        counts = [f"{n:,.0f}" for n in (*own, *sz3_bytes(test, mean, epsilon))]
        sizes.append([title, len(test), *counts, f"{model_bytes / 1e6:.1f}"])
        print(*supports[-1], *sizes[-1][1:], sep="  ", flush=True)
    if asked:
        print("first code, exit:", *starts[0][2:])
        return
    first = "Data (sites), ε"
    rivals = "Plain SVR", "SVR, stationary kernel", "PCA terms"
    header = [first, "Target", "Support points", *rivals, "Encode, decode: ms per signal"]
    publish("codes-support", header, supports)
    ours, theirs = ("Ours, bytes per signal", "With header and labels"), ("SZ3", "SZ3, each alone")
    publish("codes-bytes", [first, "Signals", *ours, *theirs, "Model, MB"], sizes)
    publish("codes-start", ["Data", "Target, s", "New process: first code", "Exit"], starts)


if __name__ == "__main__":
    main()
