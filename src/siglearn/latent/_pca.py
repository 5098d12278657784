"""Principal component analysis."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from siglearn.core.arrays import double_of
from siglearn.core.errors import InputError
from siglearn.core.linear_map import as_linear_map, is_operator
from siglearn.core.parameters import check_choice, check_flag, check_random_state
from siglearn.core.tables import check_columns, check_table, check_values
from siglearn.core.typing import Array, Seed
from siglearn.latent._base import Transformer, check_enough, check_shape, reduced, signed
from siglearn.latent._principal import (
    Axes,
    centred,
    check_request,
    count_for,
    estimated_norm,
    from_gram,
    from_products,
    from_summary,
    power_passes,
    sparse_norm,
)
from siglearn.latent._supervision import check_target_kernel, supervised
from siglearn.latent._whitening import count_above
from siglearn.stats._summary import Summary

_SOLVERS = ("auto", "full", "gram", "covariance_eigh", "randomized", "arpack")
_SMALL = 2**16  # values, up to which any route is quick
_RESOLVED = 1e-4  # of the largest singular value, above which a Gram matrix leaves eight digits


class PCA(Transformer):
    """The few orthogonal directions that hold most of a table's variance.

        z = (x − mean_) @ components_ᴴ,      x ≈ z @ components_ + mean_

    No other m directions reconstruct the rows with a smaller squared error, so it serves to
    compress, denoise, whiten and draw. It costs O(N p min(N, p)), or O(N p m) if randomised.

    Beside scikit-learn's class it takes complex data and operators, learns exactly from chunks,
    never whitens a direction that holds only rounding, and loses no digits to an offset.

    Parameters
    ----------
    n_components : int, float, "gap" or None
        A count; a share of the variance, such as 0.95; or ``"gap"``, to cut where an eigenvalue is
        the largest multiple of the next. None is all. Directions without variance are left out,
        with a `RankWarning` if they were asked for, or if some columns follow from others.
    center : bool
        Without centring it is the best low-rank approximation of X itself, as in latent semantic
        indexing.
    whiten : bool
        Scale the scores to unit variance.
    svd_solver : {"auto", "full", "gram", "randomized", "arpack"}
        ``"full"`` is accurate for every component. ``"gram"``, or ``"covariance_eigh"``, is faster
        and loses singular values under 10⁻⁷ of the largest. The last two need a count, and take a
        sparse matrix or an operator too; ``"randomized"`` is approximate where eigenvalues are
        close. ``"auto"`` takes the cheapest, which is ``"randomized"`` for a few components of
        thousands of rows and columns. It leaves ``"gram"`` if a wanted component is weak.
    target_kernel : Kernel, "labels" or None
        For supervised PCA: the directions are the leading eigenvectors of XᴴKX, where K is this
        kernel of the y that ``fit`` is given. ``"labels"`` is 1 where two rows have the same label.
    random_state : int, Generator, RandomState or None
        For ``"randomized"``. Where ``"auto"`` chose that, None is a fixed seed.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        Orthonormal rows. The largest entry of each is real and positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray
        Variances divide by N − 1, or by N without centring. An operator's total is an estimate.
    mean_ : ndarray of shape (n_features,)
    scale_ : ndarray of shape (n_components_,)
        What the scores are divided by: their deviations if they are whitened, and otherwise 1.
    noise_variance_ : float
        The mean of the eigenvalues that were left out.
    n_components_, n_samples_ : int

    Examples
    --------
    >>> from siglearn.latent import PCA
    >>> pca = PCA(n_components=1).fit([[0, 0], [3, 4], [6, 8]])
    >>> pca.components_, pca.explained_variance_
    (array([[0.6, 0.8]]), array([25.]))
    >>> pca.transform([[9, 12]])
    array([[10.]])
    """

    _shapes: ClassVar = {
        "components": "mp",
        "singular_values": "m",
        "explained_variance": "m",
        "explained_variance_ratio": "m",
        "mean": "p",
        "noise_variance": "",
        "n_components": "",
        "n_samples": "",
        "scale": "m",
    }
    _records: ClassVar = {"summary": Summary}
    _shown = ("explained_variance_ratio",)

    components_: Array
    mean_: Array
    scale_: Array
    _summary: Summary

    def __init__(
        self,
        n_components: int | float | Literal["gap"] | None = None,
        *,
        center: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        target_kernel: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.center = center
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.target_kernel = target_kernel
        self.random_state = random_state

    @property
    def _prefers_standard_inputs(self) -> bool:
        return self.center is True

    def _check(self, most: int, limit: str) -> int | None:
        check_flag("center", self.center)
        check_flag("whiten", self.whiten)
        check_choice("svd_solver", self.svd_solver, _SOLVERS)
        check_target_kernel(self.target_kernel)
        check_random_state(self.random_state)
        return check_request(self.n_components, most, limit)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit afresh. y is ignored unless there is a ``target_kernel``."""
        implicit = sparse.issparse(X) or is_operator(X)
        table: Any = as_linear_map("X", X) if implicit else check_table(X)
        n, p = table.shape
        m = self._check(min(n, p), f"since X has n_samples={n} and n_features={p}")
        check_enough(n, "PCA", 1 + self.center)
        solver, summary = self._solver(n, p, m, implicit), None
        if solver in ("randomized", "arpack"):
            axes, mean = self._by_products(X, table, m or min(n, p), solver)
        else:
            axes, mean, summary = self._exactly(table, solver, m)
        if self.target_kernel is not None:
            axes, summary = supervised(table - mean, y, self.target_kernel, axes), None
        what = "X" if self.target_kernel is None else "What X says of y"
        count = reduced(count_for(self.n_components, axes, n), len(axes.values), what)
        return self._keep(X, axes, count, mean, n, summary)

    def _solver(self, n: int, p: int, m: int | None, implicit: bool) -> str:
        solver, side = self.svd_solver, min(n, p)
        partial = solver in ("randomized", "arpack")
        if implicit and not (partial or solver == "auto"):
            raise InputError(f"svd_solver={solver!r} needs a dense X. Use 'auto'.")
        if self.target_kernel is not None:
            if implicit or partial:
                raise InputError("target_kernel needs a dense X, and an exact svd_solver.")
            return "full"
        if (implicit or partial) and m is None and (self.n_components is not None or side > 1000):
            route = "A sparse matrix or an operator" if implicit else f"svd_solver={solver!r}"
            raise InputError(f"{route} needs a count for n_components, not {self.n_components!r}.")
        if solver != "auto":
            return solver
        if implicit:
            return "arpack"
        if m is not None and side > 500:
            products = 6 * (power_passes(m, (n, p)) + 1) * n * p * (m + 10)
            if products < side**2 * (max(n, p) + 8 * side):
                return "randomized"
        return "full" if n * p <= _SMALL else "auto"

    def _exactly(self, table: Array, solver: str, m: int | None) -> tuple[Axes, Array, Any]:
        if solver != "full" and (found := from_gram(table, self.center, m)):
            axes, summary = found
            count = min(count_for(self.n_components, axes, len(table)), axes.room)
            resolved = count <= np.sum(axes.values > _RESOLVED * axes.values.max(initial=0))
            if solver != "auto" or (resolved and self.n_components != "gap"):
                mean = summary.mean if summary else table.mean(0, double_of(table.dtype))
                return axes, mean * self.center, summary
        summary = Summary.of(check_values("X", table), triangular=False)
        kept = summary if len(table) >= table.shape[1] or table.size <= _SMALL else None
        return from_summary(summary, self.center), summary.mean * self.center, kept

    def _by_products(self, X: Any, table: Any, m: int, solver: str) -> tuple[Axes, Array]:
        (n, p), precision = table.shape, 1e-15 * np.sqrt(table.shape[0])  # of a long sum
        if isinstance(table, np.ndarray):
            precision = max(float(np.finfo(check_values("X", table).dtype).eps), precision)
            A, shift, mean, norm = centred(table, self.center)
        else:
            A = table
            mean = shift = A.adjoint(np.full(n, self.center / n)).conj()
        unasked = self.svd_solver == "auto" and self.random_state is None
        rng = check_random_state(0 if unasked else self.random_state)
        values, directions = from_products(A, shift, m, rng if solver == "randomized" else None)
        if is_operator(X):
            norm = estimated_norm(A, shift, values, directions)
        elif sparse.issparse(X):
            norm = sparse_norm(A.matrix, mean)
        noise = 4 * precision * np.hypot(np.sqrt(n) * abs(mean), norm / np.sqrt(p))
        rank = count_above(values, directions, noise)
        return Axes(values[:rank], directions[:rank], norm, min(n - self.center, p)), mean

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows. The result is that of one exact fit to them all, however they were cut.

        Memory is O(n_features²). While the rank is short of ``n_components`` there are fewer
        components, without a warning. Each call takes an SVD, so give it large chunks.
        """
        if not self.__sklearn_is_fitted__():
            return self._summarized(X, Summary.of(self._table(X, continues=False)))
        more = Summary.of(self._table(X, continues=True))
        return self._summarized(None, self._kept().merge(more))

    def merge(self, other: Self) -> Self:
        """Add all the rows that another model has learned from."""
        self._check_mergeable(other)
        return self._summarized(None, self._kept().merge(other._kept()))

    def _kept(self) -> Summary:
        if "_summary" not in vars(self):
            raise InputError(
                "This PCA kept no statistics, since its table was wide, sparse or solved by "
                "products. To learn in chunks, start with partial_fit."
            )
        return self._summary

    def _summarized(self, X: Any, summary: Summary) -> Self:
        self._check(p := len(summary.origin), f"since X has n_features={p}")
        if self.target_kernel is not None:
            raise InputError("With a target_kernel, PCA needs all the rows at once. Call fit.")
        axes = from_summary(summary, self.center)
        count = min(count_for(self.n_components, axes, summary.n_rows), len(axes.values))
        return self._keep(X, axes, count, summary.mean * self.center, summary.n_rows, summary)

    def _keep(self, X: Any, axes: Axes, m: int, mean: Array, n: int, summary: Any) -> Self:
        values, freedom = axes.values[:m], max(n - self.center, 1)
        shares, n_rest = (values / (axes.norm or 1)) ** 2, min(n, len(mean)) - m
        left_out = max(1 - shares.sum(), 0) * axes.norm**2
        if self.target_kernel is None and left_out < 1e-6 * axes.norm**2:  # it has cancelled
            rest = axes.values[m:]
            left_out = rest @ rest if len(rest) or m == axes.room else left_out
        return self._adopt(
            X,
            len(mean),
            components=signed(axes.directions[:m]),
            singular_values=values.copy(),
            explained_variance=values**2 / freedom,
            explained_variance_ratio=shares,
            mean=mean,
            noise_variance=float(left_out / freedom / n_rest) if n_rest > 0 else 0.0,
            n_components=m,
            n_samples=n,
            scale=values / np.sqrt(freedom) if self.whiten else np.ones(m),
            summary=summary,
        )

    def transform(self, X: Any) -> Array:
        """The scores: each row's coordinates along the components."""
        self._check_fitted()
        forward = self.components_.conj().T / self.scale_
        if sparse.issparse(X) or is_operator(X):
            A = as_linear_map("X", X)
            check_columns(self, np.empty((0, A.shape[1])), reset=False)
            return A @ forward - self.mean_ @ forward
        rows, size = self._table(X, continues=True), max(_SMALL // len(forward), 256)
        parts = (rows[i : i + size] - self.mean_ for i in range(0, len(rows), size))
        return np.concatenate([part @ forward for part in parts])

    def inverse_transform(self, X: ArrayLike) -> Array:
        """The rows that these scores stand for."""
        return (self._scores(X) * self.scale_) @ self.components_ + self.mean_

    def _check_state(self, sizes: dict[str, int]) -> None:
        super()._check_state(sizes)
        if summary := vars(self).get("_summary"):
            for name, axes in {
                "origin": "p",
                "offset": "p",
                "root": "rp",
                "precision": "p",
            }.items():
                check_shape(name, getattr(summary, name), axes, sizes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.svd_solver in ("auto", "randomized", "arpack")
        return tags
