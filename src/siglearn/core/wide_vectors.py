"""Asking for the processor's widest vectors in one compiled function."""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic  # type: ignore[untyped-decorator]
def prefer_wide_vectors(_: Any) -> Any:
    """Let the calling function use 512-bit vectors, where there are any.

    LLVM avoids them, since short bursts lower the clock. Long loops of exponentials gain a third.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # llvmlite's own ``add`` knows only the attributes that take no value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), build
