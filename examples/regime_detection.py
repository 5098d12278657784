"""Find the calm and the turbulent days of an exchange rate, afterwards and as they come.

    python examples/regime_detection.py [TABLE]    # writes regime_detection.png

TABLE has a rate or a price in its last column. Without it, one with two regimes is simulated.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from siglearn import plot
from siglearn.hmm import GaussianHMM
from siglearn.io import read_table

if sys.argv[1:]:
    *_, prices = read_table(sys.argv[1]).values()
    returns = 100 * np.diff(np.log(prices))
else:
    market = GaussianHMM(
        transition=[[0.99, 0.01], [0.03, 0.97]], means=[0, 0], covariances=[0.16, 1.44]
    )
    returns = market.sample(1500, random_state=0)[0][:, 0]

model = GaussianHMM(n_states=2, n_init=3, random_state=0).fit(returns)
deviations = np.sqrt(model.covariances_[:, 0])
calm, turbulent = deviations.argsort()
print(f"Volatility, turbulent over calm: {deviations[turbulent] / deviations[calm]:.1f}")
print(f"Share of turbulent days: {np.mean(model.decode(returns) == turbulent):.2f}")

figure = Figure(figsize=(10, 5), layout="constrained")
above, below = figure.subplots(2, sharex=True)
beliefs = {
    "So far": model.filter(returns).probs[:, turbulent],
    "In hindsight": model.smooth(returns).probs[:, turbulent],
}
plot.curves({"Return": returns}, ax=above, ylabel="Return, %")
plot.curves(beliefs, ax=below, xlabel="Day", ylabel="P(turbulent)")
figure.suptitle("Regimes of the table" if sys.argv[1:] else "Regimes of a simulated market")
figure.savefig("regime_detection.png")
