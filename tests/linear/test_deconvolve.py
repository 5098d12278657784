"""Wiener deconvolution, against dense regularised inverses and on simulated blurs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage
from sklearn.datasets import load_sample_image

from siglearn import InputError
from siglearn.linear import wiener_deconvolve
from tests.signals import db, normal

SLANT = np.eye(15)[::-1] / 15
BOUNDARIES = ["wrap", "reflect"]


def blur(x, psf):
    return ndimage.convolve(x, psf, mode="wrap")


def psnr(x, truth):
    return -db(np.mean((x - truth) ** 2))


@pytest.mark.parametrize("types", [(float, float), (complex, complex), (float, complex)])
@pytest.mark.parametrize(
    ("shape", "size"), [((9,), (4,)), ((6, 7), (3, 2)), ((3, 4, 5), (3, 1, 2))]
)
def test_the_result_is_the_ridge_solution_for_a_circular_blur(shape, size, types):
    rng = np.random.default_rng(0)
    observed, psf = normal(rng, shape, types[0]), normal(rng, size, types[1])
    observed.flags.writeable = psf.flags.writeable = False
    basis = np.eye(observed.size).reshape(-1, *shape)
    A = np.transpose([blur(e, psf).ravel() for e in basis])
    expected = np.linalg.solve(A.conj().T @ A + 0.1 * np.eye(len(A)), A.conj().T @ observed.ravel())
    found = wiener_deconvolve(observed, psf, 0.1)
    assert found.dtype == psf.dtype
    assert_allclose(found.ravel(), expected, atol=1e-12)


def test_too_little_and_too_much_regularization_both_cost_quality():
    image, (rows, columns) = np.zeros((256, 256)), np.indices((256, 256))
    image[40:120, 50:200] = 1
    image[np.hypot(rows - 180, columns - 128) <= 40] = 0.5
    blurred, rng = blur(image, SLANT), np.random.default_rng(0)
    assert psnr(blurred, image) == pytest.approx(20.1, abs=0.05)
    # The figure of a single draw scatters by 0.1 dB, so several are held to the expected error.
    draws = blurred[..., None] + 1e-3 * normal(rng, (256, 256, 8))
    gain, power = abs(np.fft.fft2(SLANT, image.shape)) ** 2, abs(np.fft.fft2(image) / 256) ** 2
    figures = {1e-8: 24.5, 1e-5: 27.0, 1e-4: 30.1, 1e-3: 29.4, 1e-2: 25.5, 1e-1: 20.9}
    for nsr, figure in figures.items():
        expected = -db(np.mean((nsr**2 * power + 1e-6 * gain) / (gain + nsr) ** 2))
        assert expected == pytest.approx(figure, abs=0.05)
        found = psnr(wiener_deconvolve(draws, SLANT, nsr), image[..., None])
        assert found == pytest.approx(expected, abs=0.1)


def test_a_null_of_the_blur_gives_zero_and_not_nan():
    x = normal(np.random.default_rng(0), 12)
    spectrum = np.fft.fft(x)
    spectrum[[4, 8]] = 0
    assert_allclose(wiener_deconvolve(blur(x, np.ones(3)), np.ones(3), 0), np.fft.ifft(spectrum))
    assert not wiener_deconvolve(x, [0, 0], 0, boundary="reflect").any()


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_a_ratio_for_each_frequency_acts_at_that_frequency(boundary):
    rows, columns = np.indices((80, 150))
    tones = [np.exp(2j * np.pi * (rows * f + columns * g)) for f, g in ((0.2, -0.1), (-0.2, 0.3))]
    nsr = np.where(np.fft.fftfreq(80)[:, None] > 0, 0, 3) + (np.fft.fftfreq(150) < 0)
    found = wiener_deconvolve(sum(tones), np.pad([[1]], 4), nsr, boundary=boundary)
    assert_allclose(found[20:-20, 20:-20], (tones[0] / 2 + tones[1] / 4)[20:-20, 20:-20], atol=0.02)
    flat, single = (
        wiener_deconvolve(rows, SLANT, nsr, boundary=boundary) for nsr in (0 * rows + 0.1, 0.1)
    )
    assert_allclose(flat, single)


@pytest.mark.parametrize(
    "psf", [np.ones((7, 7)) / 49, SLANT, np.ones((1, 8)) / 8], ids=["box", "slant", "even"]
)
def test_reflecting_sharpens_a_cropped_photograph_where_wrapping_rings(psf):
    scene, crop = load_sample_image("china.jpg").mean(axis=2) / 255, np.s_[50:250, 100:401]
    truth = scene[crop]
    observed = blur(scene, psf)[crop] + 0.003 * normal(np.random.default_rng(0), truth.shape)
    rising = 0.03 * np.add.outer(*(np.fft.fftfreq(n) ** 2 for n in truth.shape))
    for nsr in (1e-3, rising):
        wrapped, reflected = (wiener_deconvolve(observed, psf, nsr, boundary=b) for b in BOUNDARIES)
        assert psnr(wrapped, truth) < psnr(observed, truth) < psnr(reflected, truth) - 2


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_other_axes_are_restored_one_by_one_and_in_any_units(boundary):
    rng = np.random.default_rng(0)
    image, psf, nsr = (
        rng.integers(0, 256, (10, 12, 3), np.uint8),
        rng.random((3, 5)),
        rng.random((10, 12)),
    )
    found = wiener_deconvolve(image, psf, nsr, boundary=boundary)
    one = wiener_deconvolve(1e-6 * image[..., 1], psf, nsr, boundary=boundary)
    assert_allclose(1e-6 * found[..., 1], one)
    assert_allclose(wiener_deconvolve(image.T, psf, nsr, boundary=boundary, axes=(-1, 1)), found.T)


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_a_flat_image_stays_flat_whatever_the_blurs_gain(boundary):
    found = wiener_deconvolve(
        np.full((4, 5), 20), np.arange(20).reshape(4, 5), 1e-3, boundary=boundary
    )
    assert_allclose(found, 20 / 190, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"psf": np.ones((5, 2))}, "must fit within"),
        ({"psf": np.ones((1, 1, 1))}, "axes and psf"),
        ({"psf": 1}, "psf has shape"),
        ({"axes": 0}, "psf has shape"),
        ({"axes": (0, 0)}, "axes and psf"),
        ({"nsr": -1}, "cannot be negative"),
        ({"nsr": np.ones(4)}, r"have shape \(4, 4\)"),
        ({"boundary": "zero"}, "boundary must be one of"),
        ({"observed": [[1, np.nan]]}, r"observed\[0, 1\] is NaN"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        wiener_deconvolve(**{"observed": np.eye(4), "psf": np.eye(2)} | options)
