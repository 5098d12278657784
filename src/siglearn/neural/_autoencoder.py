"""Autoencoders: plain, denoising and stacked."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from siglearn.core.errors import InputError
from siglearn.core.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_random_state,
)
from siglearn.core.typing import Array
from siglearn.neural._base import (
    HISTORY,
    GradientModel,
    Stack,
    apart,
    check_codes,
    check_layers,
    check_scaling,
    layers_of,
    pretrained,
)
from siglearn.neural._belief import DeepBeliefNetwork
from siglearn.neural._boltzmann import KINDS
from siglearn.neural._contrastive import RAREST, check_range
from siglearn.neural._costs import Bernoulli, Squared
from siglearn.neural._epochs import history
from siglearn.neural._network import ACTIVATIONS, Dense, check_sizes
from siglearn.neural._plan import Plan, check_alpha, check_size
from siglearn.neural._problem import Examples
from siglearn.neural._scaling import Layer, Scaling
from siglearn.neural._torch import Place, isolated
from siglearn.neural._training import Task, train

_MOST_COMPONENTS = 30
_LAYER_STEPS = 500


@dataclass(repr=False, eq=False)
class Autoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, GradientModel):
    """A network that learns a short code for each row, from which it can be rebuilt.

        h = f(xW + b),   x̂ = hW′ + c,   minimise the mean of ½‖x̂ − x‖²

    With hidden layers it finds curved subspaces, and so beats PCA at the same size of code. With
    ``corruption`` it learns to undo noise. An epoch costs O(rows × weights).

    Parameters
    ----------
    n_components : int or None
        The units of the code. None is half the columns, up to 30; or the top layer of ``init``.
    hidden_layer_sizes : sequence of int
        Layers between the rows and the code. The decoder mirrors them.
    activation : {None, "relu", "logistic", "tanh", "scaled_tanh", "identity"}
        That of those layers, above which the code is linear; None is ``"relu"``. If there are none
        it is that of the code, and None is ``"logistic"``.
    visible_units : {"gaussian", "binary"}
        Linear outputs and squared error; or for values in [0, 1], logistic ones and cross-entropy.
    corruption : float
        The chance that training blanks an input, while the target stays whole. A blank is 0, or the
        column's mean if 0 lies outside its range.
    input_noise : float
        The deviation of Gaussian noise that training adds to the scaled inputs.
    tied : bool or None
        Whether W′ is Wᵀ. None ties them unless there are hidden layers.
    init : "layerwise", "random" or DeepBeliefNetwork
        Train each layer as an autoencoder of the one below first; or do not; or unroll a belief
        network, whose layers, units and scaling then hold. If that is not fitted, a copy is.
    scaling : {"shared", "columns", None}
        For Gaussian units. With one scale for all, the error is that of the rows as they are.
    solver, step_size, momentum, batch_size, shuffle, alpha
    early_stopping, validation_fraction, max_iter, n_iter_no_change, tol
    device, progress, verbose, random_state
        As in `MLPClassifier`, but without Levenberg-Marquardt.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        The encoder's layers and then the decoder's. They act on (x − ``mean_``)/``scale_``.
    activations_ : tuple of str
    mean_, scale_ : ndarray
    objective_, validation_loss_, n_iter_, converged_
        Of the training of the whole network, as in `MLPClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.neural import Autoencoder
    >>> angle = np.linspace(0, 3, 100)
    >>> arc = np.c_[np.cos(angle), np.sin(angle)]
    >>> coder = Autoencoder(1, (16,), activation="tanh", solver="lbfgs", random_state=0).fit(arc)
    >>> coder.transform(arc).shape, bool(coder.reconstruction_error(arc).mean() < 0.001)
    ((100, 1), True)
    """

    n_components: int | None = None
    hidden_layer_sizes: Sequence[int] = ()
    _: KW_ONLY
    activation: str | None = None
    visible_units: Literal["gaussian", "binary"] = "gaussian"
    corruption: float = 0.0
    input_noise: float = 0.0
    tied: bool | None = None
    init: Any = "layerwise"
    scaling: Literal["shared", "columns"] | None = "shared"

    _stored: ClassVar[tuple[str, ...]] = (
        *("coefs", "intercepts", "activations", "mean", "scale", "validation_loss"),
        *HISTORY,
    )
    _shown: ClassVar[tuple[str, ...]] = ("n_iter",)

    mean_: Array = field(init=False)
    scale_: Array = field(init=False)
    activations_: tuple[str, ...] = field(init=False)

    @property
    def _prefers_standard_inputs(self) -> bool:
        return self.visible_units == "gaussian" and self.scaling == "shared"

    @property
    def _n_features_out(self) -> int:
        return len(self._stack().layers[-1][1])

    @isolated
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the encoder and the decoder afresh."""
        plan = Plan.of(
            self,
            self.step_size,
            Place.of(self.device),
            corruption=check_number("corruption", self.corruption, "[0, 1)"),
            input_noise=check_number("input_noise", self.input_noise, "[0, 1e6]"),
        )
        rng, rows = check_random_state(self.random_state), self._rows(X, continues=False)
        network, scaling, layers, kind = self._start(
            X if hasattr(X, "columns") else rows, rows, rng
        )
        alpha = check_alpha(self.alpha, len(network.shapes))
        scaled = scaling.apply(check_range(rows, kind), plan.dtype)
        loss = Bernoulli() if kind == "binary" else Squared()
        examples, held = plan.split(Examples(scaled, scaled), loss, rng)
        has_zero = (rows.min(axis=0) <= 0) & (rows.max(axis=0) >= 0) | (kind == "binary")
        blank = np.where(has_zero, -scaling.mean * scaling.gain, examples.X.mean(axis=0))
        task = Task(
            network, loss, examples, held, plan.decay(network, alpha, examples), blank=blank
        )
        if layers is None:
            deep = self.init == "layerwise" and len(network.shapes) > 2
            layers = _layerwise(task, plan, rng) if deep else _drawn(task, rng)
        run = train(task, network.pack(layers), plan, rng)
        return self._adopt(
            X,
            rows.shape[1],
            **apart(network.layers(run.theta)) | scaling._asdict(),
            **history(self, run.objective, run.converged, plan.limits),
            activations=(*network.activations[:-1], "logistic" if kind == "binary" else "identity"),
            validation_loss=None if held is None else np.array(run.validation),
        )

    def transform(self, X: Any) -> Array:
        """The code of each row. Nothing is corrupted."""
        rows = self._rows(X, continues=True)
        return self._stack().run(rows, self._place)

    def inverse_transform(self, X: ArrayLike) -> Array:
        """The row that each code stands for."""
        codes, n = check_codes(self, X), len(self.activations_) // 2
        layers = layers_of(self)[n:]
        rows = Dense.of(layers, self.activations_[n:]).run(layers, codes, self._place)
        return rows * self.scale_ + self.mean_

    def reconstruction_error(self, X: Any) -> Array:
        """Each row's mean squared error, once coded and decoded. It is high for an unusual row."""
        rebuilt = self.inverse_transform(self.transform(X))
        return np.mean((rebuilt - self._rows(X, continues=True)) ** 2, axis=1)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the mean of `reconstruction_error`, so that a search takes the least."""
        return -float(self.reconstruction_error(X).mean())

    def _start(
        self, X: Any, rows: Array, rng: np.random.Generator
    ) -> tuple[Dense, Scaling, list[Layer] | None, str]:
        """The network up to its logits, the scaling, any given weights, and the visible units."""
        hidden, p = check_sizes("hidden_layer_sizes", self.hidden_layer_sizes), rows.shape[1]
        code = (
            None if self.n_components is None else check_integer("n_components", self.n_components)
        )
        kind, layers = check_choice("visible_units", self.visible_units, KINDS), None
        default = "relu" if hidden else "logistic"
        activation = check_choice("activation", self.activation, (None, *ACTIVATIONS)) or default
        tied = None if self.tied is None else check_flag("tied", self.tied)
        check_choice("scaling", self.scaling, ("shared", "columns", None))
        if isinstance(self.init, DeepBeliefNetwork):
            belief = pretrained(self.init, X, rng, self)
            (scaling, up, rising), (down, falling) = belief._stack(), belief._decoder()
            *own, top = (len(b) for _, b in up)
            if hidden not in ((), tuple(own)) or code not in (None, top):
                raise InputError(
                    f"init has the layers {(*own, top)}. Leave out hidden_layer_sizes and "
                    "n_components, or make them agree."
                )
            hidden, code, layers, kind = tuple(own), top, up + down, belief.units_[0]
            activations = *rising, *falling[:-1], "identity"
        elif isinstance(self.init, str) and self.init in ("layerwise", "random"):
            scaling = Scaling.of(rows, None if kind == "binary" else self.scaling)
            side = [activation] * len(hidden)
            activations = *side, "identity" if hidden else activation, *side, "identity"
        else:
            raise InputError(
                f'init must be "layerwise", "random" or a DeepBeliefNetwork, but is {self.init!r}.'
            )
        sizes = p, *hidden, code or min(-(-p // 2), _MOST_COMPONENTS), *hidden[::-1], p
        network = Dense(sizes, activations, not hidden if tied is None else tied)
        check_size(network, "Lower hidden_layer_sizes.")
        return network, scaling, layers, kind

    def _accept(self, rows: Array) -> None:
        check_range(rows, "binary" if self.activations_[-1] == "logistic" else "gaussian")

    def _stack(self) -> Stack:
        n = len(self.activations_) // 2
        return Stack(Scaling(self.mean_, self.scale_), layers_of(self)[:n], self.activations_[:n])

    def _check_state(self) -> None:
        if len(self.activations_) % 2:
            raise InputError("The stored decoder must have as many layers as the encoder.")
        check_layers(layers_of(self), self.activations_, *[self.n_features_in_] * 2)
        check_scaling(Scaling(self.mean_, self.scale_), self.n_features_in_)


def _drawn(task: Task, rng: np.random.Generator) -> list[Layer]:
    """Random weights, but outputs that start at the mean row."""
    *layers, (W, _) = task.network.draw(rng)
    mean = task.examples.X.mean(axis=0, dtype=float)
    if isinstance(task.loss, Bernoulli):
        mean = logit(mean.clip(RAREST, 1 - RAREST))
    return [*layers, (W, mean)]


def _layerwise(task: Task, plan: Plan, rng: np.random.Generator) -> list[Layer]:
    """Train each layer and its mirror as a tied autoencoder of the layer below."""
    assert isinstance(task.network, Dense)
    sizes, activations = task.network.sizes, task.network.activations
    n, examples, up, down = len(activations) // 2, task.examples, list[Layer](), list[Layer]()
    n_epochs = -(-_LAYER_STEPS // plan.n_steps(len(examples.X)))
    limits = plan.limits._replace(max_iter=min(plan.limits.max_iter or n_epochs, n_epochs))
    for i, (decay, _) in enumerate(task.network.layers(task.decay)[:n]):
        # The decoder's activation is part of the loss where that can be a cross-entropy.
        logistic = activations[i - 1] == "logistic" if i else isinstance(task.loss, Bernoulli)
        output = "identity" if logistic or not i else activations[i - 1]
        pair = Dense((sizes[i], sizes[i + 1], sizes[i]), (activations[i], output), tied=True)
        loss = Bernoulli() if logistic else Squared()
        own = Task(pair, loss, examples, None, pair.each_weight(decay.flat[0]))
        own = own if i else replace(own, blank=task.blank)
        stage = plan.during(f"layer {i + 1} of {n}", limits=limits)
        encoder, decoder = pair.layers(train(own, pair.pack(_drawn(own, rng)), stage, rng).theta)
        up, down = [*up, encoder], [decoder, *down]
        codes = Dense.of([encoder], activations[i : i + 1]).run([encoder], examples.X, plan.place)
        examples = Examples(codes := codes.astype(plan.dtype), codes)
    return up + down
