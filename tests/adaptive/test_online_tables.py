"""The online learners through fit and apply."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris

import siglearn
from siglearn import tasks
from siglearn.adaptive import OnlineClassifier, OnlineRegressor
from siglearn.convex import HuberLoss, LogisticLoss
from tests.tasks.tables import answers, fit, read_answers, survey, write


def flowers():
    iris = load_iris()
    frame = pd.DataFrame(iris.data, columns=["a", "b", "c", "d"])
    return frame.assign(kind=iris.target_names[iris.target])


def test_an_updated_regressor_is_the_stream_run_from_python():
    frame = survey(400).drop(columns="site")
    frame.loc[250, "slope"] = frame.loc[300, "level"] = np.nan
    peer = OnlineRegressor(HuberLoss(), preconditioner="adagrad", nan_policy="omit")
    fit(clone(peer), frame[:200], scale=False)
    output = peer.process(frame.to_numpy()[:, :2], frame["level"])[0]
    output[250] = np.nan
    assert_allclose(answers(frame[200:], update=True)["prediction"], output[200:], rtol=1e-12)
    assert_allclose(siglearn.load("m.npz").coef_, peer.coef_, rtol=1e-12)


def test_an_updated_classifier_answers_each_row_before_it_learns_it():
    frame = flowers().sample(frac=1, random_state=0, ignore_index=True)
    fit("OnlineClassifier", frame[:50], parameters={"loss": LogisticLoss()}, scale=False)
    frame.loc[70, "kind"] = None
    found = answers(frame[50:], update=True)
    X, y = frame.to_numpy()[:, :4].astype(float), frame["kind"].to_numpy()
    peer = OnlineClassifier(LogisticLoss(), nan_policy="omit").fit(X[:50], y[:50])
    for t, row in enumerate(found.to_numpy(), 50):
        assert_allclose(row[1:].astype(float), peer.predict_proba(X[[t]])[0])
        assert row[0] == peer.process(X[[t]], y[[t]])[0][0]
    assert_array_equal(siglearn.load("m.npz").model.coef_, peer.coef_)


def test_a_distant_mean_costs_the_regressor_nothing():
    frame = survey(2000)
    assert fit("OnlineRegressor", frame.assign(level=frame["level"] + 1e6)).score < 0.15
    assert siglearn.load("m.npz").coef_[:2] == pytest.approx([0.02, -300], rel=0.03)


def test_rows_sorted_by_class_are_shuffled_and_few_rows_get_advice():
    result = fit("OnlineClassifier", flowers(), report="report.html")
    assert "sorted by class" in result.notes[-1]
    assert result.score > 0.9
    mixed = flowers().sample(frac=1, random_state=0)
    assert "n_passes=333" in fit("OnlineClassifier", mixed).notes[-1]
    advised = fit("OnlineClassifier", mixed, parameters={"n_passes": 333, "shuffle": True})
    assert not any("pass" in note for note in advised.notes)


@pytest.mark.parametrize("labels", [[3, 10], [0.0, 1.0], [False, True], ["no", "yes"]], ids=str)
def test_a_classifier_saved_from_python_is_scored_and_updated(labels):
    frame = flowers().sample(frac=1, random_state=0)
    X, y = frame.iloc[:, :4], np.array(labels)[(frame["kind"] == "setosa").astype(int)]
    model = OnlineClassifier().fit(X, y)
    siglearn.save(model, "m.npz")
    result = tasks.apply("m.npz", write(X.assign(y=y)), "out.csv", target="y", update=True)
    prediction, wrong = model.process(X, y)
    assert_array_equal(read_answers()["prediction"], prediction)
    assert result.score == pytest.approx(1 - wrong.mean())
    assert_array_equal(siglearn.load("m.npz").coef_, model.coef_)
