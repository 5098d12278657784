"""CCA and PLS against eigenproblems, least squares and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn.cross_decomposition import PLSSVD, PLSRegression

from siglearn import InputError, RankWarning
from siglearn.kernels import Gaussian, Linear
from siglearn.latent import CCA, PLS
from tests.latent.data import alike, degrees, draw, each_type


def views(dtype=float, n=300):
    X = draw(0, (n, 5), dtype) @ draw(1, (5, 5), dtype) + 2
    return X, X[:, :3] @ draw(2, (3, 3), dtype) + 3 * draw(3, (n, 3), dtype)


def least_squares(X, Y):
    A = np.c_[X, np.ones(len(X))]
    return A @ np.linalg.lstsq(A, Y)[0]


@each_type
@pytest.mark.parametrize("alpha", [0, 2.0])
def test_directions_solve_the_generalised_eigenproblem(dtype, alpha):
    X, Y = views(dtype)
    C = np.cov(np.c_[X, Y].T).conj()
    B = linalg.block_diag(C[:5, :5], C[5:, 5:])
    values, vectors = linalg.eigh(C - B, B + alpha * np.eye(8))
    cca = CCA(alpha=alpha).fit(X, Y)
    for k in range(3):
        assert degrees(cca.x_rotations_.T[[k]], vectors.T[[-1 - k], :5]) < 1e-5
    U, V = cca.transform(X, Y)
    joint = np.cov(np.c_[U, V].T)
    assert_allclose(joint.diagonal(), 1)
    assert_allclose(joint[:3, 3:], np.diag(cca.correlations_), atol=1e-12)
    if not alpha:
        assert_allclose(cca.correlations_, values[:-4:-1])
        assert_allclose(joint[:3, :3], np.eye(3), atol=1e-12)
        assert_allclose(cca.predict(X), least_squares(X, Y))


def test_no_invertible_change_of_either_view_alters_the_correlations():
    X, Y = views()
    changed = CCA().fit(X @ draw(5, (5, 5)) * [1e-12, 1, 1e9, 1, 1], 1e4 + Y @ draw(6, (3, 3)))
    assert_allclose(changed.correlations_, CCA().fit(X, Y).correlations_, rtol=1e-9)


def test_a_linear_map_has_perfect_correlations_and_the_known_covariances():
    X = draw(0, (50, 2))
    X = np.linalg.qr(X - X.mean(axis=0))[0] * 7
    Y = X @ [[0.7, 0.3], [0.3, 0.7]]
    assert_allclose(CCA().fit(X, Y).correlations_, 1)
    pls = PLS(method="svd", scale=False).fit(X, Y)
    assert_allclose(pls.x_rotations_.T, np.array([[1, 1], [1, -1]]) / np.sqrt(2))
    assert_allclose(np.sum(np.multiply(*pls.transform(X, Y)), axis=0) / 49, [1, 0.4])


def test_redundant_columns_change_nothing_and_a_low_rank_is_reported():
    X, Y = views()
    wider = CCA().fit(np.c_[X, X[:, 0] - X[:, 1], np.ones(300)], Y)
    assert_allclose(wider.correlations_, CCA().fit(X, Y).correlations_)
    with pytest.warns(RankWarning, match="y has rank 2"):
        assert CCA().fit(X, np.c_[Y[:, :2], Y[:, 0] + Y[:, 1]]).n_components_ == 2


def test_chance_correlations_are_named_and_a_ridge_removes_them():
    X, Y = draw(0, (20, 12)), draw(1, (20, 12))
    with pytest.warns(RankWarning, match="whatever the data. Set alpha"):
        assert CCA().fit(X, Y).correlations_[0] == pytest.approx(1)
    assert CCA(alpha=10).fit(X, Y).correlations_[0] < 0.97


def test_a_kernel_finds_a_curved_relation_that_holds_on_new_rows():
    X, noise = draw(0, (1200, 2)), draw(1, (1200, 2))
    Y = np.c_[X[:, 0] ** 2 + 0.1 * noise[:, 0], noise[:, 1]]
    assert CCA().fit(X, Y).correlations_[0] < 0.2
    cca = CCA(kernel=Gaussian(), random_state=0).fit(X[:600], Y[:600])
    U, V = cca.transform(X[600:], Y[600:])
    assert np.corrcoef(U[:, 0], V[:, 0])[0, 1] > 0.95
    assert CCA(kernel=Gaussian(), random_state=0).fit(X, noise).correlations_[0] < 0.45


def test_linear_kernels_give_the_ridge():
    X, Y = views()
    found = CCA(3, alpha=2.0, kernel=(Linear(), Linear())).fit(X, Y)
    plain = CCA(alpha=2.0).fit(X, Y)
    alike(found.transform(X), plain.transform(X), 1e-7)
    assert_allclose(found.predict(X), plain.predict(X), atol=1e-7)


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("n", [300, 4])
def test_pls_equals_scikit_learns(scale, n):
    X, Y = views(n=n)
    ours = PLS(2, scale=scale).fit(X, Y)
    theirs = PLSRegression(2, scale=scale, tol=1e-26, max_iter=9999).fit(X, Y)
    assert_allclose(ours.predict(X + 1), theirs.predict(X + 1), atol=1e-9)
    alike(ours.transform(X), theirs.transform(X), 1e-9)
    pairs = (
        m.fit(X, Y).transform(X, Y)
        for m in (PLS(2, method="svd", scale=scale), PLSSVD(2, scale=scale))
    )
    for found, expected in zip(*pairs, strict=True):
        alike(found, expected, 1e-9)


@each_type
def test_every_component_gives_least_squares(dtype):
    X, Y = views(dtype)
    for target in (Y, Y[:, 0]):
        pls = PLS(5).fit(X, target)
        assert_allclose(pls.predict(X), least_squares(X, target))
        assert_allclose(pls.predict(X), X @ pls.coef_.T + pls.intercept_)


def test_components_past_an_exact_fit_add_nothing():
    X = np.linalg.qr(np.c_[np.ones(30), draw(0, (30, 4))])[0][:, 1:]
    assert_allclose(PLS(4).fit(X, X @ [1, 2, 3, 4]).coef_, [1, 2, 3, 4])


@each_type
def test_reduced_rank_truncates_the_least_squares_predictions(dtype):
    X, Y = views(dtype)
    U, s, Vh = np.linalg.svd(least_squares(X, Y) - Y.mean(axis=0), full_matrices=False)
    pls = PLS(2, method="reduced_rank", scale=False).fit(X, Y)
    assert_allclose(pls.predict(X), U[:, :2] * s[:2] @ Vh[:2] + Y.mean(axis=0))


def test_mistakes_are_named():
    X, Y = views()
    with pytest.raises(InputError, match="at most 3, the columns of y"):
        PLS(4, method="svd").fit(X, Y)
    with pytest.raises(InputError, match="y does not vary"):
        CCA().fit(X, np.ones(300))
    with pytest.raises(InputError, match="y must have 3 column"):
        CCA().fit(X, Y).transform(X, Y[:, :2])
    with pytest.raises(InputError, match="alpha"):
        CCA(kernel=Gaussian(), alpha=0).fit(X, Y)


def test_a_kernel_does_not_make_a_few_unrelated_rows_agree():
    assert (
        CCA(kernel=Gaussian()).fit(draw(0, (100, 10)), draw(1, (100, 10))).correlations_[0] < 0.75
    )
