"""The sparse solver against scikit-learn's SVR and against lasso solvers.

Parts: speed, bounded, lasso. Naming data sets runs only those, and publishes nothing.

Every solver gets the same float64 kernel and the same tolerance, 1e-4 of each signal's standard
deviation; "violation" is the worst that it left, recomputed here, as a multiple of that. Times on
one thread are processor times, and ours is of one `solve_svr` call with its input checks.
scikit-learn runs with its checks off, a cache that holds the kernel, and shrinking on or off,
whichever is faster. skglm is given the Cholesky factor of the kernel for free, and runs the faster
of its working-set and Gram solvers.
"""

import os
import time
import warnings
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import sklearn
from _common import publish, start
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial.distance import cdist
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

import corrkernel as ck

SIGNALS = 24
TURNS = 3  # the two solvers take turns, so that a slow spell of the machine hits both
LASSO_SIGNALS = 4
LASSO_SITES = 4096  # beyond this, factoring K for the lasso form takes longer than all the rest
# name: (epsilon, length of the taper in cells, or None for the bare correlation kernel)
PROBLEMS = {
    "cbcl_faces": (16.0, None),
    "ersst_npacific": (0.1, None),
    "um_a1b": (0.25, 58.0),
    "pedestrians": (24.0, 17.0),
    "orl_faces": (24.0, 17.0),
    "ersst_global": (0.5, 100.0),
}


def build(tasks: ModuleType, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The kernel of a data set's archive, and centred signals that it has not seen."""
    archive, test = tasks.split(name)
    inside = np.isfinite(archive).all(axis=0)
    mean = archive[:, inside].mean(axis=0)
    anomalies = archive[:, inside] - mean
    K = anomalies.T @ (anomalies / len(archive))
    variance = K.diagonal().mean()
    if length := PROBLEMS[name][1]:
        cells = np.argwhere(inside)
        for at in range(0, len(K), 256):
            K[at : at + 256] *= 0.05 + np.exp(-cdist(cells[at : at + 256], cells) / length)
    K[np.diag_indices_from(K)] += 1e-5 * variance
    return K, test[:SIGNALS, inside] - mean


def fastest(
    function: Callable[[], Any], budget: float = 1.5, clock: Callable[[], float] = time.process_time
) -> tuple[Any, float]:
    """A result and its best time, over as many runs as start within `budget` seconds."""
    times: list[float] = []
    while sum(times) < budget:
        began, result = clock(), function()
        times.append(clock() - began)
    return result, min(times)


def violation(K, Y, epsilon, C, coef, intercept) -> float:
    """The worst violation of optimality in a batch, as a multiple of the tolerance."""
    residual = Y - coef @ K - np.reshape(intercept, (-1, 1))
    outside = np.where(np.abs(coef) < C, np.abs(residual) - epsilon, 0)
    inside = np.where(coef != 0, epsilon - np.sign(coef) * residual, 0)
    return float((np.maximum(outside, inside).max(axis=1) / (1e-4 * Y.std(axis=1))).max())


def ours(K, Y, epsilon, C=np.inf, fit_intercept=True, threads=1) -> tuple[ck.Solution, float]:
    os.environ["OMP_NUM_THREADS"] = str(threads)
    clock = time.process_time if threads == 1 else time.perf_counter
    return fastest(partial(ck.solve_svr, K, Y, epsilon, C, fit_intercept), clock=clock)


def libsvm(K, Y, epsilon, C, shrinking) -> tuple[np.ndarray, np.ndarray]:
    coef, intercept = np.zeros(Y.shape), np.zeros(len(Y))
    for row, y in enumerate(Y):
        # LIBSVM's tolerance is the sum of the worst violations in the two directions.
        settings = {"tol": 2e-4 * y.std(), "shrinking": shrinking, "cache_size": 2000}
        model = SVR(kernel="precomputed", epsilon=epsilon, C=min(C, 1e12), **settings).fit(K, y)
        coef[row, model.support_], intercept[row] = model.dual_coef_[0], model.intercept_[0]
    return coef, intercept


def against_libsvm(K, Y, epsilon, C) -> tuple[ck.Solution, list[float], str]:
    """Our solution; milliseconds per signal for the peer and for us; both violations."""
    trials = {s: fastest(partial(libsvm, K, Y[:3], epsilon, C, s), 0.2)[1] for s in (True, False)}
    peer = own = np.inf
    for _ in range(TURNS):
        theirs, seconds = fastest(partial(libsvm, K, Y, epsilon, C, min(trials, key=trials.get)))
        found, our_seconds = ours(K, Y, epsilon, C)
        peer, own = min(peer, seconds), min(own, our_seconds)
    left = [violation(K, Y, epsilon, C, *fit) for fit in (theirs, (found.coef, found.intercept))]
    return found, [1e3 * peer / len(Y), 1e3 * own / len(Y)], "{:.2f}, {:.2f}".format(*left)


def speed(K, Y, epsilon) -> list[Any]:
    found, (peer, own), left = against_libsvm(K, Y, epsilon, np.inf)
    both = 1e3 * ours(K, Y, epsilon, threads=2)[1] / len(Y)
    return [np.count_nonzero(found.coef) // len(Y), left, peer, own, both, peer / own]


def bounded(K, Y, epsilon) -> list[Any]:
    """C is the median size of the unbounded coefficients, so that many end at the bound."""
    coef = ck.solve_svr(K, Y, epsilon, fit_intercept=True).coef
    C = float(np.median(np.abs(coef[coef != 0])))
    found, (peer, own), left = against_libsvm(K, Y, epsilon, C)
    share = np.count_nonzero(np.abs(found.coef) == C) / np.count_nonzero(found.coef)
    return [C, f"{share:.0%}", left, peer, own, peer / own]


def lasso(K, Y, epsilon) -> list[Any] | None:
    """With K = XᵀX and y = Xᵀz, basis pursuit is the lasso ½‖z − X a‖² + ε‖a‖₁."""
    from skglm import Lasso
    from skglm.penalties import L1
    from skglm.solvers import GramCD

    if len(K) > LASSO_SITES:
        return None
    Y, X = Y[:LASSO_SIGNALS], np.asfortranarray(cholesky(K))
    Z = solve_triangular(X, Y.T, trans="T").T.copy()

    def fit(gram: bool, signals: int) -> np.ndarray:
        coef, alpha = [], epsilon / len(K)
        for y, z in zip(Y[:signals], Z, strict=False):
            settings = {"tol": 1e-4 * y.std() / len(K), "fit_intercept": False}
            if gram:
                coef.append(GramCD(max_iter=10_000, **settings).solve(X, z, None, L1(alpha))[0])
            else:
                coef.append(Lasso(alpha, **settings).fit(X, z).coef_)
        return np.array(coef)

    with warnings.catch_warnings(action="ignore"):  # the table shows what it failed to reach
        for gram in (False, True):
            fit(gram, 1)  # compiles
        runs = [fastest(partial(fit, gram, len(Y)), 0.5) for gram in (False, True)]
    coef, peer = min(runs, key=lambda run: run[1])
    found, own = ours(K, Y, epsilon, fit_intercept=False)
    left = [violation(K, Y, epsilon, np.inf, c, 0) for c in (coef, found.coef)]
    return ["{:.2f}, {:.2f}".format(*left), 1e3 * peer / len(Y), 1e3 * own / len(Y), peer / own]


TABLES = {
    speed: ["Support", "Violation: peer, ours", "SVR, ms", "Ours, ms", "Two threads, ms"],
    bounded: ["C", "At the bound", "Violation: peer, ours", "SVR, ms", "Ours, ms"],
    lasso: ["Violation: peer, ours", "skglm, ms", "Ours, ms"],
}


def main() -> None:
    tasks, asked = start(__doc__)
    if unknown := set(asked) - {*PROBLEMS, *(part.__name__ for part in TABLES)}:
        raise SystemExit(f"Unknown parts: {', '.join(sorted(unknown))}")
    names = [name for name in PROBLEMS if name in asked] or list(PROBLEMS)
    parts = [part for part in TABLES if part.__name__ in asked] or list(TABLES)
    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    ck.solve_svr(np.eye(2), np.ones(2))  # loads the compiled loops
    results: dict[Any, list[list[Any]]] = {part: [] for part in parts}
    for name in names:
        (K, Y), epsilon = build(tasks, name), PROBLEMS[name][0]
        for part in parts:
            with threadpool_limits(1):
                row = part(K, Y, epsilon)
            if row:
                results[part].append([f"`{name}` ({len(K):,}), {epsilon:g}", *row])
                print(part.__name__, *map(text, results[part][-1]), sep="  ", flush=True)
    for part, rows in results.items():
        if len(names) == len(PROBLEMS):
            mean = float(np.exp(np.mean(np.log([row[-1] for row in rows]))))
            rows.append(["Geometric mean", *[""] * len(TABLES[part]), mean])
            cells = [[*map(text, row[:-1]), f"{row[-1]:.1f}×"] for row in rows]
            header = ["Data (sites), ε", *TABLES[part], "Speed-up, one thread"]
            publish(f"solver-{part.__name__}", header, cells)


def text(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


if __name__ == "__main__":
    main()
