"""Operators as users really write them give the right answer, or a message."""

import numpy as np
import pylops
import pytest
from numpy.testing import assert_allclose
from scipy import fft
from scipy.sparse.linalg import LinearOperator

import siglearn
from siglearn.operators import convolution_operator
from siglearn.sparse import CoSaMP, DantzigSelector, Lasso, OrthogonalMatchingPursuit

PLAIN = {"fit_intercept": False}
GAINS = np.linspace(1, 2, 12)


@pytest.mark.parametrize(
    "model",
    [OrthogonalMatchingPursuit(2), CoSaMP(2), DantzigSelector(1e-9), Lasso(1e-9, tol=1e-12)],
    ids=repr,
)
@pytest.mark.parametrize("pair", [(fft.dct, lambda y: fft.dct(y, 3) + y[0]), (GAINS.__mul__,) * 2])
def test_a_matvec_that_knows_only_vectors_is_given_only_vectors(model, pair):
    A, truth = LinearOperator((12, 12), *pair, dtype=float), np.zeros((2, 12))
    truth[:, [3, 7]] = [[1, 2], [-1, 3]]
    Y = np.column_stack([A @ row for row in truth])
    assert_allclose(model.set_params(**PLAIN).fit(A, Y).coef_, truth, atol=1e-4)
    assert_allclose(model.predict(A), Y, atol=1e-3)


def test_an_operator_that_is_linear_only_over_the_reals_is_used_only_as_such():
    mixing = pylops.MatrixMult(np.random.default_rng(0).standard_normal((30, 64)))
    A, truth = mixing @ pylops.signalprocessing.FFT(64, real=True).H, np.zeros(33, complex)
    truth[[3, 9]] = 1 + 2j, -1j
    assert_allclose(Lasso(1e-5, **PLAIN).fit(A, A @ truth).coef_, truth, atol=1e-3)
    for model in (Lasso(), OrthogonalMatchingPursuit(2, **PLAIN)):
        with pytest.raises(siglearn.InputError, match="only over the reals"):
            model.fit(A, A @ truth)


def test_parts_of_clashing_types_are_named():
    A = pylops.Restriction(64, np.arange(9)) @ pylops.signalprocessing.FFT(64).H
    with pytest.raises(siglearn.InputError, match="dtype"):
        Lasso().fit(A, np.ones(9))


def test_estimated_column_norms_do_not_choose_among_close_neighbours():
    A, truth = (
        convolution_operator(np.exp(-((np.arange(-15, 16) / 4) ** 2) / 2), 8200),
        np.zeros(8200),
    )
    truth[[500, 2000, 4000, 6000, 7000]] = 1
    assert_allclose(OrthogonalMatchingPursuit(5, **PLAIN).fit(A, A @ truth).coef_, truth, atol=1e-9)
