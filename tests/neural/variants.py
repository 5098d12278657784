"""How the contract suite sets these models up, and which of scikit-learn's checks do not apply."""

from siglearn.neural import Autoencoder

SMALL = {"hidden_layer_sizes": (4,), "n_iter_no_change": 4, "tol": 0.1}
LAPLACE = SMALL | {"activation": "tanh", "solver": "lbfgs", "posterior": "laplace", "tol": 0.01}
BRIEF = {"n_iter_no_change": 3, "tol": 0.2}
CODER = Autoencoder(3, max_iter=3, tol=0)

VARIANTS = {
    "Autoencoder": [
        BRIEF,
        BRIEF | {"hidden_layer_sizes": (4,), "corruption": 0.2},
        BRIEF | {"visible_units": "binary"},
    ],
    "ConvNetClassifier": [BRIEF | {"n_filters": (2,)}],
    "DeepBeliefNetwork": [
        BRIEF | {"hidden_layer_sizes": (4, 3), "n_wake_sleep": 2},
        BRIEF | {"hidden_layer_sizes": (4, 2), "visible_units": "gaussian"},
    ],
    "ELMClassifier": [{"n_components": 10}],
    "ELMRegressor": [{"n_components": 10, "alpha": 0.1}],
    "MLPClassifier": [SMALL | {"dropout": 0.1}, LAPLACE, BRIEF | {"init": CODER}],
    "MLPRegressor": [SMALL, LAPLACE | {"curvature": "kronecker"}],
    "RBM": [
        BRIEF | {"n_components": 4},
        BRIEF | {"n_components": 4, "visible_units": "gaussian", "n_lags": 1},
    ],
}
_BATCHES = {
    "check_sample_weight_equivalence_on_dense_data": "a repeated row changes the batches and draws"
}
EXCEPTIONS = dict.fromkeys(("ConvNetClassifier", "MLPClassifier", "MLPRegressor"), _BATCHES)


def has_units(model):
    """Binary units take probabilities, and a density has the units of its rows."""
    return type(model).__name__ == "RBM" or getattr(model, "visible_units", None) == "binary"
