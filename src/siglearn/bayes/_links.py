"""The likelihoods of a label, given a latent value or a Gaussian belief about it."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, expit, log_expit, log_ndtr
from scipy.stats import kstwobign

from siglearn.core.typing import Array

Tilted = tuple[Array, Array, Array]
"""ln E[likelihood] under N(mean, var), its derivative by the mean, and minus its second."""


class Link(NamedTuple):
    """Of P(+1 | f). The other label has the same functions of −f.

    ``derivatives`` gives the logarithm, its slope, its bend (minus the second derivative) and the
    slope of that.
    """

    derivatives: Callable[[Array], tuple[Array, Array, Array, Array]]
    tilted: Callable[[Array, Array], Tilted]

    def moments(self, mean: Array, var: Array, signs: Array) -> Tilted:
        """`Tilted` for labels of ±1."""
        log_mass, slope, bend = self.tilted(signs * mean, var)
        return log_mass, signs * slope, bend


def hazard(z: Array) -> tuple[Array, Array]:
    """φ/Φ, in either tail, and minus its derivative."""
    ratio = math.sqrt(2 / math.pi) / erfcx(-z / math.sqrt(2))
    return ratio, np.where(z < -1e4, 1.0, ratio * (ratio + z))


def _probit(f: Array) -> tuple[Array, Array, Array, Array]:
    ratio, bend = hazard(f)
    return log_ndtr(f), ratio, bend, ratio * (1 - bend) - bend * (ratio + f)


def _logit(f: Array) -> tuple[Array, Array, Array, Array]:
    yes, no = expit(f), expit(-f)
    return log_expit(f), no, yes * no, yes * no * (no - yes)


def _tilted_probit(mean: Array, var: Array, width: Array | float = 1.0) -> Tilted:
    scale = np.sqrt(width**2 + var)
    ratio, bend = hazard(z := mean / scale)
    return log_ndtr(z), ratio / scale, bend / scale**2


@cache
def _probit_mixture() -> tuple[Array, Array]:
    """The logistic law is a normal one whose deviation is twice a Kolmogorov variable."""
    halves = np.exp(np.linspace(-1.25, 1.35, 18))
    shares = kstwobign.pdf(halves) * halves
    return 2 * halves, np.log(shares / shares.sum())


def _tilted_logit(mean: Array, var: Array) -> Tilted:
    # Unlike Gauss-Hermite nodes, a mixture of probits stays exact however large the variance. Its
    # left tail is too thin, so σ(f) = eᶠ σ(−f) reflects a mean that lies there.
    (widths, log_shares), far = _probit_mixture(), mean < -var / 2
    center = np.where(far, -mean - var, mean)
    logs, slopes, bends = _tilted_probit(center[..., None], var[..., None], widths)
    top = (logs := logs + log_shares).max(axis=-1)
    shares = np.exp(logs - top[..., None])
    shares /= (total := shares.sum(axis=-1))[..., None]
    slope = np.sum(shares * slopes, axis=-1)
    bend = np.sum(shares * (bends - (slopes - slope[..., None]) ** 2), axis=-1)
    log_mass = top + np.log(total) + np.where(far, mean + var / 2, 0)
    return log_mass, np.where(far, 1 - slope, slope), np.maximum(bend, 0)


LINKS = {"logit": Link(_logit, _tilted_logit), "probit": Link(_probit, _tilted_probit)}
