"""The driver, on problems whose answers are known."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

import siglearn
from siglearn.mixture import expectation_maximization

LINKAGE = (15 + math.sqrt(53809)) / 394
# Days with 0 to 9 death notices in The Times, from Hasselblad (1969).
DAYS = np.array([162, 267, 271, 185, 111, 61, 27, 8, 3, 1])


def expect(p):
    return 125 * p / (2 + p), 125 * math.log(2 + p) + 38 * math.log(1 - p) + 34 * math.log(p)


def draw(p, n_draws, rng):
    return rng.binomial(125, p / (2 + p), n_draws).mean()


def maximize(hidden):
    return (hidden + 34) / (hidden + 72)


class Poissons(NamedTuple):
    weight: float
    rates: np.ndarray


def expect_poissons(x, days=DAYS):
    terms = [[x.weight], [1 - x.weight]] * stats.poisson.pmf(np.arange(len(days)), x.rates[:, None])
    shares = days * terms / terms.sum(axis=0)
    sums = {"days": shares.sum(axis=1), "deaths": shares @ np.arange(len(days))}
    return sums, days @ np.log(terms.sum(axis=0))


def maximize_poissons(sums):
    return Poissons(sums["days"][0] / sums["days"].sum(), sums["deaths"] / sums["days"])


@pytest.mark.parametrize("accelerate", [False, True])
def test_linkage_reaches_its_closed_form(accelerate):
    result = expectation_maximization(expect, maximize, 0.01, tol=1e-13, accelerate=accelerate)
    assert result.x == pytest.approx(LINKAGE, abs=1e-7)
    assert result.converged
    assert result.objective[-1] == expect(result.x)[1]
    assert len(result.objective) == result.n_iter


def test_acceleration_saves_most_steps_of_a_slow_problem():
    calls, start = {False: 0, True: 0}, Poissons(0.3, np.array([1.0, 2.5]))
    for accelerate in calls:

        def counted(x, accelerate=accelerate):
            calls[accelerate] += 1
            return expect_poissons(x)

        options = {"tol": 1e-10, "max_iter": 9000, "accelerate": accelerate}
        result = expectation_maximization(counted, maximize_poissons, start, **options)
        assert_allclose([result.x.weight, *result.x.rates], [0.3599, 1.2561, 2.6634], atol=5e-4)
        assert np.diff(result.objective).min() > -1e-11
    assert calls[True] < calls[False] / 10


@pytest.mark.parametrize("method", ["monte_carlo", "stochastic", "saem"])
@pytest.mark.parametrize("seed", range(5))
def test_sampled_steps_end_near_the_maximum_and_repeat_by_seed(method, seed):
    first, second = (
        expectation_maximization(draw, maximize, 0.1, method=method, random_state=seed)
        for _ in range(2)
    )
    assert first.x == second.x == pytest.approx(LINKAGE, abs=0.005)
    assert first.converged


def test_online_steps_learn_from_a_stream_of_batches():
    rng = np.random.default_rng(0)
    counts = (rng.poisson(rng.choice([2, 9], 100, p=[0.3, 0.7])) for _ in range(1000))
    result = expectation_maximization(
        expect_poissons,
        maximize_poissons,
        Poissons(0.5, np.array([3.0, 4.0])),
        method="online",
        batches=(np.bincount(batch) / 100 for batch in counts),
        n_warmup=3,
    )
    assert_allclose([result.x.weight, *result.x.rates], [0.3, 2, 9], rtol=0.03)
    assert result.n_iter == 1000


def test_it_warns_if_it_stops_early_unless_tol_is_zero():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not expectation_maximization(expect, maximize, 0.1, max_iter=2).converged
    assert expectation_maximization(expect, maximize, 0.1, max_iter=40, tol=0).n_iter == 40


def test_a_wrong_m_step_is_caught_by_the_fall_of_the_objective():
    with pytest.warns(ConvergenceWarning, match="fell"):
        expectation_maximization(expect, lambda hidden: maximize(hidden) / 2, 0.6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"m_step": lambda _: np.nan}, "m_step's result is not finite at iteration 0"),
        ({"e_step": lambda p: (p, np.nan)}, "objective is not finite"),
        ({"e_step": lambda p: p}, "statistics and an objective"),
        ({"e_step": None}, "e_step must be a function"),
        ({"init": np.inf}, "init must be finite"),
        ({"init": "half"}, "init must be"),
        ({"method": "online"}, "batches"),
        ({"method": "online", "batches": []}, "batches is empty"),
        ({"batches": [1]}, "batches"),
        ({"method": "saem", "accelerate": True}, "accelerate"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(siglearn.InputError, match=message):
        expectation_maximization(**{"e_step": expect, "m_step": maximize, "init": 0.5} | options)


def test_parameters_may_be_a_series():
    def e_step(x):
        return x, -((x["a"] - 1) ** 2) - (x["b"] - 1) ** 2

    init = pd.Series({"a": 0.0, "b": 3.0})
    found = expectation_maximization(e_step, lambda s: (s + 1) / 2, init, accelerate=True)
    assert found.x.to_dict() == pytest.approx({"a": 1, "b": 1})
