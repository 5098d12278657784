"""What the two multilayer perceptrons share: their start, training, posterior and pruning."""

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, check_integer, check_number, check_random_state
from siglearn.core.typing import Array
from siglearn.neural import _pruning
from siglearn.neural._base import (
    HISTORY,
    GradientModel,
    apart,
    check_layers,
    check_scaling,
    check_stored,
    layers_of,
)
from siglearn.neural._epochs import history
from siglearn.neural._laplace import Belief, Laplace, Posterior
from siglearn.neural._network import Dense
from siglearn.neural._plan import Plan, check_alpha, check_step
from siglearn.neural._scaling import Layer, Scaling
from siglearn.neural._solvers import SOLVERS
from siglearn.neural._start import Start
from siglearn.neural._targets import Targets
from siglearn.neural._torch import Place, isolated
from siglearn.neural._training import Task, train

_BELIEF = "log_evidence", "prior_cov", "noise_var", "effective_dof"


@dataclass(repr=False, eq=False)
class MultilayerPerceptron(GradientModel):
    """Dense layers under any loss. The weights are kept in the units of the data."""

    hidden_layer_sizes: Sequence[int] | int | None = None
    activation: str = "relu"
    _: KW_ONLY
    learning_rate_init: float | None = None
    weight_elimination: float | None = None
    dropout: float = 0.0
    input_dropout: float = 0.0
    input_noise: float = 0.0
    scaling: Literal["columns", "shared"] | None = "columns"
    init: Any = None
    n_init: int = 1
    posterior: Literal["laplace"] | None = None
    curvature: Literal["auto", "full", "kronecker"] = "auto"
    prior_cov: float | None = None

    _stored: ClassVar[tuple[str, ...]] = (
        *("coefs", "intercepts", "activations", "validation_loss"),
        *HISTORY,
        *_BELIEF,
    )
    _records: ClassVar[dict[str, Any]] = {
        "inputs": Scaling,
        "outputs": Scaling,
        "posterior": Posterior,
    }
    _solvers: ClassVar[tuple[str, ...]] = tuple(SOLVERS)
    _shown: ClassVar[tuple[str, ...]] = ("n_iter", *_BELIEF)

    coefs_: list[Array] = field(init=False)
    activations_: tuple[str, ...] = field(init=False)
    objective_: Array = field(init=False)
    prior_cov_: float = field(init=False)
    _inputs: Scaling = field(init=False)
    _outputs: Scaling = field(init=False)
    _posterior: Posterior = field(init=False)

    @abstractmethod
    def _targets(self, y: Any, n_rows: int, sample_weight: Any, *, fitted: bool) -> Targets:
        """Check the targets; and if the model is ``fitted``, hold them to those it knows."""

    def _output_activation(self) -> str:
        return "identity"

    def _noise_var(self, outputs: Scaling) -> Array | None:
        """The given variance of the noise on each scaled output."""
        return None

    @property
    def loss_curve_(self) -> Array:
        """scikit-learn's name for ``objective_``."""
        self._check_fitted()
        return self.objective_

    @property
    def sparsity_(self) -> float:
        """The share of the weights that are zero."""
        self._check_fitted()
        return float(np.mean(np.concatenate(self.coefs_, axis=None) == 0))

    @isolated
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the weights afresh. A ``sample_weight`` is how many rows its own counts for."""
        plan, rng = self._plan(), check_random_state(self.random_state)
        n_init, threshold = check_integer("n_init", self.n_init), self._threshold()
        table = self._rows(X, continues=False)
        targets = self._targets(y, len(table), sample_weight, fitted=False)
        laplace, rows = self._laplace(plan, targets.scaling), targets.of(table)
        if laplace and len(rows) > 1 and targets.weights is not None and targets.weights.sum() < 2:
            message = "To a posterior, sample_weight counts rows, and it adds up to under two."
            warnings.warn(f"{message} Scale it to a mean of 1.", stacklevel=3)
        start = Start.of(self, X if hasattr(X, "columns") else table, rows, targets, rng)
        network, alpha = start.network, check_alpha(self.alpha, len(start.network.shapes))
        examples = targets.examples(start.scaling.apply(rows, plan.dtype))
        examples, held = (examples, None) if laplace else plan.split(examples, targets.loss, rng)
        decay = plan.decay(network, alpha, examples)
        task = Task(network, targets.loss, examples, held, decay, threshold)

        def attempt(k: int) -> tuple[Any, Belief | None]:
            stage = plan if n_init == 1 else plan.during(f"start {k + 1} of {n_init}")
            theta = start.draw(task, stage, rng)
            if laplace:
                return laplace.fit(task, theta, stage, rng)
            return train(task, theta, stage, rng), None

        run, belief = min(map(attempt, range(n_init)), key=lambda found: found[0].score)
        learned = self._learned(task, run.theta, belief, start.scaling, targets.scaling)
        learned |= history(self, run.objective, run.converged, plan.limits) | targets.learned
        learned["validation_loss"] = None if held is None else np.array(run.validation)
        return self._adopt(X, table.shape[1], **learned)

    @isolated
    def saliencies(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        method: Literal["damage", "surgeon"] = "damage",
    ) -> list[Array]:
        """By how much the cost would rise without each weight, in the shapes of ``coefs_``.

        The estimate takes the network to be at a minimum on these rows, and the cost to be
        quadratic. ``"damage"`` leaves the other weights as they are, and ``"surgeon"`` lets them
        make up for the loss.
        """
        check_choice("method", method, _pruning.METHODS)
        task, theta = self._resume(X, y, sample_weight, self._plan(fitted=True))
        found = _pruning.saliencies(task, theta, method, self._place)
        return [W.copy() for W, _ in task.network.layers(found)]

    @isolated
    def prune(
        self,
        X: Any,
        y: ArrayLike,
        sparsity: float | None = None,
        *,
        method: Literal["damage", "surgeon"] = "damage",
        step: float = 0.1,
        n_epochs: int = 100,
        validation: tuple[Any, ArrayLike] | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Set the least salient weights to exactly zero, in rounds, retraining after each.

        Parameters
        ----------
        X, y, sample_weight
            The training rows.
        sparsity : float or None
            The share of the weights to be zero in the end. Biases are never removed.
        method : {"damage", "surgeon"}
            Optimal brain damage costs a gradient for each output. The optimal brain surgeon chooses
            better, and inverts a matrix with a row for each weight.
        step : float
            The share of the remaining weights that a round removes.
        n_epochs : int
            The most epochs of retraining in a round. It may be 0.
        validation : pair of X and y, or None
            Rows that were not trained on. The result is then the sparsest network, up to any
            ``sparsity``, whose loss on them is at most 1% higher than it is now.
        """
        plan = self._plan(fitted=True)
        if sparsity is None and validation is None:
            raise InputError("prune needs a sparsity to reach, or validation rows to judge by.")
        if not (
            validation is None or (isinstance(validation, tuple | list) and len(validation) == 2)
        ):
            raise InputError("validation must be a pair of X and y.")
        limits = plan.limits._replace(max_iter=check_integer("n_epochs", n_epochs, minimum=0))
        options: dict[str, Any] = {
            "method": check_choice("method", method, _pruning.METHODS),
            "sparsity": None if sparsity is None else check_number("sparsity", sparsity, "[0, 1]"),
            "step": check_number("step", step, "(0, 1]"),
            "validation": validation and self._resume(*validation, None, plan)[0].examples,
        }
        task, theta = self._resume(X, y, sample_weight, plan)
        retraining = replace(plan, limits=limits) if n_epochs else None
        rng, place, state = check_random_state(self.random_state), self._place, vars(self)
        laplace = self._fitted_laplace()
        if retraining and laplace:
            retraining = replace(retraining, early_stopping=False)
        theta, mask = _pruning.prune(task, theta, retraining, place, rng, **options)
        if validation is not None and (mask == task.mask).all():
            message = "Nothing was pruned: each step raised the loss of the validation rows."
            warnings.warn(f"{message} Lower step, or leave out validation.", stacklevel=3)
        learns = hasattr(self, "noise_var_") and self._noise_var(self._outputs) is None
        belief = laplace and laplace.at(replace(task, mask=mask), theta, place, learns_noise=learns)
        learned = {name: state.get(f"{name}_") for name in self._stored}
        learned |= self._learned(task, theta, belief, self._inputs, self._outputs)
        return self._adopt(None, self.n_features_in_, **learned)

    def _plan(self, *, fitted: bool = False) -> Plan:
        if fitted:
            self._check_fitted()
        step_size = self.step_size
        if self.learning_rate_init is not None:
            step_size = check_step(self.learning_rate_init, "learning_rate_init")
            if self.step_size is not None:
                raise InputError("learning_rate_init is another name for step_size. Give only one.")
        return Plan.of(
            self,
            step_size,
            Place.of(self.device, or_cpu=fitted),
            dropout=check_number("dropout", self.dropout, "[0, 1)"),
            input_dropout=check_number("input_dropout", self.input_dropout, "[0, 1)"),
            input_noise=check_number("input_noise", self.input_noise, "[0, 1e6]"),
        )

    def _threshold(self) -> float | None:
        given = self.weight_elimination
        return None if given is None else check_number("weight_elimination", given, "[1e-6, 1e6]")

    def _laplace(self, plan: Plan, outputs: Scaling) -> Laplace | None:
        curvature = check_choice("curvature", self.curvature, ("auto", "full", "kronecker"))
        prior, noise = self.prior_cov, self._noise_var(outputs)
        prior = None if prior is None else check_number("prior_cov", prior, "[1e-12, 1e12]")
        if check_choice("posterior", self.posterior, ("laplace", None)) is None:
            if prior is not None or noise is not None:
                raise InputError('prior_cov and noise_var are for posterior="laplace".')
            return None
        others = {"early_stopping": plan.early_stopping is True, **plan.noise}
        others["weight_elimination"] = self.weight_elimination is not None
        if clash := next((name for name, given in others.items() if given), None):
            raise InputError(
                f'posterior="laplace" needs the weights at the peak of the posterior, and {clash} '
                "would keep them from it. The prior guards against overfitting; drop one of them."
            )
        return Laplace(curvature, prior, noise)

    def _fitted_laplace(self) -> Laplace | None:
        if not hasattr(self, "_posterior"):
            return None
        noise = getattr(self, "noise_var_", None)
        if noise is not None:
            noise = np.where(noise, noise * self._outputs.gain**2, 1.0)
        curvature = "full" if self._posterior.factors is None else "kronecker"
        return Laplace(curvature, self.prior_cov_, noise)

    def _learned(
        self, task: Task, theta: Array, belief: Belief | None, inputs: Scaling, outputs: Scaling
    ) -> dict[str, Any]:
        """What follows from the scaled weights, in the units of the data."""
        assert isinstance(task.network, Dense)
        layers = outputs.for_raw_outputs(inputs.for_raw_inputs(task.network.layers(theta)))
        learned: dict[str, Any] = {"inputs": inputs, "outputs": outputs, **apart(layers)}
        learned["activations"] = task.network.activations
        if belief is not None:
            stretch = task.examples.total * np.log(outputs.scale[outputs.scale > 0]).sum()
            learned |= {"posterior": belief.posterior, "prior_cov": belief.prior_var}
            learned |= {"effective_dof": belief.effective_dof}
            learned["log_evidence"] = float(belief.log_evidence - stretch)
            if belief.noise_var is not None:
                noise = belief.noise_var * outputs.scale**2
                learned["noise_var"] = noise if len(noise) > 1 else float(noise[0])
        return learned

    def _scaled(self) -> tuple[Dense, list[Layer]]:
        """The network, and the layers that it has between scaled inputs and outputs."""
        layers = layers_of(self)
        scaled = self._outputs.for_scaled_outputs(self._inputs.for_scaled_inputs(layers))
        return Dense.of(layers, self.activations_), scaled

    def _resume(self, X: Any, y: Any, sample_weight: Any, plan: Plan) -> tuple[Task, Array]:
        """The task of training on, and θ. Weights that are zero stay so."""
        table = self._rows(X, continues=True)
        targets = self._targets(y, len(table), sample_weight, fitted=True)
        network, layers = self._scaled()
        examples = targets.examples(self._inputs.apply(targets.of(table)))
        theta = network.pack(layers)
        decay = plan.decay(network, check_alpha(self.alpha, len(layers)), examples)
        mask = (theta != 0) | (network.each_weight(1) == 0)
        task = Task(network, targets.loss, examples, None, decay, self._threshold(), mask)
        laplace = self._fitted_laplace()
        return task if laplace is None else laplace.penalised(task), theta

    def _run(self, rows: Array) -> Array:
        layers = layers_of(self)
        return Dense.of(layers, self.activations_).run(layers, rows, self._place)

    def _output_cov(self, rows: Array) -> Array:
        """The posterior covariance of each row's scaled outputs."""
        network, layers = self._scaled()
        scaled = self._inputs.apply(rows)
        return self._posterior.output_cov(network, network.pack(layers), scaled, self._place)

    def _check_network(self, n_outputs: int) -> None:
        check_layers(layers_of(self), self.activations_, self.n_features_in_, n_outputs)
        check_scaling(self._inputs, self.n_features_in_)
        check_scaling(self._outputs, n_outputs)
        if hasattr(self, "_posterior"):
            self._posterior.check(self._scaled()[0])
            check_stored(prior_cov=(self.prior_cov_, ()))
