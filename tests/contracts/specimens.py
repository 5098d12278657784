"""Every public model, found by itself, and set up in each way that takes another code path.

A new class is held to the contracts as soon as it is exported. List it in VARIANTS only if its
defaults do not suit small data, or if an option changes its algorithm.
"""

import pytest
from sklearn.base import clone

from siglearn.adaptive import APA, LMS, NLMS, RLS
from siglearn.io._catalog import public_models

VARIANTS = {
    "APA": [{}, {"epsilon": 0.002}],
    "ConvexCombination": [{"first": NLMS(4), "second": RLS(6)}],
    "DecisionFeedbackEqualizer": [{}, {"filter": APA()}],
    "EchoCanceller": [{"sample_rate": 1000, "tail_seconds": 0.048}],
    "FrequencyDomainFilter": [{"block_size": 3}, {"block_size": 2, "method": "kalman"}],
    "LMS": [{}, {"transform": "dct"}],
    "NLMS": [{}, {"proportionate": -0.5}],
    "RLS": [{"form": form} for form in ("qr", "covariance", "lattice", "fast", "dcd")],
}


def specimens(kind=object):
    """Small instances of every public subclass of ``kind``."""
    for name, model in public_models().items():
        if issubclass(model, kind):
            small = {"n_taps": 4} if "n_taps" in model().get_params() else {}
            for options in VARIANTS.get(name, [{}]):
                yield model(**small | options)


def for_each(kind=object, where=lambda model: True):
    """A fixture that gives a fresh copy of each specimen in turn."""

    @pytest.fixture(
        params=list(filter(where, specimens(kind))), ids=lambda m: "".join(repr(m).split())
    )
    def fixture(request):
        return clone(request.param)

    return fixture


def has_units(model):
    """Whether a parameter of the model is in the units of the data."""
    unnormalised = isinstance(model, LMS) and model.get_params()["transform"] is None
    return unnormalised or bool(getattr(model, "epsilon", None))
