"""A network of adaptive filters that learn one system together."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from siglearn.adaptive._diffusion_descent import Plan, descend
from siglearn.adaptive._diffusion_loop import (
    METHODS,
    Columns,
    apsm_at_node,
    lms_at_node,
    network_loop,
)
from siglearn.adaptive._filter import (
    _LARGEST,
    AdaptiveFilter,
    FilterEngine,
    NanPolicy,
    _conform,
    _is_whole,
)
from siglearn.adaptive._graph import (
    Matrix,
    WeightRule,
    check_adjacency,
    combination_weights,
    sharing_weights,
    warn_if_split,
)
from siglearn.adaptive._level import Regularization, check_regularization
from siglearn.convex._result import Result
from siglearn.core.arrays import aligned_zeros, as_doubles, as_floats
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_choice, check_integer, check_memory, check_number
from siglearn.core.stream import Layout
from siglearn.core.typing import Array

_RULES = {"lms": (0.01, "(0, inf)"), "apsm": (0.2, "(0, 2)")}  # the default step, and its range


class DiffusionFilter(AdaptiveFilter):
    """K filters, one at each node of a network, that learn the same weights from their own data.

    With A the weights of `combination_matrix` and Δₖ(w) the step that node k takes from w,

        atc:        wₖ ← Σₘ A[m, k] (wₘ + Δₘ(wₘ))
        cta:        wₖ ← ψₖ + Δₖ(ψₖ),   ψₖ = Σₘ A[m, k] wₘ
        consensus:  wₖ ← ψₖ + Δₖ(wₖ)

    For LMS, Δₖ(w) = μₖ Σₘ C[m, k] (dₘ − wᵀxₘ) xₘ*. With no centre and only local messages, the
    network settles up to K times lower than a lone node, and learns what no node can see alone. A
    sample costs O(L) for each link and node, and with APSM a further O(qL) for each node.

    Parameters
    ----------
    adjacency : array or sparse matrix of shape (K, K)
        Symmetric. Any positive entry off the diagonal is a link. A disconnected graph warns. It
        may change between calls, as may ``combination`` and ``sharing``, but K may not.
    n_taps : int or None
        Filter length for each input of a node. With None, its rows of input are the regressors.
    method : {"atc", "cta", "consensus"}
        Adapt then combine, which settles lowest; the reverse; or both from the same weights,
        which can diverge even where every node alone is stable.
    rule : {"lms", "apsm"}
        Whether a node steps as `LMS` does, or as `APSM` does on its own latest samples.
    combination : {"metropolis", "uniform", "laplacian"}, matrix of shape (K, K) or None
        A, whose columns sum to 1, or the rule that makes it. With None, nodes do not combine.
    sharing : None, one of the same names, or matrix of shape (K, K)
        C, whose rows sum to 1: LMS nodes also learn from their neighbours' samples. A name gives
        the transpose of that rule's A. None shares nothing.
    step_size : float, array of shape (K,) or None
        μ, for all nodes or for each. None is 0.01 for LMS, where it has units, and 0.2 for APSM.
    decay, offset : float
        A node's nth step is μ/(n + offset)^decay. The default, 0, keeps tracking; a decay in
        (0.5, 1] converges on a system that does not change.
    order : int
        q, for APSM.
    epsilon : float or array of shape (K,)
        The error that APSM tolerates: about √2 times each node's noise deviation is best.
    regularization : float or "auto"
        As for `APSM`, at each node.
    nan_policy : {"raise", "omit"}
        Refuse a chunk that holds NaN or infinity, or leave out the samples that they touch. A node
        with a gap goes on combining, so it keeps up with its neighbours.

    Attributes
    ----------
    coef_ : ndarray of shape (K, L)
        Each node's impulse response, newest tap first; with several inputs, one after the other.
    n_samples_seen_, n_skipped_ : int
        Instants processed; and samples omitted, summed over the nodes.

    Examples
    --------
    Three nodes in a row. Each end sees one of the two weights, and the middle sees nothing:

    >>> import numpy as np
    >>> from siglearn.adaptive import DiffusionFilter
    >>> u = np.random.default_rng(0).standard_normal((2000, 3, 2)) * [[1, 0], [0, 0], [0, 1]]
    >>> network = DiffusionFilter([[0, 1, 0], [1, 0, 1], [0, 1, 0]], step_size=0.1)
    >>> output, error = network.process(u, u @ [0.5, -0.3])
    >>> network.coef_.round(3)
    array([[ 0.5, -0.3],
           [ 0.5, -0.3],
           [ 0.5, -0.3]])
    """

    _tunable = AdaptiveFilter._tunable | {"adjacency", "combination", "decay", "offset", "sharing"}

    def __init__(
        self,
        adjacency: Matrix,
        n_taps: int | None = None,
        *,
        method: Literal["atc", "cta", "consensus"] = "atc",
        rule: Literal["lms", "apsm"] = "lms",
        combination: WeightRule | Matrix | None = "metropolis",
        sharing: WeightRule | Matrix | None = None,
        step_size: ArrayLike | None = None,
        decay: float = 0.0,
        offset: float = 10.0,
        order: int = 8,
        epsilon: ArrayLike = 0.0,
        regularization: Regularization = "auto",
        nan_policy: NanPolicy = "raise",
    ) -> None:
        self.adjacency = adjacency
        self.n_taps = n_taps
        self.method = method
        self.rule = rule
        self.combination = combination
        self.sharing = sharing
        self.step_size = step_size
        self.decay = decay
        self.offset = offset
        self.order = order
        self.epsilon = epsilon
        self.regularization = regularization
        self.nan_policy = nan_policy

    def process(
        self, u: ArrayLike, d: ArrayLike, *, adapt: ArrayLike = True
    ) -> tuple[Array, Array]:
        """Filter the next chunk at every node, and learn from it.

        However a stream is cut into chunks, the results are the same to the last bit. A call that
        raises leaves the network as it was.

        Parameters
        ----------
        u : array of shape (n, K) or (n, K, p)
            One signal or p of them at each node. With ``n_taps=None``, rows of p regressors.
        d : array of shape (n, K)
            The desired signal at each node.
        adapt : bool or array of bools, of shape (n,) or (n, K)
            When, and where, to learn. Elsewhere a node holds its weights, which its neighbours
            still read, and its samples are not used.

        Returns
        -------
        output, error : ndarray of shape (n, K)
            Each node's estimate of d, made with the weights that it steps from, and d minus that.
        """
        return super().process(u, d, adapt=adapt)

    def gradient_descent(
        self, R: ArrayLike, p: ArrayLike, *, max_iter: int = 10_000, tol: float = 1e-8
    ) -> Result:
        """Run the network from zero on exact gradients, leaving its stream as it is.

        With Δₖ(w) = μₖ Σₘ C[m, k] (pₘ − Rₘw), it follows the mean of the LMS network. Where the
        nodes' own optima differ, a constant step ends within O(μ) of their common one. The default
        step is half the stability bound. An iteration costs O(L²) a node and O(L) a link.

        Parameters
        ----------
        R, p : array of shape (K, L, L) and (K, L)
            Rₖ = E[x*xᵀ] and pₖ = E[x*d] at each node. No Rₖ need be invertible.
        max_iter : int
        tol : float
            Stop when a move is this share of the first.

        Returns
        -------
        Result
            With ``x``, of shape (K, L), ``n_iter``, ``converged`` and ``objective``: the nodes'
            mean squared error, less the power of d.
        """
        monitor, plan = Monitor(max_iter, tol), self._plan()
        if self.rule != "lms":
            raise InputError(f'gradient_descent needs rule="lms", but it is {self.rule!r}.')
        result = descend(plan, R, p, monitor)
        monitor.warn_if_early("gradient_descent")
        return result

    @property
    def coef_(self) -> Array:
        """Each node's impulse response, newest tap first."""
        weights = self._running().state["weights"]
        by_input = weights.reshape(len(weights), self.n_taps or 1, -1).swapaxes(1, 2)
        return by_input.copy().reshape(weights.shape)

    @property
    def n_skipped_(self) -> int:
        """How many samples the nodes did not learn from because of ``nan_policy="omit"``."""
        return int(self._running().state["skipped"].sum())

    def _plan(self) -> Plan:
        links = check_adjacency(self.adjacency)
        if self._engine is not None and links.shape[0] != len(self._engine.state["weights"]):
            raise InputError(
                f"adjacency has {links.shape[0]} nodes, but the stream began with "
                f"{len(self._engine.state['weights'])}. Call reset(), or change it back."
            )
        _, interval = _RULES[check_choice("rule", self.rule, _RULES)]
        if self.rule == "apsm" and self.sharing is not None:
            raise InputError('sharing needs rule="lms": an APSM node uses only its own samples.')
        steps = self.step_size
        plan = Plan(
            METHODS.index(check_choice("method", self.method, METHODS)),
            combination_weights(self.combination, links),
            sharing_weights(self.sharing, links),
            None if steps is None else _per_node("step_size", steps, links.shape[0], interval),
            check_number("decay", self.decay, "[0, 1]"),
            check_number("offset", self.offset, "[0, inf)"),
        )
        if self.combination is not None:
            warn_if_split(links)
        return plan

    def _assemble(self, layout: Layout) -> FilterEngine:
        plan, dtype = self._plan(), layout.dtype
        n_nodes, apsm = plan.combination.shape[0], self.rule == "apsm"
        n_taps = 1 if self.n_taps is None else check_integer("n_taps", self.n_taps)
        order = check_integer("order", self.order)
        order = order if apsm else 1
        epsilons = _per_node("epsilon", self.epsilon, n_nodes, "[0, inf)")
        floors = check_regularization(self.regularization, auto=0.01)
        if epsilons.any() and not apsm:
            raise InputError('epsilon needs rule="apsm": LMS tolerates no error.')
        width = max(layout.n_inputs // n_nodes, 1)
        size, reach = n_taps * width, (n_taps + order - 1) * width
        what = f"A network of {n_nodes:,} nodes with {size:,} weights each"
        n_numbers = n_nodes * (3 * size + 2 * reach + 4 * order)
        check_memory(n_numbers * dtype.itemsize, what, "Lower n_taps or order.")

        state = {
            "weights": aligned_zeros((n_nodes, size), dtype),
            "history": aligned_zeros((n_nodes, reach), dtype),
        } | {name: np.zeros(n_nodes, np.int64) for name in ("clocks", "tainted", "skipped")}
        steps = np.full(n_nodes, _RULES[self.rule][0]) if plan.steps is None else plan.steps
        if apsm:
            own: tuple[Any, ...] = (epsilons, *floors, width, aligned_zeros(size, dtype))
            state["targets"] = np.zeros((n_nodes, order), dtype)
            state["norms"] = np.zeros((n_nodes, order))
            state |= {"level": np.zeros((n_nodes, 2)), "peak": np.zeros((n_nodes, 1))}
        else:
            own = (Columns.of(plan.sharing), aligned_zeros(n_nodes, dtype))
            state["peak"] = np.zeros(1)
        scratch = (
            aligned_zeros((n_nodes, size), dtype),
            np.zeros(n_nodes, dtype),
            np.zeros(n_nodes, np.bool_),
        )
        schedule = (steps, plan.decay, plan.offset)
        safer = ', or method="atc"' if self.method == "consensus" else ""
        return FilterEngine(
            loop=network_loop(apsm_at_node if apsm else lms_at_node),
            constants=(plan.method, Columns.of(plan.combination), *schedule, n_taps, *scratch, own),
            state=state,
            span=n_taps,
            remedy=f"Use a smaller step_size than {steps.max():g}{safer}.",
        )

    def _admit(self, u: Any, d: Any, adapt: ArrayLike) -> tuple[Array, Array, Array, bool]:
        """Check a chunk. The loop bridges gaps itself, node by node, so none is reported."""
        u, d = as_floats("u", u), as_floats("d", d)
        if self._engine is None:
            n_nodes, dtype = check_adjacency(self.adjacency).shape[0], np.result_type(u, d)
        else:
            n_nodes, dtype = len(self._running().state["weights"]), self._layout.dtype
        if u.shape[:1] == d.shape[:1] == (0,):
            u, d = np.zeros((0, n_nodes, 1), dtype), np.zeros((0, n_nodes), dtype)
        self._check_shapes(u, d, n_nodes)
        width = u[0].size if len(u) else n_nodes
        if self._engine is not None:
            if len(u) and width != self._layout.n_inputs:
                raise InputError(
                    f"u has {width // n_nodes} inputs a node, but the stream began with "
                    f"{self._layout.n_inputs // n_nodes}. Call reset() to start another."
                )
            self._check_continues(u.reshape(len(u), width), d, None)
        u, d = _conform(u, dtype), _conform(d, dtype)
        rows = u.reshape(len(u), width)
        if not _is_whole(rows, d.reshape(-1), _LARGEST[dtype.char]):
            self._refuse_bad_values(u, d)
        return rows, d, _as_node_mask(adapt, d.shape), True

    def _check_shapes(self, u: Array, d: Array, n_nodes: int) -> None:
        if d.shape[1:] != (n_nodes,):
            raise InputError(
                f"d must have shape (n, {n_nodes}), a column a node, but has shape {d.shape}."
            )
        if u.ndim not in (2, 3) or u.shape[:2] != d.shape or 0 in u.shape[1:]:
            raise InputError(
                f"u must have shape {d.shape} or ({len(d)}, {n_nodes}, p), to match d, "
                f"but has shape {u.shape}."
            )
        if u.ndim == 2 and self.n_taps is None:
            raise InputError(
                f"u has shape {u.shape}, but with n_taps=None it holds a regressor for each node. "
                f"Set n_taps to filter signals, or pass an array of shape (n, {n_nodes}, p)."
            )


def _per_node(name: str, value: Any, n_nodes: int, interval: str) -> Array:
    """One number for each node, from one for all or from an array."""
    if np.isscalar(value):
        return np.full(n_nodes, check_number(name, value, interval))
    values = as_doubles(name, value, real=True)
    if values.shape not in ((), (n_nodes,)):
        raise InputError(
            f"{name} must be one number or {n_nodes}, one a node, but has shape {values.shape}."
        )
    values = np.full(n_nodes, values)
    for k in (values.argmin(), values.argmax()):
        check_number(f"{name}[{k}]", float(values[k]), interval)
    return values


def _as_node_mask(adapt: ArrayLike, shape: tuple[int, ...]) -> Array:
    given, mask = np.asarray(adapt), np.empty(shape, np.bool_)
    if given.shape not in ((), shape[:1], shape) or (given.dtype != np.bool_ and given.size):
        raise InputError(
            f"adapt must be True, False or bools of shape {shape[:1]} or {shape}, "
            f"but is {given.dtype} of shape {given.shape}."
        )
    mask.T[...] = given.T
    return mask
