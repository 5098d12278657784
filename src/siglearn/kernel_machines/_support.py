"""What the support vector machines share: their limits, their warnings and their kernel."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.iteration import ConvergenceWarning
from siglearn.core.parameters import check_integer, check_number
from siglearn.core.typing import Array
from siglearn.kernel_machines._row_cache import cache_memory
from siglearn.kernel_machines._smo import Limits, Solution
from siglearn.kernel_machines._smo_steps import MAX_ROWS
from siglearn.kernels._dot_product import Linear
from siglearn.kernels._gram import check_squares, find_indefinite, gram
from siglearn.kernels._kernel import Kernel
from siglearn.kernels._model import KernelModel, Lookup, row_numbers


class SupportVectorMachine(KernelModel):
    """A model whose dual problem is solved by sequential minimal optimisation."""

    _shown: ClassVar[tuple[str, ...]] = ("n_support", "kernel_weights", "dual_gap")
    _stored: ClassVar[tuple[str, ...]] = (
        *("kernel", "kernel_weights", "kernel_gap", "support", "support_vectors", "n_support"),
        *("dual_coef", "intercept", "objective", "n_iter", "converged", "dual_gap"),
    )

    cache_size: float
    max_iter: int | None
    tol: float
    support_: Array
    support_vectors_: Array
    n_support_: Array
    dual_coef_: Array
    intercept_: Array

    @property
    def coef_(self) -> Array:
        """With a `Linear` kernel on real rows, the weights of the features: a row a machine."""
        self._check_fitted()
        kernel, vectors = getattr(self, "kernel_", None), self.support_vectors_
        if type(kernel) is not Linear or vectors.dtype.kind == "c":
            raise AttributeError("There is a coef_ only with a Linear kernel on real rows.")
        return self._by_machine(lambda rows, coef: rows.T @ coef, kernel._mapped(vectors)).T

    def _by_machine(self, product: Callable[[Array, Array], Array], centers: Array) -> Array:
        """A column for each machine, from a linear ``product`` of centres and coefficients."""
        return product(centers, self.dual_coef_.T)

    def _limits(self, n_rows: int) -> Limits:
        if n_rows > MAX_ROWS:
            raise InputError(f"X may have {MAX_ROWS:,} rows, but has {n_rows:,}.")
        own = self.max_iter is None or (isinstance(self.max_iter, Integral) and self.max_iter == -1)
        return Limits(
            None if own else check_integer("max_iter", self.max_iter),
            check_number("tol", self.tol, "[0, inf)"),
            cache_memory(n_rows, check_number("cache_size", self.cache_size, "(0, 1e12]")),
        )

    def _check_kernels(self, kernels: list[Kernel], X: Array) -> None:
        for kernel in kernels:
            if error := find_indefinite(kernel, X, centered=True):
                if kernel.is_definite is None or len(kernels) > 1:
                    raise error
                message = (
                    f"The kernel {kernel!r} is not positive semidefinite on these rows, so the "
                    "optimum may be only local, and dual_gap_ does not bound its error."
                )
                warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _for_solver(self, kernel: Kernel, X: Array) -> tuple[Kernel, Array]:
        """Strings are counted once, into a whole matrix."""
        if X.ndim == 2:
            return kernel, X
        check_squares(len(X), 1, f"{type(self).__name__} with a kernel of strings")
        return Lookup(gram(kernel, X), repr(kernel)), row_numbers(len(X))

    def _warn_if_early(self, solutions: list[Solution], penalty: str = "lower C") -> None:
        if self.tol and not all(found.converged for found in solutions):
            n_steps = max(found.history.n_steps for found in solutions if not found.converged)
            message = (
                f"{type(self).__name__} did not converge in {n_steps:,} steps. Scale and centre "
                f"the features, as StandardScaler does; or {penalty}, or raise max_iter or tol."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _check_support(self, state: dict[str, Any], n_rows: int, n_machines: int) -> None:
        n = len(self.support_)
        self._check_stored(
            self.support_vectors_, n, dual_coef_=(n_rows, n), intercept_=(n_machines,)
        )
        limit = np.inf if state["kernel"] is not None else self.n_features_in_
        if self.n_support_.sum() != n or not ((self.support_ >= 0) & (self.support_ < limit)).all():
            raise InputError(f"support must be {n} row numbers, which n_support counts.")
