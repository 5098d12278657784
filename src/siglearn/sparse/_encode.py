"""Orthogonal matching pursuit for many signals and one dictionary."""

import warnings

import joblib
import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.iteration import ConvergenceWarning
from siglearn.core.parameters import check_integer, check_memory, check_number
from siglearn.core.threads import threads
from siglearn.core.typing import Array
from siglearn.sparse._encode_loop import pursue

_BLOCK_NUMBERS = 2**15  # a block's correlations stay in the cache
_BLOCKS_A_TASK = 16
_MAX_GRAM_ATOMS = 4096


def sparse_encode(
    Y: ArrayLike,
    atoms: ArrayLike,
    n_nonzero_coefs: int | None = None,
    *,
    epsilon: float | None = None,
    n_jobs: int | None = None,
) -> Array:
    """Write each signal as a sum of a few atoms, so that ``codes @ atoms`` is close to ``Y``.

    Orthogonal matching pursuit adds the atom a with the largest |⟨r, a⟩|/‖a‖, where r is the
    residual, and fits all the chosen atoms again by least squares. Here the signals share the
    atoms' Gram matrix, and no residual is formed: k of m atoms cost O(m(n + k²)) for a signal of
    n samples. Unlike scikit-learn's function, it takes complex data and atoms of any norm.

    Parameters
    ----------
    Y : array of shape (n_signals, n_features) or (n_features,)
    atoms : array of shape (n_atoms, n_features)
        An atom that is zero, or in the span of those chosen, is never taken. Of equally good atoms
        the first is.
    n_nonzero_coefs : int or None
        The most atoms for one signal. It gets fewer if they fit it to rounding error.
    epsilon : float or None
        Stop once the residual's norm, not its square, is at most this. Give either limit or both;
        the first to be met ends the search. Alone, it warns if the atoms cannot reach it.
    n_jobs : int or None
        Threads; -1 is one for each core. The codes do not depend on it.

    Returns
    -------
    array of shape (n_signals, n_atoms) or (n_atoms,)
        In double precision.

    Examples
    --------
    >>> from siglearn.sparse import sparse_encode
    >>> sparse_encode([[3, 0], [5, 5]], [[1, 0], [10, 10]], n_nonzero_coefs=1).round(9)
    array([[3. , 0. ],
           [0. , 0.5]])
    """
    signals, atoms = as_doubles("Y", Y, 1, 2), as_doubles("atoms", atoms, 2)
    if signals.shape[-1] != atoms.shape[1]:
        raise InputError(
            f"Y has shape {signals.shape} and atoms {atoms.shape}, but their rows must be equally "
            "long: signals and atoms are both rows."
        )
    if n_nonzero_coefs is None and epsilon is None:
        raise InputError("Give n_nonzero_coefs, epsilon or both, to say when to stop.")
    bound = 0.0 if epsilon is None else check_number("epsilon", epsilon, "[0, inf)")
    rows = np.atleast_2d(signals)
    encoder = Encoder(atoms, np.result_type(rows, atoms), n_nonzero_coefs, len(rows))
    codes = np.zeros((len(rows), len(atoms)), encoder.atoms.dtype)
    size = _BLOCKS_A_TASK * encoder.block_size
    n_short = sum(
        threads(n_jobs)(
            joblib.delayed(encoder.encode)(rows[i : i + size], bound, codes[i : i + size])
            for i in range(0, len(rows), size)
        )
    )
    if n_short and n_nonzero_coefs is None:
        warnings.warn(
            f"{n_short:,} of {len(rows):,} signals lie further than epsilon={bound:g} from what "
            "the atoms span, and got their closest fit. Raise epsilon or add atoms.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return codes if signals.ndim == 2 else codes[0]


class Encoder:
    """A dictionary made ready for about ``n_signals`` signals of type ``dtype``."""

    def __init__(
        self, atoms: Array, dtype: np.dtype, n_nonzero_coefs: int | None, n_signals: int
    ) -> None:
        n_atoms, self.limit = len(atoms), min(atoms.shape)
        if n_nonzero_coefs is not None:
            self.limit = min(self.limit, check_integer("n_nonzero_coefs", n_nonzero_coefs))
        what = f"Choosing up to {self.limit:,} of {n_atoms:,} atoms"
        check_memory(dtype.itemsize * self.limit * n_atoms, what, "Lower n_nonzero_coefs.")
        peaks = abs(atoms).max(axis=1)
        peaks[peaks == 0] = 1
        scaled = atoms / peaks[:, None]  # whose squares can neither overflow nor vanish
        norms = np.maximum(np.linalg.norm(scaled, axis=1), 1)
        self.gains = 1 / norms / peaks
        self.atoms = np.ascontiguousarray(scaled / norms[:, None], dtype)
        self.adjoint = np.ascontiguousarray(self.atoms.conj().T)
        shared = n_atoms <= min(_MAX_GRAM_ATOMS, 8 * n_signals * self.limit)
        self.gram = self.atoms[: n_atoms * shared] @ self.adjoint
        self.block_size = max(_BLOCK_NUMBERS // n_atoms, 32)

    def encode(self, Y: Array, epsilon: float, codes: Array) -> int:
        """Write into ``codes``, which are zero, and count the signals that ran out of atoms."""
        dictionary, n_short = (self.atoms, self.adjoint, self.gram, self.gains), 0
        for start in range(0, len(Y), self.block_size):
            rows = slice(start, start + self.block_size)
            block = np.array(Y[rows], self.atoms.dtype, order="C")
            signals = block, block @ self.adjoint
            n_short += pursue(dictionary, signals, float(epsilon), self.limit, codes[rows])
        return n_short
