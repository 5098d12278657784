"""Recursive least squares: the class. Each of its forms has a module of its own."""

from typing import Literal

import numpy as np

from siglearn.adaptive._filter import FilterEngine, NanPolicy
from siglearn.adaptive._level import Regularization, check_regularization
from siglearn.adaptive._rls_covariance import covariance_rule
from siglearn.adaptive._rls_dcd import dcd_rule
from siglearn.adaptive._rls_fast import fast_rule
from siglearn.adaptive._rls_lattice import lattice_rule
from siglearn.adaptive._rls_prior import Settings
from siglearn.adaptive._rls_qr import qr_rule, qr_weights
from siglearn.adaptive._transversal import Rule, Taps, TransversalFilter
from siglearn.core.arrays import double_of
from siglearn.core.errors import InputError
from siglearn.core.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_memory,
    check_number,
)
from siglearn.core.typing import Array


class RLS(TransversalFilter):
    """Recursive least-squares filter: the exact fit to the past, at every sample.

    After sample n the weights minimise

        Σₖ βⁿ⁻ᵏ |dₖ − wᵀxₖ|² + δ βⁿ⁺¹ ‖w‖²

    so it learns in about 2L samples, however coloured the input. The state is kept in double
    precision; outputs and ``coef_`` have the input's.

    Parameters
    ----------
    n_taps : int or None
        Filter length for each input. With None, the rows of the input are the regressors.
    forgetting : float in (0, 1]
        β. The memory, 1 / (1 − β) samples, should exceed about 3L. With 1 it is ridge regression.
    regularization : float or "auto"
        δ. ``"auto"`` is 0.01 times the square of each input's first value that is not zero.
        If an input then leaps by 40 dB and the output far exceeds d, the filter starts again.
    form : {"qr", "covariance", "lattice", "fast", "dcd"}
        - ``"qr"`` updates a triangular factor by rotations. It is the most robust; O(L²).
        - ``"covariance"`` is the textbook recursion on the inverse matrix; O(L²).
        - ``"lattice"`` costs O(L) and is robust, but gives errors only: it has no ``coef_``.
        - ``"fast"`` is the stabilised fast transversal filter; O(L). It needs
          β > 1 − 1 / (2L), and restarts often on speech, which the lattice takes better.
        - ``"dcd"`` approximates the solution by dichotomous coordinate descent; O(L) on a single
          delay line, otherwise O(L²).

        The lattice and fast forms take one input, and start from δ·diag(β⁻ᵐ) instead of δI.
    windup_guard : bool
        In silence or on a pure tone, exact RLS forgets all that it knew in the directions that the
        input leaves out, and the next sound makes it burst. The guard holds the weights in those
        directions alone, and does nothing until one of them is almost forgotten.
    n_updates, n_bits, amplitude : int, int, float
        For ``"dcd"``: coordinate steps a sample; bits of a weight; and about the largest weight.
    widely_linear : bool
        Also regress on the conjugate of a complex input.
    nan_policy : {"raise", "omit"}
        Refuse a chunk that holds NaN or infinity, or skip the updates that they touch.

    Attributes
    ----------
    coef_, conj_coef_ : ndarray
        The impulse response, newest tap first; and that of the conjugate, if widely linear.
    n_samples_seen_, n_skipped_ : int
        Samples processed, and updates omitted.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.adaptive import RLS
    >>> u = np.random.default_rng(0).standard_normal(30)
    >>> d = np.convolve(u, [0.5, -0.3, 0.2])[:30]
    >>> RLS(n_taps=3).fit(u, d).coef_.round(3)
    array([ 0.5, -0.3,  0.2])
    """

    def __init__(
        self,
        n_taps: int | None = None,
        *,
        forgetting: float = 0.999,
        regularization: Regularization = "auto",
        form: Literal["qr", "covariance", "lattice", "fast", "dcd"] = "qr",
        windup_guard: bool = True,
        n_updates: int = 4,
        n_bits: int = 16,
        amplitude: float = 1.0,
        widely_linear: bool = False,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        self.n_taps = n_taps
        self.forgetting = forgetting
        self.regularization = regularization
        self.form = form
        self.windup_guard = windup_guard
        self.n_updates = n_updates
        self.n_bits = n_bits
        self.amplitude = amplitude
        self.widely_linear = widely_linear
        self.nan_policy = nan_policy

    @property
    def n_restarts_(self) -> int:
        """How often the covariance or fast form has had to start again, keeping its weights."""
        return int(np.sum(self._running().state.get("n_restarts", 0)))

    def _rule(self, taps: Taps) -> Rule:
        form = check_choice("form", self.form, ("qr", "covariance", "lattice", "fast", "dcd"))
        beta = check_number("forgetting", self.forgetting, "(0, 1]")
        settings = Settings(
            beta,
            *check_regularization(self.regularization, auto=0.01, interval="(0, inf)"),
            guard=check_flag("windup_guard", self.windup_guard) and beta < 1,
        )
        n_updates = check_integer("n_updates", self.n_updates)
        n_bits = check_integer("n_bits", self.n_bits)
        amplitude = check_number("amplitude", self.amplitude, "(0, inf)")
        taps = taps._replace(dtype=double_of(taps.dtype))
        if form in ("lattice", "fast"):
            if self.n_taps is None or taps.width > 1:
                raise InputError(
                    f'form="{form}" needs n_taps and one input, and cannot be widely linear. '
                    'Use form="qr".'
                )
            rule = (lattice_rule if form == "lattice" else fast_rule)(taps, settings)
        else:
            check_memory(
                2 * taps.size**2 * taps.dtype.itemsize,
                f"RLS with {taps.size:,} weights",
                'Lower n_taps, or use form="lattice".',
            )
            if form == "dcd":
                rule = dcd_rule(taps, settings, n_updates, n_bits, amplitude)
            else:
                rule = (qr_rule if form == "qr" else covariance_rule)(taps, settings)
        rule.double = True
        rule.remedy = "Raise forgetting or regularization, and leave windup_guard on."
        return rule

    def _weights(self, engine: FilterEngine, taps: Taps) -> Array:
        if self.form == "lattice":
            raise AttributeError('form="lattice" gives errors only. For weights, use form="qr".')
        return qr_weights(engine.state) if self.form == "qr" else engine.state["weights"]
