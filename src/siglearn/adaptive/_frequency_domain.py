"""The partitioned-block frequency-domain filter, by overlap-save."""

from typing import Any, Literal

import numpy as np

from siglearn.adaptive._block import BlockFilter
from siglearn.adaptive._fft import fft, inverse_fft, n_bins, plan_fft
from siglearn.adaptive._filter import FilterEngine, NanPolicy
from siglearn.adaptive._level import Regularization, check_regularization, follow_level, overshoots
from siglearn.adaptive._path_prior import new_prior, peak_power, power_gain, revise_prior
from siglearn.adaptive._regressor import FilterRegressor
from siglearn.core.arrays import double_of
from siglearn.core.compiled import compiled
from siglearn.core.parameters import check_choice, check_integer, check_memory, check_number
from siglearn.core.stream import Layout
from siglearn.core.typing import Array
from siglearn.core.vectors import abs2, add_scaled, clear, copy, energy, fill


class FrequencyDomainFilter(BlockFilter, FilterRegressor):
    """Partitioned-block frequency-domain filter, for responses of thousands of taps.

    The response is cut into K partitions of B taps, with spectra Wₚ. Once a block, in each bin,

        Wₚ ← Wₚ + G(mₚ Xₚ* E)

    where Xₚ is the input's spectrum p blocks ago, E is the error's, and G keeps B taps. Each bin
    has its own step mₚ, so coloured input does not slow it down. It costs O(K log B) a sample,
    and answers B samples late.

    Parameters
    ----------
    n_taps : int
        Filter length for each input.
    block_size : int
        B, which is also the latency. Powers of two are fastest.
    method : {"nlms", "kalman"}
        Set each bin's step from the input's power; or from a Kalman filter, which slows down by
        itself when something other than the input disturbs d.
    step_size : float in (0, 2)
        For ``"nlms"``; comparable with that of `NLMS`.
    regularization : float or "auto"
        For ``"nlms"``: a floor under the energy in the delay line. ``"auto"`` is 0.01 times its
        running mean, with the restart of `NLMS`.
    transition : float in (0, 1]
        For ``"kalman"``: how much of the response survives one block. Lower values follow changes
        sooner, and resist disturbance less.
    nan_policy : {"raise", "omit"}
        Refuse a chunk that holds NaN or infinity, or skip the updates that they touch.

    Attributes
    ----------
    coef_ : ndarray
        The impulse response, newest tap first.
    n_samples_seen_, n_skipped_ : int
        Samples processed, and samples not learned from.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.adaptive import FrequencyDomainFilter
    >>> rng = np.random.default_rng(0)
    >>> u, h = rng.standard_normal(50_000), rng.standard_normal(1000)
    >>> f = FrequencyDomainFilter(n_taps=1000).fit(u, np.convolve(u, h)[:50_000])
    >>> np.allclose(f.coef_, h, atol=1e-3), f.latency
    (True, 128)
    """

    _signal_state = ("spectra",)

    def __init__(
        self,
        n_taps: int = 1024,
        *,
        block_size: int = 128,
        method: Literal["nlms", "kalman"] = "nlms",
        step_size: float = 0.5,
        regularization: Regularization = "auto",
        transition: float = 0.9995,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        self.n_taps = n_taps
        self.block_size = block_size
        self.method = method
        self.step_size = step_size
        self.regularization = regularization
        self.transition = transition
        self.nan_policy = nan_policy

    @property
    def latency(self) -> int:
        """By how many samples the results of `process` lag its input: one block."""
        return check_integer("block_size", self.block_size)

    def _assemble(self, layout: Layout) -> FilterEngine:
        n_taps, size = check_integer("n_taps", self.n_taps), self.latency
        kalman = check_choice("method", self.method, ("nlms", "kalman")) == "kalman"
        tuning = (
            check_number("step_size", self.step_size, "(0, 2)"),
            *check_regularization(self.regularization, auto=0.01),
            check_number("transition", self.transition, "(0, 1]") ** 2,
        )
        n_partitions, bins = -(-n_taps // size), n_bins(2 * size, layout.dtype)
        shape = (n_partitions * layout.n_inputs, bins)  # newest partition first, inputs interleaved
        check_memory(96 * (shape[0] + 4) * bins, "This filter", "Lower n_taps or block_size.")
        state = {
            "weights": np.zeros(shape, np.complex128),
            "spectra": np.zeros(shape, np.complex128),
            "variances": np.zeros(shape if kalman else (0, bins)),
            "powers": np.zeros((2, bins)),  # of the input, and of the error
            "level": new_prior() if kalman else np.zeros(2),
            "coherence": np.zeros(shape if kalman else (0, bins), np.complex128),
            "peak": np.zeros(1),
        }
        scratch = (
            np.empty(2 * size, double_of(layout.dtype)),
            np.empty((2, bins), np.complex128),
            np.empty(bins),
            np.empty(bins),
        )
        return self._block_engine(
            _overlap_save,
            (n_taps, tuning, scratch, plan_fft(2 * size)),
            state,
            layout,
            block_size=size,
            window=2 * size,
            span=n_taps,
            remedy="Raise transition." if kalman else "Use a smaller step_size.",
        )

    def _responses(self) -> Array:
        weights = self._running().state["weights"]
        inverse = np.fft.ifft if self._layout.dtype.kind == "c" else np.fft.irfft
        taps = inverse(weights)[:, : self.block_size]
        by_input = taps.reshape(-1, self._layout.n_inputs, self.block_size).swapaxes(0, 1)
        return by_input.reshape(1, self._layout.n_inputs, -1)[:, :, : self.n_taps]


@compiled
def _overlap_save(
    estimate: Array, inputs: Array, desired: Array, flags: Array, constants: Any, state: Any
) -> None:
    n_taps, (mu, delta, relative_delta, kept), (frame, spare, steps, spread), plan = constants
    W, X, variances, powers, level, _, peak = state
    size, width, E, gradient = estimate.size, len(inputs), spare[0], spare[1]
    for k in range(len(X) - 1, width - 1, -1):
        copy(X[k], X[k - width])
    for j in range(width):
        fft(X[j], inputs[j], plan)
    kalman, share = len(variances) > 0, 0.0
    for i in range(size):
        share += (not flags[0, i]) / size
    u_power, d_power = energy(X.reshape(X.size)) / (X.size * 2 * size), energy(desired) / size
    learn = share > 0 and u_power > 0 and (d_power > 0 or not kalman)
    if learn and kalman:
        _revise_variances(u_power, d_power, state)

    fill(E, 0)
    for k in range(len(X)):
        for b in range(E.size):
            E[b] += X[k, b] * W[k, b]
    inverse_fft(frame, E, plan)
    copy(estimate, frame[size:])
    if not learn:
        return
    y_power = energy(estimate) / size
    if overshoots(peak, 4 * y_power, d_power):  # a block's mean is surer than one sample
        if not kalman and relative_delta > 0:
            clear(W)
            clear(estimate)
        elif y_power > 1e16 * max(peak[0], u_power):
            estimate[0] = np.nan  # diverged, long before it would overflow

    for i in range(size):
        frame[i], frame[size + i] = 0, 0 if flags[0, i] else desired[i] - estimate[i]
    fft(E, frame, plan)
    if kalman:
        if u_power > 0.01 * peak_power(level):
            _unlock(E, d_power / u_power, state)
        _error_variances(spread, E, state)
        _nlms_steps(steps, X, powers[0], 1.5, 0.0, 0.1)
    else:
        norm = follow_level(level, u_power * len(X) * size, size)
        _nlms_steps(steps, X, powers[0], mu, delta + relative_delta * norm, 1e-6)
    for k in range(len(X)):
        for b in range(E.size):
            step = steps[b]
            if kalman:
                # Variances kept bin by bin overlook G, and would diverge on a tone. So the step
                # is capped by one of NLMS that whitens only mildly.
                step = min(step, variances[k, b] / spread[b])
                variances[k, b] *= 1 - 0.5 * share * step * abs2(X[k, b])
            gradient[b] = X[k, b].conjugate() * E[b] * step
        inverse_fft(frame, gradient, plan)
        fill(frame[min(size, n_taps - k // width * size) :], 0)
        fft(gradient, frame, plan)
        add_scaled(W[k], 1.0, gradient)
        for b in range(E.size if kalman else 0):
            variances[k, b] = kept * variances[k, b] + (1 - kept) * abs2(W[k, b])


@compiled(inline=True)
def _level_off(steps: Array) -> None:
    """Lower each bin's step to at most twice its neighbours'.

    G spreads each bin's update over the others. Were the step beside a tone much larger than the
    step on it, the filter would diverge.
    """
    n = steps.size
    ring = n % 2 == 0  # a full spectrum, of a complex signal
    for b in range(1 - n if ring else 1, n):  # twice round a ring, by way of negative indices
        steps[b] = min(steps[b], 2 * steps[b - 1])
    for b in range(n - 2, -n - 1 if ring else -1, -1):
        steps[b] = min(steps[b], 2 * steps[b + 1])


@compiled(inline=True)
def _nlms_steps(
    steps: Array, X: Array, powers: Array, mu: float, delta: float, least: float
) -> None:
    """Divide μ by each bin's power, to which ``least`` times the mean power is added."""
    fill(steps, 0)
    for k in range(len(X)):
        for b in range(steps.size):
            steps[b] += abs2(X[k, b])
    mean = 0.0
    for b in range(steps.size):
        powers[b] = max(steps[b], 0.9 * powers[b] + 0.1 * steps[b])  # rises at once, falls slowly
        mean += powers[b] / steps.size
    floor = least * mean + 2 * delta + 1e-290
    for b in range(steps.size):
        steps[b] = 2 * mu / (powers[b] + floor)
    _level_off(steps)


@compiled(inline=True)
def _revise_variances(u_power: float, d_power: float, state: Any) -> None:
    W, _, C, powers, prior, _, _ = state
    weights, variances = W.reshape(W.size), C.reshape(C.size)
    afresh, added = revise_prior(prior, u_power, d_power)
    if afresh:
        fill(weights, 0)
        fill(variances, 0)
        clear(powers[1])
    floor = 1e-3 * power_gain(prior) / len(W)  # keeps some doubt, so that it can follow a change
    for i in range(variances.size):
        variances[i] = max(variances[i] + added, floor)


@compiled(inline=True)
def _unlock(E: Array, gain: float, state: Any) -> None:
    """Open the variances again when d holds far more echo than the weights can explain.

    A muted microphone drives weights and variances to zero. What tells the echo's return from
    near-end speech is that its phase keeps in step with the input's; chance scores 0.01.
    """
    W, X, C, _, _, coherence, _ = state
    if gain < 30 * energy(W.reshape(W.size)) / E.size:
        return
    for k in range(len(X)):
        for b in range(E.size):
            product = X[k, b].conjugate() * E[b]
            coherence[k, b] = 0.98 * coherence[k, b] + product * (0.02 / (abs(product) + 1e-290))
        if energy(coherence[k]) > 0.06 * E.size + 0.5:
            fill(C.reshape(C.size), gain)
            clear(coherence)


@compiled(inline=True)
def _error_variances(spread: Array, E: Array, state: Any) -> None:
    """The variance that the model expects of the error in each bin."""
    _, X, C, powers, _, _, _ = state
    noise = powers[1]
    for b in range(E.size):
        noise[b] = 0.5 * noise[b] + 0.5 * abs2(E[b])
        spread[b] = 2 * noise[b] + 1e-290
    for k in range(len(X)):
        for b in range(E.size):
            spread[b] += C[k, b] * abs2(X[k, b])
