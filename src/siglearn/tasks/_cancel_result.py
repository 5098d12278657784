"""What a run of `cancel` did, in numbers and in words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from siglearn.core.typing import Array
from siglearn.io._audio import AudioFile
from siglearn.tasks._delay import MAX_DELAY_SECONDS, Schedule


@dataclass(frozen=True, kw_only=True)
class CancelResult:
    """The result of `cancel`. ``siglearn cancel --json`` prints these fields.

    Attributes
    ----------
    reference, mixture, output, report : str
        The files; ``report`` is None if there is none.
    sample_rate, n_channels, n_frames, sample_format : int, int, int, str
        Of the output.
    reference_sample_rate : int
        If it differs from ``sample_rate``, the reference was resampled.
    method, parameters : str, dict
        The filter's class and all its parameters.
    delay_seconds : float
        How late the echo is at the start. With several channels, the least of their delays.
    delay_source : {"found", "given", "default"}
        ``"default"`` means that no echo could be found, and the delay was taken as zero.
    reduction_db : float
        10 log₁₀ of the mixture's energy over the output's, without any gross DC offset. Near-end
        speech is in both, so the echo itself fell by more wherever the near end talks.
    echo_dominant_share, echo_dominant_reduction_db : float
        The share of 0.1 s stretches in which more was removed than kept, and the reduction over
        those alone. It leaves out near-end speech, but also any stretch where the filter failed.
    n_saturated : int
        Output samples that were held at full scale.
    notes : list of str
        What the user should know, a sentence each.
    """

    reference: str
    mixture: str
    output: str
    report: str | None
    sample_rate: int
    n_channels: int
    n_frames: int
    sample_format: str
    reference_sample_rate: int
    method: str
    parameters: dict[str, Any]
    delay_seconds: float
    delay_source: str
    reduction_db: float
    echo_dominant_share: float
    echo_dominant_reduction_db: float
    n_saturated: int
    notes: list[str]

    def summary(self) -> dict[str, str]:
        """The result as labelled lines for a person to read."""
        shown = {k: v for k, v in self.parameters.items() if v is not None and k != "nan_policy"}
        settings = ", ".join(f"{name}={value!r}" for name, value in shown.items())
        channels = "mono" if self.n_channels == 1 else f"{self.n_channels} channels"
        reduction = f"{self.reduction_db:.1f} dB overall"
        if self.echo_dominant_share:
            reduction += (
                f"; {self.echo_dominant_reduction_db:.1f} dB in the "
                f"{self.echo_dominant_share:.0%} of the time that is mostly echo"
            )
        return {
            "Reference": self.reference,
            "Mixture": self.mixture,
            "Filter": f"{self.method}({settings})",
            "Delay": f"{1000 * self.delay_seconds:.1f} ms ({self.delay_source})",
            "Reduction": reduction,
            "Output": f"{self.output} ({self.n_frames / self.sample_rate:.1f} s, "
            f"{self.sample_rate} Hz, {channels}, {self.sample_format})",
        }


class Tally:
    """Running totals over the blocks of a job."""

    def __init__(self, sample_rate: int) -> None:
        self.n_frames = self.n_saturated = self.n_dominant = 0
        self._stretch = round(0.1 * sample_rate)
        self._all, self._dominant = np.full(2, 1e-30), np.full(2, 1e-30)

    def add(self, echo: Array, rest: Array, n_saturated: int) -> None:
        """Count a block, given as the part that was removed and the part that was kept."""
        self.n_frames += len(rest)
        self.n_saturated += n_saturated
        for start in range(0, len(rest), self._stretch):
            removed, kept = (part[start : start + self._stretch] for part in (echo, rest))
            energies = _energy(removed + kept), _energy(kept)
            self._all += energies
            if _energy(removed) > energies[1]:
                self._dominant += energies
                self.n_dominant += len(kept)

    @property
    def reduction_db(self) -> float:
        """The mixture's energy over the output's."""
        return float(10 * np.log10(self._all[0] / self._all[1]))

    @property
    def dominant_reduction_db(self) -> float:
        """The same, over the stretches in which more was removed than kept."""
        return float(10 * np.log10(self._dominant[0] / self._dominant[1]))


def _energy(stretch: Array) -> float:
    return float(np.sum(stretch**2))


def write_notes(
    far: AudioFile,
    mic: AudioFile,
    sample_format: str,
    schedules: list[list[Schedule]],
    source: str,
    tally: Tally,
    offsets: Array,
) -> list[str]:
    """What the user should know about a run, a sentence each."""
    rate, notes = mic.sample_rate, []
    every = [schedule for row in schedules for schedule in row]
    if far.sample_rate != rate:
        notes.append(f"The reference was resampled from {far.sample_rate} Hz to {rate} Hz.")
    if offsets.any():
        notes.append(f"A DC offset of {abs(offsets).max():.2g} was removed from the reference.")
    shortfall = mic.n_frames / rate - far.n_frames / far.sample_rate
    if shortfall > MAX_DELAY_SECONDS:
        notes.append(
            f"The reference is {shortfall:.1f} s shorter, and was taken as silent after it."
        )
    if source == "default":
        notes.append(
            f"No echo was found within {MAX_DELAY_SECONDS:g} s of the reference, so the delay was "
            "taken as zero. If there is one, give its delay."
        )
    if source == "found" and max(s.lags[0] for s in every) < -0.005 * rate:
        notes.append("The echo comes before the reference. Are the two files the wrong way round?")
    if moves := max(len(s.lags) - 1 for s in every):
        notes.append(f"The delay moved {moves} time(s), and the reference was realigned to it.")
    if sample_format != mic.sample_format:
        notes.append(
            f"The output's container cannot hold {mic.sample_format}: it is {sample_format}."
        )
    if tally.n_saturated:
        notes.append(
            f"{tally.n_saturated} output sample(s) were beyond full scale, and were saturated."
        )
    if tally.reduction_db < -1:
        notes.append(
            "The output is louder than the mixture. Near-end speech or a large step can do that; "
            "the method echo-canceller withstands the most."
        )
    return notes
