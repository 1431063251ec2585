"""Codes of unseen signals: the support points of sparse ones, and the bytes of compact ones.

Parts: sparse, compact. Naming data sets runs only those, and publishes nothing.

Every code goes through its file, and its error is measured after decoding. The stationary kernel
is a Matérn of order 1/2, 3/2 or 5/2 with a nugget, tuned for fewest support points on archive
signals, and solved by plain SVR with an intercept on the anomalies, with no rounding. PCA keeps
the leading components until the bound holds; a signal that all of them cannot bring within it is
counted at the full rank, and the share of those is given. SZ3 and JPEG-LS each run on values
and on anomalies from the archive's mean, and SZ3 with each of its algorithms; the best counts.
"""

import itertools
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from unittest import mock

import numpy as np
from _common import labelled, publish, start, timed
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import corrkernel as ck

# name: (epsilon, the most support points that are aimed for)
PROBLEMS = {
    "cbcl_faces": (16.0, 70),
    "ersst_npacific": (0.1, 80),
    "um_a1b": (0.25, 218),
    "pedestrians": (24.0, 325),
    "orl_faces": (24.0, 760),
}
# (name, epsilon, the most bytes that are aimed for, the share of the cells that clouds hide)
COMPACT = [
    ("cbcl_faces", 16, 42, 0),
    ("cbcl_faces", 4, 110, 0),
    ("ersst_npacific", 0.1, 63, 0),
    ("ersst_npacific", 0.02, 174, 0),
    ("um_a1b", 0.25, 125, 0),
    ("um_a1b", 0.05, 470, 0),
    ("pedestrians", 24, 186, 0),
    ("pedestrians", 6, 555, 0),
    ("um_a1b", 0.05, "", 0.3),
    ("ersst_global", 0.1, "", 0),
    ("orl_faces", 24, "", 0),
    ("orl_faces", 4, "", 0),
    ("ostia_sst", 0.1, "", 0),
    ("tecator", 0.002, "", 0),
]
IMAGES = "cbcl_faces", "pedestrians", "orl_faces"
TUNING_SITES = 2048  # a larger grid is tuned on its middle
FIRST_COLUMN = "Data (sites), ε"
MATERN = [lambda u: 1, lambda u: 1 + u, lambda u: 1 + u + u * u / 3]
FIRST = """
import sys, time, numpy, corrkernel
corrkernel.load(sys.argv[1]).encode(numpy.load(sys.argv[2]), epsilon=float(sys.argv[3]))
print(time.time())
"""


@cache
def fitted(tasks: ModuleType, name: str) -> tuple[ck.Model, np.ndarray, np.ndarray]:
    """The default model of a data set, its archive, and its test signals."""
    archive, test = tasks.split(name)
    data = np.load(tasks.ARRAYS / f"{name}.npz")
    coords = {key: data[key] for key in ("lat", "lon", "wavelength") if key in data}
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


def jpeg_ls_bytes(test: np.ndarray, mean: np.ndarray, epsilon: int) -> tuple[float, float]:
    """Per image: with all of them stacked as one tall image, and with each alone."""
    from jpeg_ls import decode, encode_array

    def size(image: np.ndarray) -> int:
        image = np.ascontiguousarray(image, np.uint8 if image.max() < 256 else np.uint16)
        stream = encode_array(image, lossy_error=epsilon)
        if np.abs(decode(np.frombuffer(stream, np.uint8)).astype(int) - image).max() > epsilon:
            raise SystemExit("JPEG-LS broke its bound")
        return len(stream)

    # The encoder takes the depth from the largest pixel, so a dark image is raised to eight bits.
    def raised(image: np.ndarray) -> np.ndarray:
        return image + max(0, 128 - image.max())

    anomalies = test - mean.round()
    forms = test, anomalies - anomalies.min()
    together = min(size(np.vstack(form)) for form in forms)
    alone = min(sum(size(raised(image)) for image in form) for form in forms)
    return together / len(test), alone / len(test)


def cpu_seconds(function: Callable[[], object], runs: int = 5) -> float:
    """The least processor time of several runs."""
    times = []
    for _ in range(runs):
        began = time.process_time()
        function()
        times.append(time.process_time() - began)
    return min(times)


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


def through_files(model: ck.Model, code: ck.Code, test: np.ndarray, epsilon: float) -> list:
    """Check the bound. Returns the seconds of decoding, and the sizes of the two files."""
    with tempfile.TemporaryDirectory() as folder:
        model_file, code_file = Path(folder, "model.nc"), Path(folder, "code.nc")
        model.save(model_file), code.save(code_file)
        restored, seconds = timed(ck.load(model_file).decode, ck.load_code(code_file))
        error = np.abs(restored - test)[np.isfinite(test)].max()
        if not error <= epsilon:
            raise SystemExit(f"The error {error} breaks the bound {epsilon}")
        return [seconds, model_file.stat().st_size, code_file.stat().st_size]


def sparse(tasks: ModuleType, names: set[str]) -> dict[str, list]:
    supports, starts = [], []
    for name in filter(names.__contains__, PROBLEMS):
        (epsilon, target), (model, archive, test) = PROBLEMS[name], fitted(tasks, name)
        model.encode(test[0], epsilon)  # loads the compiled loops
        code, encoding = timed(model.encode, test, epsilon)
        decoding = through_files(model, code, test, epsilon)[0]
        if not starts:
            with tempfile.TemporaryDirectory() as folder:
                model.save(model_file := Path(folder, "model.nc"))
                starts.append([f"`{name}`", 2, *first_encode(model_file, test[0], epsilon)])
        inside, mean = np.asarray(model.mask), archive.mean(axis=0)
        known, unseen = (archive - mean)[:, inside], (test - mean)[:, inside]
        supports.append([
            f"`{name}` ({inside.sum():,}), {epsilon:g}", target, f"{code.n_support.mean():.1f}",
            f"{model.encode(test, epsilon, method='svr').n_support.mean():.1f}",
            f"{stationary(np.argwhere(inside), known, unseen, epsilon):.1f}",
            pca_terms(known, unseen, epsilon),
            f"{1e3 * encoding / len(test):.1f}, {1e3 * decoding / len(test):.1f}",
        ])  # fmt: skip
        print(*supports[-1], sep="  ", flush=True)
    rivals = "Plain SVR", "SVR, stationary kernel", "PCA terms"
    header = [FIRST_COLUMN, "Target", "Support points", *rivals, "Encode, decode: ms per signal"]
    return {
        "codes-support": [header, *supports],
        "codes-start": [["Data", "Target, s", "New process: first code", "Exit"], *starts],
    }


def compact(tasks: ModuleType, names: set[str]) -> dict[str, list]:
    sizes, costs = [], []
    for name, epsilon, target, cloud in (case for case in COMPACT if case[0] in names):
        model, archive, test = fitted(tasks, name)
        if cloud:
            test = np.where(tasks.observed_cells(test.shape, "cloud", 1 - cloud), test, np.nan)
        encode, count = partial(model.encode, epsilon=epsilon, method="compact"), len(test)
        model.decode(encode(test[0], epsilon=2 * epsilon))  # loads the compiled loops
        with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"), threadpool_limits(1):
            preparing = cpu_seconds(partial(encode, test[0]), runs=1)
            code = encode(test)
            seconds = cpu_seconds(partial(encode, test)), cpu_seconds(partial(model.decode, code))
        _, model_bytes, file_bytes = through_files(model, code, test, epsilon)
        ours = code.nbytes / count, sum(encode(signal).nbytes for signal in test) / count
        peers = [sz3_bytes(test, archive.mean(axis=0), epsilon)]
        peers += [jpeg_ls_bytes(test, archive.mean(axis=0), epsilon)] if name in IMAGES else []
        best, best_alone = np.min(peers, axis=0)
        best = min(best, best_alone)
        title = f"`{name}` ({int(model.mask.sum()):,}), {epsilon:g}" + ", cloudy" * bool(cloud)
        texts = [f"{together:,.0f}, {alone:,.0f}" for together, alone in peers]
        sizes.append([
            title, target, "{:,.1f}, {:,.1f}".format(*ours), *(*texts, "")[:2],
            f"{model.encode(test, epsilon).nbytes / count:,.0f}", f"{ours[0] / best:.0%}",
        ])  # fmt: skip
        savings = best - ours[0], best_alone - ours[1]
        repaid = (f"{math.ceil(model_bytes / s):,}" if s > 0 else "never" for s in savings)
        rates = (f"{np.isfinite(test).sum() / s / 1e6:.1f}" for s in seconds)
        files = f"{(file_bytes - code.nbytes) / 1e3:.0f}", f"{model_bytes / 1e6:.1f}"
        costs.append([title, f"{preparing:.2f}", *rates, *files, "; ".join(repaid)])
        print(*sizes[-1], *costs[-1][1:], sep="  ", flush=True)
    coders = "Compact", "SZ3", "JPEG-LS", "Sparse code", "Compact / best peer"
    speeds = "Prepare, s", "Encode", "Decode"
    overheads = "File's header, kB", "Model, MB", "Signals that repay the model: stacked; alone"
    return {
        "codes-bytes": [[FIRST_COLUMN, "Target", *coders], *sizes],
        "codes-costs": [[FIRST_COLUMN, *speeds, *overheads], *costs],
    }


def main() -> None:
    tasks, asked = start(__doc__)
    parts, known = {"sparse": sparse, "compact": compact}, {*PROBLEMS, *(c[0] for c in COMPACT)}
    if unknown := set(asked) - known - set(parts):
        raise SystemExit(f"Unknown parts: {', '.join(sorted(unknown))}")
    names = known & set(asked)
    for part in [name for name in parts if name in asked] or parts:
        for mark, (header, *rows) in parts[part](tasks, names or known).items():
            if not names:
                publish(mark, header, rows)


if __name__ == "__main__":
    main()
