"""Principal components in a kernel's feature space."""

import warnings
from typing import Any, ClassVar, Literal, Self

import numpy as np

from siglearn.core.errors import InputError, RankWarning
from siglearn.core.parameters import check_choice, check_integer, check_memory, check_random_state
from siglearn.core.typing import Array, Seed
from siglearn.kernels._distances import median_distance
from siglearn.kernels._features import choose_landmarks
from siglearn.kernels._gram import check_definite, expansion, gram
from siglearn.kernels._kernel import Kernel
from siglearn.kernels._model import KernelModel
from siglearn.kernels._radial import Gaussian
from siglearn.latent._base import Transformer, check_enough, phases, reduced, squares
from siglearn.latent._eigen import largest
from siglearn.latent._principal import Axes, check_request, count_for, from_summary
from siglearn.stats._summary import Summary

_NEGLIGIBLE = 1e-12  # of the largest eigenvalue
_BLOCK_ROWS = 4096


class KernelPCA(Transformer, KernelModel):
    """Principal components of the features φ(x) that a kernel stands for.

    With unit eigenvectors v and eigenvalues ν of the centred Gram matrix,

        z(x) = Σₙ κ(x, xₙ) vₙ / √ν + constant.

    It can pull apart rings and other curved groups that no projection separates. The linear kernel
    gives `PCA`. It needs O(N²) memory, which allows about 16,000 rows; L landmarks need O(N L²)
    time and hardly any. Beside scikit-learn's class it has those landmarks, takes complex rows and
    strings, and ranks by entropy.

    Parameters
    ----------
    n_components : int, float, "gap" or None
        As for `PCA`. None is all with an eigenvalue above 10⁻¹² of the largest.
    kernel : Kernel, callable, "precomputed" or None
        None is `Gaussian`, with the median distance between rows as its length scale.
    n_landmarks : int or None
        Work in the span of so many rows (Nyström's method), each drawn where those before it
        explain least. None is exact.
    ranking : {"variance", "entropy"}
        The second does not centre, and orders by ν (Σv)², a component's share of the estimate of
        Rényi's entropy. Clusters then tend to lie along different axes.
    random_state : int, Generator, RandomState or None
        For the landmarks.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components_,)
        ν, which is N times the variance of a score.
    explained_variance_ratio_ : ndarray of shape (n_components_,)
        By landmarks, of the variance within their span.
    centers_, dual_coef_, intercept_ : ndarray
        The scores are κ(x, ``centers_``) @ ``dual_coef_`` + ``intercept_``. The largest score of
        each component, among the training rows, is positive.
    support_ : ndarray
        Which training rows the centres are.
    kernel_ : Kernel
    n_components_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.kernels import Gaussian
    >>> from siglearn.latent import KernelPCA
    >>> ring = np.c_[np.cos(np.arange(100)), np.sin(np.arange(100))]
    >>> pca = KernelPCA(1, kernel=Gaussian(1)).fit(np.r_[0.3 * ring, 3 * ring])
    >>> inner, outer = pca.transform([[0.3, 0], [0, 3]])[:, 0]
    >>> bool(inner * outer < -0.2)
    True
    """

    _shapes: ClassVar = {
        "kernel": None,
        "centers": None,
        "support": "c",
        "dual_coef": "cm",
        "intercept": "m",
        "eigenvalues": "m",
        "explained_variance_ratio": "m",
        "n_components": "",
    }
    _shown = ("explained_variance_ratio",)

    centers_: Array
    support_: Array
    dual_coef_: Array
    intercept_: Array

    def __init__(
        self,
        n_components: int | float | Literal["gap"] | None = None,
        *,
        kernel: Any = None,
        n_landmarks: int | None = None,
        ranking: Literal["variance", "entropy"] = "variance",
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.n_landmarks = n_landmarks
        self.ranking = ranking
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components. y is ignored."""
        center = check_choice("ranking", self.ranking, ("variance", "entropy")) == "variance"
        rng = check_random_state(self.random_state)
        (kernel,), inputs, p = self._training_inputs(X)
        check_enough(n := len(inputs), "KernelPCA")
        m = check_request(self.n_components, n, f"since X has n_samples={n}")
        if not center and self.n_components == "gap":
            raise InputError("ranking='entropy' has no gap to cut at. Give n_components a count.")
        if self.kernel is None:
            kernel = Gaussian(median_distance(inputs, None))
        kernel = kernel._resolved(inputs, None)
        if self.n_landmarks is None:
            support, (axes, means) = np.arange(n), _exact(kernel, inputs, m, center)
        else:
            size = check_integer("n_landmarks", self.n_landmarks)
            support, projection = choose_landmarks(kernel, inputs, size, rng)
            axes, means = _by_landmarks(kernel, inputs, support, projection, center)
        # A direction holds a component's weights on the centres, so this is its mean score.
        shifts = axes.directions @ means
        if not center:
            order = np.argsort(-abs(shifts), kind="stable")
            axes = axes._replace(values=axes.values[order], directions=axes.directions[order])
            shifts = np.zeros_like(shifts)
        rank = len(axes.values)
        m = reduced(count_for(self.n_components, axes._replace(room=rank), n), rank, "The kernel")
        coef, intercept = axes.directions[:m].T, -shifts[:m]
        scores = coef
        if self.n_landmarks is not None:
            scores = expansion(kernel, inputs, inputs[support], coef) + intercept
        signs = phases(scores.T)
        kept, centers = self._kept(kernel, inputs[support])
        return self._adopt(
            X,
            p,
            kernel=kept,
            centers=centers,
            support=support,
            dual_coef=np.ascontiguousarray(coef * signs),
            intercept=intercept * signs,
            eigenvalues=axes.values[:m] ** 2,
            explained_variance_ratio=(axes.values[:m] / axes.norm) ** 2,
            n_components=m,
        )

    def transform(self, X: Any) -> Array:
        """The scores, which are real. A precomputed X has a column for each training row."""
        self._check_fitted()
        kernel, inputs, centers = self._new_inputs(X, self.centers_, self.support_)
        return expansion(kernel, inputs, centers, self.dual_coef_) + self.intercept_

    def _check_state(self, sizes: dict[str, int]) -> None:
        super()._check_state(sizes)
        self._check_stored(self.centers_, sizes["c"])


def _exact(kernel: Kernel, X: Array, m: int | None, center: bool) -> tuple[Axes, Array]:
    n = len(X)
    few = center and m is not None and 20 * m < n
    remedy = "Set n_landmarks." if few else "Set n_landmarks, or a small n_components."
    check_memory(8 * n * n * (1 if few else 4), f"KernelPCA on {n:,} rows", remedy)
    check_definite(kernel, X, centered=center)
    K = gram(kernel, X)
    means, rounding = K.mean(axis=0), 1e-15 * n * max(K.max(), -K.min())
    if center:
        K -= means
        K -= (means - means.mean())[:, None]
    values, vectors = largest(K, m if m and center else n)
    kept = values > max(_NEGLIGIBLE * values[0], rounding)
    if not kept.any():
        raise InputError(f"By the kernel {kernel!r} all the rows are alike: there is no variance.")
    values, vectors = np.sqrt(values[kept]), vectors[kept]
    if center:  # a weak vector has a trace of the constant one, which 1/√ν would blow up
        vectors = vectors - vectors.mean(axis=1, keepdims=True)
    norm = np.sqrt(max(K.trace(), values @ values))
    return Axes(values, vectors / values[:, None], norm, n), means


def _by_landmarks(
    kernel: Kernel, X: Array, support: Array, projection: Array, center: bool
) -> tuple[Axes, Array]:
    summary, means = Summary.of(np.zeros((0, len(support)))), np.zeros(len(support))
    for start in range(0, len(X), _BLOCK_ROWS):
        block = gram(kernel, X[start : start + _BLOCK_ROWS], X[support])
        summary, means = summary.merge(Summary.of(block @ projection)), means + block.sum(axis=0)
    axes = from_summary(summary, center)
    if axes.norm**2 < 1e-8 * len(X) * squares(summary.mean).sum():
        message = (
            "The rows differ too little for landmarks to resolve. Centre X, or narrow the kernel."
        )
        warnings.warn(message, RankWarning, stacklevel=3)
    kept = axes.values**2 > _NEGLIGIBLE * axes.values.max(initial=0) ** 2
    weights = axes.directions[kept] @ projection.T
    return axes._replace(values=axes.values[kept], directions=weights), means / len(X)
