"""The compiled steps of dictionary learning. They work on the fields of `Codes`."""

import math

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.core.vectors import add_scaled, copy, dot_conj, energy, fill


@compiled
def take_codes(dense: Array, X: Array, atoms: Array, codes: tuple[Array, ...]) -> None:
    """Move new codes out of ``dense``, which ends as zeros, and work out their residuals."""
    places, values, residuals = codes
    for n in range(len(X)):
        fill(places[n], -1)
        fill(values[n], 0)
        copy(residuals[n], X[n])
        count = 0
        for k in range(len(atoms)):
            if dense[n, k] != 0:
                places[n, count], values[n, count], dense[n, k] = k, dense[n, k], 0
                add_scaled(residuals[n], -values[n, count], atoms[k])
                count += 1


@compiled
def update_atoms(atoms: Array, codes: tuple[Array, ...]) -> None:
    """K-SVD: refit each atom in turn, and its weights, by one power step on its users' errors."""
    places, values, residuals = codes
    starts = np.zeros(len(atoms) + 2, np.int64)
    for k in places.ravel():
        starts[k + 2] += k >= 0
    starts = np.cumsum(starts)
    users, width = np.empty(starts[-1], np.int64), places.shape[1]
    for at, k in enumerate(places.ravel()):
        if k >= 0:
            users[starts[k + 1]] = at
            starts[k + 1] += 1
    new, weights = np.empty(atoms.shape[1], atoms.dtype), values.ravel()
    for k in range(len(atoms)):
        old, own = atoms[k], users[starts[k] : starts[k + 1]]
        fill(new, 0)
        for at in own:
            add_scaled(residuals[at // width], weights[at], old)
            add_scaled(new, weights[at].conjugate(), residuals[at // width])
        length = math.sqrt(energy(new))
        if length > 0:
            for j in range(old.size):
                old[j] = new[j] * (1 / length)
        for at in own:
            weights[at] = dot_conj(residuals[at // width], old)
            add_scaled(residuals[at // width], -weights[at], old)
