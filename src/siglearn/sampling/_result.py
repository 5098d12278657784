"""What a sampler returns."""

import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from siglearn.core.typing import Array
from siglearn.sampling._diagnostics import effective_sample_size, rhat

_WORST_RHAT, _LEAST_SIZE = 1.01, 400


class Checkpoint(NamedTuple):
    """All that it takes to go on with some chains."""

    outline: Any
    time: int  # the transitions since the warm-up; negative during it
    thin: int
    states: Array
    generators: list[Any]


class Summary(NamedTuple):
    """Estimates and diagnostics, one of each for every dimension. It prints as a table.

    Attributes
    ----------
    mean, std : ndarray
    mcse_mean, mcse_std : ndarray
        Their Monte Carlo standard errors.
    ess_bulk, ess_tail, rhat : ndarray
        See `effective_sample_size` and `rhat`.
    """

    mean: Array
    std: Array
    mcse_mean: Array
    mcse_std: Array
    ess_bulk: Array
    ess_tail: Array
    rhat: Array

    def __repr__(self) -> str:
        formats = ".5g", ".4g", ".2g", ".2g", ".0f", ".0f", ".3f"
        lines = [" " * 5 + "".join(f"{name:>12}" for name in self._fields)]
        for i, row in enumerate(zip(*self, strict=True)):
            lines.append(f"{i:<5}" + "".join(map("{:>12{}}".format, row, formats)))
        return "\n".join(lines)


@dataclass(frozen=True, eq=False, repr=False)
class SampleResult:
    """The draws of some chains. It holds no function, so it can be pickled and resumed later.

    Attributes
    ----------
    draws : ndarray of shape (n_chains, n_draws, dims)
        ArviZ takes it as it is.
    stats : dict of ndarray of shape (n_chains, n_draws)
        What is known of each draw, under the names of ArviZ's ``sample_stats``.
    chain_stats : dict of ndarray, with a row a chain
        What the warm-up settled on, and totals over every later transition, thinned or not.
    """

    draws: Array
    stats: dict[str, Array]
    chain_stats: dict[str, Array]
    _checkpoint: Checkpoint = field(kw_only=True)

    def __repr__(self) -> str:
        n_chains, n_draws, d = self.draws.shape
        return f"<{type(self).__name__}: {n_chains} chain(s) of {n_draws} draw(s) in {d}-D>"

    def _summarised(self) -> tuple[str, Array, Array]:
        """What a row of the summary is called, its draws, and which rows must have mixed."""
        return "x[{}]", self.draws, np.ones(self.draws.shape[2], bool)

    def summary(self) -> Summary:
        """Means, deviations, their Monte Carlo errors, effective sample sizes and R̂.

        Warns
        -----
        ConvergenceWarning
            If an R̂ is above 1.01, an effective sample size is below 400, a dimension never moved,
            a trajectory diverged, or the log density or its gradient was NaN.
        """
        label, draws, judged = self._summarised()
        ratios = rhat(draws)
        sizes = [effective_sample_size(draws, method) for method in ("bulk", "tail")]
        shifted = draws - draws[0, 0]
        offset, unit = shifted.mean(axis=(0, 1)), abs(shifted).max(axis=(0, 1))
        squares = ((shifted - offset) / np.where(unit, unit, 1)) ** 2
        n, variance = draws[..., 0].size, squares.mean(axis=(0, 1))
        std = unit * np.sqrt(variance * n / (n - 1))
        spread = squares.var(axis=(0, 1)) / np.fmax(effective_sample_size(squares, "mean"), 1)
        table = Summary(
            draws[0, 0] + offset,
            std,
            std / np.sqrt(effective_sample_size(draws, "mean")),
            unit * np.sqrt(spread / np.where(unit, 4 * variance, np.nan)),
            sizes[0],
            sizes[1],
            ratios,
        )
        if troubles := self._troubles(table, label, judged):
            warnings.warn(" ".join(troubles), ConvergenceWarning, stacklevel=2)
        return table

    def _troubles(self, table: Summary, label: str, judged: Array) -> list[str]:
        found = []
        if n := int(np.sum(self.chain_stats.get("n_divergent", 0))):
            found.append(
                f"{n} transition(s) diverged, so part of the target may be missed. Raise "
                "target_acceptance, or change variables to remove narrow necks and hard bounds."
            )
        if n := int(np.sum(self.chain_stats.get("n_nan", 0))):
            found.append(
                f"The log density or its gradient was NaN at {n} point(s), which were taken as "
                "impossible."
            )
        if not np.all(self.chain_stats.get("n_round_trips", 1)):
            found.append(
                "In some chain no point went to the hottest replica and back, so modes may be "
                "missed. Add inverse_temperatures where swap_rate is low, or give log_prior."
            )
        if (still := judged & np.isnan(table.rhat)).any():
            found.append(f"{label.format(still.argmax())} never moved.")
        ratios = np.where(judged & ~still, table.rhat, 1)
        sizes = np.where(judged & ~still, np.minimum(table.ess_bulk, table.ess_tail), np.inf)
        if ratios.max() > _WORST_RHAT:
            found.append(
                f"The chains have not mixed: R-hat is {ratios.max():.3f} for "
                f"{label.format(ratios.argmax())}, and should be at most {_WORST_RHAT}."
            )
        if sizes.min() < _LEAST_SIZE:
            found.append(
                f"The effective sample size is {sizes.min():.0f} for {label.format(sizes.argmin())}"
                f", and should be at least {_LEAST_SIZE}. Call resume for more draws."
            )
        return found
