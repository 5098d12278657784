"""Forests and boosting, beside scikit-learn."""

import math
import time
import tracemalloc
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import make_classification

from benchmarks.harness import DisagreementError, Row, time_in_turns
from benchmarks.recordings import data_folder
from siglearn.core.typing import Array
from siglearn.trees import AdaBoostClassifier, BoostedTreesClassifier, RandomForestClassifier

_SLACK = 0.005  # of accuracy


class Table(NamedTuple):
    """Labelled rows, of which the first n are for training."""

    name: str
    X: Array
    y: Array
    n: int


def forest() -> Iterator[Row]:
    """100 trees, with each library's defaults, which are the same."""
    models = RandomForestClassifier(random_state=0), ensemble.RandomForestClassifier(random_state=0)
    yield from _race("Forest of 100 trees", *models)


def adaboost() -> Iterator[Row]:
    """200 stumps."""
    theirs = ensemble.AdaBoostClassifier(n_estimators=200, random_state=0)
    yield from _race("AdaBoost, 200 stumps", AdaBoostClassifier(), theirs)


def boosted() -> Iterator[Row]:
    """The same 100 rounds of the same trees; then each library as it comes."""
    same = {"max_leaf_nodes": 31, "min_samples_leaf": 20}
    ours = BoostedTreesClassifier(n_estimators=100, alpha=0, validation_fraction=None, **same)
    peer = ensemble.HistGradientBoostingClassifier
    yield from _race("Boosted trees, 100 rounds", ours, peer(early_stopping=False, **same))
    ours, theirs = BoostedTreesClassifier(random_state=0), peer(random_state=0)
    yield from _race("Boosted trees, defaults", ours, theirs)


def growth(n_trees: int = 10) -> Iterator[Row]:
    """A forest's time and peak memory, beside those of 10,000 rows scaled by n log n."""
    X, y = _simulated(1_000_000)
    model = RandomForestClassifier(n_trees, random_state=0).fit(X[:100], y[:100])
    first = None
    for n in (10_000, 100_000, 1_000_000):
        job = {"fit": lambda n=n: model.fit(X[:n], y[:n])}
        tracemalloc.start()
        seconds = time_in_turns(job, 1)["fit"]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        if n < len(X):  # tracing would slow a short fit
            seconds = time_in_turns(job, 3)["fit"]
        each = np.array([seconds, peak]) / (n * math.log(n))
        first = each if first is None else first
        nodes = [tree.tree_ for tree in model.estimators_]
        depth = np.mean([t.weighted_n_node_samples[t.feature >= 0].sum() / n for t in nodes])
        yield Row(
            f"Forest of {n_trees} trees, {n:,} × 20 simulated",
            f"{seconds:.2f} s, {peak / 2**20:,.0f} MiB, mean depth {depth:.1f}",
            result="time {:.2f} and memory {:.2f} of n log n".format(*each / first),
        )


def _race(work: str, ours: Any, theirs: Any) -> Iterator[Row]:
    tables = [Table("15,000 × 20 simulated", *_simulated(35_000), 15_000)]
    if (path := data_folder() / "tables" / "letter.csv").exists():
        cells = np.loadtxt(path, str, delimiter=",", skiprows=1)
        tables.append(Table("letter, 16,000 × 16", cells[:, 1:].astype(float), cells[:, 0], 16_000))
    else:
        yield Row(f"{work}, letter", "absent", result="needs tables/letter.csv in $SIGLEARN_DATA")
    clone(ours).fit(tables[0].X[:100], tables[0].y[:100]).predict(tables[0].X[:9])  # compiles
    for table in tables:
        yield from _race_on(f"{work}, {table.name}", table, ours, theirs)


def _race_on(work: str, table: Table, *models: Any) -> Iterator[Row]:
    _, X, y, n = table
    fits = {str(i): lambda m=m: m.fit(X[:n], y[:n]) for i, m in enumerate(models)}
    start, times = time.process_time(), []
    while len(times) < 3 and time.process_time() < start + 8:
        times.append([*time_in_turns(fits, 1).values()])
    ours, theirs = (model.score(X[n:], y[n:]) for model in models)
    if ours < theirs - _SLACK:
        raise DisagreementError(f"{work}: the accuracy is {ours:.4f}, and the peer's {theirs:.4f}.")
    (a, b), peer = np.median(times, axis=0), f"scikit-learn, {type(models[1]).__name__}"
    result = f"{b / a:.1f}× its speed; accuracy {ours:.4f} and {theirs:.4f}"
    yield Row(f"{work}: fit", f"{a:.2f} s", peer, f"{b:.2f} s", result)
    calls = {str(i): lambda m=m: m.predict(X[n:]) for i, m in enumerate(models)}
    a, b = (1000 * seconds for seconds in time_in_turns(calls, 3).values())
    work = f"{work}: predict {len(X) - n:,} rows"
    yield Row(work, f"{a:.0f} ms", peer, f"{b:.0f} ms", f"{b / a:.1f}× its speed")


def _simulated(n_rows: int) -> tuple[Array, Array]:
    """Two classes in 20 continuous features, of which half matter; 5% of labels are random."""
    return make_classification(n_rows, 20, n_informative=10, flip_y=0.05, random_state=0)
