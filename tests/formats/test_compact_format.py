"""Compact codes decode to the same bits on any processor, BLAS and number of threads.

`2/compact.json` holds the bytes of the signals given in `1/expected.npz`, encoded by the models in
`1/`, and a hash of what they decoded to.
"""

import json
import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from formats import compact_cases
from formats.compact_cases import FOLDER, RECORD, decoded, digest

CASES = json.loads(RECORD.read_text())
OLDER_PROCESSOR = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
if platform.machine() in ("x86_64", "AMD64"):
    OLDER_PROCESSOR["OPENBLAS_CORETYPE"] = "Nehalem"
    OLDER_PROCESSOR["NPY_DISABLE_CPU_FEATURES"] = "AVX2 FMA3 AVX512F X86_V3 X86_V4"
    OLDER_PROCESSOR["GLIBC_TUNABLES"] = "glibc.cpu.hwcaps=-AVX2,-FMA"


@pytest.mark.parametrize("name", CASES)
def test_a_code_decodes_as_it_did(name):
    case = CASES[name]
    values = decoded(name, case["bytes"])
    assert digest(values) == case["decoded"]
    with np.load(FOLDER / "1" / "expected.npz") as arrays:
        np.testing.assert_allclose(values, arrays[f"{name}_given"], rtol=0, atol=case["epsilon"])


@pytest.mark.parametrize(
    "switches",
    [
        OLDER_PROCESSOR | {"OMP_NUM_THREADS": "1"},
        {"NUMBA_DISABLE_JIT": "1", "OMP_NUM_THREADS": "3"},
    ],
    ids=["no vectors or fused operations", "no compiler at all"],
)
def test_another_machine_decodes_the_same_bits(switches):
    command = [sys.executable, compact_cases.__file__]
    printed = subprocess.check_output(command, env=os.environ | switches)
    assert json.loads(printed) == {name: case["decoded"] for name, case in CASES.items()}
