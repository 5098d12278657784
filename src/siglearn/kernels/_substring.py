"""Comparing strings by the pieces that they share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from siglearn.core.parameters import check_flag, check_integer, check_number
from siglearn.core.typing import Array
from siglearn.kernels._inputs import Kind
from siglearn.kernels._kernel import Against, OwnKernel

_DENSE_COUNTS = 2**23


class Substring(OwnKernel):
    """The similarity of two strings, from how often each substring occurs in both.

        κ(x, y) = Σ decay^(|s| − min_length) count(s in x) count(s in y)

    The sum is over all s of ``min_length`` to ``max_length`` symbols, and overlaps count. Equal
    lengths give the spectrum kernel. It classifies text, DNA or logs with no features to design.
    The inputs are a list of ``str``, of ``bytes``, or of sequences of words or integers; a string
    that is too short has no substring, and is like nothing. Counting is exact, and costs
    O(max_length × L log L) for L symbols in all.

    Parameters
    ----------
    min_length, max_length : int
    decay : float
        The weight of each length over that of the one before.
    normalize : bool
        Divide by √(κ(x, x) κ(y, y)), so that long strings do not dominate.

    Examples
    --------
    >>> from siglearn.kernels import Substring
    >>> Substring(2, 2, normalize=False)(["banana", "ananas", "cherry"])
    array([[9., 8., 0.],
           [8., 9., 0.],
           [0., 0., 5.]])
    """

    tunable = ("decay",)

    def __init__(
        self,
        min_length: int = 1,
        max_length: int = 5,
        *,
        decay: float = 0.5,
        normalize: bool = True,
    ) -> None:
        self.min_length = min_length
        self.max_length = max_length
        self.decay = decay
        self.normalize = normalize

    @property
    def _kind(self) -> Kind:
        return "strings"

    def _checked(self, X: Array, weights: Array | None) -> dict[str, Any]:
        shortest = check_integer("min_length", self.min_length)
        return {
            "min_length": shortest,
            "max_length": check_integer("max_length", self.max_length, minimum=shortest),
            "decay": check_number("decay", self.decay, "(0, inf)"),
            "normalize": check_flag("normalize", self.normalize),
        }

    def _sums(self, X: Array, Y: Array, n_moments: int) -> Iterator[tuple[Array, Array, Array]]:
        """κ(x, y), κ(x, x) and κ(y, y) before normalising; then their derivatives by ln decay."""
        same = len(X) == len(Y) and np.array_equal(X, Y)
        strings = X if same else np.concatenate([X, Y])
        between = np.zeros((n_moments, len(X), len(Y)))
        own, first = np.zeros((n_moments, len(strings))), len(strings) - len(Y)
        for extra, counts in enumerate(_counts(strings, self.min_length, self.max_length)):
            squares = counts.power(2).sum(axis=1)
            size = counts.shape[0] * counts.shape[1]
            if size <= min(_DENSE_COUNTS, 20 * counts.nnz):
                counts = counts.toarray()
            products = counts[: len(X)] @ counts[first:].T
            products = products.toarray() if sparse.issparse(products) else products
            for moment in range(n_moments):
                weight = np.float64(self.decay) ** extra * extra**moment
                between[moment] += weight * products
                own[moment] += weight * squares
        return zip(between, own[:, : len(X), None], own[:, None, first:], strict=True)

    def _against(self, Y: Array) -> Against:
        def values(X: Array) -> Array:
            ((between, left, right),) = self._sums(X, Y, 1)
            return between * inverse_root(left) * inverse_root(right) if self.normalize else between

        return values

    def _diagonal(self, X: Array) -> Array:
        if self.normalize:
            return np.array([len(string) >= self.min_length for string in X], float)
        return next(self._sums(X, X[:0], 1))[1][:, 0]

    def _gradients(self, X: Array, Y: Array) -> Iterator[Array]:
        (between, left, right), (change, left_change, right_change) = self._sums(X, Y, 2)
        if self.normalize:
            a, b = inverse_root(left), inverse_root(right)
            change = a * b * (change - between * (left_change * a**2 + right_change * b**2) / 2)
        yield change


def inverse_root(squares: Array) -> Array:
    """1/√s, and 0 where s is not positive."""
    return 1 / np.sqrt(np.where(squares > 0, squares, np.inf))


def _counts(strings: Array, shortest: int, longest: int) -> Iterator[Any]:
    """For each length, a sparse matrix of how often each distinct substring is in each string."""
    if isinstance(strings[0], str):
        raw = np.frombuffer("".join(strings).encode("utf-32-le", "surrogatepass"), "<u4")
    elif isinstance(strings[0], bytes):
        raw = np.frombuffer(b"".join(strings), np.uint8)
    else:
        numbers: dict[Any, int] = {}
        raw = np.array([numbers.setdefault(t, len(numbers)) for s in strings for t in s], int)
    symbols, n_symbols = _renumbered(raw.astype(np.int64))
    lengths = np.array([len(string) for string in strings])
    owners, ends = np.repeat(np.arange(len(strings)), lengths), np.cumsum(lengths)
    starts, codes = np.arange(len(symbols)), np.zeros(len(symbols), np.int64)
    for length in range(1, min(longest, lengths.max()) + 1):
        fits = starts + length <= ends[owners]
        starts, owners = starts[fits], owners[fits]
        # A substring is a shorter one and a symbol. Renumbering keeps the codes from overflowing.
        codes, n_codes = _renumbered(codes[fits] * n_symbols + symbols[starts + length - 1])
        if length >= shortest:
            yield sparse.csr_array((np.ones(len(codes)), (owners, codes)), (len(strings), n_codes))


def _renumbered(codes: Array) -> tuple[Array, int]:
    """The rank of each code among the distinct ones, and how many those are."""
    if len(codes) and codes.max() < 8 * len(codes):  # a table is faster than a sort
        seen = np.zeros(codes.max() + 1, bool)
        seen[codes] = True
        ranks = np.cumsum(seen)
        return ranks[codes] - 1, int(ranks[-1])
    distinct, ranks = np.unique(codes, return_inverse=True)
    return ranks, len(distinct)
