"""Every operator, with every option, is a well-behaved SciPy operator with an exact adjoint."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import LinearOperator

from siglearn.operators import (
    Frame,
    GaborFrame,
    convolution_operator,
    sensing_operator,
    transform_operator,
)
from tests.signals import normal

SHAPES = [(1,), (12,), (7, 10), (1, 6), (4, 3, 5)]
TRANSFORMS = [
    *((kind, {}) for kind in ("dft", "dct", "wavelet", "overcomplete_dct", "difference")),
    ("wavelet", {"wavelet": "haar"}),
    ("wavelet", {"wavelet": "coif2", "n_levels": 1}),
    ("overcomplete_dct", {"n_atoms": 13}),
    ("difference", {"boundary": "wrap"}),
]
BOUNDARIES = ["wrap", "reflect", "mirror", "nearest", "zero", "valid", "full"]
COUNTED = [
    "gaussian",
    "sign",
    "ternary",
    "sphere",
    "orthonormal",
    "dft",
    "dct",
    "mask",
    "toeplitz",
    "kronecker",
]


def operators():
    rng = np.random.default_rng(0)
    for kind, options in TRANSFORMS:
        for shape in SHAPES:
            yield f"{kind}{options}{shape}", transform_operator(kind, shape, **options)
    for boundary in BOUNDARIES:
        for size, shape in [((4,), (9,)), ((3, 2), (5, 6)), ((2, 3), (4, 5, 3)), ((11,), (3,))]:
            for dtype in (float, complex)[: 2 * (boundary != "valid" or size < shape)]:
                operator = convolution_operator(normal(rng, size, dtype), shape, boundary=boundary)
                yield f"{boundary}{size}{dtype.__name__}", operator
    for kind in COUNTED:
        for shape, m in [(17, 5), ((4, 6), 3), (1, 1)]:
            yield f"sensing {kind}{shape}", sensing_operator(kind, shape, m, random_state=0)
    yield "radial", sensing_operator("radial", (8, 11), n_lines=3)
    yield "demodulator", sensing_operator("demodulator", 17, 5, random_state=0)
    for n in (20, 25):
        options = {"n_channels": 3, "n_slices": 5, "random_state": 0}
        yield f"converter{n}", (converter := sensing_operator("wideband_converter", n, **options))
        yield f"slices{n}", converter.slices
    for dtype in (float, complex):
        yield f"frame {dtype.__name__}", Frame(normal(rng, (7, 4), dtype))
        yield f"window {dtype.__name__}", GaborFrame(24, 4, 4, window=normal(rng, 9, dtype))
    for steps in [(1, 1), (3, 4), (4, 4), (6, 8), (24, 24)]:
        yield f"gabor{steps}", GaborFrame(24, *steps)


OPERATORS = dict(operators())


@pytest.fixture(params=OPERATORS)
def A(request):
    return OPERATORS[request.param]


def test_the_adjoint_is_the_conjugate_transpose(A):
    assert isinstance(A, LinearOperator)
    matrix, adjoint = A @ np.eye(A.shape[1]), A.H @ np.eye(A.shape[0])
    assert matrix.dtype == adjoint.dtype == A.dtype
    assert matrix.shape == (np.prod(A.output_shape), np.prod(A.input_shape))
    assert_allclose(adjoint, matrix.conj().T, atol=1e-13)


def test_any_vectors_give_the_matrix_product_and_stay_as_they_were(A):
    rng, A = np.random.default_rng(1), pickle.loads(pickle.dumps(A))
    for B in (A, A.H, A.T):
        matrix = B @ np.eye(B.shape[1])
        for dtype in (complex, float, np.complex64, np.int16):
            X = (9 * normal(rng, (B.shape[1], 3), np.result_type(dtype, float))).astype(dtype)
            for x in (X, X[:, 0], X[:, :1], X[:, :0], X[:, 1].copy()):
                before, product = x.copy(), B @ x
                assert_allclose(product, matrix @ x, atol=1e-11)
                assert product.dtype == np.result_type(A.dtype, dtype)
                assert not np.shares_memory(product, x)
                assert_array_equal(x, before)
