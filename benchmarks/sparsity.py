"""Which method is sparsest, whether d matters after sparsification, and whether scales help.

Parts: the names of data sets, which run only those and publish nothing.

Figures are mean support points per test signal, corrections included. For equal RMSE, each method
encodes at several bounds, and its support is interpolated to the RMSE that the default leaves at
the stated bound. The slow linear programme gets that comparison on the smallest grid alone.
"""

import numpy as np
from _common import publish, start, timed
from codes import PROBLEMS, fitted

import corrkernel as ck

SIGNALS = 12
NAMES = ("cbcl_faces", "ersst_npacific", "um_a1b", "pedestrians")
METHODS = ("reweighted", "svr", "kmp", "omp", "bpdn", "lp")
POWERS = (0, 0.25, 0.5, 1, 2)
MIXED = (0, 0.5, 1)
LP_SITES = 1200
SMALL = 500


def measure(model: ck.Model, test: np.ndarray, epsilon: float, **options) -> tuple[float, ...]:
    """Mean support, RMSE, and milliseconds per signal."""
    code, seconds = timed(model.encode, test, epsilon, **options)
    errors = model.decode(code) - test
    if not np.nanmax(np.abs(errors)) <= epsilon:
        raise SystemExit(f"{options} broke the bound")
    return code.n_support.mean(), np.sqrt(np.nanmean(errors**2)), 1e3 * seconds / len(test)


def at_rmse(
    model: ck.Model, test: np.ndarray, epsilon: float, method: str, first: tuple, aim: float
) -> float:
    """The support at which the RMSE is `aim`, from two bounds on either side of it."""
    ratio, near, far = aim / first[1], first, first
    while (far[1] - aim) * (first[1] - aim) > 0:
        epsilon *= ratio * (1.05 if ratio > 1 else 1 / 1.05)
        near, far = far, measure(model, test, epsilon, method=method)
    points = np.log(sorted([near[1::-1], far[1::-1]]))
    return float(np.exp(np.interp(np.log(aim), *points.T)))


def main() -> None:
    tasks, asked = start(__doc__)
    if unknown := set(asked) - set(NAMES):
        raise SystemExit(f"Unknown parts: {', '.join(sorted(unknown))}")
    tables: dict[str, list[list[object]]] = {"bound": [], "rmse": [], "scales": []}

    def add(table: str, *row: object) -> None:
        tables[table].append([f"{c:.0f}" if isinstance(c, float) else c for c in row])
        print(table, *tables[table][-1], sep="  ", flush=True)

    for name in asked or NAMES:
        epsilon, (model, _, test) = PROBLEMS[name][0], fitted(tasks, name)
        test, sites = test[:: len(test) // SIGNALS][:SIGNALS], model.kernel.size
        model.encode(test[0], epsilon)  # loads the compiled loops
        usable = [method for method in METHODS if method != "lp" or sites <= LP_SITES]
        found = {method: measure(model, test, epsilon, method=method) for method in usable}
        cells = {method: f"{n:.0f} ({ms:,.0f} ms)" for method, (n, _, ms) in found.items()}
        add("bound", f"`{name}`, {epsilon:g}", *(cells.get(m, "past its limit") for m in METHODS))
        aim = found["reweighted"][1]
        equal = {
            method: at_rmse(model, test, epsilon, method, first, aim)
            for method, first in found.items()
            if method != "lp" or sites <= SMALL
        }
        add("rmse", f"`{name}`, {aim:.3g}", *(equal.get(method, "not run") for method in METHODS))
        for method in ("svr", "kmp", "bpdn") if sites <= LP_SITES else ("kmp",):
            single = [measure(model, test, epsilon, method=method, scales=d)[0] for d in POWERS]
            mixed = "one scale only"
            if method != "svr":
                mixed = measure(model, test, epsilon, method=method, scales=MIXED)[0]
            title = f"`{name}` (rank {len(model.eigenvalues)} of {sites:,}), {epsilon:g}"
            add("scales", title, f"`{method}`", *single, mixed, found[method][0])
    if asked:
        return
    methods = [f"`{method}`" for method in METHODS]
    publish("sparsity-bound", ["Data, maximum error", *methods], tables["bound"])
    publish("sparsity-rmse", ["Data, RMSE", *methods], tables["rmse"])
    powers = [*(f"d = {d:g}" for d in POWERS), f"d = {', '.join(map(str, MIXED))} together"]
    header = ["Data, maximum error", "Method", *powers, "The model's kernel"]
    publish("sparsity-scales", header, tables["scales"])


if __name__ == "__main__":
    main()
