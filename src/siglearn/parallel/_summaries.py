"""The models that need one pass, for the mean and the scatter of the rows."""

import operator
from functools import partial
from typing import Any, NamedTuple, Self

from sklearn.base import clone

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_memory
from siglearn.core.tables import check_rows
from siglearn.core.typing import Array
from siglearn.latent._base import check_enough, reduced
from siglearn.latent._principal import count_for, from_summary
from siglearn.linear._regressor import Problem
from siglearn.linear._ridge import leave_one_out
from siglearn.parallel._partitions import Part, Partitions
from siglearn.stats._summary import Summary


class Regression(NamedTuple):
    """The summary of regressors and targets, the columns of X, and the shape of a row's targets."""

    summary: Summary
    n_features: int
    shape: tuple[int, ...]

    @classmethod
    def of(cls, model: Any, table: Partitions) -> Self:
        """Summarise a table as this model reads it."""
        return table.reduce(partial(cls._of_part, clone(model)), cls.merge)

    @classmethod
    def _of_part(cls, model: Any, part: Part) -> Self:
        data = model._admit(part.X, part.y, part.weights, continues=False)
        check_width(data.regressors[0].shape[1])
        return cls(data.summary(), data.regressors[0].shape[1], data.y.shape[1:])

    def merge(self, other: Self) -> Self:
        """The summary of both sets of rows."""
        return self._replace(summary=self.summary.merge(other.summary))


def check_width(p: int) -> None:
    """Refuse a table whose scatter would be too large to send."""
    check_memory(32 * p**2, f"Merging the scatter of {p:,} columns", "Use fewer, or a Lasso.")


def fit_regression(model: Any, table: Partitions) -> None:
    """Least squares."""
    model._learn(table.header, *Regression.of(model, table))


def fit_total_least_squares(model: Any, table: Partitions) -> None:
    """No more rows will come, so it is refused if it has no one answer."""
    found = Regression.of(model, table)
    model._check_unique(Problem.of(found.summary, found.n_features, model.fit_intercept))
    model._learn(table.header, *found)


def fit_ridge(model: Any, table: Partitions) -> None:
    """A search of alpha takes a second pass, which adds up the leave-one-out errors."""
    found = Regression.of(model, table)
    p = found.n_features * (1 + model.widely_linear)
    problem = Problem.of(found.summary, p, model.fit_intercept)
    alphas = model._alphas(problem.A, problem.noise)
    if len(alphas) == 1 or model.radius is not None:
        model._learn(table.header, *found)
        return
    errors = table.reduce(partial(_left_out, clone(model), problem, alphas), operator.add)
    best = clone(model).set_params(alpha=float(alphas[errors.argmin()]))
    state = best._learn(table.header, *found)._export_state()
    vars(model).pop("feature_names_in_", None)
    model._import_state(state | {"alphas": alphas, "loo_mse": errors})


def _left_out(model: Any, problem: Problem, alphas: Array, part: Part) -> Array:
    return leave_one_out(problem, model._admit(part.X, part.y, part.weights, False), alphas)


def fit_bayesian_regression(model: Any, table: Partitions) -> None:
    """The evidence and its search need only the summary too."""
    model._learn(table.header, Regression.of(model, table).summary)


def fit_pca(model: Any, table: Partitions) -> None:
    """It is exact, whatever ``svd_solver`` says."""
    if model.target_kernel is not None:
        raise InputError("With a target_kernel, PCA cannot be fitted in partitions.")
    summary = table.reduce(_summary_of, Summary.merge)
    n, p = summary.n_rows, len(summary.origin)
    model._check(min(n, p), f"since X has n_samples={n} and n_features={p}")
    check_enough(n, "PCA", 1 + model.center)
    axes = from_summary(summary, model.center)
    count = reduced(count_for(model.n_components, axes, n), len(axes.values))
    model._keep(table.header, axes, count, summary.mean * model.center, n, summary)


def _summary_of(part: Part) -> Summary:
    rows = check_rows(None, part.X, continues=False)
    check_width(rows.shape[1])
    return Summary.of(rows)
