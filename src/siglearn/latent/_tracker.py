"""Following a subspace that moves."""

from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from siglearn.core.arrays import aligned_zeros, as_doubles, double_of
from siglearn.core.errors import DivergenceError, InputError
from siglearn.core.parameters import check_choice, check_integer, check_memory, check_number
from siglearn.core.typing import Array
from siglearn.latent._base import check_count, check_shape
from siglearn.latent._eigen import fixed_noise
from siglearn.latent._online import Online
from siglearn.latent._regression import project
from siglearn.latent._tracking_loops import track

_METHODS = ("opast", "past", "grouse", "petrels")


class Memory(NamedTuple):
    """What a tracker remembers beside its basis.

    Attributes
    ----------
    method : str
    roots : ndarray of shape (0, 1 or p, m, m)
        Triangular roots of the scores' weighted covariance: for PETRELS, one for each feature.
    levels : ndarray of shape (5,)
        The recent peak of the samples' norm; the sum of their weights; how many have come since the
        basis was made orthonormal; and weighted sums of the noise's variance and of their energy.
    """

    method: str
    roots: Array
    levels: Array


class Tracked(NamedTuple):
    """What `SubspaceTracker.process` says of each row, before it learns from it.

    Attributes
    ----------
    scores : ndarray of shape (n, n_components)
    estimate : ndarray of shape (n, n_features)
        The row as the subspace explains it: without most of its noise, and with its gaps filled.
        One with under m + 3 entries is shrunk towards zero, as far as the noise calls for.
    """

    scores: Array
    estimate: Array


class SubspaceTracker(Online):
    """Follow the subspace that a stream of vectors lies near, as it drifts or jumps.

    It keeps a basis W that nearly minimises Σₜ βⁿ⁻ᵗ ‖xₜ − W wₜ‖², with no eigendecomposition. It
    serves arrays of antennas or microphones, and denoises or fills any correlated channels. Nothing
    is centred, so an offset takes one of the components. A row of zeros teaches nothing.

    Parameters
    ----------
    n_components : int
        m.
    method : {"opast", "past", "grouse", "petrels"}
        ``"past"`` is recursive least squares, at O(p m) a row, and ``"opast"`` also keeps the basis
        orthonormal. The other two take NaN for a missing entry, at O(p m²). ``"grouse"`` turns an
        orthonormal basis towards each row. ``"petrels"`` is least squares for each feature, and
        converges faster where the components differ in power.
    forgetting : float
        β. The memory is about 1/(1 − β) rows. With gaps it should hold each feature many times m.
    step_size : float or None
        For ``"grouse"``: the share of the angle to a row by which it turns. 1 is best without
        noise. None is 2m over the length of the memory and the share seen, but at most 1.
    init : array of shape (n_components, n_features) or None
        Rows that span the start. None is a fixed basis that favours no direction.
    nan_policy : {"raise", "omit"}
        Whether a row that the method cannot take is refused, or answered with zeros and counted.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Rows that span the subspace. They are not eigenvectors, and move smoothly with it.
    n_components_, n_samples_seen_ : int
    n_skipped_ : int
        Rows that were omitted, or that gaps left with m entries or fewer, which teach nothing.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.latent import SubspaceTracker
    >>> X = np.outer(np.random.default_rng(0).standard_normal(2000), [3, 0, 4])
    >>> tracker = SubspaceTracker(n_components=1, method="grouse", step_size=1)
    >>> scores, estimate = tracker.process(X)
    >>> abs(tracker.process([[6, 0, np.nan]]).estimate).round(6)
    array([[6., 0., 8.]])
    """

    _shapes: ClassVar = {
        "components": "mp",
        "n_components": "",
        "n_samples_seen": "",
        "n_skipped": "",
    }
    _records: ClassVar = {"memory": Memory}
    _prefers_standard_inputs = False

    _memory: Memory
    n_samples_seen_: int
    n_skipped_: int

    def __init__(
        self,
        n_components: int = 1,
        *,
        method: Literal["opast", "past", "grouse", "petrels"] = "opast",
        forgetting: float = 0.98,
        step_size: float | None = None,
        init: ArrayLike | None = None,
        nan_policy: Literal["raise", "omit"] = "raise",
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.forgetting = forgetting
        self.step_size = step_size
        self.init = init
        self.nan_policy = nan_policy

    @property
    def _takes_gaps(self) -> bool:
        return self.method in ("grouse", "petrels")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Start afresh, and follow the rows in order. y is ignored."""
        self._run(X, continues=False)
        return self

    def process(self, X: Any) -> Tracked:
        """Project each row on the subspace, and then learn from it. It continues the last call."""
        continues = self.__sklearn_is_fitted__()
        if np.shape(X)[:1] == (0,):
            m, p = self.components_.shape if continues else (self.n_components, np.shape(X)[-1])
            return Tracked(np.empty((0, m)), np.empty((0, p)))
        return self._run(X, continues)

    def _run(self, X: Any, continues: bool) -> Tracked:
        method = _METHODS.index(check_choice("method", self.method, _METHODS))
        forgetting = check_number("forgetting", self.forgetting, "(0, 1]")
        step = (
            0.0 if self.step_size is None else check_number("step_size", self.step_size, "(0, 1]")
        )
        rows, usable = self._chunk(X, continues)
        n, p = rows.shape
        start, memory = self._resumed() if continues else self._started(p, rows.dtype)
        n_seen, n_skipped = (self.n_samples_seen_, self.n_skipped_) if continues else (0, 0)
        basis = aligned_zeros(start.shape, start.dtype)
        basis[:], roots, levels = start, memory.roots.copy(), memory.levels.copy()
        result = Tracked(np.zeros((n, len(basis)), basis.dtype), np.zeros((n, p), basis.dtype))
        chunk = np.array(rows, basis.dtype, order="C"), usable, *result
        n_sparse, failed = track(chunk, (basis, roots, levels), method, forgetting, step)
        if failed >= 0:
            raise DivergenceError(
                f"SubspaceTracker diverged at sample {n_seen + failed}. Raise forgetting, or lower "
                "n_components."
            )
        self._adopt(
            None if continues else X,
            p,
            components=basis,
            n_components=len(basis),
            n_samples_seen=n_seen + n,
            n_skipped=n_skipped + n_sparse + n - int(usable.sum()),
            memory=Memory(self.method, roots, levels),
        )
        return result

    def _resumed(self) -> tuple[Array, Memory]:
        if self.method != self._memory.method:
            raise self._changed("method")
        if self.n_components != self.n_components_:
            raise self._changed("n_components")
        return self.components_, self._memory

    def _started(self, p: int, dtype: np.dtype) -> tuple[Array, Memory]:
        m = check_integer("n_components", self.n_components)
        check_count(m, p, f"since X has n_features={p}")
        start = fixed_noise(m, p) if self.init is None else as_doubles("init", self.init, 2)
        if start.shape != (m, p) or np.linalg.matrix_rank(start) < m:
            raise InputError(f"init must be {m} independent rows of {p}, but has {start.shape}.")
        dtype, n_roots = double_of(np.result_type(dtype, start)), _n_roots(self.method, p)
        check_memory(2 * dtype.itemsize * n_roots * m * m, "PETRELS", "Use method='grouse'.")
        memory = Memory(self.method, np.zeros((n_roots, m, m), dtype), np.zeros(5))
        return linalg.polar(start)[0].astype(dtype), memory

    def transform(self, X: Any) -> Array:
        """The least-squares scores of rows in the subspace as it is now. Nothing is learned."""
        rows, (noise, energy) = self._rows(X, continues=True), self._memory.levels[3:]
        m, scores = self.n_components_, project(rows, self.components_)
        short = np.sum(~np.isnan(rows), axis=1) < min(rows.shape[1], m + 3)
        scores[short] = project(rows[short], self.components_, m * noise / (energy or 1))
        return scores

    def inverse_transform(self, X: ArrayLike) -> Array:
        """The rows that these scores stand for."""
        return self._scores(X) @ self.components_

    def _check_state(self, sizes: dict[str, int]) -> None:
        super()._check_state(sizes)
        method, roots, levels = self._memory
        n_roots = _n_roots(check_choice("method", method, _METHODS), sizes["p"])
        check_shape("roots", roots, "rmm", sizes | {"r": n_roots})
        check_shape("levels", levels, "5", {"5": 5})
        if roots.dtype != self.components_.dtype or levels.dtype != float:
            raise InputError("roots must have the type of components, and levels must be real.")


def _n_roots(method: str, p: int) -> int:
    return {"grouse": 0, "petrels": p}.get(method, 1)
