"""Undo a channel that smears and distorts, and that changes abruptly, with kernel filters.

    python examples/nonlinear_equalization.py [TABLE]    # writes nonlinear_equalization.png

TABLE has the received samples in its first column and those sent in its last; both are
standardised. Without it, the channel is simulated, and changes at sample 2,000.
"""

import sys

from scipy.stats import zscore

from siglearn import plot
from siglearn.adaptive import RLS, KernelAPSM, KernelLMS, KernelRLS
from siglearn.datasets import make_nonlinear_channel
from siglearn.io import read_table
from siglearn.kernels import Gaussian

if sys.argv[1:]:
    received, *_, sent = map(zscore, read_table(sys.argv[1]).values())
    scenario, n_runs = (lambda rng: (received[2:], sent[:-2])), 1
else:
    scenario, n_runs = make_nonlinear_channel(4000, change_at=2000), 20

kernel = Gaussian(length_scale=5)
filters = {
    "Linear RLS, forgetting": RLS(5, forgetting=0.998),
    "Kernel LMS": KernelLMS(5, kernel=kernel, radius=2),
    "Kernel APSM": KernelAPSM(5, kernel=kernel, radius=2),
    "Kernel RLS": KernelRLS(5, kernel=kernel),
    "Kernel RLS, forgetting": KernelRLS(5, kernel=kernel, forgetting=0.998),
}
result = plot.learning_curves(filters, scenario, n_runs=n_runs, n_points=80)
print(f"Final error of kernel RLS: {result.level['Kernel RLS, forgetting']:.1f} dB\n{result}")
result.figure.savefig("nonlinear_equalization.png")
