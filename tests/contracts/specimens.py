"""Every public model, found by itself, and set up in each way that takes another code path.

A new class is held to the contracts as soon as it is exported. List it in VARIANTS only if its
defaults do not suit small data, if it has none, or if an option changes its algorithm.
"""

import copy
import inspect

import numpy as np
import pytest
from sklearn.utils import get_tags

from siglearn.adaptive import APA, LMS, NLMS, RLS
from siglearn.core.stream import Stream
from siglearn.io._catalog import public_models
from siglearn.stats._conjugate import ConjugateFamily, UnivariateFamily
from tests.signals import identification

MODELS = {
    name: model
    for name, model in public_models().items()
    if not model.__module__.startswith("siglearn.tasks")  # only a task builds these
}

WIDELY_LINEAR = {"widely_linear": True}
VARIANTS = {
    "APA": [{}, {"epsilon": 0.002}],
    "ARMA": [{"ar": (1, -0.5), "ma": (1, 0.4)}],
    "AutoRegressive": [{"order": 3}, {"order": "bic"}],
    "ConvexCombination": [{"first": NLMS(4), "second": RLS(6)}],
    "DecisionFeedbackEqualizer": [{}, {"filter": APA()}],
    "EchoCanceller": [{"sample_rate": 1000, "tail_seconds": 0.048}],
    "FrequencyDomainFilter": [{"block_size": 3}, {"block_size": 2, "method": "kalman"}],
    "GeneralizedLinearModel": [{}, {"family": "bernoulli"}, {"family": "poisson"}],
    "LMS": [{}, {"transform": "dct"}],
    "LeastSquares": [{}, {"constraint": ([1, 1, 0], 0)}, {"n_components": 2}, WIDELY_LINEAR],
    "MVDRBeamformer": [{}, WIDELY_LINEAR | {"diagonal_loading": 0.01}],
    "MultivariateNormal": [{"mean": [0, 1, 2], "cov": [1, 2, 3]}],
    "NLMS": [{}, {"proportionate": -0.5}],
    "NormalInverseWishart": [{}, {"known_cov": 2.0}],
    "RLS": [{"form": form} for form in ("qr", "covariance", "lattice", "fast", "dcd")],
    "Ridge": [{}, {"alpha": "auto"}, {"radius": 0.1}],
    "WienerFilter": [
        {},
        {"method": "autocorrelation"},
        {"method": "spectral"},
        {"form": "lattice"},
    ],
}


def variants(cls):
    """The options of each specimen of a class, and the specimen."""
    small = {"n_taps": 4} if "n_taps" in inspect.signature(cls).parameters else {}
    return [(options, cls(**small | options)) for options in VARIANTS.get(cls.__name__, [{}])]


def specimens(kind=object):
    """Small instances of every public subclass of ``kind``."""
    return [model for cls in MODELS.values() if issubclass(cls, kind) for _, model in variants(cls)]


def for_each(kind=object, where=lambda model: True):
    """A fixture that gives a fresh copy of each specimen in turn."""

    @pytest.fixture(
        params=list(filter(where, specimens(kind))), ids=lambda m: "".join(repr(m).split())
    )
    def fixture(request):
        return copy.deepcopy(request.param)

    return fixture


def has_units(model):
    """Whether a parameter of the model is in the units of the data, or the data can have none."""
    p = model.get_params()
    unnormalised = isinstance(model, LMS) and p["transform"] is None
    penalised = p.get("alpha") not in (None, 0, "auto") and not p.get("radius")
    return unnormalised or penalised or bool(p.get("epsilon")) or not takes_complex(model)


def takes_complex(model):
    """Whether the mathematics allows it."""
    return (
        not isinstance(model, ConjugateFamily)
        and getattr(model, "family", "gaussian") == "gaussian"
    )


def takes_chunks(model):
    """A search of alpha needs all the rows at once."""
    return hasattr(model, "partial_fit") and getattr(model, "alpha", None) != "auto"


def arguments(model, start=0, stop=300, dtype=float):
    """Data that suit a model which is not a stream, by the names that its ``fit`` gives them.

    They are chirps, which unlike random numbers are the same in every version of NumPy.
    """
    phases = np.arange(start, stop)[:, None] ** 2 * np.array([0.37, 0.59, 0.83, 0.11])
    waves = np.exp(1j * phases) if np.dtype(dtype).kind == "c" else np.sin(phases)
    X, y = waves[:, :3], waves @ [0.5, -0.3, 0.1, 0.05]
    if isinstance(model, UnivariateFamily):
        X = (2 + 2 * X).round()
    if hasattr(model, "family") and not takes_complex(model):
        y = (1 + y) / 2
    tags, names = get_tags(model), ["X"]
    if hasattr(model, "fit"):
        names = list(inspect.signature(model.fit).parameters)[: 1 + tags.target_tags.required]
    X = X[:, 0] if tags.input_tags.one_d_array else X
    return {name: value.astype(dtype) for name, value in zip(names, (X, y), strict=False)}


def answer(model, X=None):
    """What such a model says of some rows, by default of ones that it was not fitted to."""
    if X is None:
        X = next(iter(arguments(model, 300, 400).values()))
    for name in ("predict", "score_samples"):
        if hasattr(model, name):
            return getattr(model, name)(X)
    return model.power_spectrum(X)


def use(model):
    """Put any model to its first use, and return what it gives."""
    if isinstance(model, Stream):
        u, d, _ = identification(200)
        return model.process(u[:, None], d)
    return answer(model.fit(**arguments(model)) if hasattr(model, "fit") else model)
