"""Each sensing operator has the structure and the scale that it claims."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import fft, linalg

from siglearn import InputError
from siglearn.operators import sensing_operator
from tests.signals import normal

UNIT_COLUMNS = ["gaussian", "sign", "ternary", "sphere", "dft", "dct", "toeplitz", "kronecker"]


def matrix(kind, shape=200, m=80, seed=0, **options):
    A = sensing_operator(kind, shape, m, random_state=seed, **options)
    return A @ np.eye(A.shape[1])


@pytest.mark.parametrize("kind", [*UNIT_COLUMNS, "demodulator"])
def test_columns_have_unit_energy_on_average_and_follow_the_seed(kind):
    energies = [np.sum(abs(matrix(kind, seed=seed)) ** 2) / 200 for seed in range(20)]
    assert np.mean(energies) == pytest.approx(1, abs=0.05)
    assert_array_equal(matrix(kind), matrix(kind))
    assert not np.allclose(matrix(kind), matrix(kind, seed=1))


def test_dense_ensembles_have_their_entries():
    assert_allclose(abs(matrix("sign")), 80**-0.5)
    assert abs(np.sign(matrix("sign")).mean()) < 0.03
    assert_allclose(linalg.norm(matrix("sphere"), axis=0), 1)
    ternary = matrix("ternary", density=0.125)
    assert_allclose(np.unique(ternary), np.array([-1, 0, 1]) * (8 / 80) ** 0.5)
    assert np.mean(ternary != 0) == pytest.approx(0.125, abs=0.01)
    assert np.mean(matrix("ternary") != 0) == pytest.approx(1 / 3, abs=0.01)


def test_orthonormal_rows_favour_no_sign():
    rows = matrix("orthonormal")
    assert_allclose(rows @ rows.T, np.eye(80), atol=1e-14)
    assert 30 < sum(matrix("orthonormal", 3, 2, seed)[0, 0] > 0 for seed in range(100)) < 70


@pytest.mark.parametrize(("kind", "whole"), [("dft", fft.fftn), ("dct", fft.dctn), ("mask", None)])
def test_subsampling_says_which_samples_it_takes(kind, whole):
    x, A = normal(np.random.default_rng(0), (6, 8)), sensing_operator(kind, (6, 8), 12)
    expected = 2 * whole(x, norm="ortho") if whole else x
    assert (A.scale, A.transform) == ((2, kind) if whole else (1, None))
    assert_allclose(A @ x.ravel(), expected[A.mask])
    assert_array_equal(A.indices, np.flatnonzero(A.mask))
    twin = sensing_operator(kind, x.shape, mask=np.asfortranarray(A.mask))
    assert_array_equal(twin @ x.ravel(), A @ x.ravel())


def test_radial_lines_are_symmetric_and_sample_the_unitary_spectrum():
    A = sensing_operator("radial", (256, 256), n_lines=17)
    assert A.mask.sum() == 4257
    assert np.abs(fft.fft2(A.mask).imag).max() < 1e-9
    x = normal(np.random.default_rng(0), (256, 256))
    assert_allclose(A @ x.ravel(), fft.fft2(x, norm="ortho")[A.mask])
    cross = sensing_operator("radial", (5, 9), n_lines=2).mask
    assert_array_equal(cross, np.outer(np.arange(5), np.arange(9)) == 0)


@pytest.mark.parametrize("kind", ["dft", "dct", "mask", "toeplitz", "demodulator"])
def test_fast_operators_hold_a_few_numbers_for_each_sample(kind):
    A = sensing_operator(kind, 2**18, 2**16, random_state=0)
    assert len(pickle.dumps(A)) < 40 * 2**18


def test_toeplitz_and_kronecker_operators_equal_their_matrices():
    A = sensing_operator("toeplitz", 7, 3)
    assert_allclose(A @ np.eye(7), linalg.toeplitz(A.diagonals[6:], A.diagonals[6::-1]))
    A = sensing_operator("kronecker", (4, 5), (2, 3))
    assert_allclose(A @ np.eye(20), np.kron(*A.factors))


def test_the_demodulator_sums_blocks_of_the_chipped_signal():
    A, x = sensing_operator("demodulator", 24, 6), np.arange(24.0)
    assert_allclose(A @ x, (A.chips * x).reshape(6, 4).sum(axis=1))


@pytest.mark.parametrize("width", [7, 8])
def test_the_wideband_converter_mixes_filters_and_samples(width):
    n = 5 * width
    A = sensing_operator("wideband_converter", n, n_channels=3, n_slices=5, random_state=0)
    x, bins = normal(np.random.default_rng(0), n), fft.fftfreq(n, 1 / n).round()
    passband = (-width / 2 <= bins) & (bins < width / 2)
    filtered = fft.ifft(passband * fft.fft(np.tile(A.chips, width) * x))
    assert_allclose((A @ x).reshape(3, width), 5 / 3**0.5 * filtered[:, ::5])
    assert_allclose(A.mixing @ (A.slices @ x).reshape(5, width), (A @ x).reshape(3, width))
    assert_allclose(A.slices.H @ (A.slices @ x), x)


@pytest.mark.parametrize(
    ("kind", "shape", "options", "message"),
    [
        ("bernoulli", 8, {}, "kind must be one of"),
        ("gaussian", 8, {}, "n_measurements must be an integer"),
        ("gaussian", 8, {"n_measurements": 0.5}, "n_measurements must be an integer"),
        ("gaussian", (512, 512), {"n_measurements": 2**16}, "128.0 GiB"),
        ("kronecker", 2**18, {"n_measurements": 2**16}, "128.0 GiB"),
        ("sign", 8, {"n_measurements": 2, "density": 0.5}, "density does not apply"),
        ("ternary", 8, {"n_measurements": 2, "density": 3}, "density must be a number"),
        ("orthonormal", 8, {"n_measurements": 9}, "at most the 8"),
        ("dft", 8, {"n_measurements": 9}, "at most the 8"),
        ("dft", 8, {}, "either n_measurements"),
        ("dft", 2, {"n_measurements": 1, "mask": [True, False]}, "either n_measurements"),
        ("mask", 2, {"mask": [1, 0]}, "mask must be bools"),
        ("mask", 3, {"mask": [True, False]}, r"of shape \(3,\)"),
        ("mask", 1, {"mask": [False]}, "keeps no sample"),
        ("radial", 8, {"n_lines": 2}, "shape of an image"),
        ("radial", (8, 8), {"n_lines": 10**9}, "at most 32"),
        ("demodulator", (8, 8), {"n_measurements": 2}, "one signal"),
        ("wideband_converter", 8, {"n_channels": 2, "n_slices": 3}, "must divide"),
        ("gaussian", 8, {"n_measurements": 2, "random_state": -1}, "random_state"),
    ],
)
def test_a_bad_request_is_refused(kind, shape, options, message):
    with pytest.raises(InputError, match=message):
        sensing_operator(kind, shape, **options)
