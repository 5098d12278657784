"""What the samplers of one log density share. Tempering and Gibbs sweeps can wrap any of them."""

from abc import abstractmethod
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, check_flag, check_memory, check_number
from siglearn.core.typing import Array
from siglearn.sampling import _chain as at
from siglearn.sampling._functions import Adapter, Kernel, as_python, density_of
from siglearn.sampling._sampler import PointSampler
from siglearn.sampling._start import Surroundings
from siglearn.stats._covariance import as_covariance, as_variances, cholesky


class Setting(NamedTuple):
    """What a kernel is told in order to build its state."""

    x: Array
    context: Array
    n_warmup: int  # 0 if nothing is to be tuned
    widths: Any  # a function that measures the target around x


class DensitySampler(PointSampler):
    """A kernel that needs nothing of its target but the log density, and perhaps the gradient."""

    log_density: Any
    adapt: bool

    @abstractmethod
    def _needs_gradient(self) -> bool:
        """Whether ``log_density`` returns one too."""

    @abstractmethod
    def _kernel_for(self, density: Adapter) -> Kernel:
        """The transition for a target that may be tempered or conditional."""

    @abstractmethod
    def _new_state(self, setting: Setting) -> Array:
        """Check the parameters, and build a state from them."""

    def _density(self) -> Adapter:
        return density_of("log_density", self.log_density, self._needs_gradient())

    def _kernel(self) -> Kernel:
        return self._kernel_for(self._density())

    def _template(self, starts: Array, n_warmup: int) -> Array:
        return self._template_for(self._density(), np.zeros(1), starts, n_warmup)

    def _template_for(
        self,
        density: Adapter,
        context: Array,
        starts: Array,
        n_warmup: int,
        coordinates: Array | None = None,
    ) -> Array:
        """As `_template`, for any target. Messages name coordinates by the numbers given."""
        around = Surroundings(as_python(density), context, self._needs_gradient())
        for x in starts:
            around.check_start(x)
        widths = cache(lambda: around.widths(starts[0]))
        tuned = n_warmup if check_flag("adapt", self.adapt) else 0
        state = self._new_state(Setting(starts[0], context, tuned, widths))
        checked = check_flag("check_gradient", getattr(self, "check_gradient", False))
        if checked and self._needs_gradient():
            names = np.arange(starts.shape[1]) if coordinates is None else coordinates
            around.check_gradient(starts[0], widths(), names)
        return state

    def _check_fixed(self) -> None:
        if self._needs_gradient() and getattr(self, "step_size", None) is None:
            raise InputError("step tunes nothing, so step_size must be a number, but is None.")


class ScaledSampler(DensitySampler):
    """A kernel with a step size, and a covariance that shapes its steps."""

    step_size: float | None
    cov: Any
    covariance_type: str

    def _scaled_state(self, setting: Setting, n_points: int, step_size: float) -> Array:
        """A state with the given covariance and step size, or else with first guesses."""
        d = len(setting.x)
        full = check_choice("covariance_type", self.covariance_type, ("diag", "full")) == "full"
        if full:
            check_memory(16 * d * d, "A full covariance", "Use covariance_type='diag'.")
        if self.cov is None:
            root = setting.widths() if setting.n_warmup else np.ones(d)
        elif (cov := as_doubles("cov", self.cov, 0, 1, 2, real=True)).ndim < 2:
            root = np.sqrt(as_variances("cov", cov, d))
        elif full:
            root = cholesky("cov", as_covariance("cov", cov, d))
        else:
            raise InputError("cov is a matrix, so covariance_type must be 'full', but is 'diag'.")
        root = np.diag(root) if full and root.ndim == 1 else root
        state = at.new_state(root, n_points, setting.context)
        if self.step_size is not None:
            step_size = check_number("step_size", self.step_size, "(0, inf)")
        state[at.STEP] = step_size
        return state

    def _describe(self, state: Array) -> dict[str, Any]:
        chain = at.unpack(state)
        root = chain.root.reshape(len(chain.mean), -1)
        cov = root @ root.T if self.covariance_type == "full" else chain.root**2
        return super()._describe(state) | {"step_size": state[at.STEP], "cov": cov}
