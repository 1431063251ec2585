"""The packages that only some users need."""

from importlib.util import find_spec


def installed(package: str) -> bool:
    """Whether `package` could be imported."""
    return find_spec(package) is not None


def require(package: str, purpose: str, extra: str = "scale") -> None:
    """Say how to install `package`, if it is absent."""
    if not installed(package):
        raise ValueError(
            f"{purpose} needs the package {package}, which is not installed. In your clone of "
            f'corrkernel, run: pip install ".[{extra}]"'
        )
