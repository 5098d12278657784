"""The Levinson recursion, against dense linear algebra and on signals without innovation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import solve_toeplitz, toeplitz

from siglearn import InputError, RankWarning
from siglearn.stats import ARMA, autocorrelation, levinson
from tests.signals import normal


def test_a_second_order_process_gains_nothing_from_a_third_lag():
    found = levinson(ARMA([1, 0.2, 0.1], noise_var=0.5).autocorrelation(3))
    assert_allclose(found.reflection, [0.181818, 0.1, 0], atol=5e-7)
    assert_allclose(found.error_power, [0.522317, 0.505051, 0.5, 0.5], atol=5e-7)
    assert found.coef is found.ladder is None


def test_a_complex_system_gives_its_known_solution():
    found = levinson([2, 1 + 1j, 0.5j], [1, 1j, 0])
    assert_allclose(found.ar, [1, -0.75 - 0.75j, 0.5j])
    assert_allclose(found.reflection, [-0.5 - 0.5j, 0.5j])
    assert_allclose(found.error_power, [2, 1, 0.75])
    assert_allclose(found.coef, [1 / 3 - 1j, -1 + 1.5j, 1 - 1j / 3])
    assert_allclose(found.ladder, [0.5, -0.5 + 0.5j, 1 - 1j / 3])


@pytest.mark.parametrize("types", [(float, float), (complex, complex), (float, complex)])
@pytest.mark.parametrize("scale", [1, 1e-12])
def test_random_systems_match_dense_linear_algebra(types, scale):
    rng = np.random.default_rng(0)
    for n in (1, 2, 7, 40):
        r = scale * autocorrelation(normal(rng, 100, types[0]).cumsum(), n - 1)
        p = scale * normal(rng, n, types[1])
        r.flags.writeable = p.flags.writeable = False
        found, T = levinson(r, p), toeplitz(r)
        assert_allclose(found.coef, solve_toeplitz((r, r.conj()), p), rtol=1e-8)
        assert_allclose(T @ found.ar / found.error_power[-1], np.eye(n)[0], atol=1e-9)
        assert np.log(found.error_power).sum() == pytest.approx(np.linalg.slogdet(T)[1])
        U = np.transpose(
            [np.pad(levinson(r, order=m).ar[::-1].conj(), (0, n - 1 - m)) for m in range(n)]
        )
        assert_allclose(U / found.error_power @ U.conj().T @ T, np.eye(n), atol=1e-9)
        assert_allclose(U @ found.ladder, found.coef)


@pytest.mark.parametrize("scale", [1, 1e-12])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
@pytest.mark.parametrize("omega", [[0.3], [1.0], [2.0], [0.5, 1.7], [0.4, 1.3, 2.6]])
def test_tones_stop_the_recursion_at_their_order_with_roots_on_them(omega, dtype, scale):
    r = scale * np.exp(1j * np.outer(np.arange(12), omega)).sum(axis=1)
    is_complex = np.dtype(dtype).kind == "c"
    r, order = (r if is_complex else r.real).astype(dtype), len(omega) * (2 - is_complex)
    with pytest.warns(RankWarning, match=f"perfectly predictable at order {order};"):
        found = levinson(r, r)
    assert_allclose(np.polyval(found.ar, np.exp(1j * np.array(omega))), 0, atol=1e-5)
    assert not found.error_power[order:].any()
    assert not found.ar[order + 1 :].any()
    assert_allclose(found.coef, np.eye(12)[0], atol=1e-5)


def test_crowded_tones_never_give_a_reflection_coefficient_above_one():
    rng = np.random.default_rng(0)
    for _ in range(200):
        k = rng.integers(1, 7)
        omega = rng.uniform(0, np.pi, k) * rng.choice([1, 0.1, 0.01])
        r = np.cos(np.outer(np.arange(20), omega)) @ 10 ** rng.uniform(-3, 0, k)
        with pytest.warns(RankWarning):
            found = levinson(r)
        assert abs(found.reflection).max() <= 1
        assert found.error_power.min() == 0


def test_a_tone_in_faint_noise_is_solved_to_the_full_order():
    r = np.cos(0.3 * np.arange(30)) + 1e-10 * np.eye(30)[0]
    assert levinson(r).error_power[-1] == pytest.approx(1e-10, rel=0.2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"r": [1, 2]}, "not an autocorrelation.*order 1"),
        ({"r": [1, 0.9, -0.9]}, "not an autocorrelation.*order 2"),
        ({"r": [0, 0]}, "no power"),
        ({"r": [1j, 0]}, r"r\[0\]"),
        ({"r": [1, np.inf]}, r"r\[1\] is inf"),
        ({"r": [1, 0], "p": [1, 0, 0]}, "needs 3 values of r"),
        ({"r": [1, 0], "p": [1], "order": 1}, "needs 2 values of p"),
        ({"r": [1, 0], "order": 0.5}, "order must be an integer"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        levinson(**arguments)
