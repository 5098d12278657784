"""separate counts the sources, finds them, and says which cannot be trusted."""

import numpy as np
import pandas as pd
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import fftconvolve, find_peaks, lfilter

from siglearn import tasks
from tests.tasks.mixtures import MIXING, correlations, separated, sources, worst_match

METHODS = ["fastica", "infomax", "jade"]


def sensed(S, p, noise, seed=0):
    rng = np.random.default_rng(seed)
    return S @ rng.standard_normal((S.shape[1], p)) + noise * rng.standard_normal((len(S), p))


def beats(source):
    return find_peaks(abs(source), height=0.45 * abs(source).max(), distance=60)[0]


@pytest.fixture
def speech(data):
    voices = [soundfile.read(path)[0] for path in sorted(data.glob("audio/speech_*.wav"))]
    S = np.column_stack([voice[: min(map(len, voices))] for voice in voices])
    return S / S.std(axis=0)


@pytest.mark.parametrize("method", METHODS)
def test_the_sources_are_found_and_the_weights_give_the_recording_back(method):
    X = (S := sources()) @ MIXING.T + [5, -40, 0]
    result, found = separated(X, method=method)
    assert worst_match(S, found) > 0.995
    assert_allclose(found.std(axis=0), 1)
    assert_allclose(found @ np.transpose(result.mixing) + result.mean, X, atol=1e-9)
    assert_allclose((X - result.mean) @ np.transpose(result.unmixing), found, atol=1e-9)
    assert (result.notes, result.converged, result.dependent) == ([], True, [])
    assert_array_equal(separated(X, method=method)[1], found)


@pytest.mark.parametrize("method", METHODS)
def test_the_foetal_heartbeat_is_apart_from_the_mothers(data, method):
    result = tasks.separate(data / "signals/foetal_ecg.csv", "s.csv", method=method)
    found = pd.read_csv("s.csv").to_numpy()
    mother, foetus = beats(found[:, 0]), beats(found[:, 3])
    assert (result.n_sources, len(mother), len(foetus)) == (8, 14, 22)
    assert np.ptp(np.diff(foetus)) < 12
    assert [3, 5] in result.dependent  # two views of the foetus's heart


def test_removing_the_mother_leaves_the_foetus_in_an_abdominal_lead(data):
    tasks.separate(data / "signals/foetal_ecg.csv", "clean.csv", remove=[0, 1, 2, 4])
    before = pd.read_csv(data / "signals/foetal_ecg.csv")["abdomen1"]
    assert (len(beats(before)) < 17, len(beats(pd.read_csv("clean.csv")["abdomen1"]))) == (True, 22)


def test_three_voices_are_found_in_six_noisy_channels(speech):
    result, found = separated(sensed(speech, 6, 0.02))
    assert (result.n_sources, result.notes) == (3, [])
    assert worst_match(speech, found) > 0.995


def test_units_and_offsets_change_nothing():
    X = sensed(sources(), 6, 0.05)
    other = separated(X * [1e-13, 1, 1e6, 3, 1e-3, 1] + [0, 1e5, 0, -7, 0, 0])[1]
    assert_allclose(other, separated(X)[1], atol=1e-5)


@pytest.mark.parametrize(
    "store",
    [
        lambda X: X,
        lambda X: np.rint(3000 * X).astype(np.int16),
        lambda X: np.rint(12 * X).astype(np.int8),
        lambda X: X.round(3),
        lambda X: np.char.mod("%.4g", X).astype(float),
        lambda X: (X + 1000).astype(np.float32),
        lambda X: (X + 1000).astype(np.float32).astype(str).astype(float),
        lambda X: (0.0976 * np.rint(100 * X)).round(4),
    ],
    ids=["exact", "16-bit", "8-bit", "decimals", "digits", "single", "printed single", "converter"],
)
def test_redundant_silent_and_constant_channels_are_no_sources(store):
    X = (S := sources()) @ MIXING.T
    result, found = separated(store(np.c_[X, X @ [0.4, -0.3, 0.2], np.full((len(X), 2), [0, 3])]))
    assert result.n_sources_reason == (
        "6 channels, less 2 silent or constant and 1 that the others give to within rounding"
    )
    assert worst_match(S, found) > 0.995


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("p", "noise"), [(4, 0.03), (5, 0.1), (8, 0.3), (8, np.geomspace(0.01, 0.5, 8)), (24, 0.1)]
)
def test_a_floor_of_sensor_noise_is_left_out(p, noise, seed):
    result, found = separated(sensed(S := sources(seed=seed), p, noise, seed))
    assert result.n_sources == 3
    assert f"{p - 3} for the sensors' white noise" in result.n_sources_reason
    assert worst_match(S, found) > 0.9


def test_an_average_reference_and_a_noise_floor_are_told_apart():
    X = sensed(sources(), 10, 0.05)
    result, _ = separated((X - X.mean(axis=1, keepdims=True)).round(4))
    assert "1 that the others give to within rounding and 6 for" in result.n_sources_reason


@pytest.mark.parametrize("kind", ["pulse", "rumble", "tone"])
def test_a_source_below_the_noise_of_each_sensor_is_kept(kind):
    S = sources(("spiky", "flat", kind))
    result, found = separated(sensed(S * [1, 1, 0.02], 8, 0.05))
    assert result.n_sources == 3
    assert worst_match(S, found) > 0.5


def test_a_source_100_db_down_is_kept_if_nothing_hides_it():
    S = sources()
    assert worst_match(S, separated(S * [1, 1, 1e-5] @ MIXING.T)[1]) > 0.995


@pytest.mark.parametrize(("p", "noise"), [(3, 0), (8, 0.05)])
def test_one_gaussian_source_is_found_and_marked(p, noise):
    S = sources(("spiky", "tone", "noise"))
    result, found = separated(sensed(S, p, noise) if noise else S @ MIXING.T)
    assert [source["gaussian"] for source in result.sources] == [False, False, True]
    assert (worst_match(S, found) > 0.99, result.notes) == (True, [])


@pytest.mark.parametrize("kind", ["noise", "rumble"])
def test_several_gaussian_sources_are_called_unidentifiable(kind):
    result, _ = separated(sources(("spiky", kind, kind)) @ MIXING.T)
    assert result.notes == [
        "Sources 1, 2 look like Gaussian noise, so they are not identifiable: each may be any "
        "mixture of them."
    ]


def test_coloured_sensor_noise_is_kept_and_marked():
    noise = lfilter([1], [1, -0.8], np.random.default_rng(1).standard_normal((5000, 6)), axis=0)
    result, _ = separated(sensed(sources(), 6, 0) + 0.02 * noise)
    assert [source["gaussian"] for source in result.sources] == [False] * 3 + [True] * 3


def test_a_given_number_overrides_the_count():
    X = sensed(S := sources(), 8, np.geomspace(0.01, 0.3, 8))
    assert separated(X, sources=2)[1].shape == (5000, 2)
    result, found = separated(X, sources=5)
    assert result.n_sources_reason == "as given; the data suggest 3"
    assert (found.shape[1], worst_match(S, found) > 0.99) == (5, True)


def test_removal_keeps_offsets_and_the_noise_outside_the_sources():
    rng, S = np.random.default_rng(0), sources()
    A, noise = rng.standard_normal((8, 3)), 0.1 * rng.standard_normal((5000, 8))
    X = S @ A.T + noise + np.arange(8)
    hum = int(correlations(S, separated(X)[1])[2].argmax())
    cleaned = separated(X, remove=[hum])[1]
    assert (cleaned - (X - np.outer(S[:, 2], A[:, 2]))).std() < 0.07  # the noise is 0.1
    assert np.linalg.matrix_rank(cleaned - X, tol=1e-8) == 1
    assert_allclose(cleaned.mean(axis=0), X.mean(axis=0), atol=1e-12)


def test_delays_and_echoes_are_noticed_and_sensor_noise_is_no_alarm(speech):
    rng, a, b = np.random.default_rng(1), speech[:, 1], speech[:, 2]
    rooms = 0.05 * rng.standard_normal((2, 2, 3000)) * np.exp(-np.arange(3000) / 500)
    rooms[:, :, 0] += MIXING[:2, :2]
    delayed = np.c_[a + 0.7 * np.roll(b, 40), b + 0.6 * np.roll(a, 40)]
    for X in delayed, np.transpose([fftconvolve(a, g) + fftconvolve(b, h) for g, h in rooms]):
        assert "not independent: 0, 1." in separated(X)[0].notes[0]
    for seed in range(4):
        assert separated(sensed(speech, 3, 0.2, seed))[0].dependent == []


@pytest.mark.parametrize("level", [0.01, 0.9])
@pytest.mark.parametrize("form", ["ULAW", "ALAW"])
def test_a_redundant_channel_of_companded_audio_is_no_source(speech, form, level):
    X = speech @ MIXING.T
    soundfile.write("x.wav", level * np.c_[X, X.mean(axis=1)] / abs(X).max(), 8000, form)
    assert tasks.separate("x.wav", "s.wav").n_sources == 3
    assert worst_match(speech, soundfile.read("s.wav")[0]) > (0.99 if level > 0.5 else 0.9)
