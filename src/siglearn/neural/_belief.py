"""The deep belief network."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from siglearn.core.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_memory,
    check_random_state,
)
from siglearn.core.typing import Array, Seed
from siglearn.neural._base import (
    HISTORY,
    Stack,
    apart,
    check_codes,
    check_layers,
    check_scaling,
    check_stored,
    layers_of,
)
from siglearn.neural._boltzmann import KINDS, Frames, Machine, Units
from siglearn.neural._contrastive import (
    ContrastiveModel,
    Recipe,
    blank_machine,
    check_drawn,
    check_draws,
    check_range,
    learn,
)
from siglearn.neural._epochs import history
from siglearn.neural._frames import visible_scaling
from siglearn.neural._network import Dense, check_sizes
from siglearn.neural._scaling import Layer, Scaling
from siglearn.neural._torch import Random, array
from siglearn.neural._wake_sleep import Belief, wake_sleep

_ACTIVATION = {"binary": "logistic", "gaussian": "identity"}


@dataclass(repr=False, eq=False)
class DeepBeliefNetwork(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ContrastiveModel):
    """A stack of Boltzmann machines, each of which learns the features of the one below.

        P(x, h¹, …, hᴷ) = P(hᴷ⁻¹, hᴷ) Π P(hᵏ⁻¹ | hᵏ)

    It generates rows, and as the ``init`` of an `MLPClassifier` or an `Autoencoder` it pre-trains
    their layers without labels. Each layer costs what an `RBM` does.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int
    visible_units, hidden_units : {"binary", "gaussian"}
        Those of the rows, and of the top layer. The layers between are binary.
    persistent : "top" or bool
        Which machines keep their chains. Those that do not learn better features, but left to run
        they settle on a few rows; and it is the top one, if binary, that `sample` leaves to run.
    sample_hidden : bool
        Teach each layer on drawn states of the one below, and not on their probabilities.
    n_wake_sleep : int
        Epochs of fine-tuning by the wake-sleep rule, which unties the weights up from those down.
    n_sweeps, step_size, momentum, alpha, batch_size
    max_iter, n_iter_no_change, tol, device, progress, verbose, random_state
        As in `RBM`, for each layer.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        The way up: each layer's weights, of shape (inputs, outputs), and biases. They act on
        (x − ``mean_``)/``scale_``, which for binary units is x.
    generative_coefs_, generative_intercepts_ : list of ndarray
        The way down, from the top.
    mean_, scale_, center_ : ndarray
        The last is the mean input of the top machine over the training rows.
    units_ : tuple of str
        The kind of each layer's units, from the visible ones up.
    objective_ : ndarray of shape (n_iter_, layers)
        Each layer's, as in `RBM`. One that stopped earlier keeps its last value.
    wake_sleep_error_ : ndarray
        The mean squared error of a pass up and down, after each epoch of fine-tuning.
    n_iter_, converged_

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.neural import DeepBeliefNetwork
    >>> X = np.repeat([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]], 100, axis=0)
    >>> network = DeepBeliefNetwork((8, 4), random_state=0).fit(X)
    >>> drawn = network.sample(50, return_mean=True, random_state=0).round()
    >>> bool(np.mean(drawn[:, 0] != drawn[:, 5]) > 0.9)
    True
    """

    hidden_layer_sizes: Sequence[int] = (256, 256)
    _: KW_ONLY
    persistent: bool | Literal["top"] = "top"
    sample_hidden: bool = False
    n_wake_sleep: int = 0

    _stored: ClassVar[tuple[str, ...]] = (
        *("coefs", "intercepts", "generative_coefs", "generative_intercepts"),
        *("mean", "scale", "units", "center", "wake_sleep_error", *HISTORY),
    )

    coefs_: list[Array] = field(init=False)
    intercepts_: list[Array] = field(init=False)
    center_: Array = field(init=False)
    mean_: Array = field(init=False)
    scale_: Array = field(init=False)

    @property
    def _n_features_out(self) -> int:
        return len(self.intercepts_[-1])

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the layers from the bottom up, and then fine-tune them together."""
        only_top = isinstance(self.persistent, str) and self.persistent == "top"
        recipe, (bottom, top) = Recipe.of(self, not only_top and self.persistent), self._kinds()
        sizes = check_sizes("hidden_layer_sizes", self.hidden_layer_sizes, 1)
        rng = check_random_state(self.random_state)
        samples = check_flag("sample_hidden", self.sample_hidden)
        n_epochs = check_integer("n_wake_sleep", self.n_wake_sleep, minimum=0)
        kinds = bottom, *["binary"] * (len(sizes) - 1), top
        rows = check_range(self._rows(X, continues=False), bottom)
        check_memory(12 * len(rows) * max(sizes), "A layer's features", "Use fewer rows or units.")
        scaling, random, runs = visible_scaling(rows, bottom), Random(rng, recipe.place), []
        inputs = scaled = recipe.place.tensor(scaling.apply(rows, np.float32))
        for i, size in enumerate(sizes):
            frames, stage = Frames(inputs), recipe.during(f"layer {i + 1} of {len(sizes)}")
            if only_top and i == len(sizes) - 1 and top == "binary":
                stage = replace(stage, persistent=True)
            machine = blank_machine(frames, size, (kinds[i], kinds[i + 1]), recipe.place, rng)
            runs.append(learn(machine, frames, stage, rng))
            inputs = random.bits(machine.up(inputs)) if samples else machine.up(inputs)
        lower = [run.machine for run in runs[:-1]]
        belief = Belief(lower, [replace(m, weights=m.weights.clone()) for m in lower], machine)
        recipe = replace(recipe, persistent=stage.persistent)
        errors = np.array(wake_sleep(belief, scaled, n_epochs, recipe, rng)) if n_epochs else None
        up = [(array(m.weights).T, array(m.hidden.bias)) for m in (*lower, machine)]
        down = [(array(m.weights), array(m.visible.bias)) for m in (*belief.generative, machine)]
        longest = max(len(run.objective) for run in runs)
        curves = [np.pad(run.objective, (0, longest - len(run.objective)), "edge") for run in runs]
        converged = all(run.converged for run in runs)
        return self._adopt(
            X,
            rows.shape[1],
            **apart(up) | apart(down[::-1], "generative_") | scaling._asdict(),
            **history(self, np.column_stack(curves), converged, recipe.limits),
            units=kinds,
            center=array(frames.now.mean(dim=0)),
            wake_sleep_error=errors,
        )

    def transform(self, X: Any) -> Array:
        """The means of the top layer's units, passing means all the way up."""
        rows = self._rows(X, continues=True)
        return self._stack().run(rows, self._place)

    def inverse_transform(self, X: ArrayLike) -> Array:
        """The mean row for these values of the top layer, passing means all the way down."""
        codes, (layers, activations) = check_codes(self, X), self._decoder()
        rows = Dense.of(layers, activations).run(layers, codes, self._place)
        return rows * self.scale_ + self.mean_

    def sample(
        self,
        n_samples: int = 1,
        *,
        start: Any = None,
        n_sweeps: int = 1000,
        return_mean: bool = False,
        random_state: Seed = None,
    ) -> Array:
        """Draw rows: Gibbs sampling in the top machine, a chain for each, and one pass down.

        Parameters
        ----------
        n_samples : int
        start : table or None
            Rows that are passed up to start the chains, in turn.
        n_sweeps : int
        return_mean : bool
            Give the visible units' mean, and not a draw around it.
        random_state : int, Generator, RandomState or None
        """
        self._check_fitted()
        belief, place = self._belief(), self._place
        width = self.n_features_in_ + sum(map(len, self.intercepts_))
        n, n_sweeps = (
            check_draws("n_samples", n_samples, width),
            check_integer("n_sweeps", n_sweeps),
        )
        means = check_flag("return_mean", return_mean)
        random = Random(check_random_state(random_state), place)
        if start is None:
            v = belief.top.visible.sample(place.tensor(self.center_).expand(n, -1), random)
        else:
            rows = self._rows(start, continues=True)
            scaled = self._stack().scaling.apply(rows[np.arange(n) % len(rows)])
            v = belief.ascend(place.tensor(scaled), random)[-1]
        mean, v, _ = belief.top.gibbs(belief.top.up(v), n_sweeps, random)
        mean, states = belief.descend(mean, v, random)
        return check_drawn(array(mean if means else states[0]) * self.scale_ + self.mean_)

    def _belief(self) -> Belief:
        tensor, binary = self._place.tensor, [kind == "binary" for kind in self.units_]
        up, down = [], []
        pairs = zip(layers_of(self), layers_of(self, "generative_")[::-1], strict=True)
        for i, ((R, b), (G, c)) in enumerate(pairs):
            layers = Units(binary[i], tensor(c)), Units(binary[i + 1], tensor(b))
            up.append(Machine(tensor(R.T), *layers))
            down.append(Machine(tensor(G), *layers))
        return Belief(up[:-1], down[:-1], up[-1])

    def _stack(self) -> Stack:
        activations = tuple(_ACTIVATION[kind] for kind in self.units_[1:])
        return Stack(Scaling(self.mean_, self.scale_), layers_of(self), activations)

    def _decoder(self) -> tuple[list[Layer], tuple[str, ...]]:
        activations = tuple(_ACTIVATION[kind] for kind in self.units_[-2::-1])
        return layers_of(self, "generative_"), activations

    def _check_state(self) -> None:
        for kind in self.units_:
            check_choice("The stored units", kind, KINDS)
        (scaling, layers, activations), p = self._stack(), self.n_features_in_
        check_scaling(scaling, p)
        check_layers(*self._decoder(), check_layers(layers, activations, p), p)
        below = self.coefs_[-1].shape[0]
        check_stored(center=(self.center_, (below,)))
