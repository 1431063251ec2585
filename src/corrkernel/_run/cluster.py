"""Connecting to the scheduler that ``--scheduler`` names."""

from collections.abc import Iterator
from contextlib import contextmanager

from corrkernel._base.extras import require
from corrkernel._base.progress import report

_PATIENCE = 10  # seconds


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Compute on the dask.distributed scheduler at `address`, or with None on threads."""
    if address is None:
        yield
        return
    require("distributed", "--scheduler")
    from concurrent.futures import CancelledError

    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=_PATIENCE)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"No Dask scheduler answers at {address}. Give the address that `dask scheduler` "
            "printed, such as tcp://127.0.0.1:8786."
        ) from error
    with client:
        if not client.nthreads():
            report("Waiting for a worker", 0, 1)
            client.wait_for_workers(1)
            report("Waiting for a worker", 1, 1)
        try:
            yield
        except KilledWorker as error:
            raise ValueError(
                "Workers keep dying on the same block. Give them more memory or fewer threads."
            ) from error
        except CancelledError as error:
            raise ValueError(f"The scheduler at {address} stopped before the end.") from error
