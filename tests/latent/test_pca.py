"""PCA against the SVD, scikit-learn and published figures."""

import numpy as np
import pylops
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from skimage.data import camera
from sklearn import decomposition
from sklearn.datasets import load_digits

from siglearn import InputError, RankWarning
from siglearn.kernels import Gaussian, Linear
from siglearn.latent import PCA, ClassicalMDS
from tests.latent.data import alike, degrees, draw, each_type, low_rank, peaks_are_positive

SOLVERS = ["auto", "full", "gram", "covariance_eigh", "randomized", "arpack"]


@each_type
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("shape", [(3000, 40), (40, 3000)])
def test_every_solver_gives_the_eigenvectors_of_the_covariance(dtype, solver, center, shape):
    X = low_rank(*shape, 4, 0.1, dtype)[0] + 3
    pca = PCA(4, center=center, svd_solver=solver, random_state=0).fit(X)
    _, values, directions = np.linalg.svd(rows := X - center * X.mean(axis=0), False)
    alike(pca.components_.T, directions[:4].T, 1e-9)
    assert peaks_are_positive(pca.components_)
    assert_allclose(pca.explained_variance_, values[:4] ** 2 / (len(X) - center))
    assert_allclose(pca.explained_variance_ratio_, values[:4] ** 2 / np.sum(abs(rows) ** 2))
    residual = X - pca.inverse_transform(pca.transform(X))
    assert np.sum(abs(residual) ** 2) == pytest.approx(np.sum(values[4:] ** 2))


@pytest.mark.parametrize("n_components", [3, 0.9, None])
@pytest.mark.parametrize("whiten", [False, True])
def test_shared_names_mean_what_they_do_in_scikit_learn(n_components, whiten):
    X = low_rank(200, 8, 4, 0.5)[0] + 1
    ours, theirs = (kind(n_components, whiten=whiten).fit(X) for kind in (PCA, decomposition.PCA))
    for name in (name for name in vars(theirs) if name.endswith("_")):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10, err_msg=name)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-10)


def test_digits_keep_the_known_shares_and_come_back_whole():
    X, errors = load_digits().data, []
    for m, share in ((5, 0.545), (10, 0.738), (30, 0.959)):
        pca = PCA(m).fit(X)
        assert pca.explained_variance_ratio_.sum() == pytest.approx(share, abs=5e-4)
        errors.append(np.mean((pca.inverse_transform(pca.transform(X)) - X) ** 2))
    assert errors == sorted(errors, reverse=True)
    pca = PCA().fit(X[:40])
    assert pca.n_components_ == 39
    assert_allclose(pca.inverse_transform(pca.transform(X[:40])), X[:40], atol=1e-11)


@pytest.mark.parametrize(("m", "mse"), [(5, 656.39), (20, 221.89), (50, 74.91), (100, 25.16)])
def test_a_photograph_compresses_with_the_known_error(m, mse):
    X = camera()[56:456, 56:456].T
    pca = PCA(m).fit(X)
    assert np.mean((pca.inverse_transform(pca.transform(X)) - X) ** 2) == pytest.approx(
        mse, abs=0.01
    )


@pytest.mark.parametrize("n", [200, 20_000])
def test_weak_components_keep_their_digits(n):
    U, V = (np.linalg.qr(A - A.mean(axis=0))[0] for A in (draw(0, (n, 6)), draw(1, (7, 6))))
    values = 10.0 ** -np.arange(0, 12, 2)
    assert_allclose(PCA(6).fit(U * values @ V.T).singular_values_, values, rtol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_an_offset_costs_no_digits(solver):
    X = (low_rank(20_000, 20, 2, 0.01)[0] * 1024).round() / 1024
    near, far = (PCA(2, svd_solver=solver, random_state=0).fit(X + c) for c in (0, 2.0**30))
    assert_allclose(far.explained_variance_, near.explained_variance_, rtol=1e-9)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("dtype", [np.float32, float])
def test_null_directions_are_reported_and_never_whitened(solver, dtype):
    X = (low_rank(5000, 20, 3)[0] + 10).astype(dtype)
    with pytest.warns(RankWarning, match="rank 3, so there are 3 component.* not 5"):
        scores = PCA(5, whiten=True, svd_solver=solver, random_state=0).fit_transform(X)
    assert_allclose(np.cov(scores.T), np.eye(3), atol=1e-9)


def test_constant_columns_are_no_cause_for_a_warning_and_a_constant_table_is_refused():
    assert PCA().fit(load_digits().data).n_components_ == 61
    with pytest.raises(InputError, match="does not vary"):
        PCA().fit(np.full((10, 3), 0.1))


@pytest.mark.parametrize(("shape", "noise"), [((500, 20), 0.1), ((20, 20), 0.1), ((500, 20), 0)])
def test_the_gap_finds_the_rank_among_unequal_sources(shape, noise):
    X = draw(0, (shape[0], 3)) * [10, 3, 1] @ draw(1, (3, 20)) + noise * draw(2, shape)
    assert PCA("gap").fit(X).n_components_ == 3


@each_type
def test_chunks_equal_one_fit_and_continue_one(dtype):
    X = low_rank(9000, 12, 3, 0.1, dtype)[0] + 1e6
    whole, chunked = PCA(3).fit(X), PCA(3)
    assert chunked.partial_fit(X[:2]).n_components_ == 1
    for part in np.array_split(X[2:], 7):
        chunked.partial_fit(part)
    for other in (chunked, PCA(3).fit(X[:8000]).partial_fit(X[8000:])):
        assert_allclose(other.components_, whole.components_, atol=1e-10)
        assert_allclose(other.explained_variance_, whole.explained_variance_, rtol=1e-10)
    with pytest.raises(InputError, match="kept no statistics"):
        PCA(3, svd_solver="randomized").fit(X).partial_fit(X)


@each_type
@pytest.mark.parametrize("wrap", [sparse.csr_array, aslinearoperator, pylops.MatrixMult])
def test_sparse_matrices_and_operators_are_centred_implicitly(dtype, wrap):
    X = low_rank(300, 60, 3, 0.3, dtype)[0]
    X[abs(X) < 1] = 0
    given = wrap(X, dtype=X.dtype) if wrap is pylops.MatrixMult else wrap(X)
    found, dense = PCA(3).fit(given), PCA(3).fit(X)
    assert_allclose(found.transform(given), dense.transform(X), atol=1e-9)
    rtol = 1e-9 if sparse.issparse(given) else 0.01
    assert_allclose(found.explained_variance_ratio_, dense.explained_variance_ratio_, rtol=rtol)


def test_latent_semantic_indexing_finds_a_document_that_shares_no_word_with_the_query():
    counts = sparse.csr_array([[1, 1, 0, 0, 0], [0, 1, 1, 0, 0], [0, 0, 0, 2, 1], [0, 0, 0, 1, 1]])
    index = PCA(2, center=False).fit(counts)
    documents, query = index.transform(counts), index.transform([[1, 0, 0, 0, 0]])[0]
    cosines = documents @ query / np.linalg.norm(documents, axis=1) / np.linalg.norm(query)
    assert_allclose(cosines, [1, 1, 0, 0], atol=1e-9)


@each_type
@pytest.mark.parametrize("kernel", [Linear(), Gaussian(1.0), "labels"])
def test_supervised_directions_are_the_eigenvectors_of_the_weighted_scatter(dtype, kernel):
    X = draw(0, (200, 4), dtype) * [10, 1, 1, 3]
    y = (X[:, 1].real + 0.1 * draw(1, 200)).round()
    K = 1.0 * (y[:, None] == y) if isinstance(kernel, str) else kernel(y[:, None])
    rows = X - X.mean(axis=0)
    pca = PCA(1, target_kernel=kernel).fit(X, y)
    expected = np.linalg.eigh(rows.T @ K @ rows.conj())[1][:, -1:].T
    assert degrees(pca.components_, expected) < 1e-5
    assert pca.explained_variance_[0] == pytest.approx(pca.transform(X).var(ddof=1))


@each_type
def test_scaling_euclidean_rows_is_pca(dtype):
    X, new = low_rank(60, 5, 5, dtype=dtype)[0], draw(3, (4, 5), dtype)
    alike(ClassicalMDS(3).fit(X).transform(new), PCA(3).fit(X).transform(new), 1e-10)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"n_components": 4}, np.eye(3), "at most 3"),
        ({"n_components": 1.0}, np.eye(3), "a share of the variance"),
        ({"n_components": 0.9}, sparse.eye_array(30), "needs a count"),
        ({"svd_solver": "full"}, sparse.eye_array(30), "dense"),
        ({"target_kernel": "labels"}, np.eye(3), "y must have"),
    ],
)
def test_mistakes_are_named(options, X, message):
    with pytest.raises(InputError, match=message):
        PCA(**options).fit(X)


def test_a_redundant_column_does_not_hide_the_gap():
    X = low_rank(500, 20, 2, 0.01)[0]
    for table in (np.c_[X, X[:, 0]], X - X.mean(axis=1, keepdims=True)):
        assert PCA("gap").fit(table).n_components_ == 2


def test_an_offset_does_not_spoil_the_shares_of_a_sparse_table():
    X = draw(0, (500, 20)) + np.r_[1.7e9, np.zeros(19)]
    shares = (PCA(2).fit(table).explained_variance_ratio_ for table in (X, sparse.csr_array(X)))
    assert_allclose(*shares, rtol=1e-5)


def test_supervision_takes_rows_of_labels_and_refuses_what_says_nothing():
    X, y = draw(0, (60, 5)), np.arange(60) % 3
    pca = PCA(2, target_kernel="labels")
    assert_allclose(pca.fit_transform(X, np.eye(3)[y]), pca.fit_transform(X, y))
    with pytest.raises(InputError, match=r"y\[2\] is missing"):
        pca.fit(X, np.where(y == 2, np.nan, y))
    with pytest.raises(InputError, match="Does y vary"):
        PCA(target_kernel=Linear()).fit(X, np.ones(60))
