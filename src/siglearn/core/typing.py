"""Names for the types that recur in signatures."""

import os
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

Scalar: TypeAlias = Any
"""One real or complex number, in either precision: compiled code is generic over all four."""

FilePath: TypeAlias = str | os.PathLike[str]

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
