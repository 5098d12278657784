"""See bias fall and variance rise with the degree of a polynomial fit.

    python examples/bias_variance.py [TABLE]    # writes bias_variance.png

TABLE gives the true curve, with x in its first column and y in its last. Without it, the curve is a
quintic. The noise on each training set is always simulated.
"""

import sys

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from siglearn import plot
from siglearn.io import read_table
from siglearn.linear import LeastSquares
from siglearn.stats import bias_variance

if sys.argv[1:]:
    x, *_, truth = read_table(sys.argv[1]).values()
else:
    x = np.linspace(-1, 1, 21)
    truth = 16 * x**5 - 20 * x**3 + 5 * x
X = StandardScaler().fit_transform(x[:, None])


def noisy(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A fresh training set."""
    return X, truth + 0.4 * truth.std() * rng.standard_normal(len(X))


degrees, errors = np.arange(1, 13), []
for degree in degrees:
    model = make_pipeline(PolynomialFeatures(degree, include_bias=False), LeastSquares())
    split = bias_variance(model, truth, sampler=noisy, X=X, n_repeats=100, random_state=0)
    errors.append((split.bias_squared, split.variance, split.mse))
bias, variance, total = np.transpose(errors)
print(f"Best degree: {degrees[total.argmin()]}")

parts = {"Bias²": bias, "Variance": variance, "Total": total}
figure = plot.curves(parts, degrees, xlabel="Degree", ylabel="Squared error", yscale="log")
figure.savefig("bias_variance.png")
