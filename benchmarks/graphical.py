"""Inference and learning in graphical models, on public networks and competition problems."""

import itertools
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.footprint import peak_memory
from benchmarks.harness import AbsentError, DisagreementError, Row, time_in_turns
from benchmarks.recordings import data_folder
from siglearn import InputError
from siglearn.graphical import (
    BayesianNetwork,
    BeliefPropagation,
    JunctionTree,
    MeanField,
    MonteCarloInference,
    VariableElimination,
    VariationalBound,
    learn_structure,
    read_bif,
    read_uai,
)

NETWORKS = "alarm", "hailfinder", "win95pts", "andes", "pigs"
PROBLEMS = "CSP_12", "Grids_12", "Pedigree_11", "Promedus_24", "Promedus_30", "Segmentation_11"

_N_QUERIES = 10


def _or_absent(rows: Any) -> Any:
    def guarded() -> Iterator[Row]:
        try:
            yield from rows()
        except (AbsentError, ImportError) as reason:
            yield Row(rows.__doc__, "absent", result=str(reason))

    return guarded


def _path(name: str) -> Path:
    path = data_folder() / (f"uai/{name}.uai" if name in PROBLEMS else f"bayesnets/{name}.bif")
    if not path.exists():
        raise AbsentError("set SIGLEARN_DATA")
    return path


def _peer() -> Any:
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    return pyagrum


def _cases(network: Any, n: int) -> list[dict[str, str]]:
    """Ten leaves at random, in states that the network drew."""
    rng, rows = np.random.default_rng(0), network.sample(n, random_state=0)
    leaves = sorted(set(network.variables) - {parent for parent, _ in network.edges})
    return [{v: rows[v][k] for v in rng.permutation(leaves)[:10].tolist()} for k in range(n)]


def _ours(tree: JunctionTree, cases: list[dict[str, str]]) -> list[Any]:
    return [list(tree.query(case).values()) for case in cases]


def _theirs(engine: Any, names: list[str], cases: list[dict[str, str]]) -> list[Any]:
    found = []
    for case in cases:
        engine.setEvidence(case)
        engine.makeInference()
        found.append([engine.posterior(name) for name in names])
    return found


@_or_absent
def queries() -> Iterator[Row]:
    """All marginals, given ten leaves."""
    gum = _peer()
    for name in NETWORKS:
        network, model = read_bif(_path(name)), gum.loadBN(str(_path(name)))
        cases = _cases(network, _N_QUERIES)
        jobs = {"siglearn": partial(_ours, JunctionTree(network), cases)}
        expected = np.concatenate(jobs["siglearn"]()[-1])
        for kind in (gum.LazyPropagation, gum.ShaferShenoyInference):
            jobs[kind.__name__] = partial(_theirs, kind(model), network.variables, cases)
            found = np.concatenate([own.tolist() for own in jobs[kind.__name__]()[-1]])
            if abs(found - expected).max() > 1e-6:
                raise DisagreementError(f"{name}: {kind.__name__} has other marginals.")
        seconds = time_in_turns(jobs, 5)
        ours, peer = seconds.pop("siglearn"), min(seconds, key=seconds.__getitem__)
        times = (f"{1e3 * value / _N_QUERIES:.3g} ms" for value in (ours, seconds[peer]))
        result = f"{seconds[peer] / ours:.0f}× its speed"
        yield Row(f"All marginals, {name}", next(times), f"pyAgrum {peer}", next(times), result)


@_or_absent
def reading() -> Iterator[Row]:
    """Reading and compiling a network."""
    gum = _peer()
    for name in NETWORKS:
        path = str(_path(name))
        jobs = {
            "ours": lambda path=path: JunctionTree(read_bif(path)),
            "theirs": lambda path=path: gum.LazyPropagation(gum.loadBN(path)).junctionTree(),
        }
        ours, theirs = time_in_turns(jobs).values()
        times, result = (
            [f"{1e3 * t:.0f} ms" for t in (ours, theirs)],
            f"{ours / theirs:.2f}× its time",
        )
        yield Row(f"Reading and compiling {name}", times[0], "pyAgrum", times[1], result)


@_or_absent
def widest() -> Iterator[Row]:
    """All marginals of munin1."""
    network = read_bif(path := _path("munin1"))
    cases = _cases(network, 1)
    seconds = time_in_turns({"": partial(_ours, JunctionTree(network), cases)}, 3)[""]
    with tempfile.TemporaryDirectory() as folder:
        peak = peak_memory(folder, f"infer({str(path)!r}, {cases[0]!r}, method='junction-tree')")
    yield Row("All marginals, munin1", f"{seconds:.1f} s", result=f"{peak:.0f} MiB at most")


@_or_absent
def hill_climbing() -> Iterator[Row]:
    """The BIC on rows drawn from alarm."""
    import pandas as pd

    gum, true, totals, gains = _peer(), read_bif(_path("alarm")), np.zeros(2), []
    for seed in range(5):
        rows = pd.DataFrame(true.sample(20_000, random_state=seed))
        rows = rows.sample(frac=1, axis=1, random_state=seed)  # the order breaks ties
        learner = gum.BNLearner(rows, ["?"], False)
        learner.setNumberOfThreads(1)
        learner.useGreedyHillClimbing().useScoreBIC().useNoPrior()
        graph = learner.learnDAG()
        arcs = {(learner.nameFromId(a), learner.nameFromId(b)) for a, b in graph.arcs()}
        others = set(itertools.permutations(rows, 2)) - arcs
        theirs = learn_structure(rows, required=arcs, forbidden=others).score
        gains.append(learn_structure(rows).score - theirs)
        jobs = {"ours": partial(learn_structure, rows), "theirs": learner.learnDAG}
        totals += list(time_in_turns(jobs, 3).values())
    if min(gains) < 0:
        raise DisagreementError(f"Hill climbing: pyAgrum's BIC is better by {-min(gains):.0f}.")
    result = f"{totals[1] / totals[0]:.1f}× its speed; "
    result += f"BIC better by {min(gains):,.0f} to {max(gains):,.0f}"
    ours, theirs = (f"{total / 5:.2f} s" for total in totals)
    yield Row("Hill climbing, 20,000 rows of alarm", ours, "pyAgrum", theirs, result)


def chains() -> Iterator[Row]:
    """Checking, compiling and querying a simulated chain."""

    def job(n: int) -> None:
        tables = dict.fromkeys(range(n), np.array([[0.9, 0.1], [0.2, 0.8]])) | {0: [0.5, 0.5]}
        JunctionTree(BayesianNetwork({k: [k - 1] for k in range(1, n)}, tables)).query({n - 1: 1})

    short, long = time_in_turns({str(n): partial(job, n) for n in (10**4, 10**5)}, 3).values()
    result = f"{long / short:.0f}× the time"
    yield Row(
        "A chain of 100,000 nodes", f"{long:.2f} s", "itself on 10,000", f"{short:.2f} s", result
    )


@_or_absent
def approximations() -> Iterator[Row]:
    """The errors of the approximate engines."""
    engines = {
        "BeliefPropagation": BeliefPropagation,
        "MeanField": partial(MeanField, random_state=0),
        "MonteCarloInference": partial(MonteCarloInference, random_state=0),
        "VariationalBound": VariationalBound,
    }
    for name in (*NETWORKS, "munin1", *PROBLEMS):
        model: Any = (read_uai if name in PROBLEMS else read_bif)(_path(name))
        case = (
            model.read_evidence(f"{_path(name)}.evid") if name in PROBLEMS else _cases(model, 1)[0]
        )
        truth = VariableElimination(model).query(case)
        for label, make in engines.items():
            try:
                engine = make(model)
            except InputError:  # it takes only some models
                continue
            with warnings.catch_warnings(action="ignore"):
                found = engine.query(case)
            if not found.bounds[0] <= truth.log_partition <= found.bounds[1]:
                raise DisagreementError(f"{name}: the bounds of {label} miss the truth.")
            error = abs(found.to_array() - truth.to_array()).max(axis=1).mean()
            totals = found.bounds if label == "VariationalBound" else [found.log_partition]
            gaps = [f"{total - truth.log_partition:+.2f}" for total in totals if total is not None]
            result = "; ".join([f"{error:.3f}", *gaps, *["warns"] * (not found.converged)])
            yield Row(f"{label}, {name}", result)
