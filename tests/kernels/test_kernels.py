"""Each kernel equals its formula, by every route: blocks, compiled rows and gradients."""

import copy
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import interpolate
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone
from sklearn.gaussian_process import kernels as peer
from sklearn.metrics import pairwise as metrics

import siglearn
from siglearn import InputError, ModelFileError
from siglearn.kernels import (
    BSpline,
    Gaussian,
    Kernel,
    Linear,
    Matern,
    Periodic,
    Polynomial,
    RationalQuadratic,
    Sigmoid,
    Sinc,
)
from siglearn.kernels._gram import expansion
from siglearn.kernels._inputs import as_real
from siglearn.kernels._program import NO_PROGRAM, compile_kernel
from siglearn.kernels._rows import kernel_row
from tests.signals import normal

SCALES = np.array([0.7, 1.3, 2.0, 0.9, 1.1])
METRIC = np.eye(5) + 0.3
STATIONARY = [
    Gaussian(1.3),
    Gaussian(SCALES),
    *(Matern(scale, nu=nu) for nu in (0.5, 1.5, 2.5) for scale in (1.2, SCALES)),
    RationalQuadratic(SCALES, alpha=0.7),
    Periodic(2.5, length_scale=SCALES),
    Periodic(3 * SCALES, length_scale=2),
    *(BSpline(3 * SCALES, order=order) for order in (1, 3, 7)),
    Sinc(4.0),
    Sinc(3 * SCALES),
]
COMPILED = [
    *STATIONARY,
    Linear(),
    Linear(METRIC),
    Polynomial(),
    Polynomial(6, offset=0),
    Sigmoid(0.2, offset=-0.3),
    2 * Gaussian(1.5) + Linear() * Matern(2.0) + 0.5,
    (0.1 * Linear(METRIC)).exp().normalized() ** 3,
    (Polynomial(2).normalized() + BSpline(4.0) * Sinc(3.0) + Periodic(5.0)).normalized(),
    Gaussian([1.0, 2.0]).warped(columns=[3, 0]) * Linear([[2.0]]).warped(columns=-1),
    (Polynomial(2) + BSpline(2.0).warped(columns=1)).normalized().warped(columns=[4, 2]),
]


class Cauchy(Kernel):
    tunable = ("width",)

    def __init__(self, width=1.0):
        self.width = width

    def __call__(self, X, Y=None):
        Y = X if Y is None else Y
        return 1 / (1 + np.sum(abs(X[:, None] - Y) ** 2, axis=2) / self.width**2)


def first_squared(X):
    return abs(X[:, 0]) ** 2 + 1


IN_PYTHON = [
    Cauchy(2.0) * Gaussian(2.0),
    (Cauchy(1.5) + Polynomial(2)).normalized(),
    Matern(1.0).warped(np.tanh, amplitude=first_squared),
]
each_type = pytest.mark.parametrize("dtype", [float, complex])


def each(kernels):
    return pytest.mark.parametrize("kernel", kernels, ids=lambda k: "".join(repr(k).split())[:60])


def rows(n, seed=0, dtype=float):
    return normal(np.random.default_rng(seed), (n, 5), dtype)


def compiled_rows(kernel, X, Y):
    program = compile_kernel(kernel.resolved(Y), X.shape[1], np.iscomplexobj(X))
    stack, found = np.empty((program.depth, len(Y))), []
    for x in as_real(X):
        kernel_row(program, x, as_real(Y).T.copy(), len(Y), stack)
        found.append(stack[0].copy())
    return np.array(found)


@pytest.mark.parametrize(
    ("kernel", "other"),
    [
        (Gaussian(SCALES), peer.RBF(SCALES)),
        *((Matern(SCALES, nu=nu), peer.Matern(SCALES, nu=nu)) for nu in (0.5, 1.5, 2.5)),
        (RationalQuadratic(1.2, alpha=0.4), peer.RationalQuadratic(1.2, 0.4)),
        (Polynomial(3, offset=2), lambda X, Y: metrics.polynomial_kernel(X, Y, 3, 1, 2)),
        (Sigmoid(0.3, offset=-1), lambda X, Y: metrics.sigmoid_kernel(X, Y, 0.3, -1)),
        (Linear(METRIC), lambda X, Y: X @ METRIC @ Y.T),
        (Linear().normalized(), metrics.cosine_similarity),
        (Sinc(2), lambda X, Y: np.sinc((X[:, None] - Y) / 2).prod(axis=2)),
        (
            3 * Gaussian(2) * Matern(1) + Linear() ** 2 + 4,
            3 * peer.RBF(2) * peer.Matern(1) + peer.DotProduct(0) ** 2 + 4,
        ),
        (
            Periodic(3, length_scale=0.7).warped(columns=2),
            lambda X, Y: peer.ExpSineSquared(0.7, 3)(X[:, [2]], Y[:, [2]]),
        ),
        (
            Linear().exp().warped(np.sin, columns=[0, 1], amplitude=first_squared),
            lambda X, Y: (
                np.exp(np.sin(X[:, :2]) @ np.sin(Y[:, :2]).T)
                * np.outer(first_squared(X), first_squared(Y))
            ),
        ),
    ],
    ids=lambda k: type(k).__name__,
)
def test_values_equal_an_independent_formula(kernel, other):
    X, Y = rows(300), rows(400, 1)
    assert_allclose(kernel(X, Y), other(X, Y), rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("order", [1, 3, 5, 15])
def test_a_b_spline_is_scipys(order):
    t = np.linspace(-9, 9, 181)
    basis = interpolate.BSpline.basis_element(np.arange(order + 2) - (order + 1) / 2, False)
    found = BSpline(order=order)(t[:, None], [[0]])[:, 0]
    assert_allclose(found, np.nan_to_num(basis(t)), atol=1e-13)


def test_the_quadratic_kernel_is_the_dot_product_of_its_features():
    x, y = np.array([1, 2 * 2**0.5, 4]), np.array([9, 12 * 2**0.5, 16])
    assert Polynomial(2, offset=0)([[1, 2]], [[3, 4]]).item() == pytest.approx(x @ y) == 121


def test_splines_and_sines_of_a_whole_distance_would_not_be_kernels():
    gaps = cdist(*[[[0], [0.5], [1]]] * 2, "sqeuclidean")
    spline = BSpline()(gaps.reshape(-1, 1), [[0]]).reshape(3, 3)
    assert np.linalg.eigvalsh(spline)[0] == pytest.approx(-0.119472, abs=1e-6)
    assert np.linalg.eigvalsh(peer.ExpSineSquared(1, 1)(rows(50)))[0] < -0.5


@each(COMPILED + IN_PYTHON)
@each_type
def test_a_gram_matrix_is_symmetric_semidefinite_and_has_its_diagonal(kernel, dtype):
    X = rows(90, dtype=dtype)
    K = kernel(X)
    assert_allclose(K, kernel(X, X), rtol=1e-9, atol=1e-11)
    assert_allclose(K.diagonal(), kernel.diag(X), rtol=1e-12)
    assert_allclose(K, K.T, rtol=0 if kernel.is_definite else 1e-9, atol=0)
    values = np.linalg.eigvalsh(K)
    assert (values[0] > -1e-12 * values[-1]) == (kernel.is_definite is not False)


@each(COMPILED)
@each_type
def test_compiled_rows_equal_the_blocks(kernel, dtype):
    X, Y = rows(3, dtype=dtype), rows(1100, 1, dtype)
    Y[7] = X[0]
    assert_allclose(compiled_rows(kernel, X, Y), kernel(X, Y), rtol=1e-9, atol=1e-12)


@each(COMPILED)
def test_a_compiled_value_does_not_depend_on_the_number_of_centres(kernel):
    X, Y = rows(2), rows(600, 1)
    whole = compiled_rows(kernel, X, Y)
    for n in (1, 7, 33, 517):
        assert_array_equal(compiled_rows(kernel, X, Y[:n]), whole[:, :n])


@each(IN_PYTHON)
def test_a_kernel_that_needs_python_has_no_program(kernel):
    assert compile_kernel(kernel.resolved(rows(3)), 5) is NO_PROGRAM


@each(COMPILED + IN_PYTHON)
@each_type
def test_gradients_equal_differences_of_the_named_parameters(kernel, dtype):
    X, Y = rows(70, dtype=dtype), rows(6, 1, dtype)
    Y[0], expected = X[0], []
    for name, value in kernel.hyperparameters().items():
        for step in 1e-6 * np.eye(np.size(value)):
            moved = (value * np.exp(s).reshape(np.shape(value)) for s in (step, -step))
            up, down = (clone(kernel).set_params(**{name: v})(X, Y) for v in moved)
            expected.append((up - down) / 2e-6)
    assert_allclose(list(kernel.gradients(X, Y)), expected, rtol=1e-5, atol=1e-6)
    weights = np.random.default_rng(0).standard_normal((70, 6))
    pulled = kernel.resolved(X)._pull(X, Y, weights)
    assert_allclose(pulled, [np.sum(weights * G) for G in kernel.gradients(X, Y)], atol=1e-8)
    own = [G.diagonal() for G in kernel.gradients(X)]
    found = kernel.resolved(X)._diagonal_gradients(X)
    assert_allclose(found, np.reshape(own, (-1, len(X))), atol=1e-8)


def test_gradients_equal_scikit_learns():
    X = rows(30)
    expected = (2 * peer.Matern(SCALES, nu=2.5))(X, eval_gradient=True)[1]
    assert_allclose(
        np.dstack(list((2 * Matern(SCALES, nu=2.5)).gradients(X))), expected, atol=1e-12
    )


@each(STATIONARY)
@pytest.mark.parametrize("offset", [1.7e9, -(2.0**40)])
def test_an_offset_changes_nothing(kernel, offset):
    X, Y = ((rows(n, n) * 1024).round() / 1024 for n in (20, 30))
    expected = kernel(X, Y)
    assert_allclose(kernel(X + offset, Y + offset), expected, atol=1e-12)
    assert_allclose(compiled_rows(kernel, X + offset, Y + offset), expected, atol=1e-12)


@pytest.mark.parametrize(
    "kernel", [Gaussian(1), Matern(1), Matern(1, nu=0.5), RationalQuadratic(1)]
)
def test_neighbours_stay_right_in_data_that_spans_a_billion_length_scales(kernel):
    near = np.arange(0, 3, 0.125)[:, None]
    X = np.vstack([near - 1.7e9, near, near + 1.7e9])
    K = kernel(X, X)
    for part in map(slice, *zip(*pairwise(range(0, len(X) + 1, len(near))), strict=True)):
        assert_allclose(K[part, part], kernel(near), atol=1e-12)


def test_the_laplacian_resolves_close_pairs():
    X = rows(50)
    assert_allclose(1 - Matern(1, nu=0.5)(X, X + 1e-9).diagonal(), 5**0.5 * 1e-9, rtol=1e-5)


@pytest.mark.parametrize("kind", [Gaussian, Matern, RationalQuadratic, BSpline, Sinc])
@pytest.mark.parametrize("unit", [1e-9, 1e9, 1e-90, 1e90])
def test_an_automatic_width_follows_the_units(kind, unit):
    X = rows(40)
    assert_allclose(kind("auto")(unit * X), kind("auto")(X), atol=1e-12)


def test_automatic_widths_are_as_documented_and_take_weights_as_repeats():
    X, counts = rows(42) * SCALES + [0, 1e9, 0, 0, 0], np.arange(42) % 4
    assert Gaussian().resolved(X).length_scale == pytest.approx((X.var(axis=0).sum() / 2) ** 0.5)
    assert Matern().resolved(X).length_scale == np.median(pdist(X))
    for kernel in (Gaussian(), Matern()):
        repeated = kernel.resolved(X.repeat(counts, axis=0)).length_scale
        assert kernel.resolved(X, counts).length_scale == pytest.approx(repeated)
        assert kernel.resolved(np.full((7, 2), 0.1)).length_scale == 1
        assert kernel.length_scale == "auto"
    assert_allclose(Gaussian()(X[:3], X), Gaussian()(X)[:3])


def test_complex_rows_are_their_real_and_imaginary_parts():
    X, Y = rows(9, dtype=complex), rows(8, 1)
    parts = np.hstack([X.real, X.imag]), np.hstack([Y, 0 * Y])
    for kernel, real in [(Gaussian(SCALES), Gaussian(np.tile(SCALES, 2))), (Linear(), Linear())]:
        assert_allclose(kernel(X, Y), real(*parts))
        assert_allclose(kernel(Y, X), real(*parts).T)


def test_an_expansion_equals_the_matrix_product():
    X, Y, kernel = rows(700), rows(300, 1), Gaussian(2.0)
    for coef in (rows(300)[:, 0], rows(300, dtype=complex)):
        assert_allclose(expansion(kernel, X, Y, coef), kernel(X, Y) @ coef, atol=1e-11)


def test_a_vanishing_norm_normalises_to_zero():
    assert Linear().normalized()([[0.0], [2.0]]).tolist() == [[0, 0], [0, 1]]


def test_parts_are_copies_with_names_for_a_grid_search():
    part = Gaussian(1)
    kernel = sum([part, np.float64(2) * part]) * (Linear() + 1) ** 2
    kernel.set_params(first__first__length_scale=3)
    assert repr(kernel) == (
        "(Gaussian(length_scale=3) + 2.0 * Gaussian(length_scale=1)) * (Linear() + 1) ** 2"
    )
    assert part.length_scale == 1
    assert kernel.hyperparameters().items() <= kernel.get_params().items()


@each(COMPILED)
def test_a_saved_kernel_gives_the_same_values(kernel):
    siglearn.save(kernel, "k.npz")
    assert_array_equal(siglearn.load("k.npz")(rows(9)), kernel(rows(9)))


def test_a_users_kernel_or_function_says_that_it_cannot_be_saved():
    with pytest.raises(ModelFileError, match="first is a Cauchy, but a model file holds only"):
        siglearn.save(Cauchy() + Linear(), "k.npz")
    with pytest.raises(ModelFileError, match="function is a function"):
        siglearn.save(Linear().warped(np.sin), "k.npz")


def test_a_subclass_that_changes_the_formula_is_obeyed():
    class Doubled(Gaussian):
        def __call__(self, X, Y=None):
            return 2 * super().__call__(X, Y)

    assert_allclose((Doubled(1) + 1)(rows(4)), 2 * Gaussian(1)(rows(4)) + 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: Gaussian(0)(X), r"length_scale must be a number in \(0, inf\), but is 0"),
        (lambda X: Gaussian([1, 2])(X), "each of the 5 features, but has 2"),
        (lambda X: Gaussian([1, 1, -1, 1, 1])(X), r"length_scale\[2\] is -1"),
        (lambda X: Matern(nu=1)(X), "0.5, 1.5 or 2.5"),
        (lambda X: BSpline(order=2)(X), "must be odd"),
        (lambda X: Polynomial(offset=-1)(X), "offset"),
        (lambda X: Linear(-METRIC)(X), "positive semidefinite"),
        (lambda X: Linear(np.eye(2))(X), r"shape \(5, 5\)"),
        (lambda X: -1 * Linear(), "factor"),
        (lambda X: Linear() + -1, "added"),
        (lambda X: Linear() ** 0.5, "exponent"),
        (lambda X: Linear().warped(columns=[5])(X), "among the 5"),
        (lambda X: Linear().warped(columns=[4, -1])(X), "distinct"),
        (lambda X: Linear().warped(lambda X: X[:1])(X), "keep the 4 rows"),
        (lambda X: Linear().warped(amplitude=np.sin)(X), r"amplitude must give .* \(4,\)"),
        (lambda X: Linear().exp()(1e3 * X), "overflows"),
        (lambda X: Linear().exp().normalized()(1e3 * X), "overflows"),
        (lambda X: Gaussian()(X[0]), "reshape"),
        (lambda X: Gaussian()(X, X[:, :2]), "does not go with Y"),
        (lambda X: Gaussian()(X, X * np.nan), r"Y\[0, 0\] is NaN"),
        (lambda X: Gaussian()(np.zeros((20_000, 1))), "3.0 GiB.*KernelFeatures"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call(rows(4))


@each(COMPILED + IN_PYTHON)
def test_nothing_that_is_given_is_changed(kernel):
    X, before = rows(5), copy.deepcopy(kernel)
    X.flags.writeable = False
    kernel(X), kernel.diag(X), list(kernel.gradients(X))
    assert repr(kernel) == repr(before)


def test_a_range_of_columns_can_be_saved():
    siglearn.save(Linear().warped(columns=range(2)), "k.npz")
    assert_array_equal(siglearn.load("k.npz")([[1, 2, 3]]), [[5]])
