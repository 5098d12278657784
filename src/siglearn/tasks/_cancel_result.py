"""What a run of `cancel` did, in numbers and in words."""

from dataclasses import dataclass
from typing import Any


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
        10 log₁₀ of the mixture's energy over the output's. Near-end speech is in both, so the echo
        itself fell by more wherever the near end talks.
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
    n_saturated: int
    notes: list[str]

    def summary(self) -> dict[str, str]:
        """The result as labelled lines for a person to read."""
        shown = {k: v for k, v in self.parameters.items() if v is not None and k != "nan_policy"}
        settings = ", ".join(f"{name}={value!r}" for name, value in shown.items())
        channels = "mono" if self.n_channels == 1 else f"{self.n_channels} channels"
        return {
            "Reference": self.reference,
            "Mixture": self.mixture,
            "Filter": f"{self.method}({settings})",
            "Delay": f"{1000 * self.delay_seconds:.1f} ms ({self.delay_source})",
            "Reduction": f"{self.reduction_db:.1f} dB, mixture over output, near-end speech included",
            "Output": f"{self.output} ({self.n_frames / self.sample_rate:.1f} s, "
            f"{self.sample_rate} Hz, {channels}, {self.sample_format})",
        }
