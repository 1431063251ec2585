"""Encoded signals, and format 1 of the file that holds them."""

import json
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._api.types import Field, FileName
from corrkernel._archive.grid import Grid
from corrkernel._archive.layout import Layout
from corrkernel._archive.record import from_record, to_record
from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.checks import position
from corrkernel._base.limits import check_memory
from corrkernel._io.container import read_container, write_container
from corrkernel._run.encoding import Encoded
from corrkernel._store.format1.codec import edges_of, flags_of
from corrkernel._store.format1.output import OutputRule
from corrkernel._store.format1.packing import pack, unpack
from corrkernel._store.format1.recipe import Recipe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from corrkernel._show.panels import Panel

_BYTES_PER_SIGNAL = 2000  # in memory, before any of its terms


class Decoder(Protocol):
    """A `Model`, of which a code needs only this."""

    def decode(self, code: "Code") -> Field: ...


class Code:
    """Signals as a few kernels each. Make one with `Model.encode` or `load_code`.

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

    def __init__(self, encoded: Encoded, model: Decoder | None = None) -> None:
        self.method, self._encoded, self._model = encoded.method, encoded, model

    @property
    def n_support(self) -> Ints:
        """For each signal, the number of its kernels and of the cells that are corrected."""
        return self._encoded.n_support

    @property
    def error(self) -> Floats:
        """For each signal, the largest error that decoding leaves in any observed cell."""
        return np.array([signal.error for signal in self._encoded.signals])

    @property
    def nbytes(self) -> int:
        """The size of the compressed signals. A file adds its header and the labels."""
        return len(self._packed)

    @property
    def support(self) -> pd.DataFrame:
        """The support points, a row each.

        The columns are ``signal``, counting from 0; ``index``, flat in C order into the model's
        grid; the site's coordinates or name; ``kind``, "kernel" or "correction"; and, if the
        kernels are R_d, their ``d``.
        """
        return self._encoded.support()

    def plot(
        self, signal: int = 0, *, model: Decoder | None = None, figure: "Figure | None" = None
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
        return panels.compose(decoded_panels(self._encoded, signal, model), figure)

    def save(self, path: FileName) -> None:
        """Write the code as one NetCDF file, which appears whole or not at all.

        Examples
        --------
        >>> code.save("code.nc")
        """
        code = self._encoded
        parameters = {
            "method": self.method,
            "recipe": asdict(code.recipe),
            "output": asdict(code.output),
        }
        dataset = xr.Dataset(
            {"codes": ("byte", np.frombuffer(self._packed, np.uint8))},
            attrs={"model": code.fingerprint, "parameters": json.dumps(parameters)},
        )
        domain = to_record({"edges": edges_of(code.inside)}, "domain_")
        for labels in (code.layout.grid.to_dataset(), code.layout.to_dataset(), domain):
            dataset = dataset.assign(labels.variables).assign_attrs(labels.attrs)
        write_container(Path(path), "code", dataset)

    def __len__(self) -> int:
        return len(self._encoded.signals)

    def __repr__(self) -> str:
        return (
            f"<Code of {len(self):,} signal{'s' * (len(self) != 1)} on "
            f"{self._encoded.inside.sum():,} sites: {self.n_support.mean():,.1f} support points "
            f"and {self.nbytes / len(self):,.0f} bytes each, error at most {self.error.max():.4g}>"
        )

    @cached_property
    def _packed(self) -> bytes:
        return pack(self._encoded.signals)


def encoded_of(code: Code) -> Encoded:
    """What a code consists of, for the model that decodes it and the commands that explain it."""
    return code._encoded  # noqa: SLF001


def decoded_panels(code: Encoded, signal: int, model: Decoder) -> list["Panel"]:
    """The picture of one signal of a code."""
    from corrkernel._show import pictures

    one = code.only(signal)
    values = one.layout.to_matrix(np.asarray(model.decode(Code(one))))
    return pictures.of_code(code, signal, values[0])


def load_code(path: FileName) -> Code:
    """Read a code that `Code.save` or ``corrkernel encode`` wrote.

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
    dataset = read_container(Path(path), "code")
    grid = Grid.from_dataset(dataset)
    layout = Layout.from_dataset(dataset, grid)
    check_memory(grid.size + layout.n_signals * _BYTES_PER_SIGNAL, path)
    try:
        parameters = json.loads(dataset.attrs["parameters"])
        recipe, output = Recipe(**parameters["recipe"]), OutputRule(**parameters["output"])
        inside = flags_of(from_record(dataset, "domain_")["edges"], grid.size)
        packed = dataset["codes"].to_numpy().tobytes()
        signals = unpack(packed, layout.n_signals, grid.size * recipe.layers)
        model = str(dataset.attrs["model"])
        return Code(Encoded(parameters["method"], signals, layout, inside, recipe, output, model))
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"The code file {path} is damaged ({error}). Make it again.") from error
