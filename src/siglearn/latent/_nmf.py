"""Non-negative matrix factorisation."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from siglearn.core.arrays import refuse_first
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.linear_map import as_linear_map
from siglearn.core.parameters import (
    check_choice,
    check_integer,
    check_memory,
    check_number,
    check_random_state,
)
from siglearn.core.tables import check_columns, check_real
from siglearn.core.typing import Array, Seed
from siglearn.latent._base import PROGRESS, Transformer, check_seen, progress_of, reduced, unit_of
from siglearn.latent._nmf_descent import first_factors, iterate
from siglearn.latent._nmf_steps import Data, divergences, least_squares_step, multiplicative_step

_BETAS = {"frobenius": 2.0, "kullback-leibler": 1.0, "itakura-saito": 0.0}
_NEAR_EXACT = 1e-6  # of the cost of a constant; a fit that close is judged against this instead
_THIN = 0.3  # the share of nonzeros under which it pays to visit only those
_NEGATIVE = "Negative values in data cannot be factorised by NMF. Shift them, or take magnitudes."


class NMF(Transformer):
    """Write a non-negative table as a sum of non-negative parts: X ≈ W @ components_.

    Since parts can only add, they tend to be things: notes in a spectrogram, materials in spectra,
    topics in counts of words. The factors are not unique. An iteration costs O(N p m), or
    O(N p m²) with gaps under the squared error.

    Beside scikit-learn's class it reaches a cost sooner, takes NaN for a missing entry, and puts
    the parts in order. It has no penalties. X may be sparse, under the first two costs.

    Parameters
    ----------
    n_components : int or None
        m. None is the number of features, which is seldom useful.
    beta_loss : {"frobenius", "kullback-leibler", "itakura-saito"} or float
        The cost: half the squared error; the divergence that suits counts; or the one that suits
        power spectra, which weighs quiet entries like loud ones and needs X > 0. They are the
        β-divergences of 2, 1 and 0, and any β between them may be given.
    solver : {"auto", "cd", "mu"}
        Coordinate descent (HALS), for the squared error only, or multiplicative updates. Both are
        extrapolated while that lowers the cost. ``"auto"`` is the first where it applies.
    init : {"nndsvda", "random"}
        The positive parts of the leading singular vectors, with their zeros filled; or random.
    max_iter : int
    tol : float
        Stop once an iteration lowers the cost by less than this share, on average over five.
    random_state : int, Generator, RandomState or None
        For ``init="random"``.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        Rows of unit norm, from the part with the most energy. W carries the units of X.
    reconstruction_err_ : float
        √(2 × cost), which for the squared error is ‖X − W H‖.
    n_components_ : int
        Parts that the fit leaves empty are dropped, with a `RankWarning`.
    objective_, n_iter_, converged_
        The cost, which never rises.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.latent import NMF
    >>> X = [[1, 2, 0], [2, 4, 0], [0, 0, 3], [3, np.nan, 1]]
    >>> nmf = NMF(2)
    >>> nmf.inverse_transform(nmf.fit_transform(X))[-1].round(2)
    array([3., 6., 1.])
    """

    _shapes: ClassVar = {
        "components": "mp",
        "reconstruction_err": "",
        "n_components": "",
    } | PROGRESS
    _shown = ("reconstruction_err",)
    _prefers_standard_inputs = False
    _takes_gaps = True

    components_: Array

    def __init__(
        self,
        n_components: int | None = None,
        *,
        beta_loss: str | float = "frobenius",
        solver: Literal["auto", "cd", "mu"] = "auto",
        init: Literal["nndsvda", "random"] = "nndsvda",
        max_iter: int = 1000,
        tol: float = 1e-4,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.beta_loss = beta_loss
        self.solver = solver
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _beta(self) -> float:
        if isinstance(self.beta_loss, str):
            return _BETAS[check_choice("beta_loss", self.beta_loss, _BETAS)]
        return check_number("beta_loss", self.beta_loss, "[0, 2]")

    def _data(self, X: Any, beta: float, continues: bool) -> Data:
        if not sparse.issparse(X):
            rows = check_real(self._rows(X, continues=continues))
            refuse_first("X", rows, rows < 0, _NEGATIVE)
            if beta == 0:
                refuse_first("X", rows, rows == 0, "Itakura-Saito needs X > 0: add a small floor.")
            if (gaps := np.isnan(rows)).any():
                return Data(np.where(gaps, 0, rows), 1.0 - gaps)
            thin = beta == 1 and np.count_nonzero(rows) < _THIN * rows.size
            return Data(sparse.csr_array(rows) if thin else rows, None)
        if beta not in (1, 2):
            raise InputError(f"With beta_loss={self.beta_loss!r}, X must be dense.")
        if continues:
            check_columns(self, X, reset=False)
        matrix = sparse.csr_array(check_real(as_linear_map("X", X).matrix))
        if matrix.min() < 0:
            raise InputError(f"X holds {matrix.min():.3g}. {_NEGATIVE}")
        return Data(matrix, None)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the parts. y is ignored."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Find the parts, and return W: how much of each part each row holds."""
        beta, monitor = self._beta(), Monitor(self.max_iter, self.tol)
        if check_choice("solver", self.solver, ("auto", "cd", "mu")) == "cd" and beta != 2:
            raise InputError("solver='cd' needs beta_loss='frobenius'. Use solver='auto'.")
        check_choice("init", self.init, ("nndsvda", "random"))
        rng, data = check_random_state(self.random_state), self._data(X, beta, continues=False)
        n, p = data.values.shape
        m = p if self.n_components is None else check_integer("n_components", self.n_components)
        check_memory(32 * m * (n + p + m), f"{m:,} parts", "Lower n_components.")
        if data.seen is not None:
            check_seen(data.seen)
        if not data.values.max():
            raise InputError("X is all zeros, so it has no parts.")
        unit = unit_of(data.values.max())
        data = data._replace(values=data.values / unit)
        descends = beta == 2 and self.solver != "mu"
        W, H = first_factors(data, m, rng if self.init == "random" else None, not descends)
        mean = data.values.sum() / (n * p if data.seen is None else data.seen.sum())
        floor, costs = _NEAR_EXACT * n * p * mean**beta, []
        for cost, factors in iterate(data, W, H.T.copy(), beta, descends):
            costs.append(cost)
            gain = (costs[-6:][0] - cost) / 5 / max(cost, floor) if len(costs) > 5 else np.inf
            if monitor.stops(cost * unit**beta, max(gain, 0)):
                W, H = factors[0], factors[1].T
                break
        monitor.warn_if_early("NMF")
        lengths = np.linalg.norm(H, axis=1)
        energies = np.linalg.norm(W, axis=0) * lengths
        m = reduced(m, int(np.sum(energies > 1e-12 * energies.max())), "The factorisation")
        order = np.argsort(-energies, kind="stable")[:m]
        W, H = np.ascontiguousarray(W[:, order] * lengths[order]), H[order] / lengths[order, None]
        if beta == 2:  # so that transform gives the same
            least_squares_step(data, W, H, 1000, 1e-10)
        error = np.sqrt(2 * divergences(data, W, H, beta).sum()) * unit ** (beta / 2)
        learned = {"components": np.ascontiguousarray(H), "reconstruction_err": float(error)}
        self._adopt(X, p, **learned, n_components=m, **progress_of(monitor))
        return W * unit

    def transform(self, X: Any) -> Array:
        """The best W for these rows, each by itself. A row of nothing but gaps gets zeros."""
        self._check_fitted()
        beta, H = self._beta(), self.components_
        data = self._data(X, beta, continues=True)
        unit = unit_of(data.values.max())
        data = data._replace(values=data.values / unit)
        W = np.zeros((data.values.shape[0], len(H)))
        if beta == 2:
            least_squares_step(data, W, H, 10_000, 1e-26)
            return W * unit
        W += (data.values.sum(axis=1) / H.sum())[:, None]
        active, before = np.flatnonzero(W[:, 0]), np.full(len(W), np.inf)
        for _ in range(100):
            own, found = data.take(active), W[active]
            for _ in range(10):
                found = multiplicative_step(own, found, H, beta)
            costs = divergences(own, found, H, beta)
            W[active], before[active], moving = found, costs, costs < (1 - 1e-6) * before[active]
            if not (active := active[moving]).size:
                break
        return W * unit

    def inverse_transform(self, X: ArrayLike) -> Array:
        """The rows that these amounts of the parts add up to, which fills any gaps."""
        return self._scores(X) @ self.components_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.sparse = True
        return tags
