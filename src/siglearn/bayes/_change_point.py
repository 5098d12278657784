"""Where a sequence changed."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax
from sklearn.base import clone

from siglearn.bayes._segment_priors import broad_prior
from siglearn.bayes._segments import one_change, sample_changes, several_changes
from siglearn.core.errors import InputError
from siglearn.core.estimator import BatchEstimator
from siglearn.core.parameters import check_choice, check_integer, check_memory, check_random_state
from siglearn.core.typing import Array, Seed
from siglearn.stats._conjugate import ConjugateFamily

_MOST_WORK = 2e9  # rows squared, times one more than the most changes


class BayesianChangePoint(BatchEstimator):
    """The probability that a sequence changed at each row, and of how often it did.

    The rows of a segment are independent draws from one distribution, whose parameters are drawn
    afresh for each segment and are integrated out. Every number of changes that is listed is
    equally likely, and so is every way to place them. A trend or correlated noise is taken for
    changes. One change costs O(n). Up to J cost O(Jn²), and (J + 1)n² may be 2 × 10⁹; with
    d columns, 8/d² of that.

    Parameters
    ----------
    family : "auto", "poisson", "gaussian", "categorical", or a conjugate family
        `GammaPoisson`, `NormalInverseWishart` or `DirichletCategorical` gives the prior of a
        segment. A name takes a broad one at the scale of the data; in ``"gaussian"``, the mean and
        the covariance both change. ``"auto"`` is categorical for text or for 0 and 1, Poisson for
        counts that scatter like Poisson's, and else Gaussian.
    n_changes : int or sequence of int
        Such as 1, or ``range(6)``.
    method : {"exact", "gibbs"}
        The second takes one number of changes, and costs O(Jn) a sweep.
    n_draws, n_warmup : int
        The draws to keep, and the sweeps that ``"gibbs"`` discards. A short chain may miss a mode.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    change_probs_ : ndarray of shape (n,)
        That each row is the first of a new segment.
    changes_ : ndarray
        Those rows, in the likeliest cut into the likeliest number of segments.
    n_changes_probs_ : ndarray
        Of each number of changes, from 0 to the most.
    means_ : ndarray of shape (n,) or (n, d)
        The posterior mean of each row's rate, mean or probabilities.
    draws_ : ndarray of shape (n_draws, most changes)
        Draws of ``changes_``, padded with n.
    family_ : conjugate family
        The prior that was used. Fit it to a segment for the posterior there. One that was named
        leaves out columns that are constant, or that those before them determine.
    log_evidence_ : float
        With ``"exact"``.

    Examples
    --------
    >>> from siglearn.bayes import BayesianChangePoint
    >>> model = BayesianChangePoint().fit([4, 5, 3, 4, 6, 4, 1, 0, 1, 0, 0, 1])
    >>> model.changes_, model.change_probs_[6].round(1)
    (array([6]), np.float64(0.8))
    """

    _stored = (
        *("family", "change_probs", "changes", "n_changes_probs", "means", "draws", "log_evidence"),
    )

    def __init__(
        self,
        family: Any = "auto",
        *,
        n_changes: int | Sequence[int] = 1,
        method: Literal["exact", "gibbs"] = "exact",
        n_draws: int = 1000,
        n_warmup: int = 100,
        random_state: Seed = None,
    ) -> None:
        self.family = family
        self.n_changes = n_changes
        self.method = method
        self.n_draws = n_draws
        self.n_warmup = n_warmup
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Fit to a sequence of values, or of rows."""
        method = check_choice("method", self.method, ("exact", "gibbs"))
        n_draws, rng = check_integer("n_draws", self.n_draws), check_random_state(self.random_state)
        n_warmup = check_integer("n_warmup", self.n_warmup, minimum=0)
        if isinstance(self.family, ConjugateFamily):
            family, view = clone(self.family), None
        else:
            family, view = broad_prior(self.family, X)
        whole = clone(family).fit(seen := X if view is None else view.rows)
        running, rows = whole._running(seen)
        counts = self._counts(n := len(rows))
        most, evidences = int(counts.max()), None
        check_memory(8 * n_draws * most, "draws_", "Lower n_draws.")
        work = (most + 1) * n**2 * max(whole.n_features_in_**2 / 8, 1)
        if method == "gibbs":
            if len(counts) > 1:
                raise InputError(f'method="gibbs" takes one n_changes, not {self.n_changes!r}.')
            cuts = sample_changes(running, rows, most, n_draws, n_warmup, rng)
        elif most > 1 and work > _MOST_WORK:
            raise InputError(
                f"Up to {most} changes in {n:,} rows take {work:.1e} steps, and the "
                f'limit is {_MOST_WORK:.0e}. Use method="gibbs", or pool neighbouring rows.'
            )
        else:
            solve = several_changes if most > 1 else one_change
            cuts, evidences = solve(running, rows, counts, n_draws, rng)
        logs = np.zeros(1) if evidences is None else evidences
        means = cuts.means if view is None else view.restored(cuts.means)
        return self._adopt(
            X,
            whole.n_features_in_ if view is None else means.shape[1],
            family=family,
            change_probs=cuts.probs,
            changes=cuts.best,
            n_changes_probs=np.bincount(counts, softmax(logs)),
            means=means[:, 0] if means.shape[1] == np.ndim(X) == 1 else means,
            draws=cuts.draws,
            log_evidence=None if evidences is None else float(logsumexp(logs, b=1 / len(logs))),
        )

    def _counts(self, n: int) -> Array:
        given = self.n_changes
        listed = isinstance(given, Sequence | np.ndarray) and not isinstance(given, str)
        values = list(given[: n + 1]) if listed else [given]  # type: ignore[index]
        counts = np.unique([check_integer("n_changes", k, minimum=0) for k in values or [given]])
        if counts[-1] >= n:
            raise InputError(f"n_changes can be at most {n - 1} for {n} rows, but is {given!r}.")
        return counts

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = True
        return tags
