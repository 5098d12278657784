"""Frames against closed forms, and Gabor frames against their atoms written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from siglearn import InputError
from siglearn.io._catalog import public_models
from siglearn.operators import Frame, GaborFrame
from tests.signals import normal

MERCEDES = np.array([[0, (2 / 3) ** 0.5], [-(2**-0.5), -(6**-0.5)], [2**-0.5, -(6**-0.5)]])


def dense(operator):
    return operator @ np.eye(operator.shape[1])


def test_the_mercedes_benz_frame_is_tight_and_its_own_dual():
    frame = Frame(MERCEDES)
    assert frame.bounds == pytest.approx((1, 1))
    assert_allclose(dense(frame @ frame.H), np.eye(3) - 1 / 3)
    assert_allclose(frame.dual().atoms, MERCEDES, atol=1e-15)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_the_dual_is_the_pseudo_inverse_and_the_tight_frame_the_polar_factor(unit):
    atoms = unit * normal(np.random.default_rng(0), (9, 4), complex)
    frame = Frame(atoms)
    assert_allclose(dense(frame.H), atoms.T)
    assert_allclose(dense(frame.dual().H), np.linalg.pinv(atoms.conj()))
    values, vectors = np.linalg.eigh(atoms.T @ atoms.conj())
    assert_allclose(frame.bounds, values[[0, -1]])
    assert_allclose(frame.tight().atoms.T, vectors / values**0.5 @ vectors.conj().T @ atoms.T)


@pytest.mark.parametrize(
    "frame",
    [
        Frame(MERCEDES.T),
        Frame([[1, 1], [2, 2], [3, 3]]),
        Frame(np.zeros((3, 2))),
        GaborFrame(64, 8, 8),
        GaborFrame(64, 16, 8),
        GaborFrame(64, 8, 2, width=0.3),
    ],
)
def test_atoms_that_do_not_span_have_no_dual(frame):
    assert frame.bounds == (0, pytest.approx(np.linalg.norm(dense(frame), 2) ** 2))
    for method in (frame.dual, frame.tight):
        with pytest.raises(InputError, match="do not span"):
            method()


@pytest.mark.parametrize(
    ("steps", "bounds"),
    [((1, 1), (64, 64)), ((4, 4), (3.970177, 4.029935)), ((8, 4), (1.669254, 2.360681))],
)
def test_gaussian_gabor_frames_have_their_known_bounds(steps, bounds):
    assert GaborFrame(64, *steps).bounds == pytest.approx(bounds, abs=1e-6)


@pytest.mark.parametrize(("n", "a", "b"), [(24, 3, 4), (24, 4, 4), (45, 5, 3), (60, 4, 10)])
@pytest.mark.parametrize("dtype", [float, complex])
def test_a_gabor_frame_equals_the_frame_of_its_atoms(n, a, b, dtype):
    window, t = normal(np.random.default_rng(0), 14, dtype), np.arange(n)
    g = np.roll(np.pad(window, (0, n - 14)), -7)
    waves = np.exp(2j * np.pi * np.outer(np.arange(0, n, b), t) / n)
    explicit = Frame([np.roll(g, shift) * wave for shift in range(0, n, a) for wave in waves])
    frame = GaborFrame(n, a, b, window=window)
    assert_allclose(dense(frame), dense(explicit), atol=1e-12)
    assert_allclose(frame.bounds, explicit.bounds)
    assert_allclose(dense(frame.dual()), dense(explicit.dual()), atol=1e-12)
    assert_allclose(dense(frame.tight()), dense(explicit.tight()), atol=1e-12)
    assert frame.dual().window.dtype == dtype


def test_a_long_signal_is_rebuilt_from_its_gabor_coefficients():
    frame, x = GaborFrame(2**17, 128, 256), normal(np.random.default_rng(0), 2**17)
    assert_allclose(frame.dual().H @ (frame @ x), x, atol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((64, 5, 4), {}, "time_step must divide"),
        ((64, 4, 0), {}, "frequency_step must be an integer"),
        ((2**20, 1, 1), {}, "GiB"),
        ((64, 4, 4), {"width": 0}, "width must be a number"),
        ((64, 4, 4), {"width": 3, "window": [1]}, "not both"),
        ((4, 2, 1), {"window": np.ones(5)}, "at most n_samples=4"),
        ((4, 2, 1), {"window": [np.inf]}, r"window\[0\] is inf"),
    ],
)
def test_a_bad_gabor_frame_is_refused(arguments, options, message):
    with pytest.raises(InputError, match=message):
        GaborFrame(*arguments, **options)


def test_frames_are_not_taken_for_models():
    assert not {"Frame", "GaborFrame"} & set(public_models())
