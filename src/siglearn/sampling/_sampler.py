"""Running chains: in rounds, so that they can be watched, interrupted and resumed."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import joblib
import numba
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from siglearn.core.arrays import as_doubles
from siglearn.core.compiled import compiled
from siglearn.core.errors import DivergenceError, InputError
from siglearn.core.parameters import check_flag, check_integer, check_memory, check_random_state
from siglearn.core.progress import Progress, progress_bar
from siglearn.core.threads import threads
from siglearn.core.typing import Array, Seed
from siglearn.sampling import _chain as at
from siglearn.sampling import _warmup
from siglearn.sampling._chain import ChainError, assign
from siglearn.sampling._functions import Kernel, bind, outline
from siglearn.sampling._result import Checkpoint, SampleResult
from siglearn.sampling._start import show

_ROUND_SECONDS = 0.25

# The entries of a state from ACCEPTANCE on, under ArviZ's names.
_RECORDED: dict[str, type] = {
    "acceptance_rate": float,
    "diverging": bool,
    "energy": float,
    "tree_depth": int,
    "n_steps": int,
    "step_size": float,
    "lp": float,
}


class Sampler(BaseEstimator, ABC):
    """A Markov chain that leaves a user's target unchanged."""

    interrupted_: SampleResult

    @abstractmethod
    def _kernel(self) -> Kernel:
        """The transition, with the user's functions."""

    @abstractmethod
    def _template(self, starts: Array, n_warmup: int) -> Array:
        """Check the parameters and the starts, and build a state that lacks only its position."""

    @abstractmethod
    def _recorded(self) -> tuple[str, ...]:
        """The statistics of a transition that mean something for this sampler."""

    def _starts(self, x0: Any) -> Array:
        """One start for all chains, or a row for each."""
        return np.atleast_1d(as_doubles("x0", x0, 0, 1, 2, real=True))

    def _place(self, state: Array, x: Array) -> None:
        state[at.CURRENT : at.CURRENT + len(x)] = x

    def _end_warmup(self, state: Array) -> None:
        _warmup.finish(state)

    def _describe(self, state: Array) -> dict[str, Any]:
        """One chain's entries in ``chain_stats``."""
        found = {
            "acceptance_rate": state[at.TOTAL_ACCEPTANCE] / max(state[at.N_CALLS], 1),
            "n_nan": int(state[at.N_NAN]),
        }
        if "diverging" in self._recorded():
            found["n_divergent"] = int(state[at.N_DIVERGENT])
        return found

    def _wrap(self, result: SampleResult) -> SampleResult:
        """The result as users see it."""
        return result

    def _positions(self, result: Any) -> Array:
        """Undo `_wrap`, for the draws."""
        return result.draws

    def sample(
        self,
        x0: ArrayLike,
        n_draws: int = 1000,
        *,
        n_warmup: int = 1000,
        n_chains: int | None = None,
        thin: int = 1,
        random_state: Seed = None,
        n_jobs: int | None = None,
        progress: bool | Progress = True,
    ) -> SampleResult:
        """Warm some chains up, and then record their draws.

        After Ctrl-C, ``interrupted_`` holds the result so far, which `resume` takes.

        Parameters
        ----------
        x0 : array of shape (dims,) or (n_chains, dims)
            The start of all chains, or of each. The log density must be finite there.
        n_draws : int
            The draws to keep of each chain.
        n_warmup : int
            The transitions that each chain spends on finding the target and tuning itself.
        n_chains : int or None
            None is one for each row of ``x0``, or 4.
        thin : int
            Keep one transition in this many. That saves memory, and never improves accuracy.
        random_state : int, Generator, RandomState or None
            Each chain gets a generator of its own from it.
        n_jobs : int or None
            Threads, over the chains; -1 is all cores. The draws do not depend on it. It speeds up
            compiled functions, and Python ones only while they release the interpreter's lock.
        progress : bool or callable
            Show a bar if standard error is a terminal; or call this with the stage and the
            fraction done.

        Returns
        -------
        SampleResult
            With ``draws`` of shape (n_chains, n_draws, dims), ``stats``, ``chain_stats`` and
            ``summary()``.
        """
        starts = self._starts(x0)
        default = len(starts) if starts.ndim == 2 else 4
        n = default if n_chains is None else check_integer("n_chains", n_chains)
        if starts.ndim == 2 and len(starts) != n:
            raise InputError(
                f"x0 has {len(starts)} rows, but must have one for each of {n} chains."
            )
        n_draws, thin = check_integer("n_draws", n_draws), check_integer("thin", thin)
        n_warmup = check_integer("n_warmup", n_warmup, minimum=0)
        rng, kernel = check_random_state(random_state), self._kernel()
        with np.errstate(all="ignore"):
            template = self._template(np.array(starts, order="C", ndmin=2), n_warmup)
        check_memory(16 * n * template.size, "The state of the chains", "Lower n_chains.")
        states = np.tile(template, (n, 1))
        for state, x in zip(states, np.broadcast_to(starts, (n, starts.shape[-1])), strict=True):
            self._place(state, x)
        seeds = np.random.SeedSequence(rng.integers(2**63, size=4)).spawn(n)
        generators = [np.random.PCG64(seed).state for seed in seeds]
        checkpoint = Checkpoint(outline(kernel), -n_warmup, thin, states, generators)
        return self._run(kernel, checkpoint, None, n_draws, n_jobs, progress)

    def resume(
        self,
        result: SampleResult,
        n_draws: int = 1000,
        *,
        n_jobs: int | None = None,
        progress: bool | Progress = True,
    ) -> SampleResult:
        """Go on with the chains of a result, just as one longer run would have.

        Parameters
        ----------
        result : SampleResult
            From a sampler with this one's functions and parameters. It is not changed.
        n_draws : int
            The draws to add to each chain.
        n_jobs, progress
            As for `sample`.

        Returns
        -------
        SampleResult
            The old draws, followed by the new.
        """
        kernel = self._kernel()
        if not isinstance(result, SampleResult) or result._checkpoint.outline != outline(kernel):
            raise InputError(
                f"result must come from a {type(self).__name__} that is set up as this one is, but "
                f"is {result!r:.80} from elsewhere."
            )
        n_draws = check_integer("n_draws", n_draws)
        return self._run(kernel, result._checkpoint, result, n_draws, n_jobs, progress)

    def _run(
        self,
        kernel: Kernel,
        saved: Checkpoint,
        earlier: SampleResult | None,
        n_draws: int,
        n_jobs: int | None,
        progress: bool | Progress,
    ) -> SampleResult:
        pool, bar = threads(n_jobs), reporting(progress)
        draws, stats = self._room(saved, earlier, n_draws)
        states, rngs = saved.states.copy(), [_generator(state) for state in saved.generators]
        loop = bind(_advance, kernel, rngs[0], states[0], 0, 0, 0, draws[0], stats[0])

        def advance(c: int, first: int, last: int) -> None:
            with naming_failures(states[c], f"Chain {c}"):
                loop(rngs[c], states[c], first, last, saved.thin, draws[c], stats[c])
            if last == 0:
                self._end_warmup(states[c])

        begin, end, length = saved.time, draws.shape[1] * saved.thin, 1
        self.__dict__.pop("interrupted_", None)
        try:
            with bar as report, pool:
                while (first := saved.time) < end:
                    last, clock = min(first + length, 0 if first < 0 else end), time.perf_counter()
                    # The first round shows whether the user's functions start threads of their own.
                    run = pool if first > begin and _may_overlap() else threads(None)
                    list(run(joblib.delayed(advance)(c, first, last) for c in range(len(rngs))))
                    generators = [rng.bit_generator.state for rng in rngs]
                    saved = saved._replace(time=last, states=states.copy(), generators=generators)
                    report("Warm-up" if first < 0 else "Sampling", (last - begin) / (end - begin))
                    pace = (last - first) / max(time.perf_counter() - clock, 1e-9)
                    length = max(1, min(8 * length, int(_ROUND_SECONDS * pace)))
        except KeyboardInterrupt as interrupt:
            self.interrupted_ = self._result(saved, draws, stats)
            interrupt.add_note("The sampler's interrupted_ holds the result so far, to resume.")
            raise
        return self._result(saved, draws, stats)

    def _room(
        self, saved: Checkpoint, earlier: SampleResult | None, n_draws: int
    ) -> tuple[Array, Array]:
        """Arrays for all draws and their statistics, which begin with the earlier ones."""
        n_old, d = max(saved.time, 0) // saved.thin, int(saved.states[0, at.SIZE])
        shape = len(saved.states), n_old + n_draws
        n_bytes = 8 * shape[0] * shape[1] * (d + len(_RECORDED))
        check_memory(n_bytes, "Keeping the draws", "Lower n_draws, and raise thin.")
        draws, stats = np.zeros((*shape, d)), np.zeros((*shape, len(_RECORDED)))
        if earlier is not None:
            draws[:, :n_old] = self._positions(earlier)
            for i, name in enumerate(_RECORDED):
                stats[:, :n_old, i] = earlier.stats.get(name, 0)
        return draws, stats

    def _result(self, saved: Checkpoint, draws: Array, stats: Array) -> SampleResult:
        n = max(saved.time, 0) // saved.thin
        recorded: dict[str, Array] = {
            name: stats[:, :n, i].astype(kind)
            for i, (name, kind) in enumerate(_RECORDED.items())
            if name in self._recorded()
        }
        rows = [self._describe(state) for state in saved.states]
        totals = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        return self._wrap(SampleResult(draws[:, :n], recorded, totals, _checkpoint=saved))


class PointSampler(Sampler):
    """A sampler whose whole state is one point, so that it can serve as a move in other methods."""

    def step(self, x: ArrayLike, n_steps: int = 1, *, random_state: Seed = None) -> Array:
        """Move points by the kernel as it is given, with no tuning.

        Points that are draws of the target remain so, which resample-move methods rely on.

        Parameters
        ----------
        x : array of shape (dims,) or (n, dims)
            Each row moves by itself.
        n_steps : int
            The transitions that each makes.
        random_state : int, Generator, RandomState or None

        Returns
        -------
        ndarray
            In the shape of ``x``.
        """
        given = as_doubles("x", x, 0, 1, 2, real=True)
        points, rng = np.array(given, order="C", ndmin=2), check_random_state(random_state)
        n_steps, kernel = check_integer("n_steps", n_steps), self._kernel()
        self._check_fixed()
        with np.errstate(all="ignore"):
            state = self._template(points[:1], 0)
        loop = bind(_step_each, kernel, rng, state, points, n_steps)
        with naming_failures(state, "The chain"):
            loop(rng, state, points, n_steps)
        return points.reshape(given.shape)

    @abstractmethod
    def _check_fixed(self) -> None:
        """Refuse a kernel that would set itself up from its start, and so not keep the target."""


@contextmanager
def naming_failures(state: Array, who: str) -> Iterator[None]:
    """Run a chain without NumPy's warnings about wild proposals, and say where it fails."""
    x = state[at.CURRENT : at.CURRENT + int(state[at.SIZE])]
    try:
        with np.errstate(all="ignore"):
            yield
    except ChainError as error:
        raise InputError(f"{error} {who} was at x = {show(x)}.") from None
    if not (abs(x) < 1e150).all():
        raise DivergenceError(
            f"{who} has run off to x = {show(x)}. Check that the density has a finite integral."
        )


def _may_overlap() -> bool:
    """Numba's fallback layer aborts the process if two threads enter ``parallel=True`` code."""
    try:
        return bool(numba.threading_layer() != "workqueue")
    except ValueError:  # no such code has run
        return True


def _generator(state: Any) -> Generator:
    rng = np.random.default_rng(0)
    rng.bit_generator.state = state
    return rng


def reporting(progress: bool | Progress) -> AbstractContextManager[Progress]:
    """A user's callback, or a bar if that is asked for."""
    if callable(progress):
        return nullcontext(progress)
    return progress_bar(check_flag("progress", progress))


@compiled
def _advance(
    kernel: Any,
    rng: Generator,
    state: Array,
    first: int,
    last: int,
    thin: int,
    draws: Array,
    stats: Array,
) -> None:
    step, functions = kernel
    x, record = state[at.CURRENT :], state[at.ACCEPTANCE :]
    for t in range(first, last):
        step(functions, rng, state)
        at.tally(state)
        if t >= 0 and (t + 1) % thin == 0:
            assign(draws[t // thin], x)
            assign(stats[t // thin], record)


@compiled
def _step_each(kernel: Any, rng: Generator, state: Array, points: Array, n_steps: int) -> None:
    step, functions = kernel
    x = state[at.CURRENT : at.CURRENT + points.shape[1]]
    for i in range(len(points)):
        assign(x, points[i])
        state[at.STALE] = 1
        for _ in range(n_steps):
            step(functions, rng, state)
        assign(points[i], x)
