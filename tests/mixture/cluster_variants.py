"""How the contract suite sets these models up, and which of scikit-learn's checks do not apply."""

REPEATS = "check_sample_weight_equivalence_on_dense_data"
SHORT = {"n_draws": 5, "n_warmup": 10}

VARIANTS = {
    "DirichletProcessMixture": [SHORT, SHORT | {"concentration_prior": (1, 1)}],
    "HistogramDensity": [{"pseudo_count": 0.5}, {"bins": 4, "range": (-1, 1)}],
    "KernelDensity": [{}, {"bandwidth": "loo", "kernel": "epanechnikov", "bounds": (-1, None)}],
    "KMeans": [{}, {"algorithm": "elkan", "init": "random", "forgetting": 0.99}],
    "KMedoids": [{}, {"metric": "manhattan", "method": "alternate"}, {"max_samples": 100}],
}
EXCEPTIONS = {
    name: {REPEATS: "the check shuffles the rows, on whose order the draws depend"}
    for name in ("DirichletProcessMixture", "KMedoids")
}
