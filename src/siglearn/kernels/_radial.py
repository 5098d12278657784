"""Kernels that fall with the distance between their inputs."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_number
from siglearn.core.typing import Array
from siglearn.kernels import _program as op
from siglearn.kernels._distances import check_scale, distances_to, median_distance
from siglearn.kernels._inputs import as_real, for_columns, real_pair
from siglearn.kernels._kernel import Against, OwnKernel
from siglearn.kernels._program import Code, View, step

Scale: TypeAlias = ArrayLike | Literal["auto"]

_FARTHEST = 1e3  # length scales from the centre, within which an expanded square keeps its digits
_MATERN = {0.5: (0.0, 0.0), 1.5: (1.0, 0.0), 2.5: (1.0, 1 / 3)}


class RadialKernel(OwnKernel):
    """A function of r² = Σ |x − y|²/length_scale² that is 1 at 0."""

    tunable: ClassVar[tuple[str, ...]] = ("length_scale",)
    length_scale: Any

    @abstractmethod
    def _slope(self, squares: Array) -> Array:
        """−2 dκ/dr²."""

    @abstractmethod
    def _profile(self) -> Code:
        """Instructions that turn r² into κ."""

    def _precisions(self, n: int, rng: np.random.Generator) -> Array:
        """Draws of s, such that κ is the mean of the Gaussians exp(−s r²/2)."""
        return np.ones(n)

    def _diagonal(self, X: Array) -> Array:
        return np.ones(len(X))

    def _squares(self, X: Array, Y: Array) -> Array:
        return distances_to(Y, self.length_scale, exact=True)(X)

    def _gradients(self, X: Array, Y: Array) -> Iterator[Array]:
        squares = self._squares(X, Y)
        slope = self._slope(squares)
        if not np.ndim(self.length_scale):
            yield slope * squares
            return
        for x, y, scale in zip(X.T, Y.T, self.length_scale, strict=True):
            yield slope * distances_to(y[:, None], scale, exact=True)(x[:, None])

    def _pull(self, X: Array, Y: Array, weights: Array) -> Array:
        origin = Y.mean(axis=0)
        left, right = real_pair((X - origin) / self.length_scale, (Y - origin) / self.length_scale)
        many = np.ndim(self.length_scale) and self.tunable == RadialKernel.tunable
        if not many or abs(right).max() > _FARTHEST:
            return super()._pull(X, Y, weights)
        # Expanding each (x − y)² leaves one matrix product for all the features together.
        slopes = weights * self._slope(self._squares(X, Y))
        sums = slopes.sum(axis=1) @ left**2 + slopes.sum(axis=0) @ right**2
        return (sums - 2 * np.sum(left * (slopes @ right), axis=0)).reshape(X.shape[1], -1).sum(1)

    def _diagonal_gradients(self, X: Array) -> Array:
        return np.zeros((len(self._logs()), len(X)))

    def _code(self, view: View) -> Code:
        if view.pair != op.BETWEEN:
            return step(op.CONSTANT, 1)
        return step(op.DISTANCE, view.spread(1 / self.length_scale)) + self._profile()

    def _spectrum(self, X: Array, n: int, rng: np.random.Generator) -> Array:
        scales = for_columns(self.length_scale, as_real(X))
        directions = rng.standard_normal((n, len(scales))) / scales
        return directions * np.sqrt(self._precisions(n, rng))[:, None]


class Gaussian(RadialKernel):
    """The Gaussian kernel, also called RBF or squared exponential: the one to try first.

        κ(x, y) = exp(−‖x − y‖² / (2 length_scale²))

    Its functions are infinitely smooth. scikit-learn's ``gamma`` is 1/(2 length_scale²). An offset
    in the inputs, such as that of a timestamp, costs no accuracy. A value costs O(n_features).

    Parameters
    ----------
    length_scale : float, array of shape (n_features,), or "auto"
        The width, in the units of the inputs. ``"auto"`` is √(Σ variance / 2) over the features of
        the training rows, which on centred rows is scikit-learn's ``gamma="scale"``.

    Examples
    --------
    >>> from siglearn.kernels import Gaussian
    >>> Gaussian(length_scale=1)([[1.7e9]], [[1.7e9], [1.7e9 + 1]]).round(6)
    array([[1.      , 0.606531]])
    """

    def __init__(self, length_scale: Scale = "auto") -> None:
        self.length_scale = length_scale

    def _checked(self, X: Array, weights: Array | None) -> dict[str, Any]:
        return {"length_scale": check_scale("length_scale", self.length_scale, X, weights)}

    def _against(self, Y: Array) -> Against:
        exponents = distances_to(Y, self.length_scale, -0.5)
        return lambda X: np.exp(values := exponents(X), out=values)

    def _slope(self, squares: Array) -> Array:
        return np.exp(-0.5 * squares)

    def _profile(self) -> Code:
        return step(op.EXP, -0.5)


class Matern(RadialKernel):
    """The Matérn kernels, for functions that are only so smooth.

    With r = √(2ν) ‖x − y‖ / length_scale,

        ν = 0.5:  exp(−r)      ν = 1.5:  (1 + r) exp(−r)      ν = 2.5:  (1 + r + r²/3) exp(−r)

    The first is the Laplacian or Ornstein-Uhlenbeck kernel, whose functions are rough; the others
    have one and two derivatives. The formulas are scikit-learn's. A value costs O(n_features).

    Parameters
    ----------
    length_scale : float, array of shape (n_features,), or "auto"
        ``"auto"`` is the median distance between training rows.
    nu : {1.5, 2.5, 0.5}

    Examples
    --------
    >>> from siglearn.kernels import Matern
    >>> Matern(length_scale=5, nu=0.5)([[0, 0]], [[3, 4]]).round(6)
    array([[0.367879]])
    """

    def __init__(self, length_scale: Scale = "auto", *, nu: float = 1.5) -> None:
        self.length_scale = length_scale
        self.nu = nu

    def _checked(self, X: Array, weights: Array | None) -> dict[str, Any]:
        if (nu := check_number("nu", self.nu, "[0.5, 2.5]")) not in _MATERN:
            raise InputError(f"nu must be 0.5, 1.5 or 2.5, but is {self.nu!r}.")
        scale = check_scale("length_scale", self.length_scale, X, weights, median_distance)
        return {"length_scale": scale, "nu": nu}

    def _against(self, Y: Array) -> Against:
        # At its cusp, the Laplacian would turn an error of 10⁻¹⁶ in r² into one of 10⁻⁸.
        squares = distances_to(Y, self.length_scale, 2 * self.nu, exact=self.nu == 0.5)
        first, second = _MATERN[self.nu]

        def values(X: Array) -> Array:
            r = np.minimum(np.sqrt(squares(X)), 1e3)
            return (1 + r * (first + r * second)) * np.exp(-r)

        return values

    def _slope(self, squares: Array) -> Array:
        r = np.sqrt(2 * self.nu * squares)
        if self.nu == 0.5:
            return np.exp(-r) / np.where(r > 0, r, np.inf)
        return (3 if self.nu == 1.5 else 5 / 3 * (1 + r)) * np.exp(-r)

    def _profile(self) -> Code:
        return step(op.MATERN, 2 * self.nu, _MATERN[self.nu])

    def _precisions(self, n: int, rng: np.random.Generator) -> Array:
        return self.nu / rng.standard_gamma(self.nu, n)


class RationalQuadratic(RadialKernel):
    """A mixture of Gaussian kernels of all widths, for variation on several scales at once.

        κ(x, y) = (1 + ‖x − y‖² / (2 α length_scale²))^(−α)

    A value costs O(n_features).

    Parameters
    ----------
    length_scale : float, array of shape (n_features,), or "auto"
        As in `Gaussian`.
    alpha : float
        The smaller it is, the heavier the tail. A large one gives the Gaussian kernel.

    Examples
    --------
    >>> from siglearn.kernels import RationalQuadratic
    >>> RationalQuadratic(length_scale=1, alpha=0.5)([[0]], [[0.75]])
    array([[0.8]])
    """

    tunable = ("length_scale", "alpha")

    def __init__(self, length_scale: Scale = "auto", *, alpha: float = 1.0) -> None:
        self.length_scale = length_scale
        self.alpha = alpha

    def _checked(self, X: Array, weights: Array | None) -> dict[str, Any]:
        return {
            "length_scale": check_scale("length_scale", self.length_scale, X, weights),
            "alpha": check_number("alpha", self.alpha, "(0, inf)"),
        }

    def _against(self, Y: Array) -> Against:
        ratios = distances_to(Y, self.length_scale, 0.5 / self.alpha)
        return lambda X: np.exp(-self.alpha * np.log1p(ratios(X)))

    def _slope(self, squares: Array) -> Array:
        return np.exp(-(self.alpha + 1) * np.log1p(squares / (2 * self.alpha)))

    def _gradients(self, X: Array, Y: Array) -> Iterator[Array]:
        yield from super()._gradients(X, Y)
        ratios = self._squares(X, Y) / (2 * self.alpha)
        logs = np.log1p(ratios)
        yield self.alpha * np.exp(-self.alpha * logs) * (ratios / (1 + ratios) - logs)

    def _profile(self) -> Code:
        return step(op.RATIONAL, self.alpha)

    def _precisions(self, n: int, rng: np.random.Generator) -> Array:
        return rng.standard_gamma(self.alpha, n) / self.alpha
