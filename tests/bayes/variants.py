"""How the contract suite sets these models up, and which of scikit-learn's checks do not apply."""

import pytest

from siglearn.kernels import Gaussian, Linear, Matern
from siglearn.stats import NormalInverseWishart

FEW = {"n_draws": 50, "n_warmup": 10}
VARIANTS = {
    "BayesianChangePoint": [
        {"n_draws": 5},
        {"n_draws": 5, "n_changes": [0, 1, 2], "family": NormalInverseWishart()},
        {"n_draws": 5, "n_changes": 2, "method": "gibbs"},
    ],
    "BayesianLinearRegression": [
        {},
        {"method": "em"},
        {"method": "conjugate"},
        {"method": "variational", "standardize": False},
        {"prior_cov": [[1, 1, 0], [1, 1, 0], [0, 0, 2]]},
    ],
    "BayesianLogisticRegression": [
        {},
        {"method": "variational"},
        {"method": "ep", "link": "probit", "prior_cov": 4.0},
    ],
    "BayesianUnmixing": [{}, {"endmembers": [[1, 0, 1], [0, 2, 1]], "sum_to_one": True}],
    "GaussianProcessClassifier": [{"n_inducing": 15}, {"method": "ep", "kernel": Linear()}],
    "GaussianProcessRegressor": [{}, {"kernel": Matern() + Linear(), "n_inducing": 15}],
    "RelevanceVectorClassifier": [{"kernel": Gaussian()}],
    "SparseBayesianRegression": [{}, {"solver": "fixed_point"}, {"method": "variational"}],
    "SpikeAndSlabRegression": [{}, FEW | {"method": "gibbs"}, FEW | {"method": "exact"}],
}
EXCEPTIONS = {}

# Neighbours share what chirps leave unexplained, as a process with few points rightly says.
CHIRPS_ARE_NO_NOISE = pytest.mark.filterwarnings("ignore:15 inducing points are too few")


def has_units(model):
    """Whether a prior is given in the units of the data."""
    given = model.get_params().get("prior_cov") is not None
    return given or type(model).__name__ == "BayesianUnmixing"


def takes_complex(model):
    """A kernel takes complex rows, whatever it predicts."""
    name = type(model).__name__
    return name not in ("BayesianChangePoint", "BayesianLogisticRegression", "BayesianUnmixing")


def starts_at_its_peak(model):
    """On a long table, least squares leaves one iteration less to gain than the default ``tol``."""
    linear = type(model).__name__ in ("BayesianLinearRegression", "SparseBayesianRegression")
    return type(model).__name__ == "BayesianLasso" or (linear and model.method == "variational")
