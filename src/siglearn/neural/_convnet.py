"""The convolutional network, for signals and images."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field
from types import SimpleNamespace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from siglearn.classify._base import PosteriorClassifier
from siglearn.core.errors import InputError
from siglearn.core.parameters import (
    check_flag,
    check_integer,
    check_memory,
    check_number,
    check_random_state,
)
from siglearn.core.typing import Array
from siglearn.neural import _targets
from siglearn.neural._base import (
    HISTORY,
    GradientModel,
    apart,
    check_scaling,
    check_stored,
    layers_of,
)
from siglearn.neural._convolution import Convolutional
from siglearn.neural._epochs import history
from siglearn.neural._network import check_activation, check_sizes
from siglearn.neural._plan import Plan, check_alpha, check_size
from siglearn.neural._scaling import Scaling
from siglearn.neural._torch import Place, isolated
from siglearn.neural._training import Task, train

_MOST_COLORS = 4


@dataclass(repr=False, eq=False)
class ConvNetClassifier(GradientModel, PosteriorClassifier):
    """A convolutional network: filters that are learned, and shared by every place in the input.

        z[o, i, j] = b[o] + Σ W[o, c, u, v] x[c, i + u, j + v]

    Each layer is followed by max-pooling, and the last by dense layers and a softmax. It suits
    signals and images whose class shows in local patterns. An epoch costs O(rows × length × filter
    weights).

    Parameters
    ----------
    input_shape : tuple of int, or None
        What a row of X holds: ``(length,)``, ``(height, width)`` or ``(channels, height, width)``.
        A signal of several channels is ``(channels, 1, length)``. None is the shape of ``X[0]``, so
        the rows of a table are signals.
    n_filters : sequence of int
        The maps of each convolutional layer.
    kernel_size : int
        The length of a filter along each axis. It is odd.
    stride, pool_size : int
        The step between a filter's places, and the length of a pooled patch.
    global_pooling : bool
        Keep only each last map's maximum, so that where a pattern lies does not matter.
    hidden_layer_sizes : sequence of int
        Dense layers before the softmax.
    dropout : float
        The chance that an input of a dense layer is left out of a training step.
    activation, solver, step_size, momentum, batch_size, shuffle, alpha, class_weight
    early_stopping, validation_fraction, max_iter, n_iter_no_change, tol
    device, progress, verbose, random_state
        As in `MLPClassifier`, but without Levenberg-Marquardt.

    Attributes
    ----------
    classes_, objective_, validation_loss_, n_iter_, converged_
        As in `MLPClassifier`.
    input_shape_ : tuple of int
        Channels, height and width.
    architecture_ : dict
        The settings that shape the layers, as they were at the fit.
    mean_, scale_ : ndarray
        Those by which each channel is standardised.
    coefs_, intercepts_ : list of ndarray
        Filters, of shape (maps out, maps in, height, width), and then the dense layers.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.neural import ConvNetClassifier
    >>> rng = np.random.default_rng(0)
    >>> pitch = rng.choice([0.4, 0.9], 300)
    >>> tones = np.sin(pitch[:, None] * np.arange(32) + rng.uniform(0, 7, (300, 1)))
    >>> net = ConvNetClassifier(random_state=0).fit(tones[:200], pitch[:200] > 0.5)
    >>> net.score(tones[200:], pitch[200:] > 0.5)
    1.0
    """

    input_shape: Sequence[int] | None = None
    _: KW_ONLY
    n_filters: Sequence[int] = (16, 32)
    kernel_size: int = 3
    stride: int = 1
    pool_size: int = 2
    global_pooling: bool = False
    hidden_layer_sizes: Sequence[int] = ()
    activation: str = "relu"
    dropout: float = 0.5
    batch_size: int | Literal["auto"] | None = 50
    class_weight: Any = None

    _stored: ClassVar[tuple[str, ...]] = (
        *("classes", "coefs", "intercepts", "mean", "scale", "architecture", "validation_loss"),
        *HISTORY,
    )
    _shown: ClassVar[tuple[str, ...]] = ("input_shape", "n_iter")

    architecture_: dict[str, Any] = field(init=False)
    mean_: Array = field(init=False)
    scale_: Array = field(init=False)

    @property
    def input_shape_(self) -> tuple[int, int, int]:
        """Channels, height and width."""
        return self._network().input_shape

    @isolated
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from rows, or from an array of shape (n, *input_shape)."""
        dropout = check_number("dropout", self.dropout, "[0, 1)")
        plan = Plan.of(self, self.step_size, Place.of(self.device), dropout=dropout)
        rng = check_random_state(self.random_state)
        shape = None if self.input_shape is None else _check_shape("input_shape", self.input_shape)
        X, shape = _flat(X, shape)
        table = self._rows(X, continues=False)
        shape = shape or (1, 1, table.shape[1])
        if math.prod(shape) != table.shape[1]:
            raise InputError(
                f"input_shape is {self.input_shape}, or {math.prod(shape):,} values, but X has "
                f"{table.shape[1]:,} columns."
            )
        targets = _targets.classes(self, y, len(table), sample_weight)
        network = _checked(self, shape, targets.n_outputs)
        check_size(network, "Pool more, or pass global_pooling=True.")
        check_memory(32 * network.width, "One row's maps", "Lower n_filters, or raise stride.")
        rows = targets.of(table)
        mean, scale = _moments(rows.reshape(len(rows), shape[0], -1), targets.weights)
        examples = targets.examples(_scaling(mean, scale, shape).apply(rows, plan.dtype))
        examples, held = plan.split(examples, targets.loss, rng)
        decay = plan.decay(network, check_alpha(self.alpha, len(network.shapes)), examples)
        task = Task(network, targets.loss, examples, held, decay)
        run = train(task, network.pack(network.draw(rng)), plan, rng)
        return self._adopt(
            X,
            table.shape[1],
            **apart(network.layers(run.theta)),
            **history(self, run.objective, run.converged, plan.limits),
            **{"mean": mean, "scale": scale, "architecture": asdict(network)},
            classes=targets.learned["classes"],
            validation_loss=None if held is None else np.array(run.validation),
        )

    def _network(self) -> Convolutional:
        self._check_fitted()
        return Convolutional(**self.architecture_)

    @isolated
    def _log_joint(self, X: Any) -> Array:
        network = self._network()
        rows = self._rows(_flat(X, network.input_shape)[0], continues=True)
        scaled = _scaling(self.mean_, self.scale_, network.input_shape).apply(rows)
        logits = network.run(layers_of(self), scaled, self._place)
        return np.c_[np.zeros(len(logits)), logits] if logits.shape[1] == 1 else logits

    def _check_state(self) -> None:
        stored, n = self._network(), len(self.classes_)
        shape = _check_shape("input_shape", stored.input_shape)
        model = SimpleNamespace(**vars(stored), hidden_layer_sizes=stored.dense_sizes[:-1])
        if _checked(model, shape, n if n > 2 else 1) != stored:
            raise InputError("The stored network does not have an output for each class.")
        if math.prod(shape) != self.n_features_in_:
            raise InputError("The stored input_shape does not match the number of columns.")
        check_scaling(Scaling(self.mean_, self.scale_), shape[0])
        for (W, b), (own, n_biases) in zip(layers_of(self), stored.shapes, strict=True):
            check_stored(coefs=(W, own), intercepts=(b, (n_biases,)))


def _checked(model: Any, shape: tuple[int, int, int], n_outputs: int) -> Convolutional:
    if not (size := check_integer("kernel_size", model.kernel_size)) % 2:
        raise InputError(f"kernel_size must be odd, so that a filter has a middle, but is {size}.")
    return Convolutional(
        shape,
        check_sizes("n_filters", model.n_filters, fewest=1),
        size,
        min(check_integer("stride", model.stride), max(shape)),
        check_integer("pool_size", model.pool_size),
        check_flag("global_pooling", model.global_pooling),
        (*check_sizes("hidden_layer_sizes", model.hidden_layer_sizes), n_outputs),
        check_activation("activation", model.activation),
    )


def _check_shape(name: str, value: Any) -> tuple[int, int, int]:
    sides = check_sizes(name, value)
    if not 1 <= len(sides) <= 3:
        raise InputError(
            f"{name} must be (length,), (height, width) or (channels, height, width), but is "
            f"{sides}."
        )
    channels, height, width = (1, 1, *sides)[-3:]
    if width <= _MOST_COLORS < channels and height > _MOST_COLORS:
        raise InputError(
            f"{name} is {sides}, which seems to have its channels last. They come first: pass "
            "np.moveaxis(images, -1, 1)."
        )
    return channels, height, width


def _flat(X: Any, shape: tuple[int, int, int] | None) -> tuple[Any, tuple[int, int, int] | None]:
    """A table, and the shape of a row if that is known."""
    if sparse.issparse(X) or hasattr(X, "columns"):
        return X, shape
    if isinstance(X, list | tuple) and len(shapes := {np.shape(row) for row in X}) > 1:
        raise InputError(f"X mixes the shapes {sorted(shapes)[:3]}. Pad or cut its items to one.")
    X = np.asanyarray(X)
    if X.ndim <= 2:
        if shape is not None and X.shape == shape[1:] and X.shape[-1] != math.prod(shape):
            raise InputError(f"X has the shape of one image, {X.shape}. Pass X[None].")
        return X, shape
    squeezed = [[side for side in sides if side > 1] for sides in (X.shape[1:], shape or ())]
    if shape is not None and squeezed[0] != squeezed[1]:
        raise InputError(f"X[0] has shape {X.shape[1:]}, but the network takes {shape}.")
    shape = shape or _check_shape("The shape of X[0]", X.shape[1:])
    return X.reshape(len(X), math.prod(shape)), shape


def _moments(channels: Array, weights: Array | None) -> tuple[Array, Array]:
    """Each channel's mean and deviation over all its places, which share their filters."""
    found = []
    for channel in channels.transpose(1, 0, 2):
        means, deviations = Scaling.standard(channel, weights)
        mean, between = Scaling.standard(means[:, None])
        within = np.hypot.reduce(deviations) / math.sqrt(len(deviations))
        found.append((mean[0], np.hypot(within, between[0])))
    mean, scale = np.array(found).T.copy()
    return mean, scale


def _scaling(mean: Array, scale: Array, shape: tuple[int, int, int]) -> Scaling:
    return Scaling(mean.repeat(shape[1] * shape[2]), scale.repeat(shape[1] * shape[2]))
