"""Put error bars on a network by its Laplace posterior. They widen where there are no rows.

    python examples/laplace_bands.py [TABLE]    # writes laplace_bands.png

TABLE has an input in its first column and a target in its last. Without it, a noisy curve with
a gap is simulated.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from siglearn.io import read_table
from siglearn.neural import MLPRegressor

rng = np.random.default_rng(0)
if sys.argv[1:]:
    x, *_, y = read_table(sys.argv[1]).values()
else:
    x = rng.choice([-1, 1], 200) * rng.uniform(1, 4, 200)
    y = np.sin(2 * x) + 0.3 * x + 0.2 * rng.standard_normal(200)
held = rng.random(len(x)) < 0.5

net = MLPRegressor((15,), "tanh", solver="levenberg_marquardt", posterior="laplace")
net.set_params(random_state=0).fit(x[~held, None], y[~held])
mean, std = net.predict(x[held, None], return_std=True)
print(f"Held-out rows inside the 95% band: {np.mean(abs(y[held] - mean) < 1.96 * std):.2f}")
print(f"Noise deviation {net.noise_var_**0.5:.3g}; {net.effective_dof_:.1f} of 46 parameters used")

grid = x.min() + np.ptp(x) * np.linspace(-0.25, 1.25, 400)
figure = Figure(figsize=(8, 4.5), layout="constrained")
ax = figure.subplots()
for noisy, name in ((True, "A new observation"), (False, "The function")):
    mean, std = net.predict(grid[:, None], return_std=True, include_noise=noisy)
    alpha = 0.2 if noisy else 0.4
    ax.fill_between(grid, mean - 1.96 * std, mean + 1.96 * std, fc="C0", alpha=alpha, label=name)
ax.plot(grid, mean)
ax.plot(x[~held], y[~held], "k.", label="Training rows")
ax.legend(title="95% bands")
figure.savefig("laplace_bands.png", dpi=130)
