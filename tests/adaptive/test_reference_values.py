"""Four complex samples through two taps, against values worked out independently."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from siglearn.adaptive import APA, APSM, LMS, NLMS, RLS

U, D = [1, 2j, -1 + 1j, 2], [1j, 1, 2 - 1j, -1 + 1j]


def rls(form):
    return RLS(2, forgetting=0.9, regularization=0.1, form=form)


@pytest.mark.parametrize(
    ("f", "theta"),
    [
        (LMS(2, step_size=0.1), [-0.5 - 0.044j, 0.048 + 0.4j]),
        (LMS(2, step_size=0.1, leakage=0.5), [-0.485 - 0.056788j, 0.0499 + 0.38j]),
        (LMS(2, step_size=0.1, method="sign_error"), [-0.4 - 0.1j, 0.1 + 0.2j]),
        (LMS(2, step_size=0.01, method="fourth"), [-0.191330 + 0.018715j, -0.052992 + 0.200170j]),
        (NLMS(2, regularization=0.01), [-0.415973 - 0.132188j, 0.099472 + 0.332779j]),
        (
            APA(2, order=2, step_size=0.5, regularization=0.01),
            [-0.343115 + 0.008202j, 0.062035 + 0.482738j],
        ),
        (
            APA(2, order=2, epsilon=0.5, regularization=0.01),
            [-0.576684 - 0.048271j, 0.021610 + 0.582812j],
        ),
        (APSM(2, order=2, epsilon=0.5), [-0.435561 + 0.014263j, 0.080317 + 0.399599j]),
        (rls("qr"), [-0.407624 - 0.033549j, 0.150737 + 0.465510j]),
        (rls("covariance"), [-0.407624 - 0.033549j, 0.150737 + 0.465510j]),
        (rls("fast"), [-0.407706 - 0.033535j, 0.150562 + 0.464969j]),
    ],
    ids=repr,
)
def test_final_weights(f, theta):
    assert_allclose(f.fit(U, D).coef_, np.conj(theta), atol=8e-7)  # textbooks write y = θᴴx


@pytest.mark.parametrize(
    ("forms", "errors"),
    [
        (("qr", "covariance"), [1j, 2.834862, 2.585715 - 4.431733j, -2.754310 + 1.745987j]),
        (("lattice", "fast"), [1j, 2.834862, 2.560418 - 4.331024j, -2.744150 + 1.745486j]),
    ],
)
def test_least_squares_errors(forms, errors):
    for form in forms:
        assert_allclose(rls(form).process(U, D)[1], errors, atol=8e-7)
