"""What a run of `apply` did, in numbers and in words."""

from dataclasses import dataclass

import numpy as np

from siglearn.core.typing import Array
from siglearn.tasks._fit_result import show
from siglearn.tasks._models import one_line, plain
from siglearn.tasks._runners import Answers, join_answers
from siglearn.tasks._scores import TITLES, metric_for, score_terms
from siglearn.tasks._table_model import TableModel

_SAMPLE_ROWS = 20_000


@dataclass(frozen=True, kw_only=True)
class ApplyResult:
    """The result of `apply`. ``siglearn apply --json`` prints these fields.

    Attributes
    ----------
    model_file, table, output, report : str
        The files; ``report`` is None if there is none.
    model : str
    columns : list of str
        The header of the output.
    n_rows, n_empty, n_scored : int
        The rows written, those with no answer, and those that the score covers.
    metric, score : str, float
        As in the result of `fit`; None if no row could be scored.
    updated : bool
    notes : list of str
        What the user should know, a sentence or two each.
    """

    model_file: str
    table: str
    output: str
    report: str | None
    model: str
    columns: list[str]
    n_rows: int
    n_empty: int
    n_scored: int
    metric: str | None
    score: float | None
    updated: bool
    notes: list[str]

    def summary(self) -> dict[str, str]:
        """The result as labelled lines for a person to read."""
        lines = {
            "Table": f"{self.table} ({self.n_rows:,} rows)",
            "Model": f"{self.model}, {'updated in' if self.updated else 'from'} {self.model_file}",
        }
        if self.metric is not None:
            lines["Score"] = f"{TITLES[self.metric]} {show(self.score)} on {self.n_scored:,} rows"
        return lines | {"Output": f"{self.output} ({', '.join(self.columns)})"}


class Tally:
    """Running totals over the answers, and an evenly spaced sample of them for the report."""

    def __init__(self, fitted: TableModel) -> None:
        self.fitted = fitted
        self.sample: Answers = {}
        self._n_rows = self._n_empty = self._n_scored = 0
        self._total, self._stride = 0.0, 1

    def add(self, answers: Answers, y: Array, X: Array | None = None) -> None:
        """Count the next rows. Their inputs, if given, join the sample."""
        first, terms = next(iter(answers.values())), score_terms(self.fitted, answers, y)
        self._n_empty += int(np.sum(np.isnan(first) if first.dtype.kind in "fc" else first == ""))
        self._n_scored += int(np.sum(~np.isnan(terms)))
        self._total += np.nansum(terms)
        rows = self._n_rows + np.arange(len(y))
        self._n_rows += len(y)
        seen = {"rows": rows, "y": y} | ({} if X is None else {"inputs": X})
        sample = join_answers([self.sample, answers | seen])
        while self._n_rows > self._stride * _SAMPLE_ROWS:
            self._stride *= 2
        kept = sample["rows"] % self._stride == 0
        self.sample = {name: values[kept] for name, values in sample.items()}

    def result(
        self,
        files: tuple[str, str, str, str | None],
        columns: list[str],
        updated: bool,
        notes: list[str],
    ) -> ApplyResult:
        """The totals so far."""
        metric = metric_for(self.fitted) if self._n_scored else None
        if self._n_empty:
            notes.append(
                f"{self._n_empty:,} row(s) have an empty answer: a value that it needs is missing, "
                "or lies before the first row."
            )
        return ApplyResult(
            model_file=files[0],
            table=files[1],
            output=files[2],
            report=files[3],
            model=one_line(self.fitted.model),
            columns=columns,
            n_rows=self._n_rows,
            n_empty=self._n_empty,
            n_scored=self._n_scored,
            metric=metric.key if metric else None,
            score=plain(metric.finish(self._total / self._n_scored)) if metric else None,
            updated=updated,
            notes=notes,
        )
