"""Run six samplers on two curved modes far apart, all started in the lighter one.

    python examples/samplers.py    # writes samplers.png

The upper mode has 70% of the mass. Only tempering finds it. The others can look healthy, since
chains that start together miss it together.
"""

import numba
import numpy as np
from matplotlib.figure import Figure

from siglearn.sampling import (
    HamiltonianMonteCarlo,
    MetropolisHastings,
    NoUTurnSampler,
    ParallelTempering,
    SliceSampler,
    effective_sample_size,
    rhat,
)


@numba.njit
def with_gradient(x: np.ndarray) -> tuple[float, np.ndarray]:
    """In each mode x[0] is standard normal, and x[1] is within 0.3 or so of a parabola."""
    height = 3 + x[0] ** 2
    above, below = (x[1] - height) / 0.3, (x[1] + height) / 0.3
    upper, lower = np.log(0.7) - above**2 / 2, np.log(0.3) - below**2 / 2
    both = np.logaddexp(upper, lower)
    up, down = np.exp(upper - both) * above / 0.3, np.exp(lower - both) * below / 0.3
    return both - x[0] ** 2 / 2, np.array([2 * x[0] * (up - down) - x[0], -up - down])


@numba.njit
def log_density(x: np.ndarray) -> float:
    """The same, for the samplers that need no gradient."""
    return with_gradient(x)[0]


samplers = {
    "Tempered no-U-turn": ParallelTempering(NoUTurnSampler(with_gradient, target_acceptance=0.95)),
    "No-U-turn": NoUTurnSampler(with_gradient, target_acceptance=0.95),
    "Hamiltonian": HamiltonianMonteCarlo(with_gradient, target_acceptance=0.95),
    "Langevin": MetropolisHastings(with_gradient, proposal="langevin"),
    "Random walk": MetropolisHastings(log_density),
    "Slice": SliceSampler(log_density),
}
across, along = np.linspace(-3.5, 3.5, 100), np.linspace(-13, 13, 300)
levels = [[log_density(np.array([a, b])) for a in across] for b in along]

figure = Figure(figsize=(9, 7), layout="constrained")
axes = figure.subplots(2, 3, sharex=True, sharey=True)
for ax, (name, sampler) in zip(axes.flat, samplers.items(), strict=True):
    draws = sampler.sample([0, -3], 2000, random_state=0).draws
    share, size = np.mean(draws[..., 1] > 0), effective_sample_size(draws).min()
    print(f"{name}, share in the upper mode: {share:.2f}")
    ax.contour(across, along, levels, [-5], colors="0.6", linewidths=0.7, linestyles="solid")
    ax.scatter(*draws.reshape(-1, 2).T, s=1, alpha=0.3)
    ax.set(xlim=across[[0, -1]], ylim=along[[0, -1]])
    ax.set_title(
        f"{name}\n{share:.0%} above, ESS {size:,.0f}, R-hat {rhat(draws).max():.2f}", size=11
    )
figure.savefig("samplers.png")
