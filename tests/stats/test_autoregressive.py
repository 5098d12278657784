"""Yule-Walker fits, on simulated processes and on the sunspot numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import solve_toeplitz
from sklearn.exceptions import NotFittedError

from siglearn import InputError
from siglearn.stats import ARMA, AutoRegressive

MODELS = [[1, -1.2, 0.8], [1, -0.6j, 0.3 + 0.2j]]


def yule_walker(u, order):
    z = u - u.mean()
    r = np.correlate(z, z, "full")[len(z) - 1 :] / len(z)
    a = np.r_[1, -solve_toeplitz(r[:order], r[1 : order + 1])]
    return a, np.vdot(r[: order + 1], a).real


@pytest.mark.parametrize("ar", MODELS)
def test_the_fit_solves_the_yule_walker_equations(ar):
    u = ARMA(ar).sample(300, random_state=0) + 5
    u.flags.writeable = False
    model, (a, noise_var) = AutoRegressive(4).fit(u), yule_walker(u, 4)
    assert_allclose(model.ar_, a)
    assert_allclose([model.noise_var_, model.mean_], [noise_var, u.mean()])
    assert_allclose(model.reflection_, [yule_walker(u, m)[0][-1] for m in range(1, 5)])


def test_estimates_centre_on_the_truth_with_the_predicted_spread():
    runs = ARMA([1, 0.2, 0.1], noise_var=0.5).sample(2_000_000, random_state=0).reshape(200, -1)
    fits = [AutoRegressive(2).fit(u) for u in runs]
    found = np.array([[*fit.ar_[1:], fit.noise_var_] for fit in fits])
    assert_allclose(found.mean(axis=0), [0.2, 0.1, 0.5], atol=0.002)
    assert_allclose(found.std(axis=0), [0.010, 0.010, 0.007], rtol=0.15)


@pytest.mark.parametrize("ar", MODELS)
def test_each_criterion_takes_the_order_of_least_cost(ar):
    for seed in range(5):
        u = ARMA(ar).sample(200, random_state=seed)
        powers = [u.var(), *(yule_walker(u, m)[1] for m in range(1, 9))]
        for name, price in (("aic", 2), ("bic", np.log(200))):
            best = np.argmin(200 * np.log(powers) + price * np.arange(9))
            assert AutoRegressive(name, max_order=8).fit(u).order_ == best
    assert AutoRegressive("bic").fit(ARMA(ar).sample(5000, random_state=0)).order_ == 2


def test_white_noise_gets_order_zero_and_is_forecast_by_its_mean():
    u = 3 + ARMA().sample(1000, random_state=0)
    model = AutoRegressive("bic").fit(u)
    assert model.order_ == 0
    assert_allclose(model.forecast(2, return_std=True), [[u.mean()] * 2, [u.std()] * 2])
    assert_allclose(model.predict(u), u.mean())


@pytest.mark.parametrize("ar", MODELS)
def test_forecasts_feed_each_prediction_back(ar):
    u = ARMA(ar).sample(500, random_state=0) + 5
    model, extended = AutoRegressive(3).fit(u), u
    for _ in range(6):
        step = model.mean_ - model.ar_[1:] @ (extended[:-4:-1] - model.mean_)
        extended = np.r_[extended, step]
    assert_allclose(model.forecast(6), extended[500:])
    assert_allclose(model.predict(extended)[500:], extended[500:])
    assert_allclose(model.forecast(1, history=u[:100]), model.predict(u)[100])
    assert model.predict(u)[0] == model.mean_


def test_a_real_model_forecasts_a_complex_history_part_by_part():
    model = AutoRegressive(2, demean=False).fit(ARMA(MODELS[0]).sample(500, random_state=0))
    parts = model.forecast(4, history=[1, 2]) + 1j * model.forecast(4, history=[3, -1])
    assert_allclose(model.forecast(4, history=[1 + 3j, 2 - 1j]), parts)


@pytest.mark.parametrize("ar", MODELS)
def test_forecast_errors_have_the_stated_deviation(ar):
    u = ARMA(ar).sample(24_000, random_state=0)
    model = AutoRegressive(2).fit(u)
    errors = [row[2:] - model.forecast(6, history=row[:2]) for row in u.reshape(-1, 8)[::2]]
    assert_allclose(np.std(errors, axis=0), model.forecast(6, return_std=True)[1], rtol=0.06)
    assert model.score(u) == pytest.approx(1 - 1 / ARMA(ar).autocorrelation(0)[0].real, abs=0.02)


def test_units_and_offsets_leave_the_model_as_it_is():
    u = ARMA(MODELS[0]).sample(1000, random_state=0)
    plain = AutoRegressive("aic").fit(u)
    for scale, offset in ((1e-6, 0), (1, 1e8)):
        moved = AutoRegressive("aic").fit(scale * u + offset)
        assert_allclose(moved.ar_, plain.ar_, atol=1e-8)
        assert_allclose((moved.forecast(5) - offset) / scale, plain.forecast(5), atol=1e-6)


@pytest.mark.parametrize(
    "u", [np.sin(0.3 * np.arange(2000)), np.arange(500), 1.01 ** np.arange(500)]
)
def test_tones_and_trends_still_give_a_stable_model(u):
    assert ARMA(AutoRegressive(12).fit(u).ar_).is_stable


def test_sunspots_show_their_eleven_year_cycle(data):
    spots = pd.read_csv(data / "timeseries" / "sunspots_yearly.csv")["SUNACTIVITY"]
    model, omega = AutoRegressive("aic").fit(spots), np.linspace(0.1, np.pi, 2000)
    assert model.order_ == AutoRegressive("bic").fit(spots).order_ == 9
    assert_allclose(model.ar_, yule_walker(spots.to_numpy(), 9)[0])
    assert 10 < 2 * np.pi / omega[model.power_spectrum(omega).argmax()] < 11.5
    past, future = spots.to_numpy()[:250], spots.to_numpy()[250:]
    errors = future - AutoRegressive(9).fit(past).predict(spots)[250:]
    assert np.mean(errors**2) < 0.4 * np.mean(np.diff(future) ** 2)


@pytest.mark.parametrize(
    ("options", "u", "message"),
    [
        ({}, [0.1] * 9, "u is constant"),
        ({"order": 3}, [1, 2, 4], "Order 3 needs more samples"),
        ({"order": "best"}, [1, 2, 4], "order must be one of 'aic', 'bic'"),
        ({"order": -1}, [1, 2, 4], "order must be an integer"),
        ({}, [1, np.nan, 4], r"u\[1\] is NaN"),
        ({}, np.eye(3), "one signal"),
    ],
)
def test_bad_input_is_named(options, u, message):
    with pytest.raises(InputError, match=message):
        AutoRegressive(**options).fit(u)


def test_a_forecast_needs_a_fit_and_enough_history():
    with pytest.raises(NotFittedError):
        AutoRegressive().forecast(1)
    with pytest.raises(InputError, match="history needs 2 samples"):
        AutoRegressive(2).fit([1, 2, 4, 3]).forecast(1, history=[1])
