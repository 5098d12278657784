"""Following a signal's level from its past alone, so that default floors have no units."""

from typing import Any, Literal, TypeAlias

from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_number
from siglearn.core.typing import Array

Regularization: TypeAlias = float | Literal["auto"]

_MEMORY = 16384.0  # in samples: longer than a pause in speech


def check_regularization(
    value: Any, auto: float, interval: str = "[0, inf)"
) -> tuple[float, float]:
    """Split ``regularization`` into (a, b), such that δ = a + b × the signal's level."""
    if isinstance(value, str):
        if value != "auto":
            raise InputError(f"regularization must be 'auto' or a number, but is {value!r}.")
        return 0.0, auto
    return check_number("regularization", value, interval), 0.0


@compiled(inline=True)
def follow_level(level: Array, power: float, n_samples: int = 1) -> float:
    """Update and return the mean of ``power``, which stands for ``n_samples`` samples.

    ``level`` holds that mean and the number of samples in it. The mean is plain at first and then
    exponential. Digital silence does not count, so the level survives any pause.
    """
    if power > 0:
        level[1] = min(level[1], _MEMORY) + n_samples
        level[0] += (power - level[0]) * (n_samples / level[1])
    return level[0]


@compiled(inline=True)
def overshoots(peak: Array, output_power: float, desired_power: float) -> bool:
    """Whether the output is far louder than the desired signal has ever been.

    An automatic floor knows only the past. If a stream opens with near silence in u, the weights
    fit the noise in d, and may be millions of times too large when sound arrives. This is the sign
    of it, and starting again from zero is much quicker than unlearning them.
    """
    peak[0] = max(peak[0], desired_power)
    return output_power > 16 * peak[0]
