"""The five forms of RLS, against batch least squares and on the inputs that break them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import fftconvolve, firwin, lfilter

from siglearn import InputError
from siglearn.adaptive import RLS
from siglearn.operators import delay_matrix
from tests.signals import H, db, identification, normal, respond

FORMS = ["qr", "covariance", "lattice", "fast", "dcd"]


def coloured(n, dtype, seed=0):
    rng = np.random.default_rng(seed)
    u = lfilter([1], [1, 0.85], normal(rng, n, dtype))
    return u, respond(u, normal(rng, 8, dtype) / 4, noise=0.1)


def batch(X, d, beta, prior):
    """The minimiser of the exponentially weighted, regularised sum of squares."""
    root = np.sqrt(beta ** np.arange(len(d))[::-1])
    rows = np.vstack([root[:, None] * X, np.diag(np.sqrt(prior * beta ** len(d)))])
    return np.linalg.lstsq(rows, np.concatenate([root * d, np.zeros(X.shape[1])]))[0]


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("beta", [0.99, 1.0])
@pytest.mark.parametrize("form", FORMS[:4])
def test_exact_forms_solve_the_batch_problem_at_every_time(form, beta, dtype):
    u, d = coloured(1500, dtype)
    X = delay_matrix(u, 8)
    prior = 0.1 * (beta ** -np.arange(8.0) if form in ("lattice", "fast") else np.ones(8))
    f = RLS(8, forgetting=beta, regularization=0.1, form=form)
    output, _ = f.process(u, d)
    for n in (3, 8, 20, 400, 1499):
        assert output[n] == pytest.approx(X[n] @ batch(X[:n], d[:n], beta, prior), abs=1e-11)
    if form != "lattice":
        assert_allclose(f.coef_, batch(X, d, beta, prior), atol=1e-12)
    assert f.n_restarts_ == 0


@pytest.mark.parametrize("form", ["qr", "covariance"])
def test_several_inputs_and_skipped_rows_match_the_batch_problem(form):
    rng = np.random.default_rng(0)
    u, d, adapt = normal(rng, (200, 3), complex), normal(rng, 200, complex), rng.random(200) < 0.7
    f = RLS(2, forgetting=0.98, regularization=0.5, form=form)
    f.process(u, d, adapt=adapt)
    assert_allclose(f.coef_, batch(delay_matrix(u, 2)[adapt], d[adapt], 0.98, np.full(6, 0.5)))


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("rows", [False, True])
def test_coordinate_descent_comes_close_to_the_exact_error(dtype, rows):
    u, d = coloured(1500, dtype)
    u, n_taps = (delay_matrix(u, 8), None) if rows else (u, 8)
    exact, dcd = (RLS(n_taps, forgetting=0.99, form=f).process(u, d)[1] for f in ("qr", "dcd"))
    assert db(dcd[500:].var()) == pytest.approx(db(exact[500:].var()), abs=0.05)


def test_coordinate_descent_keeps_to_its_bits_amplitude_and_updates():
    u, d, h = identification()
    steps = RLS(4, form="dcd", n_bits=5, amplitude=8.0).fit(u, 10 * d).coef_ / (8 / 2**5)
    assert_allclose(steps, np.round(10 * h / (8 / 2**5)), atol=0)
    first = RLS(form="dcd", n_updates=1).fit([[1.0, 1.0, 1.0]], [3.0]).coef_
    assert np.count_nonzero(first) == 1


@pytest.mark.parametrize("form", FORMS[1:4])
def test_no_form_drifts_from_the_rotations_over_a_long_stream(form):
    u, d = coloured(200_000, complex)
    f = RLS(8, forgetting=0.99, form=form)
    assert_allclose(
        f.process(u, d)[1][5000:], RLS(8, forgetting=0.99).process(u, d)[1][5000:], atol=1e-9
    )
    assert f.n_restarts_ == 0


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize(
    "middle",
    [np.zeros(80_000), np.zeros(5000), np.sin(0.3 * np.arange(10_000)), np.ones(10_000)],
    ids=["long silence", "silence", "tone", "constant"],
)
def test_nothing_bursts_when_sound_returns_after_poor_excitation(form, dtype, middle):
    for seed in range(10):
        x = normal(np.random.default_rng(seed), 1000)
        u = np.concatenate([x, middle, x]).astype(dtype)
        f = RLS(4, forgetting=0.99, form=form)
        error = f.process(u, respond(u, seed=seed + 100))[1]
        assert abs(error[200:]).max() < 0.1
        assert error[-300:].std() < 0.002
        if form != "lattice":
            assert_allclose(f.coef_, H, atol=0.005)


@pytest.mark.parametrize("form", FORMS)
def test_the_guard_still_tracks_a_changing_tone(form):
    time = np.arange(20_000)
    d = np.where(time < 19_000, np.sin(0.3 * time + 1), -2 * np.sin(0.3 * time))
    error = RLS(8, forgetting=0.99, form=form).process(np.sin(0.3 * time), d)[1]
    assert abs(error[-100:]).max() < 0.01


def test_without_the_guard_silence_is_forgotten_exactly():
    x = normal(np.random.default_rng(0), 100)
    u = np.concatenate([x, np.zeros(2000), x[:3]])
    d = respond(u, noise=0.1)
    exact = batch(delay_matrix(u, 4), d, 0.99, np.full(4, 0.01))
    free, guarded = (
        RLS(4, forgetting=0.99, regularization=0.01, windup_guard=g).fit(u, d)
        for g in (False, True)
    )
    assert_allclose(free.coef_, exact, rtol=1e-6)
    assert np.linalg.norm(guarded.coef_ - H) < np.linalg.norm(free.coef_ - H)


@pytest.mark.parametrize("form", ["covariance", "fast"])
def test_a_recursion_that_breaks_down_restarts_and_counts_it(form):
    x = normal(np.random.default_rng(0), 1000)
    u = np.concatenate([x, np.sin(0.3 * np.arange(10_000)), x])
    f = RLS(4, forgetting=0.99, form=form, windup_guard=False).fit(u, respond(u))
    assert f.n_restarts_ > 0
    assert_allclose(f.coef_, H, atol=0.005)


@pytest.mark.parametrize("form", ["qr", "covariance"])
def test_each_input_may_have_its_own_units_and_start_late(form):
    rng = np.random.default_rng(0)
    X, units = normal(rng, (400, 3)), np.array([1e-6, 1.0, 1e6])
    X[:100, 2] = 0
    f = RLS(forgetting=0.95, form=form).fit(X * units, X @ [1, 2, 3])
    assert_allclose(f.coef_ * units, [1, 2, 3], rtol=1e-6)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(
    "dusty",
    [
        lambda w: fftconvolve(np.pad(w, (100, 0)), [1, 0.5]),
        lambda w: lfilter(firwin(41, 0.9), 1, w),
    ],
    ids=["fftconvolve", "lfilter"],
)
def test_rounding_dust_before_the_signal_does_not_fix_the_regularization(form, noise, dusty):
    u = dusty(normal(np.random.default_rng(0), 6000))
    f = RLS(16, form=form)
    error = f.process(u, respond(u, noise=noise))[1]
    assert abs(error).max() < 10
    assert error[-1000:].std() < 0.012
    if form != "lattice":
        assert_allclose(f.coef_[:4], H, atol=0.05)


def test_a_held_lattice_is_the_transversal_filter_of_that_moment():
    u, d = coloured(600, float)
    adapt = np.arange(600) < 300
    lattice, fast = (
        RLS(8, forgetting=0.99, form=form).process(u, d, adapt=adapt)[0] for form in FORMS[2:4]
    )
    assert_allclose(lattice, fast, atol=1e-9)


def test_the_lattice_says_that_it_has_no_weights():
    with pytest.raises(AttributeError, match="errors only"):
        _ = RLS(4, form="lattice").fit(*identification(10)[:2]).coef_


@pytest.mark.parametrize("form", ["lattice", "fast"])
@pytest.mark.parametrize(
    ("options", "width"), [({}, 1), ({"n_taps": 4}, 2), ({"n_taps": 4, "widely_linear": True}, 1)]
)
def test_delay_line_forms_refuse_other_regressors(form, options, width):
    with pytest.raises(InputError, match="needs n_taps and one input"):
        RLS(form=form, **options).process(np.ones((5, width), complex), np.ones(5))
