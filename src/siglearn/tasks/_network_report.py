"""The reports of `infer`, and of `fit` for a Bayesian network."""

from collections.abc import Mapping

import numpy as np

from siglearn.graphical._model import DiscreteModel, shared_pairs
from siglearn.graphical._network import BayesianNetwork
from siglearn.plot._graph import Box, belief_graph
from siglearn.tasks._fit_result import FitResult
from siglearn.tasks._infer_result import InferResult
from siglearn.tasks._network_table import Vocabulary
from siglearn.tasks._report import Section, render_page
from siglearn.tasks._solver import Solver

Chances = Mapping[str, Mapping[str, float]]

_DRAWN, _LISTED = 40, 2000


def render_infer(
    result: InferResult, model: DiscreteModel, words: Vocabulary, prior: Solver, posteriors: Chances
) -> str:
    """Draw the graph with each variable's prior and posterior, and list them."""
    after = dict(posteriors)
    before = words.tabled(prior.ask(lambda engine: engine.query())._values)
    marks = dict.fromkeys(result.evidence, "seen") | dict.fromkeys(result.do, "set")
    for name, state in (result.evidence | result.do).items():
        after[name] = {own: float(own == state) for own in before[name]}
    title = "Posterior" if result.cases is None else "Mean posterior"
    caption = f"Grey bars are the prior, and coloured ones the {title.lower()}."
    rows, best = [["Variable", "State", "Prior", title]], result.explanation or {}
    for name, chances in result.posteriors.items():
        for state, chance in chances.items():
            label = state + " (MAP)" * (best.get(name) == state)
            rows.append([name, label, f"{before[name][state]:.6g}", f"{chance:.6g}"])
    more = f"The first {_LISTED:,} states; --json lists all." * (len(rows) > _LISTED + 1)
    sections = [
        _graph(model, words, before, after, marks, caption),
        Section("Probabilities", more, None, rows[: _LISTED + 1]),
    ]
    return render_page("Inference", result.overview(), result.notes, sections)


def render_network_fit(result: FitResult, network: BayesianNetwork) -> str:
    """Draw the learned graph with each variable's marginal."""
    words = Vocabulary(network._compile().space)
    solver = Solver(network, "auto", {}, 0, result.notes)
    chances = words.tabled(solver.ask(lambda engine: engine.query())._values)
    caption = "Bars are the share of each state. An arrow shows dependence, and not always a cause."
    section = _graph(network, words, {}, chances, {}, caption)
    return render_page("Fitted model", result.summary(), result.notes, [section])


def _graph(
    model: DiscreteModel,
    words: Vocabulary,
    before: Chances,
    after: Chances,
    marks: Mapping[str, str],
    caption: str,
) -> Section:
    """A large network shows the variables that moved the most, and some that were observed."""
    _, flat, ancestral = model._compile()
    if ancestral is None:
        pairs = shared_pairs(flat)
    else:
        pairs = [(p, v) for v in range(len(flat.cards)) for p in flat.scope(v)[:-1].tolist()]
    interest = np.bincount(np.array(pairs, int).ravel(), minlength=len(flat.cards)) * 1e-9
    for v, name in enumerate(words.words):
        if name in before and name in after:
            moved = max(abs(after[name][state] - chance) for state, chance in before[name].items())
            interest[v] += 1 + moved
    ranked = np.argsort(-interest, kind="stable").tolist()
    fixed = [v for v in ranked if words.words[v] in marks][: _DRAWN // 2]
    free = [v for v in ranked if words.words[v] not in marks]
    drawn = sorted(list(dict.fromkeys(fixed + free + ranked))[:_DRAWN])
    if len(drawn) < len(ranked):
        caption += f" Of {len(ranked):,} variables, the {len(drawn)} that matter most are shown."
    places, names = {v: k for k, v in enumerate(drawn)}, [words.words[v] for v in drawn]
    boxes = [Box(name, before.get(name), after.get(name), marks.get(name)) for name in names]
    edges = [(places[a], places[b]) for a, b in dict.fromkeys(pairs) if a in places and b in places]
    return Section("Graph", caption, belief_graph(boxes, edges, ancestral is not None))
