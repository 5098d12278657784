"""Background subtraction on simulated scenes, and the contracts of a stream of frames."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import f1_score

import siglearn
from siglearn.mixture import BackgroundSubtractor


def scene(n=400, size=64):
    """A ramp that brightens, which a square crosses from half way on; and where that is."""
    truth = np.zeros((n, size, size), bool)
    for f in range(n // 2, n):
        left = 2 * f % (size - 8)
        truth[f, size // 2 - 4 : size // 2 + 4, left : left + 8] = True
    ramp = np.linspace(60, 120, size) + 0.02 * np.arange(n)[:, None, None]
    return np.where(truth, 220, ramp) + np.random.default_rng(0).normal(0, 3, truth.shape), truth


def by_the_book(values, K=3):
    """One pixel's verdicts, from a sorted list of [weight, mean, variance]."""
    parts, verdicts = [], []
    for f, x in enumerate(values, 1):
        a = max(0.01, 1 / f)
        parts.sort(key=lambda part: -part[0] / part[2] ** 0.5)
        hits = [k for k, (_, m, v) in enumerate(parts) if np.sum((x - m) ** 2) < 16 * v]
        verdicts.append(f > 1 and not (hits and sum(p[0] for p in parts[: hits[0]]) < 0.7))
        parts = [[(1 - a) * w, m, v] for w, m, v in parts]
        if hits:
            w, m, v = parts[hits[0]]
            rho, square = a / (w + a), np.mean((x - m) ** 2)
            parts[hits[0]] = [w + a, m + rho * (x - m), max(v + rho * (square - v), 4)]
        else:
            parts = [*parts[: K - 1], [a, x, 225]]
        parts = [[w / sum(p[0] for p in parts), m, v] for w, m, v in parts]
    return verdicts, sorted(part[0] for part in parts)


@pytest.mark.parametrize("channels", [1, 3])
def test_each_pixel_follows_the_plain_algorithm(channels):
    rng = np.random.default_rng(0)
    levels = rng.choice([0, 80, 160, 250], (500, 1, 6, 1), p=[0.55, 0.3, 0.1, 0.05])
    levels[:100], levels[50] = 0, 80  # while frames count equally, new components would tie
    frames = levels + rng.normal(0, 2, (500, 1, 6, channels))
    model = BackgroundSubtractor(value_range=255)
    masks = model.process(frames)
    for j in range(6):
        verdicts, weights = by_the_book(frames[:, 0, j])
        assert_array_equal(masks[:, 0, j], verdicts)
        assert_allclose(np.sort(model.weights_[0, j]), weights)


@pytest.mark.parametrize("value_range", [255, "auto"])
def test_a_moving_square_is_found_on_a_brightening_ramp(value_range):
    frames, truth = scene()
    model = BackgroundSubtractor(value_range=value_range)
    assert f1_score(truth[200:].ravel(), model.process(frames)[200:].ravel()) > 0.98
    assert_allclose(model.background_.mean(axis=0), np.linspace(60, 120, 64) + 6, atol=1)


def test_a_thing_that_stops_fades_in_36_frames_unless_the_model_is_frozen():
    frames = np.random.default_rng(0).normal(100, 1, (300, 4, 5))
    frames[200:, 1, 1] += 100
    model = BackgroundSubtractor(value_range=255).fit(frames[:200])
    assert model.predict(frames[200:])[:, 1, 1].all()
    assert_array_equal(np.flatnonzero(model.process(frames[200:])[:, 1, 1]), np.arange(36))


def test_a_flat_scene_needs_no_range_whether_it_has_noise_or_none():
    for noise in (0, 1):
        frames = np.random.default_rng(0).normal(7, noise, (60, 30, 30))
        frames[-1, 3, 3] += 20
        masks = BackgroundSubtractor().process(frames)
        assert masks[-1, 3, 3]
        assert masks[30:].mean() < 0.003


def test_the_noise_of_many_channels_does_not_add_up_to_foreground():
    frames = np.random.default_rng(0).normal(100, 5, (200, 6, 6, 30))
    assert not BackgroundSubtractor(value_range=255).process(frames)[20:].any()


@pytest.mark.parametrize(("scale", "offset"), [(1 / 255, 0), (1e-60, 0), (1, 1e8)])
def test_units_do_not_matter(scale, offset):
    frames = scene(60, 24)[0]
    moved = BackgroundSubtractor().process(scale * frames + offset)
    assert_array_equal(moved, BackgroundSubtractor().process(frames))


def test_bytes_equal_the_same_numbers_in_double_precision_whatever_the_threads():
    frames = scene(12, 300)[0].astype(np.uint8)
    one, two = BackgroundSubtractor(), BackgroundSubtractor(n_jobs=2)
    assert_array_equal(one.process(frames.astype(float)), two.process(frames))
    assert_array_equal(one.means_, two.means_)


def test_any_cutting_with_gaps_and_saving_equals_one_call():
    frames = scene(60, 24)[0]
    frames[np.random.default_rng(0).random(frames.shape) < 0.05] = frames[[0, 20]] = np.nan
    whole, cut, masks = BackgroundSubtractor(), BackgroundSubtractor(), []
    for chunk in np.split(frames, [0, 1, 1, 2, 21, 40]):
        masks.append(cut.process(chunk))
        siglearn.save(cut, "m.npz")
        cut = pickle.loads(pickle.dumps(siglearn.load("m.npz")))
    assert_array_equal(np.concatenate(masks), whole.process(frames))
    assert_array_equal(cut.variances_, whole.variances_)
    assert not np.concatenate(masks)[np.isnan(frames)].any()
    assert_array_equal(cut.reset().process(frames), np.concatenate(masks))


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.zeros((24, 24)), {}, r"frame\[None\]"),
        (np.zeros((24, 24, 3)), {}, r"frame\[None\]"),
        (np.zeros((1, 24, 25)), {}, "24 × 25 pixels"),
        (np.zeros((1, 24, 24), complex), {}, "Complex"),
        (np.full((2, 24, 24), [[[0]], [[np.inf]]], "f4"), {}, r"X\[1, 0, 0\] is inf"),
        (np.zeros((1, 24, 24)), {"n_components": 4}, "n_components changed.*reset"),
    ],
)
def test_a_bad_chunk_is_named_and_changes_nothing(X, options, message):
    model = BackgroundSubtractor().fit(scene(9, 24)[0])
    before = copy.deepcopy(model)
    with pytest.raises(siglearn.InputError, match=message):
        model.set_params(**options).process(X)
    np.testing.assert_equal(model._export_state(), before._export_state())


@pytest.mark.parametrize("threshold", [2, 4])
def test_the_threshold_counts_deviations_of_the_background(threshold):
    frames = np.resize([96, 104], (6, 6, 2000)).T  # a deviation of 4, and every frame matches
    model = BackgroundSubtractor(1, forgetting=0.999, threshold=threshold, value_range=255)
    model.fit(frames)
    near, far = (np.full((1, 6, 6), 100 + share * 4 * threshold) for share in (0.8, 1.2))
    assert not model.predict(near).any()
    assert model.predict(far).all()


@pytest.mark.parametrize(("share", "is_foreground"), [(0.6, True), (0.9, False)])
def test_a_level_seen_a_fifth_of_the_time_is_background_only_for_a_larger_share(
    share, is_foreground
):
    levels = np.where(np.arange(1000) % 5 == 2, 200, 50)[:, None, None]
    frames = levels + np.random.default_rng(0).normal(0, 1, (1000, 6, 6))
    model = BackgroundSubtractor(background_share=share, value_range=255).fit(frames)
    assert not model.predict(np.full((1, 6, 6), 50)).any()
    assert np.all(model.predict(np.full((1, 6, 6), 200)) == is_foreground)
