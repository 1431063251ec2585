"""Which files a lazy job goes on reading."""

import gc
from pathlib import Path
from types import BuiltinFunctionType, FrameType, FunctionType, ModuleType

_CODE = type, ModuleType, FunctionType, BuiltinFunctionType, FrameType  # these lead everywhere


def names_file(lazy: object, path: Path) -> bool:
    """Whether an object, or anything that it holds, has the absolute name of an existing file.

    xarray records only the first file of an array, and forgets that one in any arithmetic. But a
    Dask graph that reads a file holds its name somewhere, whichever library opened it.
    """
    if not path.exists():
        return False
    target, pending, visited = path.resolve(), [lazy], set[int]()
    endings = path.name, target.name
    while pending:
        if id(item := pending.pop()) in visited or isinstance(item, _CODE):
            continue
        visited.add(id(item))
        if not isinstance(item, str | Path):
            pending += gc.get_referents(item)
        elif str(item).endswith(endings) and _is_name_of(target, Path(item)):
            return True
    return False


def _is_name_of(target: Path, name: Path) -> bool:
    """Readers keep absolute names. A relative one is more likely a title or an attribute."""
    return name.is_absolute() and name.resolve() == target
