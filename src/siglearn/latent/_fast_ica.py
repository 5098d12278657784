"""Independent component analysis by a fixed-point iteration."""

import math
from typing import Literal

import numpy as np
from scipy import linalg

from siglearn.core.compiled import compiled
from siglearn.core.exponential import exp
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_choice, check_random_state
from siglearn.core.typing import Array, Seed
from siglearn.latent._base import squares
from siglearn.latent._separation import Separator, White

_PATIENCE = 8  # iterations without a new smallest change, after which steps are damped
_SHORTEST_STEP = 0.25


class FastICA(Separator):
    """Separate independent sources from their instantaneous mixtures x = A s.

    The rows are whitened, and then rotated until each source z = wᴴx is as far from Gaussian as it
    can be. All directions take the step

        w ← E[x g(z)] − E[g′(z)] w

    at once, and are made orthonormal again. If the steps go round in circles, they are damped. At
    most one source may be Gaussian. An iteration costs O(N m²), and about ten are usual.

    Beside scikit-learn's class it is faster, takes complex data (circular or not), drops redundant
    channels, and gives the sources one order and sign: by |kurtosis|, each with its largest mixing
    weight positive.

    Parameters
    ----------
    n_components : int or None
        None is one for each column. With fewer, the directions of least variance are dropped first.
        Data of lower rank give fewer, with a `RankWarning`.
    fun : {"logcosh", "exp", "cube"}
        g(z) is tanh z, z exp(−z²/2) or z³. The second is the least swayed by outliers, and the
        third the most. For complex data the contrasts are ln(0.1 + |z|²), exp(−|z|²/2) and |z|⁴.
    max_iter : int
    tol : float
        Stop once 1 − |w_newᴴ w| is below this for every source.
    random_state : int, Generator, RandomState or None
        For the starting rotation.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        The unmixing matrix. The sources have unit variance.
    mixing_ : ndarray of shape (n_features, n_components_)
    mean_ : ndarray of shape (n_features,)
    kurtosis_ : ndarray of shape (n_components_,)
        Excess kurtosis: positive for a spiky source, negative for a tone, near 0 for noise.
    n_components_, rank_ : int
        The number of sources, and the rank of the centred data.
    objective_, n_iter_, converged_
        The objective is the mean contrast, summed over the sources. It need not move one way.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.latent import FastICA, amari_distance
    >>> sources = np.random.default_rng(0).laplace(size=(5000, 2))
    >>> mixing = np.array([[1, 0.5], [0.3, 1]])
    >>> ica = FastICA(random_state=0).fit(sources @ mixing.T)
    >>> amari_distance(ica.components_, mixing) < 0.03
    True
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        fun: Literal["logcosh", "exp", "cube"] = "logcosh",
        max_iter: int = 500,
        tol: float = 1e-6,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.fun = fun
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _check(self, is_complex: bool) -> None:
        check_choice("fun", self.fun, ("logcosh", "exp", "cube"))

    def _unmix(self, white: White, monitor: Monitor) -> Array:
        start = check_random_state(self.random_state).standard_normal((white.m, white.m))
        if white.dtype.kind == "c" and self.fun == "logcosh":
            # Sources that are not circular give this contrast saddles, on which it would linger.
            start = fixed_point(white, start, "exp", Monitor(30, 1e-4))
        return fixed_point(white, start, self.fun, monitor)


def fixed_point(white: White, start: Array, fun: str, monitor: Monitor) -> Array:
    """The rotation to which the iteration leads from a start."""
    W = _orthonormal(start).astype(white.dtype)
    pseudo = white.pseudo_covariance() if W.dtype.kind == "c" else None
    step, smallest, n_stalled = 1.0, math.inf, 0
    while True:
        if pseudo is None:
            target, contrast = _real_step(white, W, fun)
        else:
            target, contrast = _complex_step(white, W, fun, pseudo)
        target = _orthonormal(target)
        overlaps = np.einsum("ij,ij->i", target, W.conj())
        change = max(1 - abs(overlaps).min(), 0)
        if monitor.stops(contrast, change):
            return target
        smallest, n_stalled = min(smallest, change), (n_stalled + 1) * (change >= smallest)
        if n_stalled == _PATIENCE:
            step, smallest = max(step / 2, _SHORTEST_STEP), math.inf
        if step < 1:
            target *= np.where(overlaps == 0, 1, np.sign(overlaps)).conj()[:, None]
            target = _orthonormal(W + step * (target - W))
        W = target


def _orthonormal(W: Array) -> Array:
    """(WWᴴ)^−½ W, which an SVD gives even if W is singular."""
    U, _, Vh = linalg.svd(W, check_finite=False)
    return U @ Vh


def _real_step(white: White, W: Array, fun: str) -> tuple[Array, float]:
    pull, slopes, contrast = np.zeros_like(W), np.zeros(white.m), 0.0
    for x, z in white.sources(W):
        if fun == "logcosh":
            g = np.empty_like(z)
            _tanh(z.reshape(-1), g.reshape(-1))
            contrast += _log_cosh(z, g, slopes)
        else:
            power = z * z
            weight = np.exp(-0.5 * power) if fun == "exp" else power
            g = z * weight
            slopes += (weight - z * g if fun == "exp" else 3 * power).sum(axis=1)
            contrast += -weight.sum() if fun == "exp" else np.vdot(z, g) / 4
        pull += g @ x.T
    return (pull - slopes[:, None] * W) / white.n, contrast / white.n


def _complex_step(white: White, W: Array, fun: str, pseudo: Array) -> tuple[Array, float]:
    """With a term in the pseudo-covariance E[xxᵀ], without which BPSK and its like are missed."""
    pull, slopes, skews, contrast = np.zeros_like(W), np.zeros(white.m), 0j, 0.0
    for x, z in white.sources(W):
        power = squares(z)
        if fun == "logcosh":
            g = 1 / (0.1 + power)
            value, bend = -np.log(g), -g * g
        elif fun == "exp":
            g = np.exp(-0.5 * power)
            value, bend = -2 * g, -0.5 * g
        else:
            value, g, bend = power**2 / 2, power, np.ones_like(power)
        pull += (z * g) @ x.conj().T
        slopes += (g + power * bend).sum(axis=1)
        skews += (bend * z * z).sum(axis=1, keepdims=True)
        contrast += value.sum()
    return (pull - slopes[:, None] * W - skews * (W @ pseudo).conj()) / white.n, contrast / white.n


@compiled(allocates=False)
def _tanh(z: Array, out: Array) -> None:
    for t in range(z.size):
        e = exp(-2 * abs(z[t]))
        out[t] = math.copysign((1 - e) / (1 + e), z[t])


@compiled(allocates=False, reassoc=True)
def _log_cosh(z: Array, tanh: Array, slopes: Array) -> float:
    """Σ ln cosh z = Σ |z| − ln Π(1 + |tanh z|), with one logarithm a row. Adds up 1 − tanh² too."""
    total = 0.0
    for i in range(len(z)):
        size, slope, product = 0.0, 0.0, 1.0
        for t in range(z.shape[1]):
            size += abs(z[i, t])
            slope += 1 - tanh[i, t] * tanh[i, t]
            product *= 1 + abs(tanh[i, t])
        slopes[i] += slope
        total += size - math.log(product)
    return total
