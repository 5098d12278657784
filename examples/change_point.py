"""Find the year in which the rate of some events changed.

    python examples/change_point.py [TABLE]    # writes change_point.png

TABLE has the year of each event in its first column, as the British coal-mining disasters do.
Without it, counts are simulated whose rate falls from 3 to 1 in 1891.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from siglearn.bayes import BayesianChangePoint
from siglearn.io import read_table

if sys.argv[1:]:
    events = next(iter(read_table(sys.argv[1]).values())).astype(int)
    years, counts = np.arange(events.min(), events.max() + 1), np.bincount(events - events.min())
else:
    years = np.arange(1851, 1963)
    counts = np.random.default_rng(0).poisson(np.where(years < 1891, 3, 1))

model, steady = (BayesianChangePoint("poisson", n_changes=k).fit(counts) for k in (1, 0))
low, high = years[model.change_probs_.cumsum().searchsorted([0.025, 0.975])]
print(f"First year of the new rate: {years[model.changes_[0]]}; at 95%, from {low} to {high}")
print(f"Events a year: {model.means_[0]:.2f} before and {model.means_[-1]:.2f} after")
print(f"Log evidence over that of no change: {model.log_evidence_ - steady.log_evidence_:.1f}")

figure = Figure(figsize=(10, 5.5), layout="constrained")
top, bottom = figure.subplots(2, sharex=True, height_ratios=[2, 1])
top.bar(years, counts, color="silver", label="Events")
top.plot(years, model.means_, label="Posterior mean of the rate")
top.set(ylabel="Events a year")
top.legend()
bottom.bar(years, model.change_probs_)
bottom.set(xlabel="Year", ylabel="Probability of the change")
figure.suptitle(f"A change in the rate of {'the' if sys.argv[1:] else 'simulated'} events")
figure.savefig("change_point.png")
