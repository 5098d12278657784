"""The Gaussian distribution, real or complex."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.estimator import Specification
from siglearn.core.parameters import check_integer, check_random_state
from siglearn.core.typing import Array, Seed
from siglearn.stats._covariance import (
    as_covariance,
    as_pseudo_covariance,
    cholesky,
    covariance_root,
    log_determinant,
)
from siglearn.stats._information import nats_in
from siglearn.stats._least_norm import solve_triangle
from siglearn.stats._summary import EPS, column_norms, triangularize

_NO_DENSITY = "Such a distribution has no density."


class _Real(NamedTuple):
    """A real Gaussian. A complex one becomes this by putting its real parts first."""

    mean: Array
    cov: Array


class MultivariateNormal(Specification):
    """A Gaussian distribution, real or complex, with its conditionals and information measures.

    Unlike SciPy's, it may be complex, and it can be conditioned. The covariance may be singular
    for everything but densities and the measures built on them. Each method costs O(d³).

    Parameters
    ----------
    mean : array of shape (d,) or (n, d)
        With n rows it stands for n distributions that share a covariance.
    cov : number, or array of shape (d,) or (d, d)
        E[(z − mean)(z − mean)ᴴ]: a multiple of the identity, a diagonal or a matrix.
    pseudo_cov : number, array or None
        E[(z − mean)(z − mean)ᵀ]. The variable is complex if this is given, or if ``mean`` or
        ``cov`` is complex; None then means circular.

    Examples
    --------
    >>> from siglearn.stats import MultivariateNormal
    >>> given = MultivariateNormal([0, 0], [[1, 0.5], [0.5, 2]]).condition([0], [2.0])
    >>> given.mean, given.cov
    (array([1.]), array([[1.75]]))
    """

    def __init__(
        self, mean: ArrayLike, cov: ArrayLike = 1.0, pseudo_cov: ArrayLike | None = None
    ) -> None:
        self.mean = np.atleast_1d(as_doubles("mean", mean, 0, 1, 2))
        d = self.mean.shape[-1]
        self.cov = as_covariance("cov", cov, d)
        self.pseudo_cov = None if pseudo_cov is None else as_pseudo_covariance(pseudo_cov, self.cov)
        self._root(self._real())

    @classmethod
    def from_precision(
        cls,
        precision: ArrayLike,
        mean: ArrayLike | None = None,
        *,
        information: ArrayLike | None = None,
    ) -> Self:
        """From the inverse Q of the covariance, and either the mean or ``information``, Q·mean."""
        if mean is not None and information is not None:
            raise InputError("Give mean or information, not both.")
        name, given = ("mean", mean) if information is None else ("information", information)
        vector = None if given is None else np.atleast_1d(as_doubles(name, given, 0, 1, 2))
        matrix = as_covariance("precision", precision, None if vector is None else vector.shape[-1])
        factor = cholesky("precision", matrix), True
        if vector is None:
            vector = np.zeros(len(matrix))
        elif information is not None:
            vector = linalg.cho_solve(factor, vector.T).T
        return cls(vector, linalg.cho_solve(factor, np.eye(len(matrix))))

    def marginal(self, indices: ArrayLike) -> Self:
        """The distribution of some of the variables, in the order given."""
        kept = self._indices("indices", indices)
        block = np.ix_(kept, kept)
        pseudo = None if self.pseudo_cov is None else self.pseudo_cov[block]
        return type(self)(self.mean[..., kept], self.cov[block], pseudo)

    def condition(self, observed: ArrayLike, values: ArrayLike) -> Self:
        """The distribution of the other variables, given the ``values`` of those ``observed``.

        Several rows of values give as many rows of means.
        """
        seen, d = self._indices("observed", observed), len(self.cov)
        if len(seen) == d:
            raise InputError("observed lists every variable, so none is left.")
        updated = self._update(np.eye(d)[seen], "values", values, np.zeros((len(seen),) * 2))
        return updated.marginal(np.setdiff1d(np.arange(d), seen))

    def observe(self, observation: ArrayLike, y: ArrayLike, noise_cov: ArrayLike = 1.0) -> Self:
        """The posterior after seeing ``y = observation @ z + noise``, as in a Kalman update.

        ``noise_cov`` is a number, a diagonal or a matrix. A complex variable's noise is circular.
        """
        H = np.atleast_2d(as_doubles("observation", observation, 0, 1, 2))
        if H.shape[1] != len(self.cov):
            raise InputError(f"observation needs {len(self.cov)} columns, but has {H.shape[1]}.")
        return self._update(H, "y", y, as_covariance("noise_cov", noise_cov, len(H)))

    def score_samples(self, X: ArrayLike) -> Array:
        """The log density at each row of X."""
        mean, cov = self._real()
        points = as_doubles("X", X)
        if len(self.cov) == 1 and points.shape[-1:] != (1,):
            points = points[..., None]
        factor = cholesky("cov", cov, _NO_DENSITY)
        distances = _mahalanobis(factor, self._split("X", points, len(self.cov)) - mean)
        return -(distances + log_determinant(factor) + len(cov) * math.log(2 * math.pi)) / 2

    def sample(self, n_samples: int = 1, *, random_state: Seed = None) -> Array:
        """Draws, as an array of shape ``(n_samples, *mean.shape)``."""
        real = self._real()
        root = self._root(real)
        shape = (check_integer("n_samples", n_samples), *real.mean.shape[:-1], root.shape[1])
        noise = check_random_state(random_state).standard_normal(shape)
        return self._join(real.mean + noise @ root.T)

    def entropy(self, *, base: float | None = None) -> float:
        """The differential entropy, which may be negative: in nats, or in bits with ``base=2``."""
        cov = self._real().cov
        log_det = log_determinant(cholesky("cov", cov, _NO_DENSITY))
        return (log_det + len(cov) * math.log(2 * math.pi * math.e)) / 2 / nats_in(base)

    def kl_divergence(self, other: Self, *, base: float | None = None) -> Any:
        """KL(self ‖ other)."""
        ours = self._real()
        theirs = other._real() if isinstance(other, MultivariateNormal) else None
        if theirs is None or (len(other.cov), len(theirs.cov)) != (len(self.cov), len(ours.cov)):
            raise InputError(
                f"other must be a {'complex' if self._is_complex else 'real'} MultivariateNormal "
                f"of {len(self.cov)} variable(s)."
            )
        L0, L1 = cholesky("cov", ours.cov, _NO_DENSITY), cholesky("other.cov", theirs.cov)
        spread = _mahalanobis(L1, L0.T).sum() - len(L0) + log_determinant(L1) - log_determinant(L0)
        return (max(spread, 0.0) + _mahalanobis(L1, ours.mean - theirs.mean)) / 2 / nats_in(base)

    def mutual_information(
        self, first: ArrayLike, second: ArrayLike | None = None, *, base: float | None = None
    ) -> float:
        """The information between two sets of variables. By default the second is all the rest."""
        a = self._indices("first", first)
        b = self._indices(
            "second", np.setdiff1d(np.arange(len(self.cov)), a) if second is None else second
        )
        both = self._indices("first and second together", np.r_[a, b])
        h_a, h_b, h_both = (self.marginal(i).entropy(base=base) for i in (a, b, both))
        return max(h_a + h_b - h_both, 0.0)

    @property
    def _is_complex(self) -> bool:
        return self.pseudo_cov is not None or "c" in (self.mean.dtype.kind, self.cov.dtype.kind)

    def _real(self) -> _Real:
        mean = self._split("mean", self.mean, len(self.cov))
        if not self._is_complex:
            return _Real(mean, self.cov)
        P = 0 if self.pseudo_cov is None else self.pseudo_cov
        plus, minus = self.cov + P, self.cov - P
        cov = np.block([[plus.real, -minus.imag], [plus.imag, minus.real]]) / 2
        # A purely real or imaginary variable leaves only rounding errors in its other part.
        empty = abs(cov.diagonal()) <= 8 * EPS * np.tile(self.cov.diagonal().real, 2)
        cov[empty], cov[:, empty] = 0, 0
        return _Real(mean, cov)

    def _root(self, real: _Real) -> Array:
        return covariance_root(
            "cov" if self.pseudo_cov is None else "cov with pseudo_cov", real.cov
        )

    def _split(self, name: str, values: Array, size: int) -> Array:
        if values.shape[-1:] != (size,):
            raise InputError(
                f"{name} must have {size} value(s) a row, but has shape {values.shape}."
            )
        if self._is_complex:
            return np.concatenate([values.real, values.imag], axis=-1)
        return as_doubles(f"For a real variable, {name}", values, real=True)

    def _join(self, values: Array) -> Array:
        d = len(self.cov)
        return values[..., :d] + 1j * values[..., d:] if self._is_complex else values

    def _indices(self, name: str, indices: ArrayLike) -> Array:
        array, d = np.atleast_1d(indices), len(self.cov)
        valid = array.ndim == 1 and array.dtype.kind in "iu" and array.size
        if not valid or array.min() < -d or array.max() >= d or len(set(array % d)) < len(array):
            raise InputError(f"{name} must list distinct indices below {d}, but is {indices!r}.")
        return array % d

    def _update(self, H: Array, name: str, values: ArrayLike, noise_cov: Array) -> Self:
        y = self._split(name, np.atleast_1d(as_doubles(name, values, 0, 1, 2)), len(H))
        N = covariance_root("noise_cov", noise_cov)
        if self._is_complex:
            H, N = _real_map(H), _real_map(N) / math.sqrt(2)
        elif np.iscomplexobj(H) or np.iscomplexobj(N):
            raise InputError("observation and noise_cov must be real for a real variable.")
        real = self._real()
        S = self._root(real)
        # Both y and z are linear in unit Gaussians, so conditioning is regressing z's rows on y's.
        # What is left over is a root of the covariance, with nothing subtracted from anything.
        seen, hidden = np.vstack([(H @ S).T, N.T]), np.vstack([S.T, np.zeros((N.shape[1], len(S)))])
        both, m = triangularize(np.hstack([seen, hidden])), len(H)
        noise = 16 * len(S) * EPS * (abs(H) @ column_norms(S.T) + column_norms(N.T))
        gain, G = solve_triangle(both[:, :m], both[:, m:], noise)
        left = both[m:, m:] if G.shape[1] == m else both[:, m:] - both[:, :m] @ gain
        mean, root = self._join(real.mean + (y - real.mean @ H.T) @ gain), self._join(left).T
        pseudo = None if self.pseudo_cov is None else root @ root.T
        return type(self)(mean, root @ root.conj().T, pseudo)


def _real_map(matrix: Array) -> Array:
    return np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])


def _mahalanobis(factor: Array, gaps: Array) -> Array:
    white = linalg.solve_triangular(factor, gaps.reshape(-1, len(factor)).T, lower=True)
    return (white**2).sum(axis=0).reshape(gaps.shape[:-1])[()]
