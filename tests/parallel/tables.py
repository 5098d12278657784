"""Tables in awkward partitions, and comparing two fits."""

import dask.array as da
import numpy as np

CENTERS = np.array([[0, 0, 0], [5, 1, -1], [1, 6, 2.0]])


def blobs(n=900, spread=1.0, seed=0):
    """Sorted by cluster, so that no partition has them all."""
    rng = np.random.default_rng(seed)
    labels = np.sort(rng.choice(3, n, p=[0.5, 0.3, 0.2]))
    return CENTERS[labels] + spread * rng.standard_normal((n, 3)), labels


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
