"""The multilayer perceptron, for classes."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, log_expit, log_softmax, logsumexp, ndtri
from scipy.stats import qmc

from siglearn.classify._base import PosteriorClassifier
from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.neural import _targets
from siglearn.neural._mlp import MultilayerPerceptron
from siglearn.neural._torch import blocks, isolated

_N_POINTS = 256


@dataclass(kw_only=True, repr=False, eq=False)
class MLPClassifier(MultilayerPerceptron, PosteriorClassifier):
    """A multilayer perceptron that learns classes by their cross-entropy.

        yʳ = f(yʳ⁻¹ Wʳ + bʳ),   P(class | x) = softmax of the last layer

    Beyond scikit-learn's class it is faster, scales its own inputs, and has more solvers, dropout,
    pre-training, `prune`, a posterior and a GPU. An epoch costs O(rows × weights). If y has several
    columns of 0 and 1, each is a label of its own.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, int or None
        The units of each hidden layer. None is ``(100,)``, or the layers of ``init``.
    activation : {"relu", "tanh", "logistic", "scaled_tanh", "identity"}
        Layers that come from another model keep their own.
    solver : str
        ``"adam"``, ``"momentum"`` and ``"sgd"`` (Nesterov's momentum) take batches. ``"lbfgs"``,
        ``"adaptive_momentum"``, ``"delta_bar_delta"``, ``"rprop"``, ``"quickprop"`` and
        ``"levenberg_marquardt"`` take all the rows at once.
    step_size, learning_rate_init : float or None
        Two names for the step on the mean loss. None suits the solver.
    momentum : float
        For the three solvers that have it.
    batch_size : int, "auto" or None
        ``"auto"`` is 200 where the solver takes batches. None is all the rows.
    shuffle : bool
    alpha : float or sequence of float
        Weight decay, α‖W‖²/2 for each batch's summed loss, on all layers or on each.
    weight_elimination : float or None
        A threshold t that turns each w² of the decay into w²/(t² + w²), which spares large weights.
    dropout, input_dropout : float
        The chance that a hidden unit, or an input, is left out of a training step.
    input_noise : float
        The deviation of Gaussian noise that training adds to the scaled inputs.
    scaling : {"columns", "shared", None}
        Inputs are centred, and each gets a scale of its own, or all share one; or neither.
    class_weight : dict, "balanced" or None
    init : model, list or None
        An `RBM`, `DeepBeliefNetwork` or `Autoencoder` gives the hidden layers and the scaling; if
        it is not fitted, a copy is fitted to X. A fitted perceptron, or a list of each layer's
        weights and biases, gives them all.
    n_init : int
        Runs, of which the one with the lowest loss is kept.
    posterior : {None, "laplace"}
        A Gaussian posterior of the weights, which tempers the probabilities. Its prior takes the
        place of ``alpha``.
    curvature : {"auto", "full", "kronecker"}
        The posterior's precision as one matrix, or as two small factors a layer.
    prior_cov : float or None
        The prior variance of each scaled weight. None learns it from the evidence.
    early_stopping : bool or "auto"
        Hold out rows, stop when their loss levels out, and go back to the best weights. ``"auto"``
        does so if the solver takes batches, ``tol`` is not 0 and there are 20 rows,
        and ends with some epochs on all the rows.
    validation_fraction : float
    max_iter, n_iter_no_change : int or None
        The most epochs, and those over which a gain is measured. None is 200 and 10, or more if an
        epoch has few steps.
    tol : float or None
        The least gain in √(loss / that of a constant answer). None suits the solver.
    device : str
        ``"cpu"``, ``"cuda"`` or another of PyTorch's; ``"auto"`` is a GPU if there is one.
    progress, verbose : bool
        Show a bar on a terminal; print a line for each epoch.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    classes_ : ndarray
    coefs_, intercepts_ : list of ndarray
        Each layer's weights, of shape (inputs, outputs), and biases. They take X as it is.
    activations_ : tuple of str
    objective_, loss_curve_ : ndarray
        The cost in each epoch.
    validation_loss_ : ndarray
        With early stopping, the loss of the held-out rows.
    n_iter_, converged_, sparsity_
    log_evidence_, prior_cov_, effective_dof_ : float
        With a posterior: ln p(y | X), the prior variance, and the weights that the data determine.

    Examples
    --------
    >>> from siglearn.neural import MLPClassifier
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["even", "odd", "odd", "even"]
    >>> MLPClassifier((16,), random_state=0).fit(X, y).predict([[1, 0], [1, 1]]).tolist()
    ['odd', 'even']
    """

    class_weight: Any = None

    _stored: ClassVar[tuple[str, ...]] = (
        *MultilayerPerceptron._stored,
        *("classes", "class_weight", "multilabel"),
    )

    @property
    def _is_multilabel(self) -> bool:
        self._check_fitted()
        return "multilabel_" in vars(self)

    def _targets(self, y: Any, n_rows: int, sample_weight: Any, *, fitted: bool) -> Any:
        shape = np.asarray(y, object).shape
        several = len(shape) == 2 and shape[1] > 1
        if fitted and self._is_multilabel and shape[1:] != self.classes_.shape:
            raise InputError(f"y must have {len(self.classes_)} columns, but has shape {shape}.")
        if self._is_multilabel if fitted else several:
            return _targets.label_sets(self, y, n_rows, sample_weight)
        return _targets.classes(self, y, n_rows, sample_weight, self.classes_ if fitted else None)

    @isolated
    def _logits(self, X: Any) -> Array:
        """The last layer, averaged over any posterior."""
        rows = self._rows(X, continues=True)
        logits = self._run(rows)
        if not hasattr(self, "_posterior"):
            return logits
        cov = self._output_cov(rows)
        if logits.shape[1] > 1 and not self._is_multilabel:
            return _mean_log_softmax(logits, cov)
        return logits / np.sqrt(1 + np.pi / 8 * np.einsum("nkk->nk", cov))

    def _log_joint(self, X: Any) -> Array:
        logits = self._logits(X)
        return np.c_[np.zeros(len(logits)), logits] if logits.shape[1] == 1 else logits

    def _scores(self, X: Any) -> Array:
        return self._logits(X) if self._is_multilabel else super()._scores(X)

    def predict(self, X: Any) -> Array:
        """The likeliest class; or for each of several labels, 0 or 1."""
        return 1 * (self._logits(X) > 0) if self._is_multilabel else super().predict(X)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, or of each label."""
        return expit(self._logits(X)) if self._is_multilabel else super().predict_proba(X)

    def predict_log_proba(self, X: Any) -> Array:
        """Their logarithms, which do not underflow."""
        return log_expit(self._logits(X)) if self._is_multilabel else super().predict_log_proba(X)

    def _check_state(self) -> None:
        n = len(self.classes_)
        self._check_network(n if n > 2 or self._is_multilabel else 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _mean_log_softmax(logits: Array, cov: Array) -> Array:
    """Ln E softmax(z) for Gaussian z, on fixed points so that a row's answer is always the same."""
    n = logits.shape[1]
    half = ndtri(qmc.Sobol(n, scramble=False).random(_N_POINTS // 2) + 1 / _N_POINTS)
    points, parts = np.r_[half, -half], []
    for rows in blocks(len(logits), 4 * _N_POINTS * n):
        values, vectors = np.linalg.eigh(cov[rows])
        # The symmetric root, which unlike the vectors has no sign or order to choose.
        root = vectors * np.sqrt(values.clip(0))[:, None] @ vectors.mT
        parts.append(logsumexp(log_softmax(logits[rows, None] + points @ root, axis=2), axis=1))
    return np.concatenate(parts) - np.log(_N_POINTS)
