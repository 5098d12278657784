"""A simulated channel that smears and distorts what is sent."""

from functools import partial

import numpy as np
from numpy.polynomial.polynomial import polyval

from siglearn.core.parameters import check_integer, check_memory, check_number, check_random_state
from siglearn.core.typing import Seed
from siglearn.datasets._scenario import Scenario, check_change

# The impulse response and the polynomial that follows it: before the change, and after.
_CHANNELS = (
    ((-0.9, 0.6, -0.7, 0.2, 0.1), (0, 1, 0.15, 0.03)),
    ((0.8, -0.7, 0.6, -0.2, -0.2), (0, 1, 0.12, 0.02)),
)


def make_nonlinear_channel(
    n_samples: int = 3000,
    *,
    delay: int = 2,
    noise_var: float = 0.02,
    change_at: int | None = None,
    random_state: Seed = None,
) -> Scenario:
    """Simulate a channel for an equaliser to undo: a short filter, and then a mild nonlinearity.

        t = s filtered by (−0.9, 0.6, −0.7, 0.2, 0.1),   u = t + 0.15t² + 0.03t³ + noise

    The source s is white and Gaussian, with variance 0.64. From the received u, a filter must
    recover d, which is s a little late. Five taps and a Gaussian kernel of length scale 5 suit it.

    Parameters
    ----------
    n_samples : int
    delay : int
        By how many samples d lags the source.
    noise_var : float
    change_at : int or None
        The sample from which the filter is (0.8, −0.7, 0.6, −0.2, −0.2), and the nonlinearity is
        t + 0.12t² + 0.02t³.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    Scenario
        With ``u``, ``d``, ``change_at`` and ``redraw(random_state)``.

    Examples
    --------
    >>> from siglearn.datasets import make_nonlinear_channel
    >>> run = make_nonlinear_channel(change_at=2000, random_state=0)
    >>> run.u.shape, float(run.d.var().round(1))
    ((3000,), 0.6)
    """
    n, delay = check_integer("n_samples", n_samples), check_integer("delay", delay, minimum=0)
    noise_var = check_number("noise_var", noise_var, "[0, inf)")
    starts, rng = check_change(change_at, n), check_random_state(random_state)
    check_memory(48 * (n + delay), "The run", "Lower n_samples or delay.")
    source, u = 0.8 * rng.standard_normal(n), np.empty(n)
    for start, (response, polynomial) in zip(starts, _CHANNELS, strict=False):
        u[start:] = polyval(np.convolve(source, response)[start:n], polynomial)
    return Scenario(
        u=u + np.sqrt(noise_var) * rng.standard_normal(n),
        d=np.pad(source, (delay, 0))[:n],
        change_at=change_at,
        _draw=partial(
            make_nonlinear_channel, n, delay=delay, noise_var=noise_var, change_at=change_at
        ),
    )
