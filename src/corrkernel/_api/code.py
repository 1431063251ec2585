"""Encoded signals, and format 1 of the file that holds them."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._archive.grid import Grid
from corrkernel._archive.layout import Layout
from corrkernel._archive.record import from_record, to_record
from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.limits import check_memory
from corrkernel._io.container import read_container, write_container
from corrkernel._store.format1.codec import SignalCode, edges_of, flags_of
from corrkernel._store.format1.output import OutputRule
from corrkernel._store.format1.packing import pack, unpack
from corrkernel._store.format1.recipe import Recipe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from corrkernel._api.model import Model

_BYTES_PER_SIGNAL = 2000  # in memory, before any of its terms


@dataclass(frozen=True, eq=False, repr=False)
class Code:
    """Signals as a few kernels each. Make one with `Model.encode` or `load_code`.

    It is of no use without its model, whose `decode` gives the signals back.

    Attributes
    ----------
    method : str
        The method that chose the kernels.
    """

    method: str
    _signals: list[SignalCode]
    _layout: Layout
    _inside: Bools
    _recipe: Recipe
    _output: OutputRule
    _model: str  # its fingerprint
    _maker: "Model | None" = None  # the model itself, unless the code came from a file

    @property
    def n_support(self) -> Ints:
        """For each signal, the number of its kernels and of the cells that are corrected."""
        return np.array([signal.terms for signal in self._signals], np.intp)

    @property
    def error(self) -> Floats:
        """For each signal, the largest error that decoding leaves in any observed cell."""
        return np.array([signal.error for signal in self._signals])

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
        layers, scales = self._recipe.layers, self._recipe.scales
        # Corrections count as one more layer.
        sites, kinds = [], []
        for code in self._signals:
            corrections = np.union1d(code.corrected, code.verbatim)
            sites += [code.atoms // layers, corrections]
            kinds += [code.atoms % layers, np.full(len(corrections), layers)]
        cells, layer = np.flatnonzero(self._inside)[np.concatenate(sites)], np.concatenate(kinds)
        first = {"signal": np.repeat(np.arange(len(self)), self.n_support), "index": cells}
        last = pd.DataFrame({"kind": np.where(layer < layers, "kernel", "correction")})
        if scales:
            last["d"] = np.array([*scales, np.nan])[layer]
        places = self._layout.grid.describe(cells)
        taken = {name: f"{name}_" for name in (*first, *last)}
        return pd.concat([pd.DataFrame(first), places.rename(columns=taken), last], axis=1)

    def plot(
        self, signal: int = 0, *, model: "Model | None" = None, figure: "Figure | None" = None
    ) -> "Figure":
        """Draw one decoded signal with its support points, and every signal's number of them.

        A code read from a file needs its `model`. Returns the Matplotlib `figure`, which by
        default is a new one of pyplot's.
        """
        from corrkernel._api import pictures

        return pictures.compose(pictures.of_code(self, signal, model), figure)

    def save(self, path: str | Path) -> None:
        """Write the code as one NetCDF file, which appears whole or not at all."""
        parameters = {
            "method": self.method,
            "recipe": asdict(self._recipe),
            "output": asdict(self._output),
        }
        dataset = xr.Dataset(
            {"codes": ("byte", np.frombuffer(self._packed, np.uint8))},
            attrs={"model": self._model, "parameters": json.dumps(parameters)},
        )
        domain = to_record({"edges": edges_of(self._inside)}, "domain_")
        for labels in (self._layout.grid.to_dataset(), self._layout.to_dataset(), domain):
            dataset = dataset.assign(labels.variables).assign_attrs(labels.attrs)
        write_container(path, "code", dataset)

    def __len__(self) -> int:
        return len(self._signals)

    def __repr__(self) -> str:
        return (
            f"<Code of {len(self):,} signal{'s' * (len(self) != 1)} on {self._inside.sum():,} "
            f"sites: {self.n_support.mean():,.1f} support points and "
            f"{self.nbytes / len(self):,.0f} bytes each, error at most {self.error.max():.4g}>"
        )

    @cached_property
    def _packed(self) -> bytes:
        return pack(self._signals)


def load_code(path: str | Path) -> Code:
    """Read a code that `Code.save` or ``corrkernel encode`` wrote."""
    dataset = read_container(path, "code")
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
        return Code(parameters["method"], signals, layout, inside, recipe, output, model)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"The code file {path} is damaged ({error}). Make it again.") from error
