"""A Dask cluster of real processes on this machine."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from distributed import Client, LocalCluster


@contextmanager
def local_cluster(n_workers: int, **options: Any) -> Iterator[Any]:
    """A client of single-threaded workers on loopback. ``as_current()`` makes it the one to use."""
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def bytes_between_workers(client: Any) -> int:
    """All that the workers have received from one another."""
    return sum(client.run(_received).values())


def _received(dask_worker: Any) -> int:
    return sum(entry["total"] for entry in dask_worker.transfer_incoming_log)
