"""The conditional random field, against all sequences of labels."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from siglearn import InputError
from siglearn.hmm import GaussianHMM, LinearChainCRF
from tests.hmm.enumeration import assert_never_falls, marginals, through_a_file

NAMES = "coef_", "transition_coef_", "initial_coef_", "final_coef_"
LENGTHS = [4, 1, 5, 3, 2]


def small():
    rng = np.random.default_rng(0)
    y = rng.permutation(15) % 3
    return (rng.standard_normal((15, 4)) + np.eye(4)[y]) * (rng.random((15, 4)) < 0.7), y


def labellings(model, X):
    """Every sequence of labels, and its log probability."""
    paths = np.array(list(itertools.product(range(3), repeat=len(X))))
    scores = (X @ model.coef_.T)[np.arange(len(X)), paths].sum(axis=1)
    scores += model.transition_coef_[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    scores += model.initial_coef_[paths[:, 0]] + model.final_coef_[paths[:, -1]]
    return paths, scores - logsumexp(scores)


def pieces(values):
    return np.split(values, np.cumsum(LENGTHS)[:-1])


def log_likelihood(model, X, y):
    found = (labellings(model, rows) for rows in pieces(X))
    return sum(logs[(p == t).all(axis=1)][0] for (p, logs), t in zip(found, pieces(y), strict=True))


@pytest.mark.parametrize("gain", [1, 3000])
def test_inference_equals_enumeration_however_large_the_weights(gain):
    X, y = small()
    model = LinearChainCRF().fit(X, y, LENGTHS)
    for name in NAMES:
        setattr(model, name, gain * getattr(model, name))
    found = [labellings(model, rows) for rows in pieces(X)]
    assert_allclose(
        model.predict_proba(X, LENGTHS), np.vstack([marginals(*f) for f in found]), atol=1e-11
    )
    assert_array_equal(
        model.predict(X, LENGTHS), np.hstack([p[logs.argmax()] for p, logs in found])
    )
    # It is a difference of sums of about 10 × gain, so it is known only to their rounding.
    expected = pytest.approx(log_likelihood(model, X, y), abs=1e-14 * gain, rel=1e-9)
    assert model.log_likelihood(X, y, LENGTHS) == expected


def test_the_fit_minimises_the_penalised_likelihood():
    X, y = small()
    model = LinearChainCRF(C=2, tol=1e-13).fit(X, y, LENGTHS)

    def objective():
        return sum(np.square(getattr(model, n)).sum() for n in NAMES) / 4 - log_likelihood(
            model, X, y
        )

    assert model.objective_[-1] == pytest.approx(objective())
    assert_never_falls(-model.objective_)
    for weights in (getattr(model, name) for name in NAMES):
        for index in np.ndindex(weights.shape):
            ends = []
            for step in (1e-4, -2e-4):
                weights[index] += step
                ends.append(objective())
            weights[index] += 1e-4
            assert abs(ends[0] - ends[1]) / 2e-4 < 1e-5


def test_the_gap_bounds_the_distance_from_the_optimum():
    X, y = small()
    least = LinearChainCRF(tol=1e-13).fit(X, y, LENGTHS).objective_[-1]
    for n in (1, 3, 6):
        with pytest.warns(ConvergenceWarning, match="max_iter"):
            model = LinearChainCRF(max_iter=n).fit(X, y, LENGTHS)
        assert not model.converged_
        assert 0 < model.objective_[-1] - least <= model.dual_gap_
    assert LinearChainCRF(max_iter=150, tol=0).fit(X, y, LENGTHS).n_iter_ == 150


def test_sequences_of_one_row_make_it_logistic_regression():
    X, y = small()
    model = LinearChainCRF(tol=1e-13).fit(X, y, [1] * 15)
    ends = np.c_[X, np.ones((15, 2))]
    plain = LogisticRegression(fit_intercept=False, tol=1e-10).fit(ends, y)
    assert_allclose(model.predict_proba(X, [1] * 15), plain.predict_proba(ends), atol=1e-6)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_features_and_text_labels_equal_dense_ones_and_can_be_saved(kind):
    X, y = small()
    dense, names = LinearChainCRF().fit(X, y, LENGTHS), np.array(["a", "b", "c"])
    model = through_a_file(LinearChainCRF().fit(kind(X), names[y], LENGTHS))
    assert_allclose(model.coef_, dense.coef_, atol=1e-9)
    assert_array_equal(model.predict(kind(X), LENGTHS), names[dense.predict(X, LENGTHS)])


def test_a_wide_sparse_table_stays_sparse():
    rng = np.random.default_rng(0)
    y = np.arange(20_000) // 5 % 2
    words = 2 * rng.integers(25_000, size=len(y)) + y
    X = sparse.csr_array((np.ones(len(y)), (np.arange(len(y)), words)), (len(y), 50_000))
    tracemalloc.start()
    model = LinearChainCRF(tol=1e-3).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(X.shape) / 50
    assert_array_equal(model.coef_[:, words].argmax(axis=0), y)


def test_it_labels_a_simulated_chain_as_well_as_the_true_model():
    truth = GaussianHMM(transition=[[0.95, 0.05], [0.1, 0.9]], means=[0, 2], covariances=[1, 1])
    (X, y), (new, states) = (truth.sample(6000, random_state=seed) for seed in (0, 1))
    for unit in (1, 1e4):
        model = LinearChainCRF().fit(unit * X, y)
        assert model.score(unit * new, states) > np.mean(truth.decode(new) == states) - 0.005


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_bad_data_is_named_and_the_fit_that_fails_loses_nothing(kind):
    X, y = small()
    model = LinearChainCRF().fit(kind(X), y)
    before, bad = model.predict_proba(X), X.copy()
    bad[7, 2] = np.nan
    for arguments, message in [
        ((kind(bad), y), r"X\[7, 2\] is NaN"),
        ((kind(1j * X), y), "Complex"),
        ((kind(X), y[1:]), "15 rows and y has 14"),
        ((kind(X), y + 0.5), "class labels"),
        ((kind(X), y, [7, 7]), "lengths add up to 14"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(*arguments)
    with pytest.raises(ValueError, match="3 features"):
        model.predict(kind(X[:, :3]))
    with pytest.raises(InputError, match=r"y\[0\] is 9"):
        model.log_likelihood(X, np.r_[9, y[1:]])
    assert_array_equal(model.predict_proba(X), before)
