"""How the contract suite sets these models up, and which of scikit-learn's checks do not apply."""

import numpy as np

from siglearn.kernels import Gaussian

VARIANTS = {
    "CCA": [{}, {"alpha": 0.1}, {"kernel": Gaussian(), "n_landmarks": 20}],
    "ClassicalMDS": [{}, {"metric": "cityblock", "n_landmarks": 30}],
    "DictionaryLearning": [{}, {"n_components": 5, "method": "mod", "epsilon": 0.3}],
    "FactorAnalysis": [{}, {"n_components": 1}, {"covariance_type": "spherical"}],
    "InfomaxICA": [{}, {"n_components": 2}],
    "Isomap": [{}, {"radius": 1.5, "n_landmarks": 30}],
    "KernelPCA": [
        {"n_components": 3},
        {"n_components": 2, "n_landmarks": 20, "ranking": "entropy"},
    ],
    "LaplacianEigenmaps": [{"method": method} for method in ("eigenmaps", "diffusion", "linear")],
    "MatrixCompletion": [{"alpha": 1.0}, {"n_components": 2}],
    "MixtureOfFactorAnalyzers": [{"n_components": 2, "n_factors": 1}],
    "NMF": [{"n_components": 2}, {"n_components": 2, "beta_loss": "kullback-leibler"}],
    "PCA": [{}, {"n_components": 2, "center": False, "svd_solver": "gram"}, {"whiten": True}],
    "PLS": [{}, {"method": "svd"}, {"method": "reduced_rank"}],
    "RobustPCA": [{}, {"noise_var": 0.01}],
    "SubspaceTracker": [
        {"n_components": 2, "method": method} for method in ("opast", "past", "grouse", "petrels")
    ],
}
EXCEPTIONS = {}

SEPARATORS = ("FastICA", "InfomaxICA", "JADE")
_REAL_ANSWERS = ("Isomap", "KernelPCA", "LaplacianEigenmaps", "LocallyLinearEmbedding")
_MIXTURE = "MixtureOfFactorAnalyzers"


def table_for(model, X):
    """Chirps are uncorrelated, and so have no components until they are mixed."""
    name = type(model).__name__
    if name in SEPARATORS and np.iscomplexobj(X):  # or all three would have one kurtosis
        X = X * (1 + [0, 0.4, 0.8] * np.sin(7 * np.angle(X[:, ::-1] ** 3 * X[:, [1]])))
    X = X @ [[1, 0.9, 0.5], [0.3, -0.5, 0.2], [0.1, 0, -0.7]]
    return X + 2 if name == "NMF" else X


def has_units(model):
    p = model.get_params()
    given = [p.get(name) for name in ("epsilon", "radius", "noise_var")]
    return any(given) or (isinstance(p.get("alpha"), float) and p["alpha"] > 0)


def takes_complex(model):
    return type(model).__name__ != "NMF" and getattr(model, "metric", "euclidean") == "euclidean"


def turns_with_data(model):
    """Whether its answer is complex."""
    return takes_complex(model) and type(model).__name__ not in (*_REAL_ANSWERS, _MIXTURE)


def answers_without_units(model):
    name = type(model).__name__
    normalised = (*SEPARATORS, *_REAL_ANSWERS[1:], "FactorAnalysis", _MIXTURE)
    return name in normalised or getattr(model, "whiten", False)
