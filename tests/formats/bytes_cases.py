"""Codes as bytes, by the models in `2/`. Run alone, this writes their record if it is missing.

Bytes hold no recipe, so these guard all that their reader derives from the model.
"""

import numpy as np
from formats.cases_2 import FOLDER, stored_input

import corrkernel as ck

RECORD = FOLDER / "bytes.npz"
COMPACT = {"method": "compact"}
# The model, the signals taken from its input, their type, the maximum error and further options.
CASES = {
    "reweighted": ("grid", slice(3), "f8", 0.2, {}),
    "scales": ("grid", slice(2), "f4", 0.2, {"method": "kmp", "scales": [0.5, 1]}),
    "lone": ("grid", 0, "f8", 0.2, {"method": "svr"}),
    "paper": ("paper", slice(3), "f8", 0.2, {}),
    "root": ("traffic", slice(5), "f8", 1.0, {}),
    "compact_lone": ("grid", 0, "f8", 0.2, COMPACT),
    "compact_groups": ("traffic", slice(40), "f4", 0.5, COMPACT),
    "compact_tiles": ("pixels", slice(1), "u1", 6, COMPACT),
}


def model_of(case):
    return ck.load(FOLDER / f"{CASES[case][0]}_model.nc")


def signals_of(case):
    name, rows, dtype, *_ = CASES[case]
    values = np.asarray(stored_input(name))[rows]
    return (np.nan_to_num(values, nan=120) if dtype == "u1" else values).astype(dtype)


def decoded(case, data):
    model = model_of(case)
    return np.asarray(model.decode(ck.Code.from_bytes(data, model)))


if __name__ == "__main__" and not RECORD.exists():
    record = {}
    for case, (*_, epsilon, options) in CASES.items():
        data = model_of(case).encode(signals_of(case), epsilon, **options).to_bytes()
        record |= {case: np.frombuffer(data, "u1"), f"{case}_decoded": decoded(case, data)}
    np.savez_compressed(RECORD, **record)
