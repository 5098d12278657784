"""What the kernel filters share: their kernel, their dictionary, and their scikit-learn face."""

import warnings
from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siglearn.adaptive._dictionary import COUNT, Dictionary
from siglearn.adaptive._filter import FilterEngine
from siglearn.adaptive._transversal import Rule, Taps, TransversalFilter
from siglearn.core.arrays import aligned_zeros, as_doubles, double_of, refuse_first
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer, check_memory, check_number
from siglearn.core.stream import Layout
from siglearn.core.typing import Array
from siglearn.kernels._composite import as_kernel
from siglearn.kernels._gram import expansion
from siglearn.kernels._inputs import as_real
from siglearn.kernels._kernel import Kernel
from siglearn.kernels._model import HasKernel
from siglearn.kernels._program import DISTANCE, Program, compile_kernel
from siglearn.kernels._radial import Gaussian
from siglearn.operators._delay_matrix import delay_matrix


class KernelFilter(HasKernel, TransversalFilter):
    """A filter whose output is Σ αₘ κ(x, cₘ), over a bounded dictionary of centres.

    The state starts with the α, ``points`` and ``tally``. All of it is in double precision.
    """

    widely_linear = False

    max_centers: int

    @abstractmethod
    def _kernel_rule(self, book: Dictionary, state: dict[str, Array], kernel: Kernel) -> Rule:
        """Check the rule's own parameters, and add its state to the dictionary's."""

    @property
    def _n_recent(self) -> int:
        """How many recent inputs the rule keeps beside the centres."""
        return 0

    @property
    def _takes_labels(self) -> bool:
        return False

    @property
    def _prefers_standard_inputs(self) -> bool:
        return True

    @property
    def kernel_(self) -> Kernel:
        """The kernel, with any ``"auto"`` replaced."""
        self._running()
        return self._resolved_kernel(self._taps(self._layout))

    @property
    def centers_(self) -> Array:
        """The dictionary, a centre a row, in the order of `siglearn.operators.delay_matrix`."""
        state = self._running().state
        points = state["points"][:, -len(state["weights"]) :]
        return points.T[: state["tally"][COUNT]].copy().view(double_of(self._layout.dtype))

    @property
    def dual_coef_(self) -> Array:
        """The weight of each centre."""
        state = self._running().state
        return state["weights"][: state["tally"][COUNT]].copy()

    def predict(self, X: ArrayLike) -> Array:
        """Apply the present function, starting from an empty delay line and changing nothing."""
        centers, u = self.centers_, as_doubles("X", self._check_rows(X))
        u = u.reshape(len(u), -1)
        if u.shape[1] != self._layout.n_inputs:
            raise InputError(f"X has {u.shape[1]} columns, but must have {self._layout.n_inputs}.")
        if not len(centers):
            return np.zeros(len(u), centers.dtype)
        reach, kernel, coef = (self.n_taps or 1) - 1, self.kernel_, self.dual_coef_
        parts, size = [], max(2**20 // centers.shape[1], 2 * reach + 1)
        for start in range(0, len(u), size):  # the delay matrix is n_taps times the signal
            rows = delay_matrix(u[max(start - reach, 0) : start + size], reach + 1)
            parts.append(expansion(kernel, rows[min(start, reach) :], centers, coef))
        return np.concatenate(parts)

    def _weights(self, engine: FilterEngine, taps: Taps) -> Array:
        raise AttributeError("A kernel filter is not linear: see its centers_ and dual_coef_.")

    def _resolved_kernel(self, taps: Taps) -> Kernel:
        """A stream cannot look ahead, so "auto" is what suits inputs of unit variance."""
        kernel = Gaussian() if self.kernel is None else as_kernel("kernel", self.kernel)
        if kernel._kind == "strings" or kernel.is_definite is False:
            raise InputError(f"kernel must be a valid kernel of vectors, but is {kernel!r}.")
        # Each corner of a cube is √(2p) from most others, as two standard rows are on average.
        signs = np.sign(np.random.default_rng(0).standard_normal((32, taps.size)))
        return kernel.resolved(np.vstack([signs, -signs]).astype(double_of(taps.dtype)))

    def _rule(self, taps: Taps) -> Rule:
        rule = self._rule_for_any_kernel(taps)
        if not len(rule.constants[0].kernel.steps):
            raise InputError("Inside another filter, a kernel filter takes only our own kernels.")
        return rule

    def _rule_for_any_kernel(self, taps: Taps) -> Rule:
        most, first = check_integer("max_centers", self.max_centers), 8 * (1 + self._n_recent // 8)
        is_complex, size = taps.dtype.kind == "c", 8 * -(-(first + most) // 8)
        n = taps.size * (1 + is_complex)
        check_memory(16 * (n + first + 8) * size, f"max_centers={most:,}", "Lower it, or n_taps.")
        kernel = self._resolved_kernel(taps)
        program, distances = compile_kernel(kernel, taps.size, is_complex), aligned_zeros((2, size))
        plain = type(kernel) is Gaussian and not np.ndim(kernel.length_scale)
        book = Dictionary(
            kernel=program,
            metric=Program(np.array([[DISTANCE, 0, 0]], np.int64), np.ones(n), 2),
            gain=-0.5 / vars(kernel)["length_scale"] ** 2 if plain else 0.0,
            first=first,
            places=taps.places,
            x=np.zeros(n),
            stack=aligned_zeros((program.depth, size)),
            distances=distances,
            bits=distances[0].view(np.int64),
        )
        state = {
            "weights": aligned_zeros(most, double_of(taps.dtype)),
            "points": aligned_zeros((n, first + most)),
            "tally": np.zeros(2, np.int64),
        }
        return self._kernel_rule(book, state, kernel)

    def _assemble(self, layout: Layout) -> FilterEngine:
        taps = self._taps(layout)
        rule = self._rule_for_any_kernel(taps)
        engine, book = self._engine_for(rule, taps), rule.constants[0]
        if len(book.kernel.steps):
            return engine
        kernel, state = self._resolved_kernel(taps), engine.state
        points, dtype = state["points"], double_of(layout.dtype)

        # A user's kernel has no program, so its values are put where the program would put them.
        def evaluate(u: Array) -> None:
            x = np.concatenate([u, state["history"]])[None, taps.places].astype(dtype)
            points[:, 0], stop = as_real(x)[0], book.first + state["tally"][COUNT]
            book.stack[0, :stop] = kernel(x, points[:, :stop].T.copy().view(dtype))[0]

        return engine.interleave(before=evaluate)

    def _build_from(self, layout: Layout, state: dict[str, Any] | None) -> FilterEngine:
        engine = super()._build_from(layout, state)
        slots = engine.state.get("slots", np.zeros(0))
        if engine.state["tally"][COUNT] > self.max_centers or (slots >= self.max_centers).any():
            raise InputError("The state counts more centres than max_centers.")
        return engine

    def _admit(self, u: Any, d: Any, adapt: ArrayLike) -> tuple[Array, Array, Array, bool]:
        u, d, learn, whole = super()._admit(u, d, adapt)
        if self._takes_labels:
            wrong = learn & np.isfinite(d) & (d != 1) & (d != -1)
            refuse_first("d", d, wrong, "Labels must be 1 or −1.")
        if self._engine is None and self.kernel is None and len(u) >= 100 and whole:
            spread = float(np.sqrt(np.mean(np.var(u.astype(double_of(u.dtype)), axis=0))))
            if spread and not 0.05 < spread < 20:
                warnings.warn(
                    f"The default kernel suits inputs of deviation near 1, not {spread:.2g}. "
                    "Standardise u, or give a kernel with its length_scale.",
                    stacklevel=3,
                )
        return u, d, learn, whole


def squared_radius(radius: Any, kernel: Kernel, n_features: int) -> float:
    """None stands for 0.3 of the kernel's shortest length scale, or of that for standard inputs."""
    if radius is not None:
        return check_number("radius", radius, "[0, inf)") ** 2
    scales = [np.min(v) for name, v in kernel.get_params().items() if name.endswith("length_scale")]
    return float(0.3 * min(scales, default=(n_features / 2) ** 0.5)) ** 2
