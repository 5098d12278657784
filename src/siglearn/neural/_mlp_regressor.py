"""The multilayer perceptron, for numbers."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_flag, check_number
from siglearn.core.regressor import Regressor
from siglearn.core.typing import Array
from siglearn.neural import _targets
from siglearn.neural._base import check_bounds
from siglearn.neural._mlp import MultilayerPerceptron
from siglearn.neural._network import check_activation
from siglearn.neural._scaling import Scaling
from siglearn.neural._torch import isolated

_RANGES = {"relu": (0, math.inf), "logistic": (0, 1), "tanh": (-1, 1), "scaled_tanh": (-1.72, 1.72)}


@dataclass(kw_only=True, repr=False, eq=False)
class MLPRegressor(MultilayerPerceptron, Regressor):
    """A multilayer perceptron that learns one number a row, or several, by least squares.

        yʳ = f(yʳ⁻¹ Wʳ + bʳ),   minimise the mean of ½‖ŷ − y‖²

    Beyond scikit-learn's class it is faster, scales its own inputs and targets, and has more
    solvers, dropout, pre-training, `prune`, error bars and a GPU. An epoch costs O(rows × weights).
    For a small, smooth problem take ``activation="tanh"`` and ``solver="levenberg_marquardt"``.

    Parameters
    ----------
    hidden_layer_sizes, activation, init, n_init
    solver, step_size, learning_rate_init, momentum, batch_size, shuffle
    alpha, weight_elimination, dropout, input_dropout, input_noise
    early_stopping, validation_fraction, max_iter, n_iter_no_change, tol
    curvature, prior_cov, device, progress, verbose, random_state
        As in `MLPClassifier`.
    scaling : {"columns", "shared", None}
        That of the inputs. Unless it is None, each target is standardised too.
    output_activation : {"identity", "logistic", "tanh", "scaled_tanh", "relu"}
        Any but the first bounds the predictions, and the targets are then taken as they are.
    posterior : {None, "laplace"}
        A Gaussian posterior of the weights, which gives `predict` its error bars.
    noise_var : float or None
        For the posterior: the variance of the noise on a target. None learns one for each.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        Each layer's weights, of shape (inputs, outputs), and biases, in the units of X and y.
    activations_, objective_, loss_curve_, validation_loss_, n_iter_, converged_, sparsity_
        As in `MLPClassifier`. The costs are those of the standardised targets.
    log_evidence_, prior_cov_, effective_dof_, noise_var_
        With a posterior.
    target_shape_ : tuple of int
        That of one row of y.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.neural import MLPRegressor
    >>> x = np.linspace(-3, 3, 60)[:, None]
    >>> net = MLPRegressor((8,), "tanh", solver="levenberg_marquardt", random_state=0)
    >>> net.fit(x, np.sin(x[:, 0])).predict([[np.pi / 2]]).round(2)
    array([1.])
    """

    output_activation: str = "identity"
    noise_var: float | None = None

    _stored: ClassVar[tuple[str, ...]] = (*MultilayerPerceptron._stored, "target_shape")

    noise_var_: Any = field(init=False)
    target_shape_: tuple[int, ...] = field(init=False)

    def _output_activation(self) -> str:
        return check_activation("output_activation", self.output_activation)

    def _noise_var(self, outputs: Scaling) -> Array | None:
        if self.noise_var is None:
            return None
        given = check_number("noise_var", self.noise_var, "(0, inf)")
        return np.where(outputs.scale, given * outputs.gain * outputs.gain, 1.0).clip(1e-12, 1e12)

    def _targets(self, y: Any, n_rows: int, sample_weight: Any, *, fitted: bool) -> Any:
        targets = _targets.numbers(self, y, n_rows, sample_weight)
        if fitted:
            if targets.n_outputs != (n := math.prod(self.target_shape_)):
                raise InputError(f"y must have {n} column(s), but has {targets.n_outputs}.")
            return targets._replace(scaling=self._outputs)
        if bounds := _RANGES.get(self._output_activation()):
            check_bounds("y", np.asarray(y, float), *bounds, "that output_activation.")
        if bounds or self.scaling is None:
            return targets._replace(scaling=Scaling.none(targets.n_outputs))
        return targets

    @isolated
    def predict(self, X: Any, return_std: bool = False, *, include_noise: bool = True) -> Any:
        """The prediction for each row and, with a posterior, its standard deviation.

        That is the deviation of a new observation or, without ``include_noise``, of the function.
        """
        rows = self._rows(X, continues=True)
        shape = len(rows), *self.target_shape_
        if not check_flag("return_std", return_std):
            return self._run(rows).reshape(shape)
        if not hasattr(self, "_posterior"):
            raise InputError('return_std needs a model that was fitted with posterior="laplace".')
        mean = self._run(rows)
        std = np.sqrt(np.einsum("nkk->nk", self._output_cov(rows))) * self._outputs.scale
        if check_flag("include_noise", include_noise):
            std = np.hypot(std, np.sqrt(self.noise_var_))
        return mean.reshape(shape), std.reshape(shape)

    def _check_state(self) -> None:
        self._check_network(math.prod(self.target_shape_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
