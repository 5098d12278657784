"""Independent component analysis by maximum likelihood, on a record or on a stream."""

import math
import warnings
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from scipy import linalg

from siglearn.core.compiled import compiled
from siglearn.core.errors import DivergenceError, InputError
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_choice, check_flag, check_number
from siglearn.core.typing import Array
from siglearn.core.vectors import abs2, all_within, like
from siglearn.latent._base import check_shape, reduced
from siglearn.latent._likelihood import maximize_likelihood
from siglearn.latent._online import Online
from siglearn.latent._separation import Separator, White
from siglearn.latent._whitening import whitening
from siglearn.stats._summary import Summary

_FIRST_ROWS, _ROWS_A_COLUMN = 200, 10
_FIRST_STEP, _LAST_STEP, _HALVED_AFTER = 1e-3, 5e-5, 30_000
_NOT_CIRCULAR = (
    "Some flat sources are not circular, like BPSK, and InfomaxICA may leave those mixed. Use "
    "FastICA or JADE."
)


class Running(NamedTuple):
    """What a stream needs beside the unmixing matrix and the mean.

    Attributes
    ----------
    held, n_held : ndarray, int
        Room for the first rows, and how many have come. They are whitened once it is full.
    span : ndarray of shape (p, m)
        A basis of the space in which the samples lie.
    moments : ndarray of shape (3, m)
        Running means of sech² z, |z|² and z tanh z, which tell spiky sources from flat ones.
    last : ndarray of shape (p,)
        The latest row.
    age : ndarray of shape (1,)
        The rows that have been learned from, which set the default step.
    """

    held: Array
    n_held: int
    span: Array
    moments: Array
    last: Array
    age: Array

    @property
    def is_gathering(self) -> bool:
        """Whether there is room left."""
        return self.n_held < len(self.held)


class InfomaxICA(Online, Separator):
    """Separate independent sources by maximum likelihood, from a record or as they arrive.

    It maximises ln|det W| + E Σ ln p(zᵢ) for z = W x. With φ = −p′/p, the natural gradient is

        W ← W + μ (I − E[φ(z) zᴴ]) W.

    Unlike `FastICA` it does not force the sources to be exactly uncorrelated, which suits real
    recordings such as EEG, and it draws nothing at random. It starts from a few iterations of
    `FastICA`, and each of its own costs O(N m²).

    `process` takes that step for each sample, at O(m × n_features), and so follows a mixture that
    changes. It continues from `fit`. A new stream first gathers max(200, 10 × n_features) rows to
    whiten with, and answers those with zeros. A row that repeats the one before, as in digital
    silence, teaches nothing. In a stream each source keeps its column, and is not sorted. If the
    first rows have too low a rank, the last columns stay zero.

    Parameters
    ----------
    n_components : int or None
        As for `FastICA`.
    extended : bool
        Use φ(z) = z ± tanh z, with the sign that suits each source. Otherwise φ is tanh, which is
        a little more accurate on spiky sources such as speech, and fails on flat ones such as
        tones. Of a complex z, tanh is that of |z|, with the phase of z; that fails on flat
        sources that are not circular, such as BPSK, and `fit` warns of them.
    solver : {"picard", "natural_gradient"}
        For `fit`. The first is L-BFGS with an approximate Hessian, and takes far fewer iterations.
    step_size : float or None
        μ. None is 0.1 for the natural gradient of a record, and for a stream it falls from 0.001
        to 0.00005, at which it continues a fit. A stream follows a change in about 30/μ samples.
        Its error grows as √μ, and is large at 0.001 for sources that pause, as speech does.
    max_iter : int
    tol : float
        Stop once every entry of I − E[φ(z) zᴴ] is below this.
    nan_policy : {"raise", "omit"}
        Whether `process` refuses a row that is not finite, or answers it with zeros and counts it.

    Attributes
    ----------
    components_, mixing_, mean_, n_components_, rank_
        As for `FastICA`.
    kurtosis_, objective_, n_iter_, converged_
        Of `fit`, until a stream continues it. The objective is the negative log-likelihood of a
        white sample, but for constants. It falls, except where a source changes its sign.
    n_samples_seen_, n_skipped_ : int
        Of the stream.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.latent import InfomaxICA, amari_distance
    >>> rng = np.random.default_rng(0)
    >>> sources = np.c_[rng.laplace(size=40000), 2 * np.sin(0.1 * np.arange(40000))]
    >>> mixing = np.array([[1, 0.5], [0.3, 1]])
    >>> amari_distance(InfomaxICA().fit(sources @ mixing.T).components_, mixing) < 0.01
    True
    >>> stream = InfomaxICA()
    >>> separated = stream.process(sources @ mixing.T)
    >>> amari_distance(stream.components_, mixing) < 0.1
    True
    """

    _shapes: ClassVar = Separator._shapes | {"n_samples_seen": "", "n_skipped": ""}
    _records: ClassVar = {"running": Running}

    _running: Running

    def __init__(
        self,
        n_components: int | None = None,
        *,
        extended: bool = True,
        solver: Literal["picard", "natural_gradient"] = "picard",
        step_size: float | None = None,
        max_iter: int = 3000,
        tol: float = 1e-7,
        nan_policy: Literal["raise", "omit"] = "raise",
    ) -> None:
        self.n_components = n_components
        self.extended = extended
        self.solver = solver
        self.step_size = step_size
        self.max_iter = max_iter
        self.tol = tol
        self.nan_policy = nan_policy

    def _check(self, is_complex: bool) -> None:
        check_flag("extended", self.extended)
        check_choice("solver", self.solver, ("picard", "natural_gradient"))
        self._omits()
        if self.step_size is not None:
            check_number("step_size", self.step_size, "(0, 1)")

    def _unmix(self, white: White, monitor: Monitor) -> Array:
        step = None if self.solver == "picard" else self.step_size or 0.1
        W = maximize_likelihood(white, self.extended, step, monitor)
        if W.dtype.kind == "c":
            unit = W / np.linalg.norm(W, axis=1, keepdims=True)
            flat = unit[white.kurtosis(unit) < 0]
            pseudo = flat @ white.pseudo_covariance() @ flat.T
            if len(flat) and np.linalg.norm(pseudo, 2) > 0.5 + 3 * math.sqrt(white.m / white.n):
                warnings.warn(_NOT_CIRCULAR, stacklevel=3)
        return W

    def process(self, X: Any) -> Array:
        """The sources of each row, by the unmixing matrix as it was before that row was learned."""
        continues = self.__sklearn_is_fitted__()
        self._check(False)
        if np.shape(X)[:1] == (0,):
            return np.empty((0, self.n_components_ if continues else 0))
        rows, usable = self._chunk(X, continues)
        state = self._resumed(rows.shape[1]) if continues else self._started(rows)
        start = 0
        if state["running"].is_gathering:
            state, start = self._gathered(state, rows, usable)
        W, mean, running = state["components"].copy(), state["mean"].copy(), state["running"]
        running = running._replace(
            moments=running.moments.copy(), last=running.last.copy(), age=running.age.copy()
        )
        sources = np.zeros((len(rows), len(W)), W.dtype)
        n_seen, n_skipped = (
            vars(self).get(f"n_{name}_", 0) for name in ("samples_seen", "skipped")
        )
        if start < len(rows):
            options = float(self.step_size or 0), bool(self.extended)
            arrays = W, mean, running.moments, running.last, running.age
            chunk = np.array(rows[start:], W.dtype, order="C"), usable[start:], sources[start:]
            if (failed := _follow(*chunk, *arrays, *options)) >= 0:
                raise DivergenceError(
                    f"InfomaxICA diverged at sample {n_seen + start + failed}. Lower step_size, or "
                    "n_components if a source has stopped."
                )
        self._adopt(
            None if continues else X,
            rows.shape[1],
            components=W,
            mixing=running.span @ linalg.pinv(W @ running.span),
            mean=mean,
            n_components=len(W),
            rank=state["rank"],
            n_samples_seen=n_seen + len(rows),
            n_skipped=n_skipped + len(rows) - int(usable.sum()),
            running=running,
        )
        spare = self._wanted(rows.shape[1]) - len(W) if len(running.held) else 0
        return np.pad(sources, ((0, 0), (0, spare))) if spare else sources

    def _started(self, rows: Array) -> dict[str, Any]:
        p = rows.shape[1]
        held = np.zeros((max(_FIRST_ROWS, _ROWS_A_COLUMN * p), p), np.result_type(rows, float))
        return {"running": Running(held, 0, held[:0].T, np.zeros((3, 0)), held[0], np.zeros(1))}

    def _resumed(self, p: int) -> dict[str, Any]:
        A = self.mixing_
        fresh = Running(A.T[:0], 0, A, np.zeros((3, A.shape[1])), self.mean_, np.full(1, 1e9))
        running = vars(self).get("_running", fresh)
        if not running.is_gathering and min(self._wanted(p), self.rank_) != self.n_components_:
            raise self._changed("n_components")
        state = {name: getattr(self, f"{name}_") for name in ("components", "mean", "rank")}
        return state | {"running": running}

    def _gathered(
        self, state: dict[str, Any], rows: Array, usable: Array
    ) -> tuple[dict[str, Any], int]:
        """Hold first rows, and whiten by them. Until there are enough, that is provisional."""
        held, n_held, _, _, last, age = state["running"]
        places = np.flatnonzero(usable)
        places = places[(rows[places] != np.vstack([last, rows[places]])[:-1]).any(axis=1)]
        places, held = places[: len(held) - n_held], held.copy()
        held[n_held : (n_held := n_held + len(places))] = rows[places]
        m, p = self._wanted(held.shape[1]), held.shape[1]
        found = whitening(Summary.of(held[: max(n_held, 1)]), m)
        is_full = n_held == len(held)
        m = reduced(m, found.rank, "The start of the stream") if is_full else m
        W, span = np.zeros((m, p), held.dtype), np.zeros((p, m), held.dtype)
        W[: found.rank], span[:, : found.rank] = found.forward.T, found.backward.T
        last = held[max(n_held - 1, 0)]
        running = Running(held, n_held, span, np.zeros((3, m)), last, age)
        state = {"components": W, "mean": found.mean, "rank": found.rank, "running": running}
        return state, places[-1] + 1 if is_full else len(rows)

    def _check_state(self, sizes: dict[str, int]) -> None:
        super()._check_state(sizes)
        if running := vars(self).get("_running"):
            for name, axes in {"held": "hp", "span": "pm", "moments": "3m", "last": "p"}.items():
                check_shape(name, getattr(running, name), axes, sizes | {"3": 3})
            check_shape("age", running.age, "1", {"1": 1})
            if not 0 <= running.n_held <= len(running.held):
                raise InputError("n_held must count some of the rows that are held.")


@compiled
def _follow(
    X: Array,
    usable: Array,
    sources: Array,
    W: Array,
    mean: Array,
    moments: Array,
    last: Array,
    age: Array,
    given: float,
    extended: bool,
) -> int:
    """Learn from each row in turn, and return the one at which W blew up, or −1.

    The diagonal of the gradient is 1 − |z|², which holds the sources at unit variance. The step
    shrinks with φᴴz, which keeps an outlier from throwing W far.
    """
    m, p = W.shape
    circular = np.iscomplexobj(W)
    score, back = np.empty(m, W.dtype), np.empty(p, W.dtype)
    for t in range(len(X)):
        if not usable[t]:
            continue
        x, z, repeats = X[t], sources[t], True
        for i in range(m):
            for j in range(p):
                z[i] += W[i, j] * (x[j] - mean[j])
        for j in range(p):
            repeats &= x[j] == last[j]
            last[j], back[j] = x[j], 0
        if repeats:
            continue
        step, load = given or max(_FIRST_STEP / (1 + age[0] / _HALVED_AFTER), _LAST_STEP), 0.0
        age[0] += 1
        for i in range(m):
            size = abs(z[i])
            tanh = math.tanh(size)
            ratio = tanh / size if size > 0 else 1.0
            slope = (1 - tanh * tanh + ratio) / 2 if circular else 1 - tanh * tanh
            capped = min(size, 1 / math.sqrt(step))
            moments[0, i] += step * (slope - moments[0, i])
            moments[1, i] += step * (capped * capped - moments[1, i])
            moments[2, i] += step * (capped * tanh - moments[2, i])
            spiky = moments[0, i] * moments[1, i] >= moments[2, i]
            gain = (1 + ratio if spiky else 1 - ratio) if extended else ratio
            score[i] = gain * z[i]
            load += max(gain, 1) * size * size
            for j in range(p):
                back[j] += z[i].conjugate() * W[i, j]
        mu = step / (1 + load * max(10 * step, 0.01 / m))
        for i in range(m):
            keep = 1 + mu * (1 - abs2(z[i]) + (score[i] * z[i].conjugate()).real)
            for j in range(p):
                W[i, j] = keep * W[i, j] - mu * score[i] * back[j]
            if not all_within(W[i], 1e200):
                return t
        for j in range(p):
            mean[j] += like(mean, mu) * (x[j] - mean[j])
    return -1
