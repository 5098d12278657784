"""The simulated problems for adaptive filters are what they say they are."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components

from siglearn import InputError
from siglearn.datasets import (
    make_nonlinear_channel,
    make_sensor_network,
    make_system_identification,
)
from siglearn.operators import delay_matrix

MAKERS = [make_system_identification, make_nonlinear_channel, make_sensor_network]


@pytest.mark.parametrize("make", MAKERS)
def test_runs_repeat_by_seed_and_differ_otherwise(make):
    run = make(50, change_at=20, random_state=0)
    assert_array_equal(run.d, make(50, change_at=20, random_state=0).d)
    other = pickle.loads(pickle.dumps(run)).redraw(1)
    assert_array_equal(other.d, run.redraw(1).d)
    assert (other.u.shape, other.change_at) == (run.u.shape, 20)
    assert not np.allclose(other.d, run.d)
    assert len(make(1).d) == 1


@pytest.mark.parametrize("complex_data", [False, True])
@pytest.mark.parametrize("delay_line", [False, True])
@pytest.mark.parametrize("drift", [0, 1e-3])
def test_d_is_the_response_of_the_true_weights_plus_noise(drift, delay_line, complex_data):
    options = {"transition_cov": drift, "delay_line": delay_line, "complex_data": complex_data}
    run = make_system_identification(60, 5, change_at=40, correlation=0.5, **options).redraw(0)
    weights = np.array([run.coef_at(n) for n in range(60)])
    X = delay_matrix(run.u, 5) if delay_line else run.u
    assert_allclose(run.d, np.sum(X * weights, axis=1) + run.noise)
    assert np.linalg.norm(np.diff(weights, axis=0), axis=1).argmax() == 39
    assert np.iscomplexobj(run.coef) == np.iscomplexobj(run.u) == complex_data


@pytest.mark.parametrize("complex_data", [False, True])
@pytest.mark.parametrize("delay_line", [False, True])
def test_the_stated_statistics_are_those_of_the_signals(delay_line, complex_data):
    options = {"delay_line": delay_line, "complex_data": complex_data, "transition_cov": 1e-4}
    run = make_system_identification(50_000, 4, correlation=-0.7, random_state=0, **options)
    X, told = delay_matrix(run.u, 4) if delay_line else run.u, run.statistics()
    assert_allclose(X.conj().T @ X / len(X), told["input_cov"], atol=0.03)
    assert run.noise.var() == pytest.approx(told["noise_var"], rel=0.03)
    steps = np.diff([run.coef_at(n) for n in range(3000)], axis=0)
    assert_allclose(steps.var(axis=0), told["transition_cov"], rtol=0.1)


@pytest.mark.parametrize("response", ["sparse", "echo"])
def test_sparse_responses_stay_sparse(response):
    run = make_system_identification(9, 200, response=response, n_nonzero_coefs=7, random_state=0)
    support = np.flatnonzero(run.coef)
    assert (len(support), np.ptp(support) == 6) == (7, response == "echo")
    assert np.linalg.norm(run.coef) == pytest.approx(1)
    drifting = make_system_identification(9, 200, response=response, transition_cov=0.1)
    assert np.count_nonzero(drifting.coef) == 13


def test_a_given_response_is_kept_and_changes_sign():
    response = np.array([2, 1j])
    run = make_system_identification(10, response=response, change_at=5)
    response[0] = 0
    assert_array_equal([run.redraw().coef_at(4), run.coef], [[2, 1j], [-2, -1j]])


def test_the_channel_follows_its_equations():
    run = make_nonlinear_channel(5000, delay=0, noise_var=0, change_at=2000, random_state=0)
    t = delay_matrix(run.d, 5) @ [[-0.9, 0.8], [0.6, -0.7], [-0.7, 0.6], [0.2, -0.2], [0.1, -0.2]]
    both = t + [0.15, 0.12] * t**2 + [0.03, 0.02] * t**3
    assert_allclose(run.u, np.r_[both[:2000, 0], both[2000:, 1]], atol=1e-12)
    usual = make_nonlinear_channel(5000, change_at=2000, random_state=0)
    assert_array_equal(usual.d[2:], run.d[:-2])
    assert_allclose([run.d.var(), np.var(usual.u - run.u)], [0.64, 0.02], rtol=0.05)


@pytest.mark.parametrize("n_nodes", [3, 40])
def test_sensors_are_connected_and_stay_from_run_to_run(n_nodes):
    run = make_sensor_network(3000, 3, n_nodes=n_nodes, change_at=10, random_state=0)
    assert connected_components(run.adjacency)[0] == 1
    assert (run.adjacency != run.adjacency.T).nnz == 0
    other = run.redraw(1)
    assert_array_equal(other.adjacency.toarray(), run.adjacency.toarray())
    assert_allclose(other.noise.var(axis=0), run.noise_var, rtol=0.12)
    assert_allclose((run.d - run.noise)[9:11], [run.u[9] @ run.coef_at(9), run.u[10] @ run.coef])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_system_identification(correlation=1), "correlation must be"),
        (lambda: make_system_identification(change_at=2000), "below n_samples=2000"),
        (lambda: make_system_identification(n_nonzero_coefs=2), "needs response="),
        (lambda: make_system_identification(response="echo", n_nonzero_coefs=17), "only 16"),
        (lambda: make_system_identification(9, 3, response=[1, 2]), "response has 2 taps"),
        (lambda: make_system_identification(10**6, 10**4, transition_cov=1), "GiB"),
        (lambda: make_system_identification(9).coef_at(9), "below 9"),
        (lambda: make_system_identification().statistics(8), "at least 16"),
        (lambda: make_nonlinear_channel(10**10), "GiB"),
        (lambda: make_sensor_network(n_nodes=2), "at least 3"),
        (lambda: make_sensor_network(noise_var=[1, 2]), "one number or 10"),
        (lambda: make_sensor_network(noise_var=-1), "noise_var is -1"),
    ],
)
def test_bad_settings_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
