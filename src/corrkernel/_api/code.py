"""Encoded signals, as users hold them."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from corrkernel._api.types import FileName
from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.checks import position
from corrkernel._run.coder import Coder, support_table, to_bytes
from corrkernel._run.parts import ModelParts
from corrkernel._store.code_file import Encoded, read_code, write_code

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from corrkernel._show.panels import Panel


class CodeOwner:
    """The base of `Model`, which is all that a code needs of it."""

    _parts: ModelParts

    @cached_property
    def _coder(self) -> Coder:
        self._parts.check_one_variable("A code")
        return Coder(self._parts)


class Code:
    """Encoded signals. Make one with `Model.encode`, `load_code` or `Code.from_bytes`.

    It is of no use without its model, whose `decode` gives the signals back.

    Attributes
    ----------
    method : str
        The method that chose the kernels.

    Examples
    --------
    >>> archive = np.random.default_rng(0).normal(size=(30, 8)).cumsum(axis=1)
    >>> code = ck.fit(archive, kernel="correlation").encode(archive[:2], max_support=3)
    >>> len(code), bool(code.n_support.max() <= 3)
    (2, True)
    """

    def __init__(self, encoded: Encoded, model: CodeOwner | None = None) -> None:
        self.method, self._encoded, self._model = encoded.method, encoded, model

    @property
    def n_support(self) -> Ints:
        """For each signal, the number of its kernels and of the cells that are corrected."""
        counts = self._encoded.signals.n_support
        if counts is None:
            return np.bincount(self.support["signal"], minlength=len(self))
        return counts.copy()

    @property
    def error(self) -> Floats:
        """For each signal, the largest error that decoding leaves in any observed cell.

        A compact code rounds it up to a 255th of epsilon or, if it came from bytes, to epsilon.
        """
        return self._encoded.signals.error

    @property
    def nbytes(self) -> int:
        """The size of the compressed signals. A file adds its header and the labels."""
        return len(self._encoded.signals.packed)

    @property
    def support(self) -> pd.DataFrame:
        """The support points, a row each.

        The columns are ``signal``, counting from 0; ``index``, flat in C order into the model's
        grid; the site's coordinates or name; ``kind``, "kernel" or "correction"; and, if the
        kernels are R_d, their ``d``. A compact code needs its model for this: see `load_code`.
        """
        coder = _coder_of(self._model) if self._model else None
        return support_table(self._encoded, np.arange(len(self)), coder)

    def plot(
        self, signal: int = 0, *, model: CodeOwner | None = None, figure: "Figure | None" = None
    ) -> "Figure":
        """Draw one decoded signal with its support points, and every signal's number of them.

        A code read from a file needs its `model`.

        Returns
        -------
        Figure
            `figure`, or a new one of pyplot's.

        Examples
        --------
        >>> code.plot(1).savefig("code.png")
        """
        from corrkernel._show import panels

        signal, model = position(signal, "signal", len(self)), model or self._model
        if model is None:
            raise ValueError("A code read from a file needs its model to be drawn. Pass model=.")
        return panels.compose(decoded_panels(self, signal, model), figure)

    def save(self, path: FileName) -> None:
        """Write the code as one NetCDF file, which appears whole or not at all.

        Examples
        --------
        >>> code.save("code.nc")
        """
        write_code(Path(path), self._encoded, self.n_support)

    def to_bytes(self) -> bytes:
        """The code without its labels, for a radio link or a database.

        Returns
        -------
        bytes
            `nbytes` of them and 18 more; for a sparse code 15 more, and 8 for each power d.

        Examples
        --------
        >>> len(code.to_bytes()) - code.nbytes <= 24
        True
        """
        return to_bytes(self._encoded)

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview, model: CodeOwner) -> Self:
        """The inverse of `to_bytes`, given the `Model` that encoded the signals.

        Returns
        -------
        Code
            It decodes to the model's grid and labels, after an axis ``signal`` unless a lone
            signal was encoded.

        Examples
        --------
        >>> data = model.encode(archive[0], 0.1, method="compact").to_bytes()
        >>> model.decode(ck.Code.from_bytes(data, model)).shape
        (8,)
        """
        if not isinstance(data, bytes | bytearray | memoryview):
            raise ValueError(
                f"from_bytes needs what `to_bytes` returned, not {type(data).__name__}."
            )
        return cls(_coder_of(model).from_bytes(bytes(data)), model)

    def __len__(self) -> int:
        return self._encoded.layout.n_signals

    def __repr__(self) -> str:
        return (
            f"<Code of {len(self):,} signal{'s' * (len(self) != 1)} on "
            f"{self._encoded.inside.sum():,} sites: {self.n_support.mean():,.1f} support points "
            f"and {self.nbytes / len(self):,.0f} bytes each, error at most {self.error.max():.4g}>"
        )


def encoded_of(code: Code) -> Encoded:
    """What a code consists of, for the model that decodes it and the commands that explain it."""
    return code._encoded  # noqa: SLF001


def _coder_of(model: CodeOwner) -> Coder:
    if not isinstance(model, CodeOwner):
        raise ValueError(
            f"model must be a Model, not {type(model).__name__}. Read one with `load`."
        )
    return model._coder  # noqa: SLF001


def decoded_panels(code: Code, signal: int, model: CodeOwner) -> list["Panel"]:
    """The picture of one signal of a code."""
    from corrkernel._show import pictures

    encoded, coder, rows = encoded_of(code), _coder_of(model), np.array([signal])
    values, marks = coder.decode(encoded, rows)[0], support_table(encoded, rows, coder)["index"]
    return pictures.of_code(encoded, signal, values, marks.to_numpy(), code.n_support)


def load_code(path: FileName, model: CodeOwner | None = None) -> Code:
    """Read a code that `Code.save` or ``corrkernel encode`` wrote.

    With its `model`, the code can be drawn, and a compact one can list its `support`.

    Returns
    -------
    Code

    Examples
    --------
    >>> archive = np.random.default_rng(0).normal(size=(30, 8)).cumsum(axis=1)
    >>> ck.fit(archive, kernel="correlation").encode(archive[:2], 0.1).save("code.nc")
    >>> len(ck.load_code("code.nc"))
    2
    """
    return Code(read_code(Path(path)), model)
