"""Fitting any model to a table."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from siglearn.core.errors import InputError
from siglearn.core.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_random_state,
)
from siglearn.core.progress import Progress, no_progress
from siglearn.core.typing import Array, FilePath, Seed
from siglearn.io._model_file import save
from siglearn.io._output import atomic_output, check_distinct
from siglearn.io._read_table import as_names, open_table
from siglearn.io._table import Chunk, listing
from siglearn.io._text_table import TextFormat
from siglearn.tasks._columns import choose_columns
from siglearn.tasks._fit_result import FitResult, HeldOut, describe_fit
from siglearn.tasks._models import make_model
from siglearn.tasks._notes import warnings_as_notes
from siglearn.tasks._runners import has_gap, runner_for
from siglearn.tasks._scores import baseline, metric_for, score_terms
from siglearn.tasks._table_model import TableModel

_FEWEST_TO_SPLIT = 10
_MAX_LAGS = 10_000
_MANY_CLASSES = 20
_FEW_STEPS = 5000


def fit(
    model: Any,
    table: FilePath,
    output: FilePath,
    *,
    target: str | None = None,
    columns: Sequence[str] | None = None,
    categories: Sequence[str] = (),
    parameters: Mapping[str, Any] | None = None,
    lags: int = 0,
    scale: bool | None = None,
    drop_missing: bool = False,
    test_size: float = 0.2,
    split: str | None = None,
    random_state: Seed = 0,
    report: FilePath | None = None,
    progress: Progress = no_progress,
    **text_format: Any,
) -> FitResult:
    """Fit a model to all the rows of a table, and save it as a `TableModel`.

    A second fit, without the test rows, gives the held-out score. The table is held in memory.

    Parameters
    ----------
    model : str or estimator
        A name from `models`, in any letter case; or such a model, which is cloned.
    table, output : path
        The table, or ``"-"`` for standard input; and the model file to write.
    target : str or None
        None is the last column, if the model needs one.
    columns : sequence of str, or None
        The inputs. None is every other column but dates, identifiers and empty ones.
    categories : sequence of str
        Columns to take as labels just as they are spelled, even if they hold numbers.
    parameters : mapping or None
        Parameters of the model.
    lags : int
        Also give the model this many earlier rows of the target and of each numeric input.
    scale : bool or None
        Standardise the inputs. None does so if the model's answer depends on their units.
    drop_missing : bool
        Leave out the rows that a missing value bears on. Otherwise it is an error.
    test_size : float
        The share of the rows to hold out.
    split : {"random", "time", None}
        Which rows those are: any, or the last. None is the last for a signal.
    random_state : int, Generator, RandomState or None
        For a random split.
    report : path or None
        Where to write a self-contained HTML report.
    progress : callable
        Called with the name of a stage and the fraction of it that is done.
    **text_format
        ``separator``, ``decimal``, ``encoding``, ``skip_rows`` and ``header``, as for
        `siglearn.io.read_table`.

    Returns
    -------
    FitResult

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.tasks import fit
    >>> np.save("tone.npy", np.sin(0.3 * np.arange(200)))
    >>> result = fit("LeastSquares", "tone.npy", "tone.npz", lags=2)
    >>> result.score < 1e-9, result.baseline
    (True, 'the previous value')
    """
    template = make_model(model, parameters or {})
    if check_integer("--lags", lags, minimum=0) > _MAX_LAGS:
        raise InputError(f"--lags may be at most {_MAX_LAGS:,}, but is {lags:,}.")
    test_size = check_number("--test-size", test_size, "[0, 1)")
    split = _choose_split(template, split, lags)
    scale = _choose_scaling(template, scale)
    rng = check_random_state(random_state)
    if output == "-":
        raise InputError("A model cannot go to standard output. Pass -o MODEL.npz.")
    check_distinct([output] if report is None else [output, report], [table])

    with ExitStack() as outputs:
        model_file = outputs.enter_context(atomic_output(output))
        report_file = None if report is None else outputs.enter_context(atomic_output(report))
        with open_table(table, TextFormat(**text_format)) as opened:
            wanted = None if columns is None else as_names(columns)
            plan, chunk = choose_columns(
                template, opened, target, wanted, as_names(categories), lags, progress
            )
        notes = opened.notes
        _check_classes(plan, len(chunk))
        # Under a penalty, dropping a label would make the answer depend on which one is first.
        unpenalized = not template._prefers_standard_inputs or np.array_equal(
            getattr(template, "alpha", 1), 0
        )
        plan.drop_first = unpenalized and getattr(template, "fit_intercept", False) is True
        X, y, past = plan._encode(chunk, {name: name for name in chunk.columns})
        skips = check_flag("drop_missing", drop_missing) or _omits_gaps(template)
        usable = _usable_rows(plan, chunk, X, y, skips, notes)
        del chunk
        notes += _unit_advice(template, y) + _lone_labels(plan, y)
        notes += _suit_passes(plan.model, y[usable], parameters or {})

        with warnings_as_notes(notes):
            progress("Fitting", 0)
            fitted, errors = _train(plan, X, y, scale)
            fitted.history = past if lags else None
            progress("Fitting", 0.5)
            held_out = None
            if test_size and metric_for(fitted):
                try:
                    train, test = _split(usable, test_size, split, rng)
                    held_out = _hold_out(plan, X, y, scale, train, test, split)
                except InputError as error:
                    notes.append(f"There is no held-out score. {error}")
        files = opened.source, str(output), None if report is None else str(report)
        result = describe_fit(fitted, files, scale, len(y), len(usable), held_out, notes)
        save(fitted, model_file)
        if report_file is not None:
            from siglearn.tasks._table_report import render_fit  # Matplotlib is slow to import

            progress("Drawing the report", 0)
            report_file.write_text(render_fit(result, fitted, X, y, held_out, errors), "utf-8")
    return result


def _choose_split(model: Any, split: str | None, lags: int) -> str:
    signals = runner_for(model).takes_signals
    if check_choice("--split", split, ("random", "time", None)) == "random" and signals:
        raise InputError(f"{type(model).__name__} needs its rows in order. Use --split time.")
    return split or ("time" if lags or signals else "random")


def _choose_scaling(model: Any, scale: bool | None) -> bool:
    if scale is None:
        # A constraint or a bound is written in the units of the table.
        bound = any(getattr(model, name, None) is not None for name in ("constraint", "radius"))
        return model._prefers_standard_inputs and not bound
    if check_flag("scale", scale) and not model.__sklearn_tags__().input_tags.two_d_array:
        raise InputError(f"{type(model).__name__} takes its column as it is. Drop --scale.")
    return scale


def _check_classes(plan: TableModel, n_rows: int) -> None:
    n_labels = len(plan._labels(plan.target))
    if is_classifier(plan.model) and n_labels > max(_MANY_CLASSES, n_rows / 2):
        raise InputError(
            f"The target {plan.target!r} has {n_labels:,} labels in {n_rows:,} rows, too many to "
            f"be classes for {type(plan.model).__name__}. Choose another --target, or a regressor."
        )


def _lone_labels(plan: TableModel, y: Array) -> list[str]:
    """A class of one row is often a slip of the keyboard."""
    if not is_classifier(plan.model):
        return []
    counts, labels = np.bincount(y[~np.isnan(y)].astype(int)), plan._labels(plan.target)
    if not (lone := [labels[code] for code, n in enumerate(counts) if n == 1]):
        return []
    return [
        f"In the target {plan.target!r}, check the label(s) of one row only: {listing(lone, 3)}."
    ]


def _unit_advice(model: Any, y: Array) -> list[str]:
    """The defaults of a support vector regression suit a target that varies by about 1."""
    if type(model).__name__ != "SVR" or model.C != 1 or model.loss is not None:
        return []
    if not (spread := float(np.nanstd(y))) or 0.3 < spread < 10:
        return []
    return [
        f"C and epsilon are in the units of the target, whose deviation is {spread:.3g}. "
        f"Try --set C={spread:.1g} --set epsilon={spread / 10:.1g}."
    ]


def _suit_passes(model: Any, y: Array, given: Mapping[str, Any]) -> list[str]:
    """An online learner takes the rows once and in order, which suits only a long, mixed table."""
    if getattr(model, "n_passes", None) != 1 or {"n_passes", "shuffle"} & given.keys():
        return []
    n_passes = min(10 * _FEW_STEPS // len(y), 1000) if len(y) < _FEW_STEPS else 1
    if is_classifier(model) and not model.shuffle and np.count_nonzero(np.diff(y)) < len(set(y)):
        model.set_params(n_passes=n_passes, shuffle=True, random_state=model.random_state or 0)
        return [f"The rows are sorted by class, so they were shuffled, for {n_passes} pass(es)."]
    if n_passes == 1 or model.preconditioner == "newton":
        return []
    return [
        f"One pass over {len(y):,} rows may learn little. Try --set shuffle=true --set "
        f"n_passes={n_passes}."
    ]


def _omits_gaps(model: Any) -> bool:
    return getattr(model, "nan_policy", None) == "omit"


def _usable_rows(
    plan: TableModel, chunk: Chunk, X: Array, y: Array, skips: bool, notes: list[str]
) -> Array:
    """The rows that are whole. Any other is refused or, if that was asked for, counted."""
    takes_gaps = plan._runner().takes_gaps
    needed = [*([] if takes_gaps else plan.inputs), *([plan.target] if plan.target else [])]
    firsts = {}
    for name in needed:
        column = chunk.columns[name]
        if (empty := np.isnan(column.numbers) & (column.all_words() == "")).any():
            firsts[name] = int(empty.argmax())
    gaps = np.zeros(len(y), bool) if takes_gaps else has_gap(X)
    usable = np.flatnonzero(~(gaps | np.isnan(y) if plan.target else gaps))
    if firsts:
        name = min(firsts, key=firsts.__getitem__)
        if not skips:
            remedy = "Fill it in, or pass --drop-missing to leave out such rows."
            raise chunk.error(firsts[name], name, f"the value is missing. {remedy}")
        notes.append(
            f"{len(y) - plan.lags - len(usable):,} row(s) were left out for missing values. The "
            f"first is in row {chunk.rows[firsts[name]]}, column {name!r}."
        )
    if not len(usable):
        lags = f" with --lags {plan.lags}" if plan.lags else ""
        raise InputError(f"None of the {len(y):,} row(s) of {chunk.source} is whole{lags}.")
    return usable


def _train(plan: TableModel, X: Array, y: Array, scale: bool) -> tuple[TableModel, Array | None]:
    """A fitted copy of the plan, scaled by these rows alone; and any errors made while learning."""
    fitted = clone(plan)
    if scale:
        own = fitted.model.get_params()
        seen = X[~np.isnan(X).all(axis=1)]
        spread = np.nanstd(seen, axis=0)
        mean = np.nanmean(seen, axis=0)
        if own.get("fit_intercept", True):
            fitted.center = mean
        else:
            spread = np.hypot(spread, abs(mean))
        # A constant column has a spread of rounding errors, which must not be blown up.
        fitted.scale = np.where(spread > 1e-14 * abs(mean), spread, np.where(mean, abs(mean), 1))
        anchored = is_classifier(fitted.model) or {"fit_intercept", "constellation"} & own.keys()
        # An intercept that is learned by steps would take many of them to reach a distant mean.
        stepwise = "n_passes" in own and own["fit_intercept"] and not is_classifier(fitted.model)
        if fitted.target is not None and (stepwise or not anchored):
            fitted.target_center = np.nanmean(y).item()
            fitted.constant = (
                getattr(fitted.model, "_takes_rows", False) and own.get("constraint") is None
            )
    return fitted, fitted._runner().train(*fitted._standardize(X, y))


def _split(
    usable: Array, test_size: float, split: str, rng: np.random.Generator
) -> tuple[Array, Array]:
    if len(usable) < _FEWEST_TO_SPLIT:
        raise InputError(f"That takes {_FEWEST_TO_SPLIT} rows, and there are {len(usable)}.")
    n_test = int(np.clip(round(test_size * len(usable)), 1, len(usable) - 1))
    order = usable if split == "time" else rng.permutation(usable)
    train, test = np.sort(order[:-n_test]), np.sort(order[-n_test:])
    return np.arange(test[0]) if split == "time" else train, test


def _hold_out(
    plan: TableModel, X: Array, y: Array, scale: bool, train: Array, test: Array, split: str
) -> HeldOut:
    fitted = _train(plan, X[train], y[train], scale)[0]
    fitted._runner().expect(X[test])
    if fitted._runner().takes_signals:  # it needs the rows around the test rows too
        answers = {name: values[test] for name, values in fitted._answer(X, y).items()}
    else:
        answers = fitted._answer(X[test], y[test])
    terms, metric = score_terms(fitted, answers, y[test]), metric_for(fitted)
    scored = ~np.isnan(terms)
    if metric is None or not scored.any():
        raise InputError("Missing values bear on every test row.")
    test, answers = test[scored], {name: values[scored] for name, values in answers.items()}
    trivial = baseline(fitted, X, y, train, test, split == "time")
    return HeldOut(
        split, test, y[test], answers, metric, metric.finish(terms[scored].mean()), *trivial
    )
