"""What a run of `separate` did, in numbers and in words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from siglearn.core.messages import listing
from siglearn.tasks._separate_fit import Unmixing

ASSUMPTION = "instantaneous mixing: each channel is a weighted sum of the sources, with no delay"


@dataclass(frozen=True, kw_only=True)
class SeparateResult:
    """The result of `separate`. ``siglearn separate --json`` prints these fields.

    Attributes
    ----------
    recording, output, report : str
        The files; ``report`` is None if there is none.
    channels, carried : list of str
        The columns that were unmixed, and those that were copied to the output.
    n_rows, n_fitted, n_gaps : int
        The recording's length, the rows that the fit used, and those with a gap in a channel.
    sample_rate, sample_rate_source : float or None, str or None
    method, assumes : str
    converged : bool
    n_sources, n_sources_reason : int, str
    sources : list of dict
        Each one's excess ``kurtosis``; whether it looks ``gaussian``; its ``share`` of a channel's
        variance, averaged over the channels; and the ``channel`` of which it has most.
    dependent : list of list of int
        Sets of sources that are delayed or filtered copies of one another, in part.
    mixing, unmixing, mean : list
        The sources, as they are written, are ``(X - mean) @ unmixing.T``. They add
        ``sources @ mixing.T`` to the channels.
    removed : list of int
        If there are any, the output is the recording without them.
    notes : list of str
        What the user should know, a sentence each.
    """

    recording: str
    output: str
    report: str | None
    channels: list[str]
    carried: list[str]
    n_rows: int
    n_fitted: int
    n_gaps: int
    sample_rate: float | None
    sample_rate_source: str | None
    method: str
    assumes: str
    converged: bool
    n_sources: int
    n_sources_reason: str
    sources: list[dict[str, Any]]
    dependent: list[list[int]]
    mixing: list[list[float]]
    unmixing: list[list[float]]
    mean: list[float]
    removed: list[int]
    notes: list[str]

    def summary(self) -> dict[str, str]:
        """The result as labelled lines for a person to read."""
        rate = self.sample_rate and f", {self.sample_rate:g} Hz {self.sample_rate_source}"
        lines = [f"{self.n_sources} ({self.n_sources_reason})"] + [
            f"{i}: kurtosis {source['kurtosis']:.1f}, {100 * source['share']:.2g}% of the "
            f"variance, most in {source['channel']!r}{'; like Gaussian noise' * source['gaussian']}"
            for i, source in enumerate(self.sources)
        ]
        fitted = f", fitted to {self.n_fitted:,} rows" * (self.n_fitted < self.n_rows)
        holds = f"without source(s) {listing(self.removed)}" if self.removed else "the sources"
        return {
            "Recording": f"{self.recording} ({len(self.channels)} channels, {self.n_rows:,} rows"
            f"{rate or ''})",
            "Channels": listing(self.channels, 64),
            "Method": self.method + fitted,
            "Assumes": self.assumes,
            "Sources": "\n".join(lines),
            "Output": f"{self.output} ({holds})",
        }


def describe_sources(fit: Unmixing, channels: list[str]) -> list[dict[str, Any]]:
    """The ``sources`` of the result."""
    shares = (fit.mixing[fit.live] / fit.deviation[fit.live, None]) ** 2
    return [
        {
            "kurtosis": float(kurtosis),
            "gaussian": bool(gaussian),
            "share": float(share.mean()),
            "channel": channels[np.flatnonzero(fit.live)[share.argmax()]],
        }
        for kurtosis, gaussian, share in zip(fit.kurtosis, fit.gaussian, shares.T, strict=True)
    ]


def write_notes(fit: Unmixing, channels: list[str], n_gaps: int, removes: bool) -> list[str]:
    """What the user should know about a fit, a sentence each."""
    notes, gaussian = [], np.flatnonzero(fit.gaussian).tolist()
    if flat := [name for name, live in zip(channels, fit.live, strict=True) if not live]:
        notes.append(f"These channels are silent or constant, and took no part: {listing(flat)}.")
    if n_gaps:
        fate = "were left as they were, with nothing removed" if removes else "have NaN as sources"
        notes.append(f"{n_gaps:,} row(s) have a gap in a channel. They {fate}.")
    if len(fit.kurtosis) == 1:
        notes.append("There is only one source, so nothing was told apart.")
    if len(gaussian) > 1:
        notes.append(
            f"Sources {listing(gaussian, 64)} look like Gaussian noise, so they are not "
            "identifiable: each may be any mixture of them."
        )
    elif not fit.converged:
        notes.append("The fit did not settle. Try another --method, or fewer --sources.")
    if fit.groups:
        sets = "; ".join(listing(group, 64) for group in fit.groups)
        notes.append(
            f"These sets of sources are not independent: {sets}. Each is one source that needs "
            "several dimensions, as a heart does, or else the mixing has delays or echoes, and is "
            "not undone."
        )
    return notes
