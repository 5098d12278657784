"""The part of a report that draws predictions in their error bars, and checks those."""

import math

import numpy as np

from siglearn.core.typing import Array
from siglearn.plot._figures import estimate
from siglearn.tasks._report import Section
from siglearn.tasks._runners import Answers


def band_sections(
    target: str, y: Array, answers: Answers, axis: tuple[str, Array] | None, which: str
) -> list[Section]:
    """One section if the answers have deviations. Without an axis, rows go by their prediction."""
    if "std" not in answers:
        return []
    mean, std = answers["prediction"], answers["std"]
    if not (known := np.isfinite(mean) & np.isfinite(std)).any():
        return []
    caption = "The band is two deviations of a new observation either way."
    if is_complex := np.iscomplexobj(mean):
        caption += " It is drawn for the real part."
    y, mean = y.real, np.where(known, mean.real, np.nan)
    std = np.where(known, std, np.nan) / math.sqrt(1 + is_complex)
    if (scored := known & ~np.isnan(y)).any():
        share = np.mean(abs(y - mean)[scored] <= 2 * std[scored])
        caption += f" It should hold about 95% of the actual values, and holds {share:.0%}."
    label, places = axis or ("Rows, from the lowest prediction", mean.argsort().argsort() + 1)
    order = np.flatnonzero(~np.isnan(places))
    order = order[places[order].argsort(kind="stable")]
    data = y[order] if scored.any() else None
    figure = estimate(
        mean[order], std[order], places[order], data=data, xlabel=label, ylabel=target
    )
    return [Section("Error bars", f"{caption} {which}".strip(), figure)]
