"""A finite set of features that stands in for a kernel."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, check_integer, check_memory, check_random_state
from siglearn.core.typing import Array, Seed
from siglearn.kernels._gram import check_definite, expansion, gram, pivoted_cholesky
from siglearn.kernels._inputs import as_inputs, as_real, check_alike
from siglearn.kernels._kernel import Kernel
from siglearn.kernels._model import KernelModel

_CANDIDATES = 10_000
_EXPLAINED = 1e-10


class KernelFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelModel):
    """Features z(x) whose dot products are near a kernel's values.

        z(x)ᵀ z(y) ≈ κ(x, y)

    In front of a linear model or an adaptive filter they make a kernel model of fixed size, for
    any number of rows. A row costs O(m × n_features) for m features, and O(m²) more by Nyström.

    Parameters
    ----------
    kernel : Kernel, callable or None
        None is ``Gaussian()``.
    n_components : int
        m. Nyström gives fewer if they already reproduce the kernel, and ``"centers"`` if there are
        fewer distinct rows.
    method : {"nystroem", "fourier", "centers"}
        ``"nystroem"`` projects on landmark rows, each drawn where those before it explain least. It
        takes any valid kernel, and is the most accurate near the training rows. ``"fourier"`` gives
        cosines of random frequencies, which err by about 1/√m everywhere, so it suits a stream that
        may wander. It takes `Gaussian`, `Matern`, `RationalQuadratic`, `Sinc`, and their sums,
        products and multiples. ``"centers"`` gives the plain values κ(x, c): the basis functions of
        an RBF network, whose dot products are not κ.
    centers : array of shape (m, n_features), list of strings, or None
        The landmarks or centres. None draws landmarks, and finds centres by k-means.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    kernel_ : Kernel
        With numbers for any ``"auto"``.
    n_components_ : int
    centers_ : ndarray
        The landmarks or centres; for cosines, the one row from which phases are measured.
    projection_ : ndarray of shape (m, m)
        By Nyström, z(x) is κ(x, ``centers_``) times this.
    frequencies_, phases_ : ndarray of shape (m, n_features) and (m,)
        Of the cosines, in radians. Complex inputs have two frequencies for each feature.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.kernels import Gaussian, KernelFeatures
    >>> X = np.random.default_rng(0).standard_normal((500, 2))
    >>> Z = KernelFeatures(Gaussian(1), 100, random_state=0).fit_transform(X)
    >>> Z.shape, bool(abs(Z @ Z.T - Gaussian(1)(X)).max() < 1e-3)
    ((500, 100), True)
    """

    _stored = ("kernel", "n_components", "centers", "projection", "frequencies", "phases")
    _is_precomputed = False

    n_components_: int
    centers_: Array

    def __init__(
        self,
        kernel: Any = None,
        n_components: int = 200,
        *,
        method: Literal["nystroem", "fourier", "centers"] = "nystroem",
        centers: ArrayLike | None = None,
        random_state: Seed = None,
    ) -> None:
        self.kernel = kernel
        self.n_components = n_components
        self.method = method
        self.centers = centers
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the features. y is ignored."""
        check_choice("method", self.method, ("nystroem", "fourier", "centers"))
        m = check_integer("n_components", self.n_components)
        rng = check_random_state(self.random_state)
        (kernel,), inputs, p = self._training_inputs(X)
        kernel, given = kernel._resolved(inputs, None), None
        if self.centers is not None:
            if self.method == "fourier":
                raise InputError('method="fourier" takes no centers. Pass centers=None.')
            given = as_inputs("centers", self.centers, "strings" if inputs.ndim == 1 else "vectors")
            check_alike("centers", given, "X", inputs)
        if self.method == "fourier":
            learned = _cosines(kernel, inputs, m, rng)
        elif self.method == "nystroem":
            learned = _landmarks(kernel, inputs, given, m, rng)
        else:
            centers = _cluster_centers(inputs, m, rng) if given is None else given.copy()
            learned = {"centers": centers, "n_components": len(centers)}
        return self._adopt(X, p, kernel=kernel, **learned)

    def transform(self, X: Any) -> Array:
        """The features, which are real: a row for each row of X."""
        self._check_fitted()
        kernel, inputs, centers = self._new_inputs(X, self.centers_, np.zeros(0, int))
        what = f"A table of {len(inputs):,} rows by {self.n_components_:,} features"
        check_memory(8 * len(inputs) * self.n_components_, what, "Transform it in chunks.")
        if hasattr(self, "projection_"):
            return expansion(kernel, inputs, centers, self.projection_)
        if not hasattr(self, "frequencies_"):
            return gram(kernel, inputs, centers)
        if inputs.dtype.kind == "c" and centers.dtype.kind != "c":
            raise InputError("X is complex, but these features were fitted to real rows.")
        angles = as_real(inputs - centers) @ self.frequencies_.T
        angles += self.phases_
        np.cos(angles, out=angles)
        angles *= np.sqrt(2 * kernel._diagonal(centers) / self.n_components_)
        return angles

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        if state:
            m, centers = self.n_components_, self.centers_
            if hasattr(self, "frequencies_"):
                width = as_real(centers).shape[1]
                self._check_stored(centers, 1, frequencies_=(m, width), phases_=(m,))
            else:
                shapes = {"projection_": (m, m)} if hasattr(self, "projection_") else {}
                self._check_stored(centers, m, **shapes)


def _cosines(kernel: Kernel, X: Array, m: int, rng: np.random.Generator) -> dict[str, Any]:
    check_memory(2 * m * X[0].nbytes, f"Drawing {m:,} frequencies", "Lower n_components.")
    # A cosine and a sine of each frequency err less than two unrelated cosines, and give κ(x, x).
    pairs = (m + 1) // 2
    frequencies = np.repeat(kernel._spectrum(X[:1], pairs, rng), 2, axis=0)[:m]
    phases = (rng.uniform(0, 2 * np.pi, (pairs, 1)) + np.array([0, np.pi / 2])).ravel()[:m]
    origin = X.mean(axis=0, keepdims=True)
    return {"centers": origin, "frequencies": frequencies, "phases": phases, "n_components": m}


def choose_landmarks(
    kernel: Kernel, X: Array, m: int, rng: np.random.Generator | None
) -> tuple[Array, Array]:
    """The places of up to m rows, and what turns κ(x, those rows) into features.

    Without ``rng`` nothing is drawn: each is the row that those before it explain worst.
    """
    places = np.arange(len(X))
    if rng is not None and len(X) > (n_candidates := max(_CANDIDATES, 4 * m)):
        places = rng.choice(len(X), n_candidates, replace=False)
    check_definite(kernel, X[places])
    found = pivoted_cholesky(kernel, X[places], m, _EXPLAINED, rng)
    if not len(found.pivots):
        raise InputError(f"The kernel {kernel!r} is zero on every row, so it has no features.")
    return places[found.pivots], found.projection()


def _landmarks(
    kernel: Kernel, X: Array, given: Array | None, m: int, rng: np.random.Generator
) -> dict[str, Any]:
    if given is not None:
        X, m = given, len(given)
    places, projection = choose_landmarks(kernel, X, m, rng if given is None else None)
    return {"centers": X[places], "projection": projection, "n_components": len(places)}


def _cluster_centers(X: Array, m: int, rng: np.random.Generator) -> Array:
    from sklearn.cluster import KMeans  # slow to import

    if X.ndim == 1:
        raise InputError('k-means cannot cluster strings. Give centers, or use method="nystroem".')
    if len(distinct := np.unique(X, axis=0)) <= m:
        return distinct
    found = KMeans(m, random_state=int(rng.integers(2**31))).fit(as_real(X)).cluster_centers_
    return np.ascontiguousarray(found).view(X.dtype)
