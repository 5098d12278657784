"""Independent component analysis by plane rotations that maximise cumulants."""

import itertools
import math
from typing import Literal

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_choice
from siglearn.core.typing import Array
from siglearn.latent._base import squares
from siglearn.latent._separation import Separator, White
from siglearn.stats._cumulants import cumulant_tensor

_MAX_SOURCES = 64
_NODES = np.arange(8) * np.pi / 16
_GRID = np.radians(np.arange(-45, 45))
_HARMONICS = 4 * np.arange(5)


class JADE(Separator):
    """Separate independent sources by their cumulants, with no start and no step to choose.

    The whitened rows are rotated, two sources at a time, to maximise

        Σᵢₖₗ |cum(zᵢ, zᵢ*, zₖ, zₗ*)|²,

    which makes all the fourth-order cumulant matrices as nearly diagonal as they can be together.
    It does well on short records and on communication signals, real or complex. Outliers sway it.
    The cumulants cost O(N m⁴) and a sweep O(m⁵), so it takes at most 64 sources.

    Parameters
    ----------
    n_components : int or None
        As for `FastICA`.
    contrast : {"kurtosis", "edgeworth"}
        The second maximises the sum of the sources' negentropies, as

            κ₃²/12 + κ₄²/48 + 7κ₃⁴/48 − κ₃²κ₄/8.

        It uses skewness too, so it separates sources whose kurtosis is zero. It needs real data,
        and is accurate only near the Gaussian. A sweep costs O(N m²).
    max_iter : int
        Sweeps over all the pairs.
    tol : float
        Stop once no angle of a sweep is above this, in radians.

    Attributes
    ----------
    components_, mixing_, mean_, kurtosis_, n_components_, rank_
        As for `FastICA`.
    objective_, n_iter_, converged_
        The objective is the contrast, which rises.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.latent import JADE, amari_distance
    >>> symbols = 1j ** np.random.default_rng(0).integers(4, size=(500, 2))
    >>> channel = np.array([[1, 0.6j], [0.4 - 0.2j, 1]])
    >>> amari_distance(JADE().fit(symbols @ channel.T).components_, channel) < 0.05
    True
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        contrast: Literal["kurtosis", "edgeworth"] = "kurtosis",
        max_iter: int = 200,
        tol: float = 1e-8,
    ) -> None:
        self.n_components = n_components
        self.contrast = contrast
        self.max_iter = max_iter
        self.tol = tol

    def _check(self, is_complex: bool) -> None:
        check_choice("contrast", self.contrast, ("kurtosis", "edgeworth"))
        if is_complex and self.contrast == "edgeworth":
            raise InputError('contrast="edgeworth" needs real data, but X is complex.')

    def _unmix(self, white: White, monitor: Monitor) -> Array:
        if white.m > _MAX_SOURCES:
            raise InputError(
                f"JADE takes at most {_MAX_SOURCES} sources, but there are {white.m}. Lower "
                "n_components, or use FastICA."
            )
        z = np.hstack(white.blocks)
        contrast = _Cumulants(z) if self.contrast == "kurtosis" else _Edgeworth(z)
        W = np.eye(white.m, dtype=white.dtype)
        while True:
            largest = 0.0
            for p, q in itertools.combinations(range(white.m), 2):
                c, s = contrast.best_rotation(p, q)
                contrast.rotate(p, q, c, s)
                _rotate(W, p, q, c, s)
                largest = max(largest, abs(s))
            if monitor.stops(contrast.value(), largest):
                return W


def _rotate(rows: Array, p: int, q: int, c: float, s: complex) -> None:
    rows[p], rows[q] = c * rows[p] + s.conjugate() * rows[q], c * rows[q] - s * rows[p]


class _Cumulants:
    """The cumulant matrix of each member of an orthonormal basis of Hermitian matrices."""

    def __init__(self, z: Array) -> None:
        tensor, (i, j) = cumulant_tensor(z.T, 4), np.triu_indices(len(z), 1)
        upper, lower = tensor[:, :, i, j], tensor[:, :, j, i]
        parts = [tensor.diagonal(axis1=2, axis2=3), (upper + lower) / math.sqrt(2)]
        if z.dtype.kind == "c":
            parts.append(1j * (upper - lower) / math.sqrt(2))
        self.Q = np.ascontiguousarray(np.concatenate(parts, axis=2))

    def best_rotation(self, p: int, q: int) -> tuple[float, complex]:
        Q = self.Q
        h = np.array([(Q[p, p] - Q[q, q]).real, 2 * Q[p, q].real, 2 * Q[p, q].imag])
        values, vectors = np.linalg.eigh(h @ h.T)
        if values[2] - values[1] <= 1e-12 * (1 + values[2]):  # every angle is as good
            return 1.0, 0.0
        x, y, z = vectors[:, 2] * math.copysign(1, vectors[0, 2])
        c = math.sqrt((1 + x) / 2)
        return c, (y - 1j * z if Q.dtype.kind == "c" else y) / (2 * c)

    def rotate(self, p: int, q: int, c: float, s: complex) -> None:
        _rotate(self.Q, p, q, c, s)
        _rotate(self.Q.swapaxes(0, 1), p, q, c, s.conjugate())

    def value(self) -> float:
        return float(squares(self.Q.diagonal()).sum())


class _Edgeworth:
    """The negentropies of the sources themselves."""

    def __init__(self, z: Array) -> None:
        self.z = z

    def best_rotation(self, p: int, q: int) -> tuple[float, complex]:
        """A pair's sum has the period 90° and three harmonics, so eight angles give it exactly."""
        a, b = self.z[p], self.z[q]
        second = np.array([a * a, a * b, b * b])
        third, fourth = second @ self.z[[p, q]].T / len(a), second @ second.T / len(a)
        angles = np.r_[_NODES, _NODES + np.pi / 2]
        c, s = np.cos(angles), np.sin(angles)
        mix = np.array([c * c, 2 * c * s, s * s])
        skewness = np.einsum("ik,ij,jk->k", mix, third, [c, s])
        values = negentropy(skewness, np.einsum("ik,ij,jk->k", mix, fourth, mix) - 3)
        series = np.fft.rfft(values[:8] + values[8:])

        def derivative(angle: Array, order: int) -> Array:
            waves = np.exp(1j * np.multiply.outer(angle, _HARMONICS))
            return (waves @ (series * (1j * _HARMONICS) ** order)).real

        if abs(series[1:]).max() <= 1e-12:
            return 1.0, 0.0
        angle = _GRID[derivative(_GRID, 0).argmax()]
        for _ in range(5):
            if (bend := derivative(angle, 2)) < 0:
                angle -= np.clip(derivative(angle, 1) / bend, -0.02, 0.02)
        return math.cos(angle), math.sin(angle)

    def rotate(self, p: int, q: int, c: float, s: complex) -> None:
        _rotate(self.z, p, q, c, s)

    def value(self) -> float:
        power = self.z * self.z
        return float(negentropy((power * self.z).mean(axis=1), (power**2).mean(axis=1) - 3).sum())


def negentropy(skewness: Array, kurtosis: Array) -> Array:
    """Of a standardised real variable, from the Edgeworth series. The kurtosis is the excess."""
    return skewness**2 / 12 + kurtosis**2 / 48 + 7 * skewness**4 / 48 - skewness**2 * kurtosis / 8
