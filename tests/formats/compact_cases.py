"""Recorded compact codes of the models in `1/`. Run alone, it prints what they decode to here."""

import hashlib
import json
from pathlib import Path

import numpy as np

import corrkernel as ck

FOLDER = Path(__file__).parent
RECORD = FOLDER / "2" / "compact.json"


def decoded(name, data):
    model = ck.load(FOLDER / "1" / f"{name}_model.nc")
    return np.asarray(model.decode(ck.Code.from_bytes(bytes.fromhex(data), model)))


def digest(values):
    return hashlib.sha256(np.nan_to_num(values, nan=-1).astype("<f8").tobytes()).hexdigest()


if __name__ == "__main__":
    record = json.loads(RECORD.read_text())
    print(json.dumps({name: digest(decoded(name, case["bytes"])) for name, case in record.items()}))
