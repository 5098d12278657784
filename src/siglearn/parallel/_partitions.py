"""A table in partitions, which a fit can reach only through merged summaries."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

from siglearn.core.errors import InputError

T = TypeVar("T")

Work: TypeAlias = Callable[[Any], Any]


class Part(NamedTuple):
    """The rows of one partition, with their targets, their weights and their sequences' lengths."""

    X: Any
    y: Any = None
    weights: Any = None
    lengths: Any = None


class Fault(NamedTuple):
    """Why a partition was refused. As a value it cannot race another, so the first is reported."""

    message: str


class Partitions(ABC):
    """Every function that it is given can be pickled, and never sees an empty partition.

    The order of the merges depends on the number of partitions alone. So neither the number of
    workers nor the loss of one changes a result.

    Attributes
    ----------
    count : int
    header : object
        Something with the table's ``columns``, if they have names.
    """

    count: int
    header: Any = ()

    @abstractmethod
    def map(self, prepare: Work) -> "Partitions":
        """The partitions in another form, which may be kept between passes.

        It is a tuple of arrays, since that is what a worker can weigh.
        """

    @abstractmethod
    def _fold(self, works: Sequence[Work], merge: Callable[[Any, Any], Any]) -> Any:
        """Give each partition to its own function, and merge the results in order."""

    def _name(self, index: int) -> str:
        return f"Partition {index}"

    def reduce(self, summarize: Callable[[Any], T], merge: Callable[[T, T], T]) -> T:
        """One pass: summarise every partition where it lies, and merge the summaries."""
        return self.reduce_each([summarize] * self.count, merge)

    def reduce_each(self, works: Sequence[Callable[[Any], T]], merge: Callable[[T, T], T]) -> T:
        """As `reduce`, with a function of its own for each partition."""
        guarded = [self._guarded(i, work) for i, work in enumerate(works)]
        found = self._fold(guarded, partial(_merged, merge))
        if isinstance(found, Fault):
            raise InputError(found.message)
        if found is None:
            raise InputError("No partition has a row of any weight, so there is nothing to fit.")
        return found

    def collect(self, works: Sequence[Callable[[Any], T]]) -> dict[int, T]:
        """The summary of each partition that has rows, by its number."""
        numbered = [partial(_numbered, i, work) for i, work in enumerate(works)]
        return self.reduce_each(numbered, dict.__or__)

    def _guarded(self, index: int, work: Work) -> Work:
        return partial(attempt, self._name(index), work)


def attempt(name: str, work: Work, part: Any) -> Any:
    """The result of some work, or why there is none. An empty partition is None."""
    if part is None or isinstance(part, Fault):
        return part
    try:
        return work(part)
    except (ValueError, TypeError) as error:  # scikit-learn's checks raise both
        return Fault(f"{name}: {error}")


def add(first: Any, second: Any) -> Any:
    """The merge of tuples of sums."""
    return tuple(a + b for a, b in zip(first, second, strict=True))


def _merged(merge: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    if second is None or isinstance(first, Fault):
        return first
    if first is None or isinstance(second, Fault):
        return second
    try:
        return merge(first, second)
    except InputError as error:
        return Fault(str(error))


def _numbered(index: int, work: Work, part: Any) -> dict[int, Any]:
    return {index: work(part)}
