"""The arguments and flags that commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


class KernelName(StrEnum):
    localised = "localised"
    correlation = "correlation"


class TransformName(StrEnum):
    auto = "auto"
    none = "none"
    log = "log"
    sqrt = "sqrt"
    intermittent = "intermittent"
    circular = "circular"


class CorrectionName(StrEnum):
    auto = "auto"
    none = "none"


class DecimalMark(StrEnum):
    point = "point"
    comma = "comma"


class DayMonthOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"
    ymd = "ymd"


def _flag(name: str, metavar: str | None, text: str) -> Any:
    return Option(name, metavar=metavar, help=text, show_default=False)


Inputs = Annotated[
    list[str],
    Argument(
        metavar="INPUT...",
        help="NetCDF, GRIB or GeoTIFF files or a glob of them, a Zarr store, a wide or long table, "
        "a folder of images, or .npy or .npz.",
        show_default=False,
    ),
]
ModelFile = Annotated[Path, _flag("--model", "MODEL", "The model, made by `fit`.")]
Force = Annotated[bool, _flag("--force", None, "Replace outputs that exist.")]
Scheduler = Annotated[
    str | None,
    _flag("--scheduler", "ADDRESS", "Work on this dask.distributed cluster. Default: threads."),
]
Resume = Annotated[
    bool, _flag("--resume", None, "Reuse the regions that a run cut short had finished.")
]

# How to read the input
Var = Annotated[
    list[str] | None,
    _flag("--var", "NAME", "The variable, array, column or worksheet. May be repeated."),
]
Helper = Annotated[
    list[str] | None,
    _flag(
        "--helper",
        "NAME",
        "A variable or column that only helps; FILE:NAME for one in another file. May be repeated.",
    ),
]
Site = Annotated[str | None, _flag("--site", "COLUMN", "In a long table, the column of stations.")]
Time = Annotated[str | None, _flag("--time", "COLUMN", "In a table, the column of times.")]
Keep = Annotated[
    list[str] | None,
    _flag(
        "--keep",
        "RULE",
        "Cells that fail it are gaps: 'quality_level>=4', 'QC_Day&3==0'. May be repeated.",
    ),
]
Dim = Annotated[
    str | None,
    _flag(
        "--dim",
        "NAME",
        "The axis of the signals (default: time, or the first). In a table, the column that "
        "labels the rows.",
    ),
]
Missing = Annotated[
    list[str] | None,
    _flag("--missing", "VALUE", "A value that marks a gap, such as -999. May be repeated."),
]
Gaps = Annotated[
    Path | None,
    _flag("--gaps", "IMAGE", "For images: a mask that is white at the gaps, or a folder of them."),
]
Decimal = Annotated[
    DecimalMark | None, _flag("--decimal", None, "A table's decimal mark, if 1,234 is ambiguous.")
]
DateOrder = Annotated[
    DayMonthOrder | None,
    _flag("--date-order", None, "What comes first, if a table's 01/02/24 is ambiguous."),
]

# How to learn from it
Mask = Annotated[
    str | None,
    _flag(
        "--mask",
        "NAME",
        "The domain, nonzero inside: a variable of the input, FILE or FILE:NAME. Add =VALUE if "
        "one value marks it. Default: every cell ever seen.",
    ),
]
Coords = Annotated[
    Path | None, _flag("--coords", "FILE", "A table of the stations: name, lat, lon and so on.")
]
Transform = Annotated[
    TransformName | None,
    _flag(
        "--transform",
        None,
        "log or sqrt for skewed data, intermittent for rain, circular for directions. "
        "Default: auto.",
    ),
]
Bounds = Annotated[
    tuple[float, float] | None,
    _flag("--bounds", "LOW HIGH", "Physical limits of the results, such as -1.8 inf."),
]
Window = Annotated[
    int | None,
    _flag(
        "--window", "STEPS", "Steps on either side that inform a step; 0 for none. Default: tuned."
    ),
]
Cycles = Annotated[
    list[str] | None,
    _flag(
        "--cycles",
        "PERIOD",
        "none, or a cycle such as year, day, 12h25min or a number of steps. May be repeated, or "
        "joined by commas. Default: auto.",
    ),
]
Correction = Annotated[
    CorrectionName | None,
    _flag("--correction", None, "none gives the plain Gaussian estimate. Default: auto."),
]
Noise = Annotated[
    str | None,
    _flag(
        "--noise",
        "STD",
        "The readings' standard deviation beyond the archive's own, in data units: a number, a "
        "variable or column of the input, FILE or FILE:NAME.",
    ),
]
Robust = Annotated[
    bool, _flag("--robust", None, "Set aside the readings that those around them contradict.")
]
Kernel = Annotated[
    KernelName | None,
    _flag("--kernel", None, "Default: localised, which is tuned. correlation is the bare R_d."),
]
Exponent = Annotated[
    float | None, _flag("--d", "NUMBER", "The power of the eigenvalues in the kernel R_d.")
]
Rank = Annotated[int | None, _flag("--rank", "N", "The most components to keep.")]
Gamma = Annotated[
    float | None, _flag("--gamma", "NUMBER", "What is added to the kernel's diagonal.")
]
