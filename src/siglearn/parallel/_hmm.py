"""Hidden Markov models of many sequences, each of which lies within one partition."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_memory, check_random_state
from siglearn.core.sequence import check_lengths
from siglearn.core.typing import Array
from siglearn.hmm._base import TRIAL, Run
from siglearn.hmm._emission import Training
from siglearn.hmm._joint import SingleChain, Stage, tallied
from siglearn.hmm._sweep import refuse_impossible
from siglearn.parallel._partitions import Part, Partitions, add
from siglearn.parallel._sketch import Sketch

_N_SEEDING = 3  # partitions that each propose a start
_SEEDING_ROWS = 50_000


class _Expected(NamedTuple):
    """The E-step's sums."""

    log_likelihood: float
    initial_counts: Array
    counts: Array
    visits: Array
    emitted: Any

    @classmethod
    def of(cls, model: SingleChain, best: bool, part: Part) -> Self:
        n_bytes = 8.0 * len(model.chain.transition) * len(part.X)
        check_memory(n_bytes, "The table of probabilities", "Use smaller partitions.")
        sweep = model.sweep(model.blocks(part.X, part.lengths), best)
        refuse_impossible(sweep.steps)
        visits = np.zeros(model.trellis.n_emitters)
        emitted = model.law.statistics(tallied(sweep.posteriors(), visits))
        return cls(float(sweep.steps.sum()), sweep.initial_counts, sweep.counts, visits, emitted)

    @classmethod
    def merge(cls, merge_emitted: Any, first: Self, second: Self) -> Self:
        emitted = merge_emitted(first.emitted, second.emitted)
        return cls._make([*add(first[:4], second[:4]), emitted])


def fit_hmm(model: Any, table: Partitions) -> None:
    """Starts come from a few partitions and from a sketch of them all, and compete on them all."""
    free, rng, given = model._checked(), check_random_state(model.random_state), model._given()
    chain, rows = model._chain(given), table.map(partial(_checked, clone(model)))
    K, is_gaussian = len(chain.transition), hasattr(model, "n_lags")
    sketch = Sketch.of(rows, K * getattr(model, "n_components", 1), True, rng)
    simulated, spread = sketch.simulate(K, rng).X, np.sqrt(sketch.variances)
    # Two rows stand for all: they have the same mean and variances, or the same largest symbol.
    few = np.array(
        [sketch.mean - spread, sketch.mean + spread] if is_gaussian else [sketch.seen.high]
    )
    template = clone(model).set_params(**model._shared_options(few))
    neutral = SingleChain(chain, template._emission(given, K, few))
    looks = rows.collect([partial(_look, template, neutral)] * rows.count)
    if not sum(n_rows for n_rows, _ in looks.values()):
        raise InputError(
            f"No row of X follows {model.n_lags} rows without NaN, so there is nothing to learn "
            "from. Lower n_lags."
        )
    floor = model._floor(simulated)
    if neutral.law.n_lags:  # rows are then predicted far better than simulated ones could show
        floor = reduce(np.minimum, (own for _, own in looks.values() if own is not None), floor)
    training = Training(free, model._pseudo_count(), floor)
    sizes = {i: n_rows for i, (n_rows, own) in looks.items() if own is not None}
    seeding = sorted(sizes, key=lambda i: -sizes[i])[:_N_SEEDING]

    def seeds(rng: np.random.Generator) -> Iterator[Any]:
        if not model._is_random():
            yield neutral
            return
        keys = {i: int(rng.integers(2**63)) for i in seeding}
        works = [partial(_seed, template, keys.get(i)) for i in range(rows.count)]
        yield from (found := [s for s in rows.collect(works).values() if s is not None])
        if (is_gaussian and model.max_jump is None) or not found:  # a partition may lack states
            bounds = np.array([0, len(simulated)])
            yield next(next(iter(template._starts(simulated, bounds, free)(rng)))).model

    def starts(rng: np.random.Generator) -> Iterator[Iterator[Stage]]:
        return (_climb(seed, rows, training, model.method == "viterbi") for seed in seeds(rng))

    best = model._compete(starts, sketch.n_rows, rng)
    best.monitor.warn_if_early(type(model).__name__, depth=2)
    model._keep(table.header, len(sketch.mean), best)


def _checked(model: Any, part: Part) -> Part:
    """The rows, with the bounds of their sequences in place of the lengths."""
    rows = model._rows(part.X)
    return Part(rows, lengths=check_lengths(part.lengths, len(rows)))


def _look(model: Any, neutral: SingleChain, part: Part) -> tuple[int, Array | None]:
    """How many rows can be learned from, and their floor if they have every column."""
    model._check_rows(neutral, part.X)
    blocks = neutral.blocks(part.X, part.lengths)
    n_rows = sum(int(np.sum(~np.isnan(b.data[: part.X.shape[1]]).all(axis=0))) for b in blocks)
    is_whole = n_rows and not np.isnan(part.X).all(axis=0).any()
    return n_rows, model._floor(part.X) if is_whole else None


def _seed(model: Any, key: int | None, part: Part) -> Any:
    """The most promising start of one partition, as it was before the trial.

    What EM makes of it could rule out a move or a symbol that only other partitions have.
    """
    if key is None:
        return None
    bounds = part.lengths[: max(part.lengths.searchsorted(_SEEDING_ROWS), 2)]
    try:
        starts = model._starts(part.X[: bounds[-1]], bounds, model._checked())
        rng, limits = np.random.default_rng(key), (model.max_iter, model.tol)
        runs = [Run(stages, Monitor(*limits), bounds[-1]) for stages in starts(rng)]
        seeds = {run: run.stage.model for run in runs}
        return seeds[reduce(Run.better, (run.go(TRIAL) for run in runs))]
    except InputError:  # these rows are too few or too gappy; a fault of the model shows later
        return None


def _climb(model: SingleChain, rows: Partitions, training: Training, best: bool) -> Iterator[Stage]:
    """As `Joint.climb`."""
    merge, occupancy = partial(_Expected.merge, model.law.merge), np.zeros(0)
    while True:
        found = rows.reduce(partial(_Expected.of, model, best), merge)
        yield Stage(model, float(found.log_likelihood) + model.log_prior(training), occupancy)
        chain = model.chain.refit(found, training.free, training.pseudo_count)
        model = SingleChain(chain, model.law.maximize(found.emitted, training))
        occupancy = found.visits
