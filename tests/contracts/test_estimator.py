"""Every model is a well-behaved, documented scikit-learn estimator."""

import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import siglearn
from siglearn.io._catalog import public_models
from tests.contracts.specimens import for_each
from tests.signals import identification, normal

model = for_each()
each_class = pytest.mark.parametrize("cls", public_models().values())

TABULAR = [
    default
    for default in (cls() for cls in public_models().values())
    if is_regressor(default) and getattr(default, "n_taps", None) is None
]
each_tabular = pytest.mark.parametrize("regressor", TABULAR, ids=repr)


def expected_failures(estimator):
    return {"check_complex_data": "complex data is supported, not refused"}


def stable_on_any_table(estimator):
    """Plain LMS rightly diverges on the checks' columns, whose mean is 100, at its default step."""
    return type(estimator)(step_size=1e-6) if type(estimator).__name__ == "LMS" else estimator


@parametrize_with_checks(
    [stable_on_any_table(e) for e in TABULAR], expected_failed_checks=expected_failures
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_passes_scikit_learns_checks(estimator, check):
    check(estimator)


@each_class
def test_docstring_names_every_parameter_and_has_an_example(cls):
    described = cls.__doc__.split("Parameters\n")[1].split("Attributes\n")[0]
    heads = [line.split(" : ")[0] for line in described.splitlines() if " : " in line]
    documented = {name.strip() for head in heads for name in head.split(",")}
    assert documented == set(inspect.signature(cls).parameters)
    assert ">>> " in cls.__doc__


@each_class
def test_every_parameter_is_checked_at_first_use_and_not_before(cls):
    u, d, _ = identification(8)
    for name in inspect.signature(cls).parameters:
        wrong = cls(**{name: "nonsense"})
        with pytest.raises(siglearn.InputError, match=name):
            wrong.process(u[:, None], d)
        assert not wrong.__sklearn_is_fitted__()


def test_learned_values_do_not_exist_before_data(model):
    for name in dir(type(model)):
        if name.endswith("_") and not name.startswith("_"):
            with pytest.raises(NotFittedError):
                getattr(model, name)


def test_clone_keeps_parameters_and_drops_state(model):
    u, d, _ = identification(200)
    first = model.process(u, d)
    np.testing.assert_array_equal(clone(model).process(u, d), first)


def table(dtype=float):
    rng = np.random.default_rng(0)
    X, w = normal(rng, (1500, 3), dtype), normal(rng, 3, dtype)
    return X, X @ w, w


@each_tabular
@pytest.mark.parametrize("dtype", [float, complex])
def test_predictions_are_the_unconjugated_product(regressor, dtype):
    X, y, w = table(dtype)
    fitted = clone(regressor).fit(X, y)
    np.testing.assert_allclose(fitted.coef_, w, atol=1e-3)
    np.testing.assert_allclose(fitted.predict(X), X @ fitted.coef_ + fitted.intercept_)
    other = y + normal(np.random.default_rng(1), len(y), dtype)
    residual = np.sum(abs(other - fitted.predict(X)) ** 2)
    assert fitted.score(X, other) == pytest.approx(1 - residual / (len(y) * other.var()))


@each_tabular
def test_works_in_a_pipeline_and_a_grid_search(regressor):
    X, y, _ = table()
    pipeline = make_pipeline(StandardScaler(with_mean=False), regressor)
    grid = {f"{pipeline.steps[1][0]}__nan_policy": ["raise", "omit"]}
    assert GridSearchCV(pipeline, grid, cv=2).fit(1000 * X, y).best_score_ > 0.999


@each_tabular
def test_data_frames_are_held_to_their_column_names(regressor):
    X, y, _ = table()
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    fitted = clone(regressor).fit(frame, pd.Series(y))
    siglearn.save(fitted, "m.npz")
    for m in (fitted, siglearn.load("m.npz")):
        np.testing.assert_array_equal(m.coef_, clone(regressor).fit(X, y).coef_)
        assert list(m.feature_names_in_) == ["a", "b", "c"]
        for call in (m.predict, lambda swapped, m=m: m.process(swapped, y)):
            with pytest.raises(ValueError, match="same order"):
                call(frame[["b", "a", "c"]])


@each_tabular
def test_a_failed_fit_keeps_what_was_learned(regressor):
    X, y, w = table()
    fitted = clone(regressor).fit(X, y)
    X[7, 1] = np.nan
    with pytest.raises(siglearn.InputError, match=r"\[7, 1\] is NaN"):
        fitted.fit(X, y)
    np.testing.assert_allclose(fitted.coef_, w, atol=1e-3)
