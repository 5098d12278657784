"""Identify an electronic oscillator that has a cubic spring, by a Volterra series with feedback.

    python examples/nonlinear_identification.py [TABLE]    # writes nonlinear_identification.png

TABLE has the input and then the output, in volts, such as the Silverbox of Wigren and Schoukens.
Its first 30% is the test. Without it, a like oscillator is simulated.
"""

import sys

import numpy as np

from siglearn import plot
from siglearn.io import read_table
from siglearn.kernel_machines import VolterraRegressor

if sys.argv[1:]:
    u, y, *_ = read_table(sys.argv[1]).values()
else:
    rng = np.random.default_rng(0)
    u, y = 0.025 * rng.standard_normal(20_000), np.zeros(20_000)
    for n in range(2, len(u)):
        y[n] = 1.48 * y[n - 1] - 0.94 * y[n - 2] - 1.6 * y[n - 1] ** 3 + 0.4 * u[n - 1]
    y += 5e-5 * rng.standard_normal(len(y))

n_test = len(u) * 3 // 10
inputs = np.c_[u, np.r_[0, y[:-1]]]  # three taps then reach y[n − 1], y[n − 2] and y[n − 3]


def free_run(model: VolterraRegressor) -> np.ndarray:
    """The response to u alone: the model's own outputs are fed back, and not the measured ones."""
    run = y[:n_test].copy()
    for n in range(3, n_test):
        taps = np.array([u[n], u[n - 1], u[n - 2], run[n - 1], run[n - 2], run[n - 3], 1])
        run[n] = model.intercept_ + taps[model.terms_].prod(axis=1) @ model.coef_
    return run


errors = {}
for name, order in [("Cubic", 3), ("Linear", 1)]:
    model = VolterraRegressor(n_taps=3, order=order).fit(inputs[n_test:], y[n_test:])
    runs = {"one step ahead": model.predict(inputs[:n_test]), "running free": free_run(model)}
    for kind, run in runs.items():
        errors[name] = 1000 * (y[:n_test] - run)[3:]
        print(f"{name} model, RMS error {kind}: {np.mean(errors[name] ** 2) ** 0.5:.2f} mV")

lines = {
    "Output": 1000 * y[3:n_test],
    **{f"Error, {k.lower()}": errors[k] for k in reversed(errors)},
}
figure = plot.curves(lines, xlabel="Sample", ylabel="mV")
figure.suptitle(f"Models of {'the' if sys.argv[1:] else 'a simulated'} oscillator, running free")
figure.savefig("nonlinear_identification.png")
