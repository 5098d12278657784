"""Batch orthogonal matching pursuit, against the plain algorithm."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import orthogonal_mp

from siglearn import ConvergenceWarning, InputError
from siglearn.sparse import sparse_encode


def draw(shape, seed, is_complex=False):
    rng = np.random.default_rng(seed)
    return rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if is_complex else 0)


def plain_pursuit(y, atoms, limit, epsilon):
    code, chosen = np.zeros(len(atoms), np.result_type(y, atoms)), []
    while len(chosen) < limit and np.linalg.norm(residual := y - code @ atoms) > epsilon:
        chosen.append(np.argmax(abs(atoms.conj() @ residual) / np.linalg.norm(atoms, axis=1)))
        code[chosen] = np.linalg.lstsq(atoms[chosen].T, y)[0]
    return code


@pytest.mark.parametrize(("complex_y", "complex_atoms"), [(0, 0), (1, 0), (0, 1), (1, 1)])
@pytest.mark.parametrize(("limit", "epsilon"), [(9, None), (None, 1.5), (6, 2.0)])
@pytest.mark.parametrize(("n_signals", "n_atoms"), [(30, 50), (2, 1500), (30, 19)])
def test_codes_are_those_of_the_plain_algorithm(
    complex_y, complex_atoms, limit, epsilon, n_signals, n_atoms
):
    Y = draw((n_signals, 18), 0, complex_y)
    atoms = draw((n_atoms, 18), 1, complex_atoms) * np.geomspace(0.01, 100, n_atoms)[:, None]
    expected = [plain_pursuit(y, atoms, limit or 18, epsilon or 0) for y in Y]
    assert_allclose(sparse_encode(Y, atoms, limit, epsilon=epsilon), expected, 1e-8)


def test_agrees_with_scikit_learn():
    Y, atoms = draw((40, 64), 0), draw((256, 64), 1)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    expected = orthogonal_mp(atoms.T, Y.T, n_nonzero_coefs=8).T
    assert_allclose(sparse_encode(Y, atoms, n_nonzero_coefs=8), expected, 1e-10)


@pytest.mark.parametrize("size", [1, 1e-9, 1e-200, 1e200])
def test_a_long_atom_is_not_preferred_at_any_scale(size):
    assert_allclose(sparse_encode([size, 0], [[1, 0], [10, 10]], 1), [size, 0])
    assert_allclose(sparse_encode([1, 0], size * np.array([[1, 0], [10, 10]]), 1), [1 / size, 0])


def test_zero_and_repeated_atoms_are_passed_over():
    Y, atoms = draw((20, 8), 0), draw((5, 8), 1)
    Y[3] = 0
    codes = sparse_encode(Y, np.vstack([atoms, np.zeros(8), 3 * atoms, atoms[0] + 0]), 12)
    assert_allclose(codes[:, :5], np.linalg.lstsq(atoms.T, Y.T)[0].T)
    assert not codes[:, 5:].any()
    assert not sparse_encode(Y, np.zeros((3, 8)), 2).any()


@pytest.mark.parametrize("options", [{"epsilon": 0}, {"epsilon": 1e-10}, {"n_nonzero_coefs": 20}])
def test_an_exact_fit_ends_the_search(options):
    atoms, truth = draw((80, 64), 1), np.zeros((50, 80))
    truth[:, [3, 40, 77]] = draw((50, 3), 2) * [1, 1, 1e-7]
    codes = sparse_encode(truth @ atoms, atoms, **options)
    assert_array_equal(codes != 0, truth != 0)
    assert_allclose(codes, truth, atol=1e-13)


def test_an_epsilon_out_of_reach_warns():
    with pytest.warns(ConvergenceWarning, match="1 of 2 signals"):
        codes = sparse_encode([[1, 2, 3], [1, 2, 0]], np.eye(3)[:2], epsilon=0.1)
    assert_allclose(codes, [[1, 2], [1, 2]])


def test_threads_and_memory_layout_change_nothing():
    Y, atoms = draw((5000, 16), 0), draw((300, 16), 1)
    Y.flags.writeable = atoms.flags.writeable = False
    other = sparse_encode(np.asfortranarray(Y), atoms, 4, n_jobs=2)
    assert_array_equal(sparse_encode(Y, atoms, 4), other)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"n_nonzero_coefs": None}, "Give n_nonzero_coefs"),
        ({"n_nonzero_coefs": 0}, "n_nonzero_coefs must"),
        ({"epsilon": -1}, "epsilon must"),
        ({"n_jobs": 0}, "n_jobs must"),
        ({"Y": [[1, np.nan]]}, r"Y\[0, 1\] is NaN"),
        ({"atoms": np.ones((2, 5))}, "both rows"),
    ],
)
def test_mistakes_are_named(options, words):
    with pytest.raises(InputError, match=words):
        sparse_encode(**{"Y": [[1, 2]], "atoms": np.eye(2), "n_nonzero_coefs": 1} | options)
