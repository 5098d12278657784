"""The filters that `cancel` offers by name, each set up for the recording at hand."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from siglearn import adaptive
from siglearn.adaptive._filter import AdaptiveFilter
from siglearn.core.errors import InputError
from siglearn.core.parameters import set_parameters
from siglearn.io._audio import AudioFile


class _Job(NamedTuple):
    reference: AudioFile
    sample_rate: int
    tail_seconds: float

    @property
    def n_taps(self) -> int:
        return math.ceil(self.tail_seconds * self.sample_rate)

    def energies(self) -> tuple[float, float]:
        """The mean and the greatest energy in a delay line that is fed the reference."""
        size = max(round(self.tail_seconds * self.reference.sample_rate), 1)
        total = peak = 0.0
        for block in self.reference.blocks():
            sums = np.add.reduceat((block**2).sum(axis=1), np.arange(0, len(block), size))
            total, peak = total + float(sums.sum()), max(peak, float(sums.max()))
        mean = total / self.reference.n_frames * self.n_taps
        return mean or 1.0, peak * self.n_taps / size or 1.0

    def floor(self, share: float) -> float:
        """A regularisation from the whole file: its past alone misleads if it opens quietly."""
        return float(f"{share * self.energies()[0]:.3g}")


_METHODS: dict[str, Callable[[_Job], AdaptiveFilter]] = {
    "echo-canceller": lambda job: adaptive.EchoCanceller(
        job.sample_rate, tail_seconds=job.tail_seconds
    ),
    "frequency-domain": lambda job: adaptive.FrequencyDomainFilter(
        job.n_taps, block_size=2 ** round(math.log2(0.008 * job.sample_rate)), method="kalman"
    ),
    "nlms": lambda job: adaptive.NLMS(job.n_taps, regularization=job.floor(0.1)),
    "apa": lambda job: adaptive.APA(job.n_taps, regularization=job.floor(0.1)),
    "apsm": lambda job: adaptive.APSM(job.n_taps, step_size=0.2, regularization=job.floor(0.5)),
    "lms": lambda job: adaptive.LMS(job.n_taps, step_size=float(f"{0.5 / job.energies()[1]:.3g}")),
    "rls": lambda job: adaptive.RLS(
        job.n_taps, forgetting=1 - 0.1 / job.n_taps, regularization=job.floor(0.01), form="lattice"
    ),
}


def choose_filter(
    method: str,
    parameters: Mapping[str, Any],
    reference: AudioFile,
    sample_rate: int,
    tail_seconds: float,
) -> AdaptiveFilter:
    """Set up the filter that ``method`` names, in any letter case, or by the name of its class."""
    wanted = _letters(str(method)).removesuffix("filter")
    make = next((make for name, make in _METHODS.items() if _letters(name) == wanted), None)
    if make is None:
        raise InputError(f"method must be one of {', '.join(_METHODS)}, but is {method!r}.")
    return set_parameters(make(_Job(reference, sample_rate, tail_seconds)), parameters)


def _letters(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())
