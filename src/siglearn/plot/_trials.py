"""Running filters on the same simulated runs, and asking theory what they should give."""

from collections.abc import Mapping
from contextlib import suppress
from inspect import isfunction, signature
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import clone

from siglearn import adaptive
from siglearn.core.arrays import as_floats
from siglearn.core.errors import DivergenceError, InputError
from siglearn.core.typing import Array

_NEEDS = {"excess": "noise", "weights": "coef_at"}


def label_filters(filters: Any) -> dict[str, Any]:
    """Each filter under its label. One that has none is called by what sets it apart."""
    if hasattr(filters, "process"):
        filters = [filters]
    if isinstance(filters, list | tuple):
        names = [_describe(f, filters) for f in filters]
        filters = {
            f"{name} #{i + 1}" if names.count(name) > 1 else name: f
            for i, (name, f) in enumerate(zip(names, filters, strict=True))
        }
    if not isinstance(filters, Mapping) or not filters:
        raise InputError("filters must be a list of filters, or map labels to them.")
    for label, f in filters.items():
        if isinstance(f, type) or not hasattr(f, "process"):
            raise InputError(f"{label!r} must be a filter such as NLMS(n_taps=16), but is {f!r}.")
    return dict(filters)


def _describe(f: Any, filters: Any) -> str:
    """Its class, and the parameters in which the filters of that class differ."""
    if isinstance(f, type) or not hasattr(f, "get_params"):
        return type(f).__name__
    kin = [other.get_params(deep=False) for other in filters if type(other) is type(f)]
    unset = {name for name, p in signature(type(f)).parameters.items() if p.default is None}
    shown = [
        f"{name}={'…' if getattr(value, 'ndim', 0) else ' '.join(str(value).split())}"
        for name, value in f.get_params(deep=False).items()
        if (value is not None or name not in unset)
        and any(repr(other[name]) != repr(value) for other in kin)
    ]
    return f"{type(f).__name__}({', '.join(shown)})" if shown else type(f).__name__


def draw_run(scenario: Any, rng: np.random.Generator, metric: str) -> Any:
    """One run, as an object with at least ``u`` and ``d``."""
    draw = getattr(scenario, "redraw", scenario)
    if not callable(draw):
        raise InputError(
            "scenario must come from siglearn.datasets, or be a function of a random generator "
            f"that returns (u, d), but is a {type(scenario).__name__}."
        )
    if isfunction(draw) and draw.__module__.startswith("siglearn.datasets"):
        raise InputError(f"scenario is the function {draw.__name__}. Call it, and pass its result.")
    run = draw(rng)
    if isinstance(run, tuple | list) and len(run) == 2:
        run = SimpleNamespace(u=as_floats("u", run[0]), d=as_floats("d", run[1]))
    if not (hasattr(run, "u") and hasattr(run, "d")):
        raise InputError(f"scenario must return (u, d), but returned a {type(run).__name__}.")
    shapes = np.shape(run.u), np.shape(run.d)
    if shapes[0][:1] != shapes[1][:1] or shapes[1][:1] in ((), (0,)):
        raise InputError(f"u and d must be as long, and not empty, but have shapes {shapes}.")
    if not hasattr(run, _NEEDS.get(metric, "d")):
        raise InputError(
            f"metric={metric!r} needs a scenario with {_NEEDS[metric]}, such as that of "
            'make_system_identification. Use metric="error".'
        )
    return run


def checkpoints(n_samples: int, metric: str) -> Array:
    """Where a run is cut: to read the weights, or to keep what came before a divergence."""
    n_pieces = 400 if metric == "weights" else 40
    return np.unique(np.linspace(0, n_samples, n_pieces + 1).astype(int))


def measure(model: Any, run: Any, metric: str) -> Array:
    """The curve of a fresh copy of a filter on one run. It is infinite from where that diverges."""
    f, n = clone(model, safe=False), len(run.d)
    cuts, pieces = checkpoints(n, metric), []
    with suppress(DivergenceError):
        for start, stop in pairwise(cuts):
            _, error = f.process(run.u[start:stop], run.d[start:stop])
            pieces.append([_deviation(f, run.coef_at(stop - 1))] if metric == "weights" else error)
        if metric != "weights" and _latency(f):
            pieces.append(f.flush()[1])
    found = np.concatenate(pieces) if pieces else np.zeros(0)
    if metric != "weights" and pieces:
        found = found[_latency(f) :]
        if metric == "excess":
            found = found - run.noise[: len(found)]
        with np.errstate(over="ignore"):
            found = np.mean(abs(found).astype(float) ** 2, axis=tuple(range(1, found.ndim)))
    curve = np.full(len(cuts) - 1 if metric == "weights" else n, np.inf)
    curve[: len(found)] = np.where(np.isnan(found), np.inf, found)
    return curve


def _latency(f: Any) -> int:
    return getattr(f, "latency", 0)


def _deviation(f: Any, truth: Array) -> float:
    """The squared distance from the true weights, averaged over any nodes."""
    coef = getattr(f, "coef_", None)
    if coef is None:
        raise InputError('It has no coef_, which metric="weights" needs. Use metric="excess".')
    rows = np.atleast_2d(coef)
    gaps = np.zeros((len(rows), max(rows.shape[1], len(truth))), np.result_type(rows, truth))
    gaps[:, : rows.shape[1]] = rows
    gaps[:, : len(truth)] -= truth
    return float(np.vdot(gaps, gaps).real / len(rows))


def predict_level(f: Any, run: Any, metric: str) -> float | None:
    """The steady state by `filter_theory`, if that covers this filter, scenario and metric."""
    if not hasattr(run, "statistics"):
        return None
    try:
        known = run.statistics(getattr(f, "n_taps", None))
        excess = adaptive.filter_theory(f, **known).excess_mse
    except InputError:
        return None
    if metric == "weights":  # equal to the excess only for white input, which has unit power
        return excess if np.ndim(known["input_cov"]) < 2 else None
    return excess + (known["noise_var"] if metric == "error" else 0)
