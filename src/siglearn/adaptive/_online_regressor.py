"""Linear regression by online gradient steps on any convex loss."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from siglearn.adaptive._online_engine import OnlineEngine, build_engine
from siglearn.adaptive._online_learner import OnlineLearner
from siglearn.convex._losses import SquaredLoss
from siglearn.core.arrays import as_finite, as_floats
from siglearn.core.errors import InputError
from siglearn.core.stream import Layout
from siglearn.core.tables import check_target, r_squared
from siglearn.core.typing import Array


class OnlineRegressor(RegressorMixin, OnlineLearner):
    """Linear regression that learns from one row at a time, with any convex loss.

        θ ← project(prox(θ − μₙ G⁻¹gₙ)),   gₙ = the gradient of loss(xₙθ + b − yₙ)

    It suits tables that are too long or too wide for a batch fit, and streams with outliers or
    with known bounds on the coefficients. Rows are dense or sparse, and real or complex. A step
    costs O(p), and often only O(non-zeros): see ``docs/online-learners.md``.

    Parameters
    ----------
    loss : object or None
        A loss of `siglearn.convex`, or any object with ``gradient(residuals)``. None is
        `SquaredLoss`.
    penalty : object or None
        A penalty on the coefficients, paid on every row; or any object with
        ``prox(x, step_size)``. An object of your own makes the loop run in Python.
    constraint : object or None
        A set for the coefficients, or any object with ``project(x)``.
    alpha : float or None
        Adds the penalty α‖θ‖²/2. None is 0, or 1e-4 for Pegasos steps with no ``penalty``.
    step_size : float or None
        μ. None follows the size of the rows so far, in any units, and never overshoots a row.
    schedule : {"auto", "sqrt", "constant", "inverse", "pegasos"}
        μ/√n; μ, which tracks a change; μ/n; or 1/(αn). ``"auto"`` is ``"sqrt"``, and
        ``"constant"`` with a preconditioner, which shortens the steps by itself.
    preconditioner : {None, "adagrad", "adagrad_full", "newton"}
        G: the root of the summed squares of each entry of the gradients; the root of their summed
        outer products, at O(p³) a step; or the summed Hessians, at O(p²) and with no step size.
        The prox and the projection are then taken in the metric G.
    regularization : float or "auto"
        Added to the diagonal of G.
    momentum : float
        The share of the last move that is made again, in [0, 1).
    batch_size : int
        Take one step for this many rows, along their mean gradient.
    average : bool or int
        Predict with the mean of the iterates; with a number, of those from that step on.
    average_gradients : bool
        Step along the mean gradient of past rows, each taken at the present θ. The squared loss
        uses all of them, at O(p²) a row.
    window : int
        How many past rows any other loss uses for that.
    fit_intercept : bool
        Learn b, which is free of the penalty and the constraint.
    n_passes : int
        How many times `fit` goes through the rows.
    shuffle : bool
        Have `fit` take the rows in a new random order in each pass.
    random_state : int, Generator, RandomState or None
        For that order.
    nan_policy : {"raise", "omit"}
        Whether a row with a gap is an error, or is skipped and counted.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float or complex
    n_samples_seen_, n_skipped_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.adaptive import OnlineRegressor
    >>> from siglearn.convex import HuberLoss
    >>> X = np.random.default_rng(0).standard_normal((20_000, 2))
    >>> y = X @ [2, -1] + 5
    >>> y[::50] = 1e6
    >>> model = OnlineRegressor(HuberLoss(), average=1000)
    >>> output, error = model.process(X, y)
    >>> model.coef_.round(1), round(model.intercept_, 1)
    (array([ 2., -1.]), 5.0)
    """

    _default_loss = SquaredLoss

    def process(self, X: Any, y: ArrayLike, *, adapt: ArrayLike = True) -> tuple[Array, Array]:
        """Predict each row of the next chunk, and then learn from it.

        However a stream is cut into chunks, the results are the same to the last bit. A call that
        raises leaves the model as it was.

        Parameters
        ----------
        X : array or sparse matrix of shape (n, p)
        y : array of shape (n,)
        adapt : bool or array of n bools
            Which rows to learn from.

        Returns
        -------
        output, error : ndarray of shape (n,)
            The estimate of each target, made before learning from it, and y minus that. They have
            the type of the stream's first chunk.
        """
        outputs, targets = self._stream(X, y, adapt, strict=False)
        dtype = targets.dtype if self._engine is None else self._layout.dtype
        error = np.where(np.isfinite(targets), targets - outputs[0], 0) if len(targets) else targets
        return outputs[0].astype(dtype, copy=False), error.astype(dtype)

    def partial_fit(self, X: Any, y: ArrayLike) -> Self:
        """Continue with more rows, as `process` does."""
        self._stream(X, y, True, strict=True)
        return self

    def predict(self, X: Any) -> Array:
        """``X @ coef_ + intercept_``."""
        return self._scores(X)[:, 0]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The coefficient of determination R² of `predict`, for real or complex data."""
        return r_squared(as_finite("y", check_target(self, y)), self.predict(X), sample_weight)

    @property
    def coef_(self) -> Array:
        """The coefficients that it predicts with, in double precision."""
        return self._running().weights()[0, :-1]

    @property
    def intercept_(self) -> Any:
        """The prediction for a row of zeros."""
        return self._running().weights()[0, -1].item()

    def _follow(self, X: Array, y: Array, adapt: Array) -> dict[str, Array]:
        """What `siglearn apply` writes as it learns."""
        return {"prediction": self.process(X, y, adapt=adapt)[0]}

    def _build(self, layout: Layout) -> OnlineEngine:
        self._check_fitting()
        return build_engine(self, layout, 1, classifies=False)

    def _read_targets(self, y: Any, X: Any) -> Array:
        if type(y) is np.ndarray and y.dtype == float and y.shape == X.shape[:1]:
            return y
        if y is not None and (
            not (shape := as_floats("y", y).shape) or shape[1:] not in ((), (1,))
        ):
            raise InputError(f"y must have shape (n,), a number a row, but has shape {shape}.")
        return check_target(self, y, n_rows=X.shape[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # one pass over a small table is not a full fit
        return tags
