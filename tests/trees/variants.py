"""How the contract suite sets these models up, and which of scikit-learn's checks do not apply."""

from siglearn.linear import LeastSquares

FEW = {"n_estimators": 30}
VARIANTS = {
    "AdaBoostClassifier": [
        FEW,
        FEW | {"method": "logitboost"},
        {"estimator": LeastSquares(), "method": "logitboost", "n_estimators": 3},
    ],
    "BoostedTreesClassifier": [FEW],
    "BoostedTreesRegressor": [FEW, FEW | {"loss": "absolute_error", "validation_fraction": None}],
    "DecisionTreeClassifier": [{}, {"ccp_alpha": "auto", "criterion": "entropy"}],
    "DecisionTreeRegressor": [{}, {"ccp_alpha": "auto", "max_leaf_nodes": 30}],
    "RandomForestClassifier": [FEW | {"oob_score": True}, FEW | {"voting": "hard", "n_jobs": 2}],
    "RandomForestRegressor": [FEW | {"oob_score": True, "max_features": 2, "max_depth": 5}],
}

WEIGHTS = "check_sample_weight_equivalence_on_dense_data"
EXCEPTIONS = {
    "BoostedTreesClassifier": {WEIGHTS: "repeated rows make for other held-out rows"},
    "BoostedTreesRegressor": {WEIGHTS: "repeated rows make for other held-out rows"},
    "RandomForestClassifier": {WEIGHTS: "repeated rows make for other random draws"},
    "RandomForestRegressor": {WEIGHTS: "repeated rows make for other random draws"},
}
