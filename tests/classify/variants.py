"""How the contract suite sets these models up, and which of scikit-learn's checks do not apply."""

from siglearn.classify import GaussianClassifier, NaiveBayes
from siglearn.stats import NormalInverseWishart

MEMBERS = [("naive", NaiveBayes()), ("quadratic", GaussianClassifier())]
VOTES = {
    "check_sample_weight_equivalence_on_dense_data": "a weight is a larger vote, not more rows"
}

VARIANTS = {
    "CombiningClassifier": [{}, {"estimators": MEMBERS, "weights": "auto"}],
    "GaussianClassifier": [
        {},
        {"covariance_type": "tied", "shrinkage": "auto"},
        {"covariance_type": "diag"},
        {"covariance_type": "spherical"},
    ],
    "KNeighborsClassifier": [
        {},
        {"n_neighbors": "auto", "metric": "mahalanobis"},
    ],
    "LogisticRegression": [{}, {"link": "probit"}, {"solver": "lbfgs"}],
    "MinimumRiskClassifier": [{}, {"estimator": NaiveBayes(), "loss": {(0, 1): 2}}],
    "NaiveBayes": [
        {},
        {"distribution": "bernoulli"},
        {"distribution": ["gaussian", "bernoulli", NormalInverseWishart()]},
    ],
    "Perceptron": [{}, {"method": "pocket"}, {"method": "batch"}],
}
EXCEPTIONS = {
    "CombiningClassifier": VOTES,
    "KNeighborsClassifier": VOTES,
    "Perceptron": {"check_sample_weight_equivalence_on_dense_data": "a weight is a longer step"},
}


def has_units(model):
    """A penalty, a step and a given prior are in the units of the data."""
    described = repr(model)
    linear = any(name in described for name in ("LogisticRegression", "Perceptron", "Wishart"))
    return linear or described in ("CombiningClassifier()", "MinimumRiskClassifier()")
