"""A question for `infer`, and its answer in numbers and in words."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from siglearn.core.errors import InputError
from siglearn.core.messages import shorten
from siglearn.graphical._engine import Engine
from siglearn.graphical._exact import VariableElimination
from siglearn.graphical._results import Explanation, Posterior
from siglearn.tasks._fit_result import aligned
from siglearn.tasks._network_table import Vocabulary
from siglearn.tasks._solver import Solver

_SHOWN_VARIABLES, _SHOWN_STATES = 1000, 25


class Question(NamedTuple):
    """Variables and states are by number."""

    vocabulary: Vocabulary
    evidence: dict[int, int]
    wanted: list[int] | None
    explains: bool


def answer(
    solver: Solver, question: Question
) -> tuple[Posterior, Explanation | None, float | None]:
    """The posterior; and perhaps the explanation, with its log probability given the evidence."""
    evidence, names = question.vocabulary.named(question.evidence), question.vocabulary.space.names
    wanted = None if question.wanted is None else [names[v] for v in question.wanted]
    posterior = solver.ask(lambda engine: engine.query(evidence, wanted))
    if not question.explains:
        return posterior, None, None

    def explain(engine: Engine) -> Explanation:
        if isinstance(engine, VariableElimination):
            return engine.decode(evidence, wanted)
        if wanted is not None:
            raise InputError("--map of a --query alone needs exact inference. Drop one of them.")
        return engine.decode(evidence)

    best, total = solver.ask(explain), posterior.log_partition
    return posterior, best, None if total is None else min(best.log_weight - total, 0.0)


@dataclass(frozen=True, kw_only=True)
class InferResult:
    """The result of `infer`. ``siglearn infer --json`` prints these fields.

    Attributes
    ----------
    network, cases, output, report : str or None
        The files.
    n_variables : int
    methods : list of str
        Those that answered.
    exact : bool
    evidence, do : dict of str
    log_evidence, evidence_probability : float or None
        None if the method has no estimate. The second is 0 where it is too small for a double.
    log_partition : float or None
        ln Z(evidence), which differs from ``log_evidence`` in a Markov field.
    posteriors : dict of dict
        The probability of each state of each variable. For cases, its mean over the rows.
    explanation : dict of str, or None
    explanation_log_probability : float or None
        Given the evidence.
    n_cases, n_impossible : int
    notes : list of str
        What the user should know, a sentence or two each.
    """

    network: str
    cases: str | None = None
    output: str | None = None
    report: str | None
    n_variables: int
    methods: list[str]
    exact: bool
    evidence: dict[str, str]
    do: dict[str, str]
    log_evidence: float | None = None
    evidence_probability: float | None = None
    log_partition: float | None = None
    posteriors: dict[str, dict[str, float]]
    explanation: dict[str, str] | None = None
    explanation_log_probability: float | None = None
    n_cases: int = 0
    n_impossible: int = 0
    notes: list[str]

    def overview(self) -> dict[str, str]:
        """The labelled lines that come before the answer."""
        kind = "exact" if self.exact else "approximate"
        lines = {
            "Network": f"{self.network} ({self.n_variables:,} variables)",
            "Method": f"{' and '.join(self.methods) or 'none'}, {kind}",
        }
        for label, settings in ("Do", self.do), ("Evidence", self.evidence):
            if settings:
                lines[label] = shorten(", ".join(map("=".join, settings.items())), 400)
        if self.cases is not None:
            impossible = f", {self.n_impossible:,} impossible" * bool(self.n_impossible)
            rows = f"{self.cases} ({self.n_cases:,} rows{impossible})"
            return lines | {"Cases": rows, "Output": str(self.output)}
        if self.evidence:
            lines["P(e)"] = _chance(self.log_evidence)
        total = self.log_partition
        if total is not None and abs(total - (self.log_evidence or 0)) > 1e-9:
            lines["ln Z(e)"] = f"{self.log_partition:.8g}"
        return lines

    def summary(self) -> dict[str, str]:
        """The result as labelled lines for a person to read."""
        if self.cases is not None:
            return self.overview()
        if self.explanation is not None:
            rows = [[name, state] for name, state in self.explanation.items()]
            chance = _chance(self.explanation_log_probability)
            return self.overview() | {"MAP": self._table(rows), "P(MAP|e)": chance}
        rows = [[name, _bars(chances)] for name, chances in self.posteriors.items()]
        return self.overview() | {"Posterior": self._table(rows)}

    def _table(self, rows: list[list[str]]) -> str:
        rows = [row for row in rows if row[0] not in self.evidence] or rows
        more = f"\nand {len(rows) - _SHOWN_VARIABLES:,} more, which --json lists"
        return aligned(rows[:_SHOWN_VARIABLES]) + more * (len(rows) > _SHOWN_VARIABLES)


def _bars(chances: dict[str, float]) -> str:
    shown = set(sorted(chances, key=chances.__getitem__, reverse=True)[:_SHOWN_STATES])
    cells = [f"{state}: {_digits(chance)}" for state, chance in chances.items() if state in shown]
    return "   ".join(cells) + "   …" * (len(shown) < len(chances))


def _digits(chance: float) -> str:
    return f"{chance:.4f}" if chance >= 1e-3 or not chance else f"{chance:.2e}"


def _chance(log: float | None) -> str:
    """Even one that is too small for a double."""
    if log is None:
        return "not estimated"
    power = math.floor(log / math.log(10))
    tiny = f"{math.exp(log - power * math.log(10)):.6g}e{power}"
    return f"{tiny if abs(log) > 700 else format(math.exp(log), '.6g')} (ln {log:.6g})"
