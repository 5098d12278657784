"""Small matrices on the stack, which the compiler can keep in registers."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

_CAPACITY = 144


@intrinsic  # type: ignore[untyped-decorator]
def local_array(_: Any, shape: Any) -> Any:
    """An uninitialised array of at most 144 doubles. It must not outlive its function."""
    kind = types.Array(types.float64, len(shape), "C")

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sizes = cgutils.unpack_tuple(builder, arguments[0])
        strides = [context.get_constant(types.intp, 8)]
        for size in sizes[:0:-1]:
            strides.insert(0, builder.mul(strides[0], size))
        data = cgutils.alloca_once(builder, context.get_data_type(types.float64), size=_CAPACITY)
        array = context.make_array(kind)(context, builder)
        populate_array(array, data, sizes, strides, strides[-1], meminfo=None)
        return array._getvalue()

    return kind(types.UniTuple(types.intp, len(shape))), build
