"""Clusters of real worker processes on loopback, and tables in awkward partitions."""

import contextlib
import logging
import warnings

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster


@contextlib.contextmanager
def local_cluster(n_workers=2, **options):
    """A client that is not the current one until a test makes it so."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Port 8787")
        cluster = LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
            **options,
        )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@contextlib.contextmanager
def connected(client):
    """Connect as a user does, which makes the cluster the current one."""
    with Client(client.scheduler.address) as own:
        yield own


def cut(array, sizes=None):
    """By default in uneven partitions, among which are one of a single row and empty ones."""
    n = len(array)
    sizes = sizes or (0, n // 2, 1, 0, n // 8, n - n // 2 - n // 8 - 1, 0)
    return da.from_array(np.asarray(array), chunks=(tuple(sizes), *np.shape(array)[1:]))


def learned(model):
    return {name: value for name, value in vars(model).items() if name.endswith("_")}


def assert_same_fit(found, expected, rtol=1e-9, but=()):
    """Every learned attribute, relative to its largest entry."""
    ours, theirs = (
        {k: v for k, v in learned(m).items() if k not in but} for m in (found, expected)
    )
    assert ours.keys() == theirs.keys()
    for name, value in theirs.items():
        pairs = zip(ours[name], value, strict=True) if isinstance(value, list) else None
        for a, b in pairs or [(ours[name], value)]:
            assert np.shape(a) == np.shape(b), name
            if np.asarray(b).dtype.kind in "fc":
                size = np.nanmax(abs(np.asarray(b)), initial=0)
                np.testing.assert_allclose(a, b, rtol=0, atol=rtol * size + 1e-13, err_msg=name)
            else:
                np.testing.assert_array_equal(a, b, err_msg=name)
