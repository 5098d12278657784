"""Track an echo path that is nearly all zeros, with filters that do and do not exploit that.

    python examples/sparse_echo_path.py [TABLE]    # writes sparse_echo_path.png

TABLE has an impulse response in its last column, which changes sign halfway. Without it, 16 of 256
taps are drawn at random, and move halfway. The signals are simulated either way.
"""

import sys

import numpy as np

from siglearn import plot
from siglearn.adaptive import APSM, NLMS, AdaptiveCoSaMP, OnlineLasso
from siglearn.datasets import make_system_identification
from siglearn.io import read_table

settings = {"n_taps": 256, "response": "echo"}
if sys.argv[1:]:
    *_, path = read_table(sys.argv[1]).values()
    settings = {"response": path / np.linalg.norm(path)}
scenario = make_system_identification(
    5000, noise_var=1e-3, change_at=2500, random_state=0, **settings
)

n_taps, n_large = len(scenario.coef), np.sum(abs(scenario.coef) > 0.01)
budget = min(n_taps, 3 * n_large // 2)  # too many is the safer mistake
filters = {
    "NLMS": NLMS(n_taps),
    "Proportionate NLMS": NLMS(n_taps, proportionate=-0.5),
    "Sparse APSM": APSM(n_taps, order=32, epsilon=0.04, n_nonzero_coefs=budget),
    "Adaptive CoSaMP": AdaptiveCoSaMP(n_taps, n_nonzero_coefs=budget),
    "Online lasso": OnlineLasso(n_taps, forgetting=0.995),
}
result = plot.learning_curves(filters, scenario, n_runs=4, metric="weights")
gain = result.level["NLMS"] - result.level["Sparse APSM"]
print(f"Gain of sparse APSM over NLMS, at the end: {gain:.1f} dB\n{result}")
result.figure.savefig("sparse_echo_path.png")
