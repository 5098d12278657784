"""Separation of known mixtures, on records and on streams."""

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import decomposition
from sklearn.base import clone

import siglearn
from siglearn import DivergenceError, InputError, RankWarning
from siglearn.latent import JADE, PCA, FastICA, InfomaxICA, amari_distance
from siglearn.latent._jade import negentropy
from tests.latent.data import alike, draw, each_type, matches, peaks_are_positive

MAIN = [FastICA(random_state=0), InfomaxICA(), JADE()]
OTHERS = [FastICA(fun=fun, random_state=0) for fun in ("exp", "cube")]
each_main = pytest.mark.parametrize("model", MAIN, ids=repr)


def party(seed=0, n=10_000, dtype=float):
    """Two spiky sources and a tone, of unit variance; and a mixing matrix."""
    rng = np.random.default_rng(seed)
    S = np.c_[rng.laplace(size=(n, 2)), 2 * np.sin(0.1 * np.arange(n))] / np.sqrt(2)
    if dtype is complex:
        S = np.c_[S[:, :2] * np.exp(2j * np.pi * rng.random((n, 2))), 1j ** rng.integers(4, size=n)]
    return S, draw(seed + 100, (3, 3), dtype)


@pytest.mark.parametrize("model", MAIN + OTHERS, ids=repr)
@each_type
def test_the_cocktail_party_is_separated_where_pca_fails(model, dtype):
    scores = []
    for S, A in (party(seed, dtype=dtype) for seed in range(7)):
        ica, pca = clone(model).fit(S @ A.T + 5), PCA().fit(S @ A.T)
        white = pca.components_.conj() / pca.singular_values_[:, None]
        scores.append([amari_distance(W, A) for W in (ica.components_, white)])
    ours, by_pca = np.median(scores, axis=0)
    assert ours < (0.02 if "cube" in repr(model) or "JADE" in repr(model) else 0.012)
    assert by_pca > 0.25


@each_main
@each_type
def test_sources_have_unit_variance_one_order_and_one_sign(model, dtype):
    S, A = party(dtype=dtype)
    Z = (ica := clone(model)).fit_transform(X := S @ A.T + 5)
    assert_allclose(Z.var(axis=0), 1)
    kurtosis = np.mean(abs(Z) ** 4, axis=0) - 2 - abs(np.mean(Z**2, axis=0)) ** 2
    assert_allclose(ica.kurtosis_, kurtosis)
    assert (np.diff(abs(kurtosis)) < 0).all()
    assert peaks_are_positive(ica.mixing_.T)
    assert_allclose(ica.mixing_, np.linalg.pinv(ica.components_), atol=1e-12)
    assert_allclose(ica.inverse_transform(Z), X)


def test_neither_the_seed_nor_the_library_changes_the_fixed_point():
    S, A = party()
    first, second = (FastICA(tol=1e-13, random_state=s).fit_transform(S @ A.T) for s in (1, 2))
    assert_allclose(first, second, atol=1e-5)
    theirs = decomposition.FastICA(tol=1e-13, random_state=0).fit_transform(S @ A.T)
    alike(first, theirs[:, np.argsort(-abs(stats.kurtosis(theirs)))], 1e-5)


@each_main
@pytest.mark.parametrize("extra", ["sum", "zero"])
def test_a_redundant_channel_is_reported_and_costs_nothing(model, extra):
    S = np.c_[np.sign(np.sin(0.05 * np.arange(2000))), np.random.default_rng(0).laplace(size=2000)]
    X = S @ np.array([[1, 0.5], [0.3, 1]]).T
    X = np.c_[X, X.sum(axis=1) * (extra == "sum")]
    with pytest.warns(RankWarning, match="rank 2"):
        Z = (ica := clone(model)).fit_transform(X)
    assert ica.rank_ == ica.n_components_ == 2
    assert matches(Z, S).min() > 0.99
    assert_allclose(ica.inverse_transform(Z), X, atol=1e-9)


@each_main
def test_a_channel_in_other_units_is_not_lost(model):
    S, A = party()
    assert matches(clone(model).fit_transform(S @ A.T * [1e9, 1, 1e-12]), S).min() > 0.999


def test_ica_ranks_first_the_direction_that_parts_two_classes_and_pca_last():
    rng, mean = np.random.default_rng(0), np.array([-2.6042, 2.5])
    X = rng.multivariate_normal([0, 0], [[10.5246, 9.6313], [9.6313, 11.3203]], 200_000)
    X += rng.choice([-1, 1], (len(X), 1)) * mean
    pca, ica = PCA().fit(X), FastICA(random_state=0).fit(X)
    assert_allclose(pca.explained_variance_, [20.562, 14.315], rtol=0.01)
    assert_allclose(pca.components_, [[0.6920, 0.7219], [0.7219, -0.6920]], atol=0.01)
    assert_allclose(ica.kurtosis_, [-1.658, 0], atol=0.02)
    first = ica.components_[0] / np.linalg.norm(ica.components_[0])
    assert_allclose(first, [0.7219, -0.6920], atol=0.01)


def test_spatial_ica_finds_the_active_regions_of_a_simulated_scan():
    rng, t, (i, j) = np.random.default_rng(0), np.arange(32), np.ogrid[:40, :40]
    maps = np.array(
        [(np.hypot(i - a, j - b) <= 5).ravel() for a, b in ((30, 12), (30, 28), (10, 20))]
    )
    response, blocks = stats.gamma.pdf(t, 6) - stats.gamma.pdf(t, 16) / 6, np.arange(360) // 30 % 3
    courses = [np.convolve(blocks == side, response)[:360] for side in (0, 1)]
    courses = np.c_[*courses, np.linspace(0, 1, 360)]
    voxels = (courses @ maps + rng.normal(0, 0.5, (360, 1600))).T
    ica = FastICA(3, random_state=0).fit(voxels)
    assert matches(ica.mixing_, courses).min() > 0.975
    assert matches(ica.transform(voxels), maps.T).min() > 0.94
    assert matches(PCA(3).fit_transform(voxels), maps.T).min() < 0.8


@pytest.mark.parametrize("model", [MAIN[0], MAIN[2], *OTHERS], ids=repr)
def test_symbols_that_are_not_circular_are_separated(model):
    S, A = np.random.default_rng(0).choice([-1, 1], (3000, 3)), draw(1, (3, 3), complex)
    assert amari_distance(clone(model).fit(S @ A.T).components_, A) < 0.02


def test_infomax_warns_of_symbols_that_are_not_circular():
    S = np.random.default_rng(0).choice([-1, 1], (3000, 2))
    with pytest.warns(UserWarning, match="not circular"):
        InfomaxICA(max_iter=20, tol=0).fit(S @ draw(1, (2, 2), complex))


@each_type
def test_both_solvers_reach_one_stationary_point_of_the_likelihood(dtype):
    S, A = party(n=2000, dtype=dtype)
    picard = InfomaxICA(tol=1e-9).fit(X := S @ A.T)
    plain = InfomaxICA(solver="natural_gradient", step_size=0.3, tol=1e-9).fit(X)
    assert picard.n_iter_ < 30 < plain.n_iter_
    assert_allclose(picard.components_, plain.components_, atol=1e-6)
    assert (np.diff(picard.objective_) < 1e-12).all()


def test_tanh_alone_meets_its_equations_on_spiky_sources_and_fails_on_flat_ones():
    S, A = party()
    Z = InfomaxICA(extended=False).fit_transform(S[:, :2] @ A[:2, :2].T)
    for _ in range(200):  # to the scale at which E[z tanh z] is 1
        Z /= np.mean(Z * np.tanh(Z), axis=0) ** 0.5
    assert_allclose(np.tanh(Z).T @ Z / len(Z), np.eye(2), atol=1e-6)
    flat = np.random.default_rng(0).uniform(-1, 1, (5000, 3)) @ A.T
    assert amari_distance(InfomaxICA(extended=False).fit(flat).components_, A) > 0.3
    assert amari_distance(InfomaxICA().fit(flat).components_, A) < 0.02


def test_a_step_too_long_is_named():
    S, A = party(n=500)
    with pytest.raises(DivergenceError, match="step_size"):
        InfomaxICA(solver="natural_gradient", step_size=0.99).fit(S @ A.T)


def test_gaussian_sources_do_not_keep_the_iteration_going_round():
    assert all(FastICA(random_state=0).fit(draw(seed, (300, 4))).converged_ for seed in range(10))


@each_type
def test_no_rotation_raises_the_sum_of_squared_cumulants(dtype):
    S, A = party(n=500, dtype=dtype)
    jade = JADE().fit(X := S @ A.T)

    def contrast(Z):
        return np.sum(abs(siglearn.stats.cumulant_tensor(Z, 4).diagonal()) ** 2)

    assert jade.objective_[-1] == pytest.approx(contrast(Z := jade.transform(X)))
    for seed in range(20):
        U, _, Vh = np.linalg.svd(np.eye(3) + 1e-3 * draw(seed, (3, 3), dtype))
        assert contrast(Z @ U @ Vh) < jade.objective_[-1]


def test_the_edgeworth_series_gives_the_negentropy_of_a_gamma_and_finds_a_rotation():
    exact = 0.5 * np.log(2 * np.pi * np.e * 10) - stats.gamma(10).entropy()
    assert exact == pytest.approx(0.034177, abs=1e-6)
    assert negentropy(2 / np.sqrt(10), 0.6) == pytest.approx(0.034167, abs=1e-6)
    c, s = np.cos(np.radians(30)), np.sin(np.radians(30))
    for rng in map(np.random.default_rng, range(5)):
        S = np.c_[rng.gamma(10, size=20_000) / np.sqrt(10), rng.uniform(0, np.sqrt(12), 20_000)]
        W = JADE(contrast="edgeworth").fit(S @ [[c, s], [-s, c]]).components_
        assert np.degrees(np.arctan2(W[0, 1], W[0, 0])) % 90 == pytest.approx(30, abs=1)


def test_only_the_edgeworth_contrast_sees_sources_that_have_skewness_but_no_kurtosis():
    S = np.random.default_rng(0).random((20_000, 3)) < 0.5 - np.sqrt(1 / 12)
    A = draw(1, (3, 3))
    assert amari_distance(JADE(contrast="edgeworth").fit(S @ A.T).components_, A) < 0.02
    assert amari_distance(JADE().fit(S @ A.T).components_, A) > 0.05


def test_limits_are_stated():
    with pytest.raises(InputError, match="at most 64 sources"):
        JADE().fit(draw(0, (200, 65)))
    with pytest.raises(InputError, match="needs real data"):
        JADE(contrast="edgeworth").fit(draw(0, (20, 2), complex))
    with pytest.raises(InputError, match="mixing must have shape"):
        amari_distance(np.eye(2), np.eye(3))
    assert amari_distance(np.ones((3, 3)), np.eye(3)) == 1


@each_type
def test_a_stream_learns_a_mixture_and_follows_its_change(dtype):
    (S, A), ica = party(n=60_000, dtype=dtype), InfomaxICA(step_size=1e-3)
    for mixing in (A, A + 0.3 * draw(5, (3, 3), dtype)):
        Z = ica.process(S @ mixing.T + 2)
        assert amari_distance(ica.components_, mixing) < 0.04
        assert matches(Z[-5000:], S[-5000:]).min() > 0.99
        assert_allclose(Z[-20_000:].var(axis=0), 1, atol=0.1)


@each_type
def test_any_cutting_of_a_stream_with_saving_between_gives_the_same_bits(dtype):
    S, A = party(n=1000, dtype=dtype)
    X = S @ A.T
    X[:30], X[100:120], X[500:600], X[[50, 700], 1] = 0, 0, X[499], np.nan
    whole, cut, parts = InfomaxICA(nan_policy="omit"), InfomaxICA(nan_policy="omit"), []
    expected = whole.process(X)
    for rows in np.split(X, [1, 40, 110, 249, 250, 251, 550, 551]):
        parts.append(cut.process(rows))
        siglearn.save(cut, "m.npz")
        cut = siglearn.load("m.npz")
    assert_array_equal(np.vstack(parts), expected)
    assert (cut.n_samples_seen_, cut.n_skipped_) == (1000, 2)
    assert_array_equal(cut.reset().process(X), expected)


def test_a_stream_continues_a_fit_and_outlasts_silence_and_a_spike():
    S, A = party()
    ica = InfomaxICA().fit(X := S @ A.T)
    assert_allclose(ica.transform(X[:1]), ica.process(X[:1]))
    ica.process(np.r_[np.zeros((500_000, 3)), 1e9 * X[:1], X[:100]])
    assert matches(ica.transform(X), S).min() > 0.99
    with pytest.raises(InputError, match="n_components changed"):
        ica.set_params(n_components=2).process(X)


def test_a_stream_reports_a_redundant_channel():
    S, A = party(n=40_000)
    X, ica = S[:, :2] @ A[:, :2].T, InfomaxICA()
    with pytest.warns(RankWarning, match="rank 2"):
        assert not np.r_[ica.process(X[:50]), ica.process(X[50:])][:, 2].any()
    assert_allclose(ica.inverse_transform(ica.transform(X)), X, atol=1e-9)
    assert matches(ica.transform(X), S[:, :2]).min() > 0.99


def test_a_stream_separates_real_voices_and_keeps_a_fit_to_them(data):
    voices = [soundfile.read(path)[0][:44_000] for path in sorted(data.glob("audio/speech_*.wav"))]
    A = np.array([[1, 0.5, 0.3], [0.3, 1, 0.4], [0.2, 0.6, 1]])
    X = stats.zscore(np.transpose(voices)) @ A.T
    assert amari_distance(InfomaxICA().fit(X).partial_fit(X).components_, A) < 0.03
    assert amari_distance(InfomaxICA().partial_fit(np.tile(X, (10, 1))).components_, A) < 0.03


@each_main
def test_two_tones_mixed_evenly_are_separated(model):
    A, S = np.array([[1, 0.5], [0.5, 1]]), np.sin(np.arange(4000)[:, None] * np.pi / [20, 6.25])
    assert amari_distance(clone(model).fit(S @ A.T).components_, A) < 1e-3


def test_real_sources_through_a_complex_channel_never_stop_on_a_saddle():
    for seed in range(10):
        S, A = np.random.default_rng(seed).uniform(-1, 1, (3000, 3)), draw(seed, (3, 3), complex)
        assert amari_distance(FastICA(random_state=seed).fit(S @ A.T).components_, A) < 0.06
