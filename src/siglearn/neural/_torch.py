"""The border with PyTorch: its import, its devices, and the way from arrays to tensors and back.

Every tensor gets its type and device here, and every draw comes from a generator of its own, so
that PyTorch's global settings neither matter nor change.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.extras import require
from siglearn.core.typing import Array

__all__ = ["Place", "Random", "Tensor", "array", "blocks", "isolated", "load_torch", "torch"]

P = ParamSpec("P")
T = TypeVar("T")

_BLOCK_VALUES = 2**22


def load_torch() -> ModuleType:
    """Import PyTorch, or name the command that installs it."""
    return require("torch", "PyTorch", "neural")


class _Lazy:
    """Stands for PyTorch until it is used. The classes can be listed and loaded without it."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        setattr(self, name, value := getattr(load_torch(), name))
        return value


if TYPE_CHECKING:
    import torch
else:
    torch = _Lazy()

Tensor: TypeAlias = "torch.Tensor"


def isolated(method: Callable[P, T]) -> Callable[P, T]:
    """Let a method take gradients, even where its caller has turned them off."""

    @functools.wraps(method)
    def wrapped(*arguments: P.args, **options: P.kwargs) -> T:
        with load_torch().inference_mode(False), torch.enable_grad():
            return method(*arguments, **options)

    return wrapped


@dataclass(frozen=True)
class Place:
    """A device and a precision."""

    device: torch.device
    dtype: torch.dtype

    @classmethod
    def of(cls, name: Any, *, or_cpu: bool = False) -> Place:
        """Single precision on the device of that name; ``or_cpu`` if this machine lacks it."""
        found = torch.device("cpu")
        if not isinstance(name, str):
            raise InputError(f'device must be a name such as "cpu" or "cuda", but is {name!r}.')
        if name == "auto":
            name = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            torch.ones(1, device=name).item()
            found = torch.device(name)
        except (AssertionError, ImportError, RuntimeError) as error:
            if not or_cpu:
                reason = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
                raise InputError(
                    f'device is {name!r}, which PyTorch cannot use here: {reason}. Pass "cpu", or '
                    '"auto" for a GPU if there is one.'
                ) from None
        return cls(found, torch.float32)

    @property
    def exact(self) -> Place:
        """Double precision, which Apple's GPUs leave to the processor."""
        device = torch.device("cpu") if self.device.type == "mps" else self.device
        return Place(device, torch.float64)

    def tensor(self, values: Array) -> Tensor:
        """The values, which may be shared: do not write to them. Integers stay integers."""
        dtype = torch.int64 if values.dtype.kind in "iu" else self.dtype
        found = torch.from_numpy(np.require(values, requirements=["C", "W"]))
        return found.to(self.device, dtype)

    def copy(self, values: Array) -> Tensor:
        """The values, in memory of their own."""
        return self.tensor(values).clone()


class Random:
    """Draws on a device, seeded from a NumPy generator."""

    def __init__(self, rng: np.random.Generator, place: Place) -> None:
        self.rng, self.place = rng, place
        generator = torch.Generator(place.device).manual_seed(int(rng.integers(2**63)))
        self._options: Any = {"generator": generator, "device": place.device, "dtype": place.dtype}

    def normal(self, like: Tensor) -> Tensor:
        """Standard normal values."""
        return torch.randn(like.shape, **self._options)

    def uniform(self, like: Tensor) -> Tensor:
        """Values in [0, 1)."""
        return torch.rand(like.shape, **self._options)

    def bits(self, chances: Tensor) -> Tensor:
        """Ones, with these probabilities, and else zeros."""
        return self.uniform(chances).lt_(chances)

    def batches(self, n_rows: int, size: int, shuffle: bool = True) -> tuple[Tensor, ...]:
        """One epoch's rows. The batches are even, since a last one of few rows would jolt."""
        order = self.rng.permutation(n_rows) if shuffle else np.arange(n_rows)
        return self.place.tensor(order).tensor_split(-(-n_rows // size))


def array(values: Tensor) -> Array:
    """A copy in NumPy, in double precision."""
    return values.detach().cpu().numpy().astype(np.float64)


def blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Runs of rows that take some tens of megabytes, at ``width`` numbers a row."""
    size = max(_BLOCK_VALUES // max(width, 1), 1)
    return (slice(start, start + size) for start in range(0, n_rows, size))
