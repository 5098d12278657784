"""The support vector classifier."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.utils.metaestimators import available_if

from siglearn.core.classifier import Classifier, encode_labels
from siglearn.core.errors import InputError
from siglearn.core.parameters import (
    check_choice,
    check_flag,
    check_memory,
    check_number,
    check_random_state,
)
from siglearn.core.typing import Array, Seed
from siglearn.kernel_machines._multiple import learn_kernel
from siglearn.kernel_machines._pairs import Machine, Training
from siglearn.kernel_machines._platt import couple
from siglearn.kernel_machines._smo import joint_history
from siglearn.kernel_machines._support import SupportVectorMachine
from siglearn.kernels._gram import expansion
from siglearn.kernels._inputs import as_inputs, check_alike

_MAX_CLASSES = 1000
_BLOCK_SCORES = 2**19


class SVC(Classifier, SupportVectorMachine):
    """The support vector classifier: the boundary with the widest margin, in a kernel's features.

        minimise ½‖f‖² + C Σ w max(0, 1 − y (f(x) + b))

    It is a strong first choice for up to about 10⁵ standardised rows. More than two classes get a
    machine for each pair, and a vote; the summed scores break a tie. Beside scikit-learn's, it is
    faster, reports its duality gap, always ends, and takes composite kernels, strings and complex
    rows. A fit costs between O(n²) and O(n³), in memory of ``cache_size`` and a few copies of X.

    Parameters
    ----------
    C : float
        The price of a row inside the margin. The larger, the closer the fit.
    kernel : Kernel, list of them, callable, "precomputed" or None
        None is ``Gaussian()``. Of a list, a weighted sum is learned, which holds all their Gram
        matrices. A function takes X and Y, and gives their Gram matrix.
    nu : float or None
        In place of C, a ν-SVM: at most this share of the rows violate the margin, and at least
        this share are support vectors.
    class_weight : dict, "balanced" or None
        Multiplies the weights of each class. Probabilities still follow the classes' own shares.
    probability : bool
        Offer `predict_proba`, from Platt's sigmoids on five folds. That costs about four fits more.
    transforms : sequence of callables, or None
        Changes that keep a row's label, such as shifts of an image; each maps many rows at once.
        The fit is repeated on the support vectors and their changed copies.
    kernel_norm : float
        With a list of kernels, the p of ‖weights‖ₚ = 1. 1 selects a few, and 2 keeps them all.
    decision_function_shape : {"ovr", "ovo"}
        A score for each class, or for each pair.
    cache_size : float
        MiB for rows of the Gram matrix.
    max_iter : int or None
        Steps of each machine; a step changes two coefficients. None or −1 is 2 × 10⁶ + 200n.
    tol : float
        How far the optimality conditions may be missed, in units of the margin.
    random_state : int, Generator, RandomState or None
        For the folds of ``probability``.

    Attributes
    ----------
    classes_, class_weight_, n_support_ : ndarray of shape (n_classes,)
    support_, support_vectors_ : ndarray
        Their rows in X, class by class, and they themselves. A changed copy has its source's row.
    dual_coef_ : ndarray of shape (n_classes − 1, n_support_vectors)
    intercept_, n_iter_, dual_gap_ : ndarray of shape (n_pairs,)
        ``dual_gap_`` bounds how far each machine's objective is above its least value.
    objective_ : ndarray
        The dual objective, which falls to minus that value, summed over the pairs. It is recorded
        after each step or, past 1,024 steps, at even intervals.
    converged_ : bool
    probA_, probB_ : ndarray of shape (n_pairs,)
        Platt's sigmoids, as in LIBSVM.
    kernel_ : Kernel
        What was used, with numbers for any ``"auto"``.
    kernel_weights_, kernel_gap_ : ndarray, float
        Of a list: the weights, for kernels of mean diagonal 1, and their relative duality gap.

    Examples
    --------
    >>> from siglearn.kernel_machines import SVC
    >>> from siglearn.kernels import Gaussian
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["even", "even", "odd", "odd"]
    >>> SVC(kernel=Gaussian(length_scale=0.5), C=10).fit(X, y).predict([[0.9, 0.2]]).tolist()
    ['odd']
    """

    _stored = (*SupportVectorMachine._stored, "classes", "class_weight", "probA", "probB")

    probA_: Array
    probB_: Array

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = None,
        nu: float | None = None,
        class_weight: dict[Any, float] | Literal["balanced"] | None = None,
        probability: bool = False,
        transforms: Sequence[Callable[[Array], ArrayLike]] | None = None,
        kernel_norm: float = 1.0,
        decision_function_shape: Literal["ovr", "ovo"] = "ovr",
        cache_size: float = 200,
        max_iter: int | None = None,
        tol: float = 1e-3,
        random_state: Seed = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.nu = nu
        self.class_weight = class_weight
        self.probability = probability
        self.transforms = transforms
        self.kernel_norm = kernel_norm
        self.decision_function_shape = decision_function_shape
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit afresh. A fit that fails leaves the model as it was."""
        C, nu, norm, transforms = self._check()
        rng = check_random_state(self.random_state)
        kernels, inputs, p = self._training_inputs(X, several=True)
        labels = encode_labels(self, y, len(inputs), sample_weight, self.class_weight)
        if (n_classes := len(labels.classes)) > _MAX_CLASSES:
            raise InputError(f"y may have {_MAX_CLASSES:,} classes, but has {n_classes:,}.")
        inputs, given = inputs[labels.rows], labels.weights / labels.class_weights[labels.codes]
        kernels = [kernel._resolved(inputs, given) for kernel in kernels]
        limits = self._limits(len(inputs) * (1 + len(transforms)))
        kernel = kernels[0]
        learned: dict[str, Any] = {}
        job = Training(kernel, inputs, labels.codes, labels.weights, labels.rows, C, nu, limits)
        if nu is not None and nu > job.most_nu() * (1 + 1e-12):
            raise InputError(
                f"nu may be at most {job.most_nu():.6g} for classes of these sizes, but is {nu}."
            )
        self._check_kernels(kernels, inputs)
        if isinstance(self.kernel, list | tuple):
            kernel, learned = learn_kernel(kernels, inputs, given, norm, job.solver())
        job = job.on(*self._for_solver(kernel, inputs))
        machines = job.machines()
        solutions = [machine.solution for machine in machines]
        if transforms:
            inputs, job = _with_copies(job, inputs, _support(machines, job.codes), transforms)
            job = job.on(*self._for_solver(kernel, inputs))
            machines = job.machines()
            solutions += [machine.solution for machine in machines]
        if self.probability:
            sigmoids, folds = job.sigmoids(machines, labels.class_weights, rng)
            learned |= {"probA": sigmoids[:, 0].copy(), "probB": sigmoids[:, 1].copy()}
            solutions += folds
        self._warn_if_early(solutions, "lower C" if nu is None else "raise nu")
        support = _support(machines, job.codes)
        stored, vectors = self._kept(kernel, inputs[support])
        return self._adopt(
            X,
            p,
            kernel=stored,
            classes=labels.classes,
            class_weight=labels.class_weights,
            support=job.sources[support],
            support_vectors=vectors,
            n_support=np.bincount(job.codes[support], minlength=n_classes),
            converged=all(found.converged for found in solutions),
            **_coefficients(machines, job.codes, support),
            **learned,
        )

    def decision_function(self, X: Any) -> Array:
        """Of two classes, a score that is positive for the second, and ±1 on the margin.

        Of more, each class's votes plus less than a third for its summed scores; or with
        ``decision_function_shape="ovo"``, each pair's score, which is positive for its first class.
        """
        self._check_fitted()
        if self.decision_function_shape == "ovo" and len(self.classes_) > 2:
            return self._by_blocks(X, len(self.intercept_), lambda scores: scores)
        return self._scores(X)

    @available_if(lambda self: self.probability)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """The probability of each class. The likeliest may not be the vote of `predict`."""
        self._check_fitted()
        if not hasattr(self, "probA_"):
            raise InputError("This SVC was fitted with probability=False. Fit it again.")
        n = len(self.classes_)
        slopes = self.probA_ if n == 2 else -self.probA_
        return self._by_blocks(X, n, lambda scores: couple(expit(slopes * scores - self.probB_), n))

    @available_if(lambda self: self.probability)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X).clip(1e-300))

    def _scores(self, X: Any) -> Array:
        if (n := len(self.classes_)) == 2:
            return self._by_blocks(X, 1, lambda scores: scores)[:, 0]
        first, second = np.triu_indices(n, 1)

        def votes(scores: Array) -> Array:
            table = np.zeros((len(scores), n, n))
            table[:, first, second], table[:, second, first] = scores, -scores
            sums = table.sum(axis=2)
            return np.count_nonzero(table > 0, axis=2) + sums / (3 * (abs(sums) + 1))

        return self._by_blocks(X, n, votes)

    def _by_blocks(self, X: Any, width: int, finish: Callable[[Array], Array]) -> Array:
        """Something of the pairs' scores, which are never all held at once."""
        kernel, inputs, centers = self._new_inputs(X, self.support_vectors_, self.support_)
        results = np.empty((len(inputs), width))
        size = max(_BLOCK_SCORES // len(self.classes_) ** 2, 1)
        for start in range(0, len(inputs), size):
            scores = self._by_machine(partial(expansion, kernel, inputs[start:][:size]), centers)
            results[start : start + size] = finish(scores + self.intercept_)
        return results

    def _by_machine(self, product: Callable[[Array, Array], Array], centers: Array) -> Array:
        if (n := len(self.classes_)) == 2:
            return super()._by_machine(product, centers)
        edges = np.cumsum(self.n_support_)[:-1]
        sums = np.array(
            [*map(product, np.split(centers, edges), np.split(self.dual_coef_.T, edges))]
        )
        first, second = np.triu_indices(n, 1)
        return (sums[first, :, second - 1] + sums[second, :, first]).T

    def _check(self) -> tuple[float, float | None, float, Sequence[Any]]:
        check_flag("probability", self.probability)
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        transforms = () if self.transforms is None else self.transforms
        if not (isinstance(transforms, list | tuple) and all(map(callable, transforms))):
            raise InputError(f"transforms must be a list of functions, but is {transforms!r}.")
        if transforms and self._is_precomputed:
            raise InputError("transforms need the rows themselves, not a precomputed kernel.")
        return (
            check_number("C", self.C, "(0, 1e150]"),
            None if self.nu is None else check_number("nu", self.nu, "(0, 1]"),
            check_number("kernel_norm", self.kernel_norm, "[1, 100]"),
            transforms,
        )

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        if state:
            n = len(self.n_support_)
            self._check_support(state, len(self.classes_) - 1, n * (n - 1) // 2)


def _support(machines: list[Machine], codes: Array) -> Array:
    """The rows that any machine uses, class by class."""
    rows = np.unique(np.concatenate([machine.rows[machine.coef != 0] for machine in machines]))
    return rows[np.argsort(codes[rows], kind="stable")]


def _with_copies(
    job: Training, inputs: Array, support: Array, transforms: Sequence[Any]
) -> tuple[Array, Training]:
    parts = [inputs[support]]
    for i, transform in enumerate(transforms):
        name, kind = f"transforms[{i}](X)", inputs.ndim == 1
        changed = as_inputs(name, transform(inputs[support]), "strings" if kind else "vectors")
        check_alike(name, changed, "X", parts[0])
        if len(changed) != len(support):
            raise InputError(f"{name} must keep the {len(support)} rows, but has {len(changed)}.")
        parts.append(changed)
    rows = np.tile(support, len(parts))
    labels = {"codes": job.codes, "weights": job.weights, "sources": job.sources}
    return np.concatenate(parts), job._replace(**{k: v[rows] for k, v in labels.items()})


def _coefficients(machines: list[Machine], codes: Array, support: Array) -> dict[str, Any]:
    """The machines in LIBSVM's layout: a vector has a coefficient against each other class."""
    n_classes = codes.max() + 1
    check_memory(8 * n_classes * len(support), "dual_coef_", "Use fewer classes or rows.")
    dual_coef, places = np.zeros((n_classes - 1, len(support))), np.zeros(len(codes), int)
    places[support] = np.arange(len(support))
    for first, second, machine in zip(*np.triu_indices(n_classes, 1), machines, strict=True):
        rows, coef = machine.rows[machine.coef != 0], machine.coef[machine.coef != 0]
        dual_coef[np.where(codes[rows] == first, second - 1, first), places[rows]] = coef
    sign = -1 if n_classes == 2 else 1
    solutions = [machine.solution for machine in machines]
    squares = np.array([machine.gain for machine in machines]) ** 2
    return {
        "dual_coef": sign * dual_coef,
        "intercept": sign * np.array([machine.intercept for machine in machines]),
        "objective": joint_history(solutions, squares),
        "n_iter": np.array([found.history.n_steps for found in solutions]),
        "dual_gap": squares * [found.gap for found in solutions],
    }
