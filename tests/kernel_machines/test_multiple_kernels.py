"""Learned weights of kernels are those of the joint optimum."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from siglearn import InputError
from siglearn.kernel_machines import SVC, SVR, KernelRidge
from siglearn.kernels import Gaussian, Linear, Substring
from tests.kernel_machines.problems import classes, root_of, surface

KERNELS = [Gaussian(0.7), Gaussian(1).warped(columns=0), Linear(), Gaussian(1).warped(columns=2)]


@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("kind", [SVC, SVR, KernelRidge])
def test_the_optimum_is_that_of_the_block_norm_problem(kind, norm):
    X, y = classes(40) if kind is SVC else surface(40, 3)
    grams = [kernel(X) / kernel.diag(X).mean() for kernel in KERNELS]
    parts, b = [cp.Variable(40) for _ in grams], cp.Variable()
    f = sum(root_of(K) @ part for K, part in zip(grams, parts, strict=True)) + b
    loss = {
        SVC: cp.pos(1 - cp.multiply(2 * y - 1, f)),
        SVR: cp.pos(cp.abs(y - f) - 0.1),
        KernelRidge: (y - f) ** 2 / 2,
    }[kind]
    size = cp.norm(cp.hstack([cp.norm(part) for part in parts]), 2 * norm / (norm + 1))
    least = cp.Problem(cp.Minimize(size**2 / 2 + cp.sum(loss))).solve("CLARABEL")
    model = kind(kernel=KERNELS, kernel_norm=norm).fit(X, y)
    value = model.dual_coef_ @ y / 2 if kind is KernelRidge else -model.objective_[-1]
    assert -1e-5 < 1 - least / value < model.kernel_gap_ + 1e-5 < 1.02e-3
    assert np.linalg.norm(model.kernel_weights_, norm) == pytest.approx(1)
    assert model.kernel_weights_.all() == (norm == 2)
    assert_allclose(model.kernel_(X), np.tensordot(model.kernel_weights_, grams, 1), atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"nu": 0.5}, {"C": 100}])
def test_several_classes_share_weights_which_ignore_each_kernels_scale(options):
    X, y = classes(120, 3, noise=0.1)
    parts = [Gaussian(1).warped(columns=columns) for columns in ([0, 1], [2])]
    model = SVC(kernel=parts, **options).fit(X, y)
    scaled = clone(model).set_params(kernel=[1e-9 * parts[0], 1e9 * parts[1]]).fit(X, y)
    assert model.kernel_weights_[0] > 0.8
    assert_allclose(scaled.kernel_weights_, model.kernel_weights_, atol=0.01)


def test_a_constant_target_keeps_even_weights():
    for kind in (SVR, KernelRidge):
        model = kind(kernel=KERNELS).fit(X := surface(20, 3)[0], np.zeros(20))
        assert_allclose(model.kernel_weights_, 0.25)
        assert_allclose(model.predict(X), 0)


def test_too_many_matrices_or_mixed_kinds_are_refused():
    with pytest.raises(InputError, match=r"Weighting 4 kernels.*KernelFeatures"):
        SVC(kernel=KERNELS).fit(*classes(8000))
    with pytest.raises(InputError, match="mixes"):
        SVC(kernel=[Linear(), Substring()]).fit(*classes(10))
