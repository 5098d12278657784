"""The no-U-turn sampler, beside BlackJAX's."""

import os
import statistics
import time
from collections.abc import Callable, Iterator

import numba
import numpy as np

from benchmarks.harness import DisagreementError, Row
from siglearn.core.typing import Array
from siglearn.sampling import NoUTurnSampler, effective_sample_size

_DIMS, _N_CHAINS, _N_STEPS = 20, 4, 1000
_SCALES = np.geomspace(0.1, 10, _DIMS)
_LAGS = abs(np.subtract.outer(range(_DIMS), range(_DIMS)))
_PRECISION = np.linalg.inv(0.8**_LAGS * np.outer(_SCALES, _SCALES))

Run = Callable[[int], Array]


def no_u_turn(n_seeds: int = 5) -> Iterator[Row]:
    """The least bulk ESS for each CPU second, as a median over seeds that take turns.

    Both run 4 chains of 1,000 warm-up steps and 1,000 draws in double precision, learn a diagonal
    covariance, and aim at an acceptance of 0.8. The warm-up is timed, and compiling is not.
    BlackJAX runs its chains in turn and as a batch, and the better figure counts.
    """
    ours = {"Numba": _siglearn(numba.njit(_log_density)), "plain Python": _siglearn(_log_density)}
    try:
        peers, absent = {"in turn": _blackjax(False), "batched": _blackjax(True)}, ""
    except ImportError as reason:
        peers, absent = {}, str(reason)
    runs = ours | peers
    rates: dict[str, list[float]] = {name: [] for name in runs}
    for seed in range(n_seeds + 1):
        for name, run in runs.items():
            start = time.process_time()
            draws = run(seed)
            seconds = time.process_time() - start
            rates[name].append(_least_size(name, draws) / seconds)
    rate = {name: statistics.median(values[1:]) for name, values in rates.items()}  # 0 compiles
    if peers:
        rate["BlackJAX"] = max(rate[name] for name in peers)
    shown = {name: f"{value:,.0f} ESS a second" for name, value in rate.items()}
    for name in ours:
        result = absent or f"{rate[name] / rate['BlackJAX']:.2f}× its speed"
        work = f"NoUTurnSampler, 20-D Gaussian, {name} density"
        yield Row(work, shown[name], "BlackJAX", shown.get("BlackJAX", "absent"), result)


def _least_size(name: str, draws: Array) -> float:
    standard = draws / _SCALES
    if max(abs(standard.mean(axis=(0, 1))).max(), abs(standard.std(axis=(0, 1)) - 1).max()) > 0.15:
        raise DisagreementError(f"The draws of {name} do not have the target's moments.")
    return effective_sample_size(draws).min()


def _log_density(x: Array) -> tuple[float, Array]:
    gradient = -(_PRECISION @ x)
    return x @ gradient / 2, gradient


def _siglearn(log_density: Callable[[Array], tuple[float, Array]]) -> Run:
    sampler = NoUTurnSampler(log_density)
    options = {"n_warmup": _N_STEPS, "n_chains": _N_CHAINS, "progress": False}
    return lambda seed: sampler.sample(np.ones(_DIMS), _N_STEPS, random_state=seed, **options).draws


def _blackjax(batched: bool) -> Run:
    """One compiled program holds the warm-up and the draws of all chains."""
    one_thread = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    os.environ.setdefault("XLA_FLAGS", one_thread)
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    import blackjax
    import jax
    from blackjax.adaptation.base import get_filter_adapt_info_fn

    jax.config.update("jax_enable_x64", True)
    precision = jax.numpy.asarray(_PRECISION)

    @jax.custom_jvp
    def log_density(x: jax.Array) -> jax.Array:
        return -x @ (precision @ x) / 2

    @log_density.defjvp
    def _(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
        gradient = -(precision @ primals[0])  # one product, as ours has
        return primals[0] @ gradient / 2, gradient @ tangents[0]

    def chain(key: jax.Array) -> jax.Array:
        first, second = jax.random.split(key)
        warmup = blackjax.window_adaptation(
            blackjax.nuts, log_density, adaptation_info_fn=get_filter_adapt_info_fn()
        )
        (state, parameters), _ = warmup.run(first, jax.numpy.ones(_DIMS), _N_STEPS)
        kernel = blackjax.nuts(log_density, **parameters)

        def step(state: tuple, key: jax.Array) -> tuple[tuple, jax.Array]:
            state, _ = kernel.step(key, state)
            return state, state.position

        return jax.lax.scan(step, state, jax.random.split(second, _N_STEPS))[1]

    chains = jax.jit(jax.vmap(chain) if batched else lambda keys: jax.lax.map(chain, keys))
    return lambda seed: np.asarray(chains(jax.random.split(jax.random.key(seed), _N_CHAINS)))
