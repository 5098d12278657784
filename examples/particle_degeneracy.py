"""See the weights collapse onto one particle without resampling, and what better proposals save.

    python examples/particle_degeneracy.py [TABLE]    # writes particle_degeneracy.png

TABLE has a series in its last column, to which a random walk in noise is fitted. Without it, the
series is simulated.
"""

import sys

import numpy as np

from siglearn import plot
from siglearn.io import read_table
from siglearn.statespace import KalmanFilter, ParticleFilter

if sys.argv[1:]:
    *_, y = read_table(sys.argv[1]).values()
else:
    steps, noise = np.random.default_rng(0).standard_normal((2, 100))
    y = steps.cumsum() + noise

walk = KalmanFilter(initial_mean=y[0], initial_cov=np.nanvar(np.diff(y))).fit(y)
variants = {
    "No resampling": {"ess_threshold": 0},
    "Bootstrap": {},
    "Auxiliary": {"auxiliary": True},
    "Optimal proposal": {"proposal": "optimal"},
}
sizes = {
    name: ParticleFilter(walk, n_particles=200, random_state=0, **options).filter(y).ess
    for name, options in variants.items()
}
print(f"Particles left of 200 without resampling: {sizes['No resampling'][-1]:.1f}")

figure = plot.curves(sizes, xlabel="Step", ylabel="Effective sample size", yscale="log")
figure.savefig("particle_degeneracy.png")
