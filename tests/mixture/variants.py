"""How the contract suite sets these models up, and which of scikit-learn's checks do not apply."""

VARIANTS = {
    "BernoulliMixture": [{"n_init": 2}],
    "GaussianMixture": [
        {},
        {"n_components": 2, "prior": "conjugate", "batch_size": 50, "forgetting": 0.99},
        {"n_components": 2, "covariance_type": "spherical", "assignment": "hard"},
    ],
    "MixtureOfExpertsClassifier": [{"n_init": 2, "alpha": 1.0}],
    "MixtureOfExpertsRegressor": [
        {"n_init": 2, "tol": 1e-3},
        {"n_init": 2, "gate": "constant", "shared_noise": True},
    ],
    "VariationalGaussianMixture": [
        {"n_components": 3},
        {"n_components": 3, "weight_prior": "stick_breaking"},
    ],
}
REPEATS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "starts are drawn from the shuffled rows"
    for kind in ("dense", "sparse")
}
EXCEPTIONS = {
    "BernoulliMixture": {
        f"check_estimator_sparse_{kind}": "the check expects predict_proba of classifiers only"
        for kind in ("array", "matrix")
    },
    "MixtureOfExpertsClassifier": REPEATS,
    "MixtureOfExpertsRegressor": REPEATS,
    "VariationalGaussianMixture": REPEATS,
}
