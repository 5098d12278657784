"""Subspace trackers against their recursions, and as streams."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import siglearn
from siglearn import InputError
from siglearn.latent import SubspaceTracker
from tests.latent.data import degrees, draw, each_type, error, low_rank, with_gaps

each_method = pytest.mark.parametrize("method", ["opast", "past", "grouse", "petrels"])
with_missing = pytest.mark.parametrize("method", ["grouse", "petrels"])


def textbook(X, W, method, beta, step):
    """The recursions as they are published, with columns and explicit inverses."""
    (p, m), estimates = W.shape, []
    power = np.nanmean(abs(X[0]) ** 2)
    P, R = np.eye(m) / power, np.tile(power * np.eye(m, dtype=W.dtype), (p, 1, 1))
    for x in X:
        seen = ~np.isnan(x)
        y = W.conj().T @ x if method.endswith("past") else np.linalg.lstsq(W[seen], x[seen])[0]
        estimates.append(fit := W @ y)
        e = np.where(seen, x - fit, 0)
        if method == "grouse":
            a, b = np.linalg.norm(fit), np.linalg.norm(e)
            angle = step * np.arctan(b / a)
            W = W + np.outer((np.cos(angle) - 1) * fit / a + np.sin(angle) * e / b, y.conj() / a)
        elif method == "petrels":
            R = beta * R + seen[:, None, None] * np.outer(y, y.conj())
            W = W + e[:, None] * (y.conj() @ np.linalg.inv(R))
        else:
            h = P @ y
            g = h / (beta + np.vdot(y, h))
            P = (P - np.outer(g, h.conj())) / beta
            if method == "opast":
                gg = np.vdot(g, g).real
                tau = ((1 + np.vdot(e, e).real * gg) ** -0.5 - 1) / gg
                e = tau * W @ g + (1 + tau * gg) * e
            W = W + np.outer(e, g.conj())
    return np.array(estimates), W


@each_method
@each_type
def test_it_follows_the_published_recursion(method, dtype):
    X = low_rank(150, 12, 3, 0.1, dtype)[0]
    X = X if method.endswith("past") else with_gaps(X, 0.2)
    start = np.linalg.qr(draw(5, (12, 3), dtype))[0]
    tracker = SubspaceTracker(3, method=method, forgetting=0.97, step_size=0.5, init=start.T)
    expected, W = textbook(X, start, method, 0.97, 0.5)
    assert_allclose(tracker.process(X).estimate, expected, atol=1e-8)
    assert degrees(tracker.components_, W.T) < 1e-5


@each_method
def test_it_holds_a_subspace_and_finds_the_next_after_a_jump(method):
    tracker, limit = SubspaceTracker(3, method=method), 7 if method == "grouse" else 5
    for seed, n in ((0, 1000), (10, 300)):
        basis = np.linalg.qr(draw(seed, (20, 3), complex))[0].T
        sources, noise = draw(seed + 1, (n, 3), complex), draw(seed + 2, (n, 20), complex)
        tracker.process((sources @ basis + 0.1 * noise) / np.std(sources))
        assert degrees(tracker.components_, basis) < limit


@with_missing
@each_type
def test_half_the_entries_are_enough_to_fill_the_others(method, dtype):
    X, basis = low_rank(4000, 30, 3, dtype=dtype)
    tracker = SubspaceTracker(3, method=method, step_size=1)
    assert error(tracker.process(gappy := with_gaps(X, 0.5)).estimate[-200:], X[-200:]) < 1e-8
    assert error(tracker.inverse_transform(tracker.transform(gappy[:50])), X[:50]) < 1e-8
    assert degrees(tracker.components_, basis) < 1e-5


@each_method
@pytest.mark.parametrize("kind", ["noisy", "one tone", "levels"])
def test_a_long_stream_neither_winds_up_nor_loses_its_basis(method, kind):
    X = np.tile(low_rank(2000, 8, 3, 0.01, complex)[0], (50, 1))
    if kind == "one tone":
        X = np.outer(np.exp(0.3j * np.arange(len(X))), X[0])
    elif kind == "levels":
        X *= np.repeat([1, 1e-40, 0, 1e40, 1], len(X) // 5)[:, None]
    tracker = SubspaceTracker(3, method=method)
    assert error(tracker.process(X).estimate[-500:], X[-500:]) < 0.02
    B = tracker.components_
    assert abs(B @ B.conj().T - np.eye(3)).max() < {"past": 1, "petrels": 0.1}.get(method, 1e-13)


@each_method
@pytest.mark.parametrize("dtype", [np.float32, float, complex])
def test_any_cutting_with_saving_between_gives_the_same_bits(method, dtype):
    X = low_rank(400, 37, 3, 0.1, dtype)[0].astype(dtype)
    X[:5], X[77, 3], X[200, 2:] = 0, np.inf, np.nan
    whole, cut = (SubspaceTracker(3, method=method, nan_policy="omit") for _ in range(2))
    expected, parts = np.hstack(whole.process(X)), []
    for rows in np.split(X, [0, 1, 1, 8, 78, 109, 110]):
        parts.append(np.hstack(cut.process(rows)))
        siglearn.save(cut, "m.npz")
        cut = siglearn.load("m.npz")
    assert_array_equal(np.vstack(parts), expected)
    assert np.isfinite(expected).all()
    assert (cut.n_samples_seen_, cut.n_skipped_) == (400, 2)
    assert_array_equal(np.hstack(cut.reset().process(X)), expected)


@pytest.mark.parametrize(
    ("change", "chunk", "message"),
    [
        ({}, [[1, np.nan, 3]], r"X\[0, 1\] is NaN"),
        ({}, [[1, 2j, 3]], "began real"),
        ({}, np.ones((1, 4)), "4 features"),
        ({"method": "past"}, [[1, 2, 3]], "method changed"),
        ({"n_components": 1}, [[1, 2, 3]], "n_components changed"),
    ],
)
def test_a_bad_chunk_is_named_and_changes_nothing(change, chunk, message):
    tracker, untouched = (SubspaceTracker(2).fit(X := draw(0, (50, 3))) for _ in range(2))
    with pytest.raises(ValueError, match=message):
        tracker.set_params(**change).process(chunk)
    tracker.set_params(**untouched.get_params())
    assert_array_equal(tracker.process(X).scores, untouched.process(X).scores)


def test_a_start_of_too_low_a_rank_is_refused():
    with pytest.raises(InputError, match="independent rows"):
        SubspaceTracker(2, init=np.ones((2, 3))).process(np.eye(3))


@with_missing
def test_rows_with_hardly_enough_entries_do_not_blow_the_noise_up(method):
    X, basis = low_rank(20_000, 20, 3, 0.2)
    tracker, gappy = SubspaceTracker(3, method=method, forgetting=0.997), with_gaps(X, 0.8)
    assert error(tracker.process(gappy).estimate[-5000:], X[-5000:]) < 0.8
    assert error(tracker.inverse_transform(tracker.transform(gappy)), X) < 0.8
    assert degrees(tracker.components_, basis) < 6
