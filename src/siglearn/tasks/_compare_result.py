"""What a run of `compare` found, in numbers and in words."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import is_classifier

from siglearn.core.messages import listing
from siglearn.core.typing import Array
from siglearn.tasks._fit_result import aligned
from siglearn.tasks._folds import Fold
from siglearn.tasks._models import plain
from siglearn.tasks._scores import ACCURACY, RMSE, TITLES, Metric
from siglearn.tasks._trial import Trial

_CONFIDENCE = 0.95
_EXTRAS = {"balanced_accuracy": "Balanced", "log_loss": "Log loss", "r_squared": "R²"}


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """One model of a comparison. Its figures are None unless it was ranked.

    Attributes
    ----------
    name, model, parameters, scaled : str, str, dict, bool
        The model as it would be written; its class; all its parameters; whether its inputs were
        standardised.
    status, reason : str
        ``"ranked"``; or ``"skipped"`` or ``"failed"``, and why.
    rank : int
    score, score_std, fold_scores : float, float, list of float
        The mean over the folds, their standard deviation, and each.
    tied : bool
        Whether the folds can tell neither it nor any better model from the winner, which is itself
        not tied.
    balanced_accuracy, log_loss, r_squared : float
        Over all test rows, where they apply. The first is the mean over classes of the share that
        is right.
    fit_seconds, predict_seconds : float
        The mean of a fold, without compilation.
    """

    name: str
    model: str
    parameters: dict[str, Any]
    scaled: bool
    status: str
    reason: str | None = None
    rank: int | None = None
    score: float | None = None
    score_std: float | None = None
    fold_scores: list[float] | None = None
    tied: bool = False
    balanced_accuracy: float | None = None
    log_loss: float | None = None
    r_squared: float | None = None
    fit_seconds: float | None = None
    predict_seconds: float | None = None


@dataclass(frozen=True, kw_only=True)
class CompareResult:
    """The result of `compare`. ``siglearn compare --json`` prints these fields.

    Attributes
    ----------
    table, output, report : str
        The files; ``output`` and ``report`` are None if there are none.
    task : {"classification", "regression"}
    target, inputs, categories, lags : str, list of str, dict, int
        How the table feeds the models.
    n_rows, n_used, n_folds : int
    split : {"random", "time"}
    metric : {"accuracy", "rmse"}
    winner : str
    models : list of Candidate
        The best first, and those that were skipped or failed last.
    baseline, baseline_score, baseline_std : str, float, float
        A trivial answer, and its score on the same folds.
    notes : list of str
        What the user should know, a sentence or two each.
    """

    table: str
    output: str | None
    report: str | None
    task: str
    target: str
    inputs: list[str]
    categories: dict[str, list[str]]
    lags: int
    n_rows: int
    n_used: int
    n_folds: int
    split: str
    metric: str
    winner: str
    models: list[Candidate]
    baseline: str
    baseline_score: float
    baseline_std: float
    notes: list[str]

    def summary(self) -> dict[str, str]:
        """The result as labelled lines for a person to read."""
        classes = self.categories.get(self.target)
        inputs = [listing(self.inputs)] if self.inputs else []
        inputs += [f"the {self.lags} row(s) before, target too"] if self.lags else []
        how = "at random" + ", each with its share of every class" * bool(classes)
        if self.split == "time":
            how = "in time, each scored on later rows than it learned from"
        lines = {
            "Table": f"{self.table} ({self.n_rows:,} rows, {self.n_used:,} used)",
            "Task": f"{self.task} of {self.target!r}"
            + (f", {len(classes)} classes" if classes else ""),
            "Inputs": "; ".join(inputs),
            "Folds": f"{self.n_folds}, {how}",
            "Ranking": aligned(self._ranking()),
        }
        for status in ("skipped", "failed"):
            if found := [f"{m.name}: {m.reason}" for m in self.models if m.status == status]:
                lines[status.capitalize()] = "\n".join(found)
        ties = ". The folds cannot tell it from those marked =" * any(m.tied for m in self.models)
        lines["Winner"] = self.winner + ties
        return lines | ({"Output": self.output} if self.output else {})

    def _ranking(self) -> list[list[str]]:
        """The ranked models and the baseline, under a header."""
        models = [model for model in self.models if model.rank]
        extras = [key for key in _EXTRAS if any(getattr(m, key) is not None for m in models)]
        title = TITLES[self.metric]
        table = [
            [
                "",
                title[0].upper() + title[1:],
                *map(_EXTRAS.__getitem__, extras),
                "Fit (s)",
                "Model",
            ]
        ]
        for m in models:
            figures = ("" if (v := getattr(m, key)) is None else f"{v:.3f}" for key in extras)
            score, place = self._spread(m.score, m.score_std), f"{m.rank}{' =' * m.tied}"
            table.append([place, score, *figures, f"{m.fit_seconds:.3f}", m.name])
        trivial = self._spread(self.baseline_score, self.baseline_std)
        return [*table, ["", trivial, *[""] * (len(extras) + 1), f"baseline: {self.baseline}"]]

    def _spread(self, mean: float | None, std: float | None) -> str:
        return f"{mean:.4f} ± {std:.4f}" if self.metric == "accuracy" else f"{mean:.5g} ± {std:.2g}"


def ranked(trials: list[Trial]) -> list[Trial]:
    """The trials that were finished, best first."""
    sign = _metric(trials[0]).sign
    finished = [trial for trial in trials if trial.status == "ranked"]
    return sorted(finished, key=lambda trial: -sign * float(f"{np.mean(trial.scores):.12g}"))


def describe_comparison(
    trials: list[Trial],
    y: Array,
    folds: list[Fold],
    split: str,
    trivial: list[dict[str, float]],
    files: tuple[Any, ...],
    notes: list[str],
) -> CompareResult:
    """Gather the result, and add to the notes what the ranking itself calls for."""
    best, metric = ranked(trials), _metric(trials[0])
    winner, truth = best[0], y[np.concatenate([fold.test for fold in folds])]
    guesses = {name: [scores[name] for scores in trivial] for name in trivial[0]}
    baseline = max(guesses, key=lambda name: metric.sign * float(np.mean(guesses[name])))
    beaten = [_beats(winner.scores, trial.scores, metric, folds) for trial in best]
    models = [
        _candidate(
            trial,
            rank=rank,
            score=float(np.mean(trial.scores)),
            score_std=_deviation(trial.scores),
            fold_scores=trial.scores,
            tied=rank > 1 and not any(beaten[:rank]),
            fit_seconds=float(np.mean(trial.fit_seconds)),
            predict_seconds=float(np.mean(trial.predict_seconds)),
            **_pooled(trial, truth),
        )
        for rank, trial in enumerate(best, 1)
    ]
    notes += [f"{trial.name}: {trial.notes[0]}" for trial in best if trial.notes]
    if not _beats(winner.scores, guesses[baseline], metric, folds):
        notes.append(f"No model is clearly better than {baseline}.")
    return CompareResult(
        table=files[0],
        output=files[1],
        report=files[2],
        task="classification" if metric is ACCURACY else "regression",
        target=str(winner.plan.target),
        inputs=list(winner.plan.inputs),
        categories=plain(winner.plan.categories),
        lags=winner.plan.lags,
        n_rows=len(y),
        n_used=len(np.unique(np.concatenate([*folds[0], *folds[-1]]))),
        n_folds=len(folds),
        split=split,
        metric=metric.key,
        winner=winner.name,
        models=models + [_candidate(trial) for trial in trials if trial.status != "ranked"],
        baseline=baseline,
        baseline_score=float(np.mean(guesses[baseline])),
        baseline_std=_deviation(guesses[baseline]),
        notes=notes,
    )


def _metric(trial: Trial) -> Metric:
    return ACCURACY if is_classifier(trial.plan.model) else RMSE


def _deviation(scores: Any) -> float:
    return float(np.std(scores, ddof=1))


def _candidate(trial: Trial, **figures: Any) -> Candidate:
    return Candidate(
        name=trial.name,
        model=type(trial.plan.model).__name__,
        parameters=plain(trial.plan.model.get_params(deep=False)),
        scaled=trial.scale,
        status=trial.status,
        reason=trial.reason,
        **figures,
    )


def _pooled(trial: Trial, truth: Array) -> dict[str, Any]:
    predictions = np.concatenate(trial.predictions)
    if _metric(trial) is RMSE:
        error = np.mean(abs(predictions - truth) ** 2)
        return {"r_squared": float(1 - error / truth.var()) if truth.var() else None}
    _, codes, counts = np.unique(truth, return_inverse=True, return_counts=True)
    recalls = np.bincount(codes, predictions == truth) / counts
    return {"balanced_accuracy": float(recalls.mean()), "log_loss": plain(trial.log_loss)}


def _beats(ours: list[float], theirs: list[float], metric: Metric, folds: list[Fold]) -> bool:
    """A one-sided paired t test, widened as Nadeau and Bengio do for folds that share rows."""
    gains = metric.sign * np.subtract(ours, theirs)
    overlap = sum(len(fold.test) for fold in folds) / sum(len(fold.train) for fold in folds)
    error = _deviation(gains) * (1 / len(folds) + overlap) ** 0.5
    rounding = 1e-12 * np.abs(ours).max()
    return bool(gains.mean() > rounding + stats.t.ppf(_CONFIDENCE, len(folds) - 1) * error)
