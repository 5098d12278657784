"""Gaussian process regression."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from siglearn.bayes._ascent import record
from siglearn.bayes._conditioning import Exact, Inducing
from siglearn.bayes._dictionary import sample_rows
from siglearn.bayes._hyperparameters import Gains
from siglearn.bayes._process_base import USUAL_POINTS, GaussianProcess
from siglearn.bayes._process_learning import MOST_LEARNED, Learner, Regression
from siglearn.bayes._projection import count_inducing
from siglearn.bayes._table import NOISE_FLOOR, centered_target, given_variance, originals, squares
from siglearn.classify._base import check_shapes
from siglearn.core.errors import InputError, RankWarning
from siglearn.core.parameters import check_flag, check_integer, check_memory, check_random_state
from siglearn.core.regressor import Regressor
from siglearn.core.typing import Array, Seed
from siglearn.kernels._gram import blocks, diagonal, expansion, gram
from siglearn.kernels._inputs import as_real
from siglearn.kernels._kernel import Kernel
from siglearn.stats._noise import white_noise

_MOST_EXACT = 4000
_PROBES = 400


class GaussianProcessRegressor(Regressor, GaussianProcess):
    """Nonlinear regression whose error bars widen away from the data.

        y = f(x) + intercept + N(0, noise_var),   f ~ GP(0, κ)

    The kernel's hyperparameters, an amplitude for each of its terms and the noise are learned by
    L-BFGS on the evidence, from starts that follow the data. Unlike scikit-learn's it needs no
    scaling, bounds or white kernel, takes complex data, appends rows, and has inducing points.
    A step costs O(n³), or O(nm²) with m inducing points. Its matrices may take 2 GiB.

    Parameters
    ----------
    kernel : Kernel, callable or None
        Its values are one of the starts. None is Gaussian with a length scale for each column,
        and weak priors hold those of standardised columns together, and the noise off zero.
    noise_var : float or None
        None learns it. It is scikit-learn's ``alpha``, but one for all rows. 0 interpolates.
    fit_intercept : bool
        An unknown mean, as in `BayesianLinearRegression`. Without it the prior's mean is zero.
    optimizer : {"fmin_l_bfgs_b", None}
        None takes the kernel just as it is given.
    fixed : sequence of str
        Hyperparameters to keep: names from ``kernel.hyperparameters()``, or their last words, such
        as ``"period"``. Amplitudes are ``"factor"``.
    n_inducing : int, "auto" or None
        Summarise more rows than this by so many of them, with Titsias's bound for the evidence. The
        kernel is then learned on up to 10,000 rows, and the posterior on all. ``"auto"`` is 500 for
        more than 4,000 rows. None is always exact.
    n_restarts_optimizer : int
        How many more of the starts to climb from, in order of their evidence.
    max_iter : int
    tol : float
        On the gain in log evidence for each row, in two iterations running.

    Attributes
    ----------
    kernel_ : Kernel
    noise_var_, intercept_, target_mean_ : float
        The last is what was taken from y before the fit, and is part of the intercept.
    centers_, dual_coef_ : ndarray
        The training rows or the inducing points, and their weights in the mean.
    log_evidence_ : float
        With inducing points, its lower bound ``elbo_`` instead.
    objective_, n_iter_, converged_

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.bayes import GaussianProcessRegressor
    >>> x = np.linspace(0, 6, 100)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 100)
    >>> mean, std = GaussianProcessRegressor().fit(x[:, None], y).predict([[1.5], [20]], True)
    >>> mean[:1].round(1), std[0] < 0.03, std[1] > 0.7
    (array([1.]), np.True_, np.True_)
    """

    _shown = ("noise_var", "log_evidence", "elbo")
    _stored = (
        *("kernel", "noise_var", "dual_coef", "intercept", "log_evidence", "elbo", "target_mean"),
        *("objective", "n_iter", "converged"),
    )
    _records = {"exact": Exact, "inducing": Inducing}  # noqa: RUF012

    noise_var_: float
    dual_coef_: Array
    intercept_: Any
    target_mean_: Any

    def __init__(
        self,
        kernel: Any = None,
        *,
        noise_var: float | None = None,
        fit_intercept: bool = True,
        optimizer: Literal["fmin_l_bfgs_b"] | None = "fmin_l_bfgs_b",
        fixed: Sequence[str] = (),
        n_inducing: int | Literal["auto"] | None = "auto",
        n_restarts_optimizer: int = 0,
        max_iter: int = 200,
        tol: float = 1e-6,
    ) -> None:
        self.kernel = kernel
        self.noise_var = noise_var
        self.fit_intercept = fit_intercept
        self.optimizer = optimizer
        self.fixed = fixed
        self.n_inducing = n_inducing
        self.n_restarts_optimizer = n_restarts_optimizer
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Fit afresh. A fit that fails leaves the model as it was."""
        noise = given_variance("noise_var", self.noise_var, "[0, inf)")
        centered = check_flag("fit_intercept", self.fit_intercept)
        n_runs = 1 + check_integer("n_restarts_optimizer", self.n_restarts_optimizer, minimum=0)
        kernel, space, inputs, p = self._set_up(X)
        monitor = Gains(self.max_iter, self.tol, n := len(inputs))
        origin, target, unit = centered_target(self, y, n, centered)
        if m := count_inducing(self.n_inducing, n, _MOST_EXACT, USUAL_POINTS):
            noise = None if noise is None else max(noise, NOISE_FLOOR * unit**2)
            rows = max(min(n, MOST_LEARNED), 2 * m)
            check_memory(40 * rows * m, f"A process with {m:,} inducing points", "Use fewer.")
        else:
            check_memory(16 * n**2, f"An exact process on {n:,} rows", "Set n_inducing.")
        data = Regression(inputs, as_real(target[:, None]), centered, m)
        if noise is None or space.free.any():
            own = originals(inputs, target) if noise is None else slice(None)
            learner, sample = Learner(space, noise, unit**2), data.part(own)
            learned, noise, monitor = learner.learn(sample, n_runs, monitor.max_iter, monitor.tol)
            kernel = learned if space.free.any() else kernel
        posterior = data.condition(kernel, noise, data.points(kernel))
        if not monitor.n_iter:
            monitor.stops(-posterior.solve(noise).log_evidence() / n, 0.0)
        monitor.warn_if_early("GaussianProcessRegressor")
        _warn_if_coarse(posterior, data, kernel, noise, unit)
        return self._keep(X, p, kernel, noise, posterior, origin, record(monitor))

    def append(self, X: Any, y: ArrayLike) -> Self:
        """Condition on more rows, with the kernel, the noise and any inducing points as they are.

        A row costs O(n²), or O(m²) with m inducing points and O(m³) for the call. Rows far from
        all of those teach it little, so fit again if the inputs move on.
        """
        inputs = self._asked(X, self.centers_)
        target = centered_target(self, y, len(inputs), False)[1] - self.target_mean_
        if target.dtype != self.dual_coef_.dtype:
            raise InputError("y is complex, but the fit's was real. Call fit to start again.")
        more = self.kernel_, self.noise_var_, inputs, as_real(target[:, None])
        history = {name: vars(self)[f"{name}_"] for name in ("objective", "n_iter", "converged")}
        posterior = self._posterior.extended(*more)
        return self._keep(
            None, self.n_features_in_, *more[:2], posterior, self.target_mean_, history
        )

    @property
    def centers_(self) -> Array:
        """The training rows, or the inducing points."""
        return self._posterior.points

    @property
    def log_marginal_likelihood_value_(self) -> float:
        """scikit-learn's name for ``log_evidence_``, or for ``elbo_``."""
        return self._posterior.solve(self.noise_var_).log_evidence()

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        return_cov: bool = False,
        *,
        include_noise: bool = False,
    ) -> Any:
        """The posterior mean, and perhaps its deviation or its covariance.

        As in scikit-learn, those are of the function. With ``include_noise``, they are of new
        observations.
        """
        inputs = self._asked(X, self.centers_)
        mean = expansion(self.kernel_, inputs, self.centers_, self.dual_coef_) + self.intercept_
        noise = check_flag("include_noise", include_noise) * self.noise_var_
        if check_flag("return_std", return_std) & check_flag("return_cov", return_cov):
            raise InputError("Ask for return_std or for return_cov, but not for both.")
        if return_cov:
            n = len(inputs)
            check_memory(32 * n**2, f"A covariance of {n:,} rows", "Use fewer.")
            V, W = self._posterior.parts(self.kernel_, self.noise_var_, inputs)
            cov = gram(self.kernel_, inputs) - V @ V.T + W @ W.T
            np.fill_diagonal(cov, np.maximum(cov.diagonal(), 0) + noise)
            return mean, cov
        if not return_std:
            return mean
        variances = np.empty(len(inputs))
        for start in range(0, len(inputs), 512):
            rows = slice(start, start + 512)
            V, W = self._posterior.parts(self.kernel_, self.noise_var_, inputs[rows])
            unseen = diagonal(self.kernel_, inputs[rows]) - squares(V, 1)
            variances[rows] = np.maximum(unseen, 0) + squares(W, 1)
        return mean, np.sqrt(variances + noise)

    def sample_posterior(self, n_draws: int = 1, *, X: Any, random_state: Seed = None) -> Array:
        """Draws of the function at the rows of X, along the first axis."""
        n, rng = check_integer("n_draws", n_draws), check_random_state(random_state)
        mean, cov = self.predict(X, return_cov=True)
        check_memory(48 * n * len(mean), f"{n:,} draws", "Ask for fewer.")
        values, axes = linalg.eigh(cov)
        root = axes * np.sqrt(np.maximum(values, 0)) @ axes.T
        return mean + white_noise(rng, (n, len(mean)), np.iscomplexobj(mean)) @ root

    def leave_one_out(self) -> tuple[Array, Array]:
        """For each training row, the mean and the deviation of its target given all the others.

        The kernel and the noise stay as they were learned. It costs one matrix inverse.
        """
        if not isinstance(exact := self._posterior, Exact) or len(exact.points) <= exact.centered:
            raise InputError("leave_one_out needs two rows or more, and n_inducing=None.")
        errors, variances = exact.leave_one_out(exact.solve(self.noise_var_).coef)
        values = np.ascontiguousarray(exact.factor @ exact.white[:, 1:] - errors)
        return values.view(self.dual_coef_.dtype)[:, 0] + self.target_mean_, np.sqrt(variances)

    @property
    def _posterior(self) -> Exact | Inducing:
        self._check_fitted()
        return vars(self).get("_exact") or vars(self)["_inducing"]

    def _keep(
        self,
        X: Any,
        p: int,
        kernel: Kernel,
        noise: float,
        posterior: Exact | Inducing,
        origin: Any,
        history: dict[str, Any],
    ) -> Self:
        found, exact = posterior.solve(noise), isinstance(posterior, Exact)
        parts = np.array([1, 1j] if len(found.intercept) == 2 else [1.0])
        return self._adopt(
            X,
            p,
            kernel=kernel,
            noise_var=noise,
            dual_coef=found.coef @ parts,
            intercept=(origin + found.intercept @ parts).item(),
            target_mean=(origin + 0 * parts.sum()).item(),
            **{"log_evidence" if exact else "elbo": found.log_evidence()},
            **{"exact" if exact else "inducing": posterior},
            **history,
        )

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        if state:
            if bool(state["exact"]) == bool(state["inducing"]):
                raise InputError("The state must hold one of exact and inducing.")
            n = len(self.centers_)
            self._check_stored(self.centers_, n, dual_coef_=(n,))
            check_shapes(factor=(self._posterior.factor, (n, n)))


def _warn_if_coarse(
    posterior: Exact | Inducing, data: Regression, kernel: Kernel, noise: float, unit: float
) -> None:
    """Say so if jitter, or too few inducing points, have blurred the fit."""
    if isinstance(posterior, Exact):
        added = posterior.jitter * diagonal(kernel, data.X).max()
        if added > max(0.1 * noise, 1e-6 * unit**2):
            message = (
                f"The Gram matrix could be factored only with a variance of {added:.2g} added to "
                "the noise. Raise noise_var, or centre X."
            )
            warnings.warn(message, RankWarning, stacklevel=3)
        return
    # A pattern that is too fine for the points passes for noise, but neighbours share it.
    probes = sample_rows(len(data.X), _PROBES)
    own, nearest = diagonal(kernel, data.X), []
    for rows, block in blocks(kernel, data.X[probes], data.X):
        distances = own - 2 * block + own[probes[rows], None]
        distances[distances <= 1e-13 * own] = np.inf  # a copied row shares its noise too
        nearest.append(distances.argmin(axis=1))
    found, rows = posterior.solve(noise), np.r_[probes, *nearest]
    residuals = data.Y[rows] - found.intercept
    residuals -= expansion(kernel, data.X[rows], posterior.points, found.coef)
    ours, theirs = np.split(residuals, 2)
    shared = np.vdot(ours, theirs) / (linalg.norm(ours) * linalg.norm(theirs) or 1)
    by_chance = 6 / np.sqrt(len(set(rows[len(probes) :])))
    if shared > by_chance and squares(ours) / len(probes) > 1e-6 * unit**2:
        message = (
            f"{data.n_inducing:,} inducing points are too few: neighbours' errors have a "
            f"correlation of {shared:.2f}. Raise n_inducing, or set it to None."
        )
        warnings.warn(message, RankWarning, stacklevel=3)
