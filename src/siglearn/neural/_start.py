"""Where a perceptron starts: at random, from given weights, or on pre-trained layers."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice
from siglearn.core.typing import Array
from siglearn.neural._base import check_layers, layers_of, pretrained
from siglearn.neural._epochs import Limits
from siglearn.neural._network import Dense, check_activation, check_sizes
from siglearn.neural._plan import Plan, check_size
from siglearn.neural._scaling import Layer, Scaling
from siglearn.neural._solvers import SOLVERS
from siglearn.neural._targets import Targets
from siglearn.neural._training import Task, train

_HIDDEN = (100,)
_TOP_EPOCHS, _TOP_STEP = 10, 0.01


class Start(NamedTuple):
    """A network, the scaling of its inputs, and the weights that its lowest layers are given."""

    network: Dense
    scaling: Scaling
    given: list[Layer]

    @classmethod
    def of(
        cls, model: Any, X: Any, rows: Array, targets: Targets, rng: np.random.Generator
    ) -> Self:
        """What a model's ``init`` asks for."""
        init, hidden = model.init, model.hidden_layer_sizes
        hidden = None if hidden is None else check_sizes("hidden_layer_sizes", hidden)
        activation = check_activation("activation", model.activation)
        check_choice("scaling", model.scaling, ("columns", "shared", None))
        given: list[Layer] = []
        kept: tuple[str, ...] = ()
        if hasattr(init, "_stack"):
            scaling, given, kept = pretrained(init, X, rng, model)._stack()
            own = tuple(len(b) for _, b in given)
        else:
            scaling, own = Scaling.of(rows, model.scaling, targets.weights), None
            if init is not None:
                given, kept = _whole(init, model, X, rows.shape[1], targets)
                given = targets.scaling.for_scaled_outputs(scaling.for_scaled_inputs(given))
                own = tuple(len(b) for _, b in given[:-1])
        if hidden is None:
            hidden = _HIDDEN if own is None else own
        elif own is not None and own != (hidden if len(given) > len(own) else hidden[: len(own)]):
            raise InputError(
                f"hidden_layer_sizes is {hidden}, but init has the layers {own}. Leave it None."
            )
        activations = *kept, *[activation] * (len(hidden) - len(kept)), model._output_activation()
        network = Dense((rows.shape[1], *hidden, targets.n_outputs), activations)
        check_size(network, "Lower hidden_layer_sizes.")
        return cls(network, scaling, given)

    def draw(self, task: Task, plan: Plan, rng: np.random.Generator) -> Array:
        """θ for one run."""
        n_given, network = len(self.given), self.network
        layers = [*self.given, *network.draw(rng)[n_given:]]
        if 0 < n_given < len(layers):
            layers[n_given:] = self._top(layers[n_given:], task, plan, rng)
        return network.pack(layers)

    def _top(
        self, layers: list[Layer], task: Task, plan: Plan, rng: np.random.Generator
    ) -> list[Layer]:
        """Fit the new layers by themselves first, or their errors would wreck the trained ones."""
        n, activations = len(self.given), self.network.activations
        below, top = Dense.of(self.given, activations[:n]), Dense.of(layers, activations[n:])
        features = below.run(self.given, task.examples.X, plan.place)
        scaling = Scaling.of(features, "shared")
        scaling = scaling._replace(scale=np.maximum(scaling.scale, 1))
        examples = task.examples._replace(X=scaling.apply(features, np.float32))
        stage = replace(
            plan.during("top layer"),
            solver=SOLVERS["adam"],
            step_size=_TOP_STEP,
            batch_size=-(-len(features) // 10) if len(features) < 2000 else 200,
            limits=Limits(_TOP_EPOCHS, 0, None),
            noise={},
        )
        alone = Task(top, task.loss, examples, None, task.decay[-top.size :])
        return scaling.for_raw_inputs(top.layers(train(alone, top.pack(layers), stage, rng).theta))


def _whole(
    init: Any, model: Any, X: Any, n_inputs: int, targets: Targets
) -> tuple[list[Layer], tuple[str, ...]]:
    """All the layers, from another perceptron or from arrays, and any hidden activations."""
    if type(init) is type(model):
        if not init.__sklearn_is_fitted__():
            raise InputError(f"init is a {type(init).__name__} that has not been fitted.")
        pretrained(init, X, np.random.default_rng(0), model)
        ours, theirs = targets.learned.get("classes", ()), getattr(init, "classes_", ())
        if list(ours) != list(theirs):
            raise InputError(f"init knows the classes {list(theirs)}, but y has {list(ours)}.")
        if init.activations_[-1] != model._output_activation():
            raise InputError(f"init has the output_activation {init.activations_[-1]!r}.")
        layers, kept = layers_of(init), tuple(init.activations_[:-1])
    elif isinstance(init, tuple | list) and all(
        isinstance(layer, tuple | list) and len(layer) == 2 for layer in init
    ):
        layers = [
            (
                as_doubles("init's weights", W, 2, real=True),
                as_doubles("init's biases", b, 1, real=True),
            )
            for W, b in init
        ]
        kept = ()
    else:
        raise InputError(
            f"init must be None, an RBM, a DeepBeliefNetwork, an Autoencoder, a fitted "
            f"{type(model).__name__} or a list of each layer's (weights, biases), but is {init!r}. "
            "On the command line, write RBM(100); a saved model is passed from Python."
        )
    try:
        check_layers(layers, ["identity"] * len(layers), n_inputs, targets.n_outputs)
    except InputError:
        raise InputError(
            f"init must lead from {n_inputs} inputs to {targets.n_outputs} output(s), but its "
            f"weights and biases have the shapes {[(W.shape, b.shape) for W, b in layers]}."
        ) from None
    return layers, kept
