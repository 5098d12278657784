"""A simulated hands-free call."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import fftconvolve, lfilter

from siglearn.core.parameters import check_integer, check_number, check_random_state
from siglearn.core.typing import Array, Seed

# The first three resonances of five vowels, in hertz.
_VOWELS = (
    (730, 1090, 2440),
    (530, 1840, 2480),
    (270, 2290, 3010),
    (570, 840, 2410),
    (300, 870, 2240),
)


@dataclass(frozen=True, kw_only=True)
class Call:
    """The signals of `make_call`. ``microphone`` is ``echo + near``.

    Attributes
    ----------
    far : ndarray
        What the loudspeaker plays.
    microphone, echo, near : ndarray
        What the microphone picks up; its part from the loudspeaker; and the rest, which is the
        near-end voice and a little noise.
    echo_path : ndarray
        The impulse response from ``far`` to ``echo``, delay included.
    sample_rate : int
    """

    far: Array
    microphone: Array
    echo: Array
    near: Array
    echo_path: Array
    sample_rate: int


def make_call(
    seconds: float = 10.0,
    *,
    sample_rate: int = 16_000,
    delay_seconds: float = 0.05,
    double_talk: bool = True,
    random_state: Seed = None,
) -> Call:
    """Simulate a call in a small room, with two synthetic voices.

    The voices are pulse trains and hiss through vowel resonances: they have the colour, pitch and
    pauses that make speech hard for a filter, and no words. The room is a direct sound and then
    decaying noise, with a reverberation time of 0.2 s.

    Parameters
    ----------
    seconds : float
        At most ten minutes.
    sample_rate : int
        In hertz, from 8,000 to 192,000.
    delay_seconds : float
        From the loudspeaker's signal to its direct sound.
    double_talk : bool
        Whether the near end talks over the echo, from 45% to 75% of the call.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    Call

    Examples
    --------
    >>> from siglearn.datasets import make_call
    >>> call = make_call(2.0, random_state=0)
    >>> call.microphone.shape, int(call.echo_path.argmax())
    ((32000,), 800)
    """
    rate = check_integer("sample_rate", sample_rate)
    check_number("sample_rate", rate, "[8000, 192000]")
    n = round(check_number("seconds", seconds, "[0.1, 600]") * rate)
    delay = round(check_number("delay_seconds", delay_seconds, "[0, 10]") * rate)
    rng = check_random_state(random_state)
    time = np.arange(1, round(0.2 * rate)) / rate
    reflections = rng.standard_normal(len(time)) * 10 ** (-3 * time / 0.2) * (time > 0.002)
    path = np.concatenate([np.zeros(delay), [0.5], 0.3 * reflections / np.linalg.norm(reflections)])
    far = 0.08 * _voice(n, rate, 115.0, rng)
    echo = fftconvolve(far, path)[:n]
    near = 1e-4 * rng.standard_normal(n)
    if double_talk:
        start, stop = round(0.45 * n), round(0.75 * n)
        near[start:stop] += 0.04 * _voice(stop - start, rate, 205.0, rng)
    return Call(
        far=far, microphone=echo + near, echo=echo, near=near, echo_path=path, sample_rate=rate
    )


def _voice(n: int, rate: int, pitch: float, rng: np.random.Generator) -> Array:
    """Syllables of about unit power, with pauses between some of them."""
    voice, at = np.zeros(n), 0
    while at < n:
        length = round(rng.uniform(0.12, 0.3) * rate)
        sound = rng.standard_normal(length)
        if rng.random() < 0.8:
            first, last = pitch * rng.uniform(0.85, 1.2, 2)
            cycles = np.cumsum(np.linspace(first, last, length)) / rate
            sound = 0.02 * sound + np.diff(np.floor(cycles), prepend=0)
            radius = np.exp(-np.pi * 120 / rate)
            resonances = 2 * np.pi / rate * np.array(_VOWELS[rng.integers(len(_VOWELS))])
            formants = [
                lfilter([gain * np.sin(angle)], [1, -2 * radius * np.cos(angle), radius**2], sound)
                for gain, angle in zip((1.0, -0.5, 0.25), resonances, strict=True)
            ]
            sound = np.sum(formants, axis=0)
            sound *= rng.uniform(0.7, 1.4) / sound.std()
        else:
            sound *= 0.3
        voice[at : at + length] = (sound * np.sin(np.linspace(0, np.pi, length)) ** 0.7)[: n - at]
        at += length + (round(rng.uniform(0.1, 0.35) * rate) if rng.random() < 0.25 else 0)
    return voice
