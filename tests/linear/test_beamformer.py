"""The MVDR beamformer, against its closed form and on simulated arrays."""

import numpy as np
import pytest
from numpy.linalg import inv
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.signal import argrelmax

from siglearn import InputError
from siglearn.linear import MVDRBeamformer, steering_vector
from tests.signals import normal

LOOK, JAMMER = steering_vector(10, np.radians([90, 70]))
JAMMED = 0.1 * np.eye(10) + 10 * np.outer(JAMMER, JAMMER.conj())
FORMS = [{}, {"widely_linear": True}, {"widely_linear": True, "source": "real"}]


def snapshots(n=300, seed=0):
    """Noise and a real interferer at six elements."""
    rng = np.random.default_rng(seed)
    X = np.outer(3 * normal(rng, n), steering_vector(6, 1.2)) + normal(rng, (n, 6), complex)
    X.flags.writeable = False
    return X


def all_weights(f):
    return np.r_[f.weights_, getattr(f, "conj_weights_", [])]


def test_a_steering_vector_is_the_phase_of_a_plane_wave():
    angles = np.array([[0.3, 1.0], [2.0, 3.0]])
    a = steering_vector(4, angles, spacing=0.3)
    assert_allclose(a[..., 3], np.exp(-2j * np.pi * 0.9 * np.cos(angles)))
    assert_allclose(LOOK, 1)


def test_white_noise_gives_the_plain_sum_with_its_lobes():
    f = MVDRBeamformer.from_covariance(0.1 * np.eye(10), steering_vector(10, np.pi))
    assert_allclose(f.weights_, (-1) ** np.arange(10) / 10)
    assert f.output_power_ == pytest.approx(0.01)
    assert_allclose(f.beampattern([0, np.pi]), 0, atol=1e-12)
    assert f.beampattern(np.radians(143.13)) < -90
    pattern = f.beampattern(np.radians(np.arange(30, 150, 0.01)))
    assert pattern[argrelmax(pattern)].max() == pytest.approx(-12.97, abs=0.005)


def test_an_interferer_is_nulled_and_real_signals_halve_the_noise():
    f, plain = (MVDRBeamformer.from_covariance(R, LOOK) for R in (JAMMED, np.eye(10)))
    assert_allclose([g.beampattern(np.radians(70)) for g in (f, plain)], [-76.0, -16.2], atol=0.05)
    wide = MVDRBeamformer.from_covariance(
        JAMMED, LOOK, pseudo_cov=10 * np.outer(JAMMER, JAMMER), **FORMS[2]
    )
    powers = [f.output_power_, plain.weights_.conj() @ JAMMED @ plain.weights_, wide.output_power_]
    assert_allclose(powers, [0.010244, 0.248266, 0.005002], atol=5e-7)
    with_signal = MVDRBeamformer.from_covariance(JAMMED + np.outer(LOOK, LOOK.conj()), LOOK)
    assert_allclose(with_signal.weights_, f.weights_)
    assert with_signal.output_power_ == pytest.approx(1 + f.output_power_)


@pytest.mark.parametrize("loading", [0, 0.1])
@pytest.mark.parametrize("form", FORMS)
def test_complex_responses_are_met_with_the_least_power(form, loading):
    X, A, gains = snapshots(), steering_vector(6, [1.9, 0.5]), np.array([1 + 1j, 0.3j])
    f = MVDRBeamformer(A, response=gains, diagonal_loading=loading, **form).fit(X)
    Z, C, g = X, A.T, gains
    if form:
        Z, C, g = np.hstack([X, X.conj()]), block_diag(C, C.conj()), np.r_[gains, 0, 0]
    if "source" in form:
        C, g = np.vstack([A.T, A.T.conj()]), gains
    R = Z.T @ Z.conj() / len(Z)
    R += loading * np.trace(R) / len(R) * np.eye(len(R))
    w = inv(R) @ C @ inv(C.conj().T @ inv(R) @ C) @ g.conj()
    assert_allclose(all_weights(f), w, atol=1e-12)
    assert_allclose(f.covariance_, R, atol=1e-12)
    assert_allclose(f.predict(X), Z @ w.conj())
    assert f.output_power_ == pytest.approx(w.conj() @ R @ w)
    sent = normal(np.random.default_rng(1), (5, 2), float if "source" in form else complex)
    assert_allclose(f.predict(sent @ A), sent @ gains)
    known = MVDRBeamformer.from_covariance(
        X.T @ X.conj() / len(X), pseudo_cov=X.T @ X / len(X), **f.get_params()
    )
    assert_allclose(all_weights(known), w, atol=1e-12)


@pytest.mark.parametrize("form", FORMS)
def test_the_pattern_is_the_power_passed_from_a_circular_source(form):
    f = MVDRBeamformer(**form).fit(snapshots())
    output = f.predict(np.outer([1, 1j, -1, -1j], steering_vector(6, 0.8, 0.4)))
    assert 10 ** (f.beampattern(0.8, 0.4) / 10) == pytest.approx(np.mean(abs(output) ** 2))


def test_the_spatial_spectrum_peaks_at_the_source_with_its_power():
    angles = np.radians(np.arange(181))
    spectrum = MVDRBeamformer.from_covariance(JAMMED).spectrum(angles)
    assert (spectrum.argmax(), spectrum.max()) == (70, pytest.approx(10.01))
    a = steering_vector(10, angles[33])
    assert spectrum[33] == pytest.approx(1 / (a.conj() @ inv(JAMMED) @ a))


def test_loading_saves_a_signal_that_is_slightly_off_the_beam():
    actual = steering_vector(10, np.radians(91))
    R = JAMMED + 10 * np.outer(actual, actual.conj())
    bare, loaded = (
        MVDRBeamformer.from_covariance(R, diagonal_loading=loading).beampattern(np.radians(91))
        for loading in (0, 1)
    )
    assert bare < -20
    assert loaded > -2


@pytest.mark.parametrize("form", FORMS[:2])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1, 1e8)])
def test_chunks_equal_one_fit_in_any_units_and_at_any_offset(scale, offset, form):
    look, X = steering_vector(6, 1.9), scale * snapshots() + offset
    chunked = MVDRBeamformer(look, **form)
    for chunk in np.split(X, [20, 21, 100]):
        chunked.partial_fit(chunk)
    assert_allclose(
        all_weights(chunked), all_weights(MVDRBeamformer(look, **form).fit(X)), atol=1e-7
    )
    moderate = MVDRBeamformer(look, **form).fit(snapshots() + min(offset, 1e5))
    assert_allclose(all_weights(chunked), all_weights(moderate), atol=1e-5)


def test_real_snapshots_give_real_weights_and_few_need_loading():
    X = snapshots().real
    f = MVDRBeamformer().fit(X)
    assert f.predict(X).dtype == float
    assert_allclose(f.weights_, inv(X.T @ X).sum(axis=0) / inv(X.T @ X).sum())
    assert MVDRBeamformer(diagonal_loading=1e-3).fit(X[:1]).weights_.sum() == pytest.approx(1)


X = snapshots(30)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: steering_vector(0, 1), "n_elements must be"),
        (lambda: steering_vector(4, 1, spacing=0), "spacing must be"),
        (lambda: MVDRBeamformer().fit(X[:5]), "rank 5 of 6. Set diagonal_loading"),
        (lambda: MVDRBeamformer().fit(np.complex64(X[:, :2] @ X[:2])), "rank 2 of 6"),
        (lambda: MVDRBeamformer(widely_linear=True).fit(X.real), "rank 6 of 12"),
        (lambda: MVDRBeamformer(diagonal_loading=1).fit(0 * X), "rank 0 of 6"),
        (lambda: MVDRBeamformer().fit(X * np.nan), r"X\[0, 0\] is NaN"),
        (lambda: MVDRBeamformer(LOOK).fit(X), "10 elements, but the array has 6"),
        (lambda: MVDRBeamformer(np.ones((2, 6))).fit(X), "No weights give every row"),
        (lambda: MVDRBeamformer(response=[1, 0]).fit(X), "response needs 1 value"),
        (lambda: MVDRBeamformer(source="bpsk").fit(X), "source must be one of"),
        (lambda: MVDRBeamformer(diagonal_loading=-1).fit(X), "diagonal_loading must be"),
        (lambda: MVDRBeamformer.from_covariance(np.ones((3, 3))), "rank 1 of 3"),
        (lambda: MVDRBeamformer.from_covariance([[1, 2], [2, 1]]), "R must be positive semi"),
        (lambda: MVDRBeamformer.from_covariance(np.eye(6)).partial_fit(X), "call fit"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
