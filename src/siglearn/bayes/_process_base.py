"""What both Gaussian processes share: their kernel, and how it is set up for learning."""

from typing import Any

import numpy as np

from siglearn.bayes._hyperparameters import Space, default_kernel
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice
from siglearn.core.typing import Array
from siglearn.kernels._gram import check_definite
from siglearn.kernels._kernel import Kernel
from siglearn.kernels._model import KernelModel

USUAL_POINTS = 500


class GaussianProcess(KernelModel):
    """A model with the parameters ``kernel``, ``optimizer`` and ``fixed``."""

    optimizer: str | None
    fixed: Any

    def _set_up(self, X: Any) -> tuple[Kernel, Space, Array, int]:
        """The kernel as given; what may be learned of it; its inputs; and the features' number."""
        learns = check_choice("optimizer", self.optimizer, ("fmin_l_bfgs_b", None)) is not None
        if self._is_precomputed:
            raise InputError('kernel cannot be "precomputed": a process needs κ(x, x) at new rows.')
        (kernel,), inputs, p = self._training_inputs(X)
        kernel = (default_kernel(inputs) if self.kernel is None else kernel)._resolved(inputs, None)
        check_definite(kernel, inputs)
        space = Space(kernel, inputs, self.fixed, self.kernel is None, learns)
        return kernel, space, inputs.copy(), p

    def _asked(self, X: Any, points: Array) -> Array:
        self._check_fitted()
        return self._new_inputs(X, points, np.zeros(0))[1]
