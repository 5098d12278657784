"""Reading, resampling and writing audio in blocks."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from siglearn import InputError
from siglearn.datasets import make_call
from siglearn.io._audio import open_audio, write_audio
from siglearn.io._blocks import Window, resample
from tests.signals import normal


@settings(derandomize=True, deadline=None)
@given(
    cuts=st.lists(st.integers(0, 50)),
    slices=st.lists(st.tuples(st.integers(-30, 80), st.integers(0, 60))),
)
def test_a_window_slices_blocks_as_if_they_were_one_padded_array(cuts, slices):
    signal = np.arange(1.0, 101).reshape(50, 2)
    window, padded = (
        Window(iter(np.split(signal, sorted(cuts))), 2),
        np.pad(signal, ((30, 100), (0, 0))),
    )
    for start, n in sorted(slices):
        assert_array_equal(window.slice(start, start + n), padded[30 + start :][:n])


@pytest.mark.parametrize(("rate", "new_rate"), [(44_100, 16_000), (8000, 48_000), (16_001, 16_000)])
def test_resampling_a_tone_gives_that_tone_with_no_delay_or_seam(rate, new_rate):
    def tone(r):
        return np.sin(2 * np.pi * 1234 * np.arange(5 * r) / r)[:, None]

    result = np.vstack(list(resample(iter(np.array_split(tone(rate), 7)), 1, rate, new_rate)))
    assert result.shape == tone(new_rate).shape
    assert_allclose(result[300:-300], tone(new_rate)[300:-300], atol=1e-4)


@pytest.mark.parametrize(
    ("sample_format", "step"),
    [("PCM_U8", 2**-7), ("PCM_16", 2**-15), ("PCM_24", 2**-23), ("PCM_32", 2**-31), ("ULAW", 0.04)],
)
def test_writing_rounds_to_nearest_and_saturates(sample_format, step):
    inside = np.linspace(-0.9, 0.9, 1001)
    with write_audio(Path("a.wav"), 8000, 1, "WAV", sample_format) as write:
        assert (write(inside), write(np.array([1.0, 1.7, -1.7, 1e30]))) == (0, 4)
    back = soundfile.read("a.wav")[0]
    assert_allclose(back[:-4], inside, atol=0.5001 * step, rtol=0)
    assert_allclose(back[-4:], [1, 1, -1, 1], atol=step, rtol=0)


@pytest.mark.parametrize(
    "container", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "FLAC", "OGG", "MP3"]
)
def test_a_whole_file_is_read_and_a_truncated_one_refused(container):
    path = Path("audio")
    soundfile.write(
        path, 0.1 * normal(np.random.default_rng(0), (80_000, 2)), 16_000, format=container
    )
    assert sum(map(len, open_audio(path).blocks())) == 80_000
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="truncated"):
        list(open_audio(path).blocks())


def speech_as(path):
    soundfile.write(path, make_call(5.0, sample_rate=44_100, random_state=0).far, 44_100)
    return bytearray(Path(path).read_bytes())


def test_an_mp3_has_no_seams_between_blocks():
    speech_as("a.mp3")
    assert_allclose(
        np.vstack(list(open_audio("a.mp3").blocks()))[:, 0], soundfile.read("a.mp3")[0], atol=1e-6
    )


def test_an_mp3_that_hides_its_length_is_refused_and_not_cut_short():
    raw = speech_as("a.mp3")
    Path("a.mp3").write_bytes(raw[raw.index(b"\xff\xfb", raw.index(b"Xing")) :])
    with pytest.raises(InputError, match=r"only in part|truncated"):
        list(open_audio("a.mp3").blocks())


def test_a_flac_that_was_written_to_a_pipe_is_counted():
    raw = speech_as("a.flac")
    raw[22:26] = bytes(4)  # the low 32 bits of its length
    Path("a.flac").write_bytes(raw)
    assert open_audio("a.flac").n_frames == sum(map(len, open_audio("a.flac").blocks())) == 220_500


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000])
def test_a_wav_that_was_written_to_a_pipe_is_not_taken_for_truncated(size):
    soundfile.write("a.wav", np.zeros(1000), 8000)
    raw = bytearray(Path("a.wav").read_bytes())
    raw[4:8] = raw[40:44] = size.to_bytes(4, "little")
    Path("a.wav").write_bytes(raw)
    assert open_audio("a.wav").n_frames == 1000
