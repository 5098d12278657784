"""Choose the degree of a polynomial by its evidence, with no rows held out.

    python examples/model_order.py [TABLE]    # writes model_order.png

TABLE has x and then y. Without it, 500 noisy values of a polynomial of degree 5 are simulated.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from numpy.polynomial.legendre import legvander
from scipy.special import softmax

from siglearn import plot
from siglearn.bayes import BayesianLinearRegression
from siglearn.io import read_table

if sys.argv[1:]:
    x, y, *_ = read_table(sys.argv[1]).values()
    x, y = np.sort(x), y[x.argsort()]
else:
    x = np.linspace(0, 2, 500)
    y = np.polyval([-0.6, 1.5, 0, -1, -1, 0.2], x) + np.random.default_rng(0).normal(0, 0.1, 500)

degrees = np.arange(1, 10)
basis = legvander(np.interp(x, x[[0, -1]], [-1, 1]), degrees[-1])[:, 1:]
fits = [BayesianLinearRegression().fit(basis[:, :degree], y) for degree in degrees]
chances = softmax([fit.log_evidence_ for fit in fits])
best, degree = fits[chances.argmax()], degrees[chances.argmax()]
print(f"Degree with the most evidence: {degree}, with a probability of {chances.max():.2f}")
print(f"Deviation of the noise: {best.noise_var_**0.5:.3g}")

figure = Figure(figsize=(11, 4.2), layout="constrained")
left, right = figure.subplots(1, 2)
left.bar(degrees, chances)
left.set(xlabel="Degree", ylabel="Probability, if all were equally likely", xticks=degrees)
mean, std = best.predict(basis[:, :degree], return_std=True)
plot.estimate(mean, std, x, data=y, ax=right, xlabel="x", ylabel="y", title=f"Degree {degree}")
figure.suptitle(f"The order of a {'' if sys.argv[1:] else 'simulated '}curve")
figure.savefig("model_order.png")
