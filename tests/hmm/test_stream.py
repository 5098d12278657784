"""`process` goes on from where it was, whatever the chunks."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import siglearn
from siglearn.hmm import CategoricalHMM, GaussianHMM
from tests.hmm.enumeration import gappy_sample, random_model, through_a_file


def test_chunks_with_saving_in_between_give_the_same_bits(model):
    X = gappy_sample(model, 4300)
    whole, results = model.filter(X), []
    for chunk in np.split(X, [0, 1, 1, 2, 9, 109, 112]):
        results.append(model.process(chunk))
        model = through_a_file(model)
    assert_array_equal(np.vstack([r.probs for r in results]), whole.probs)
    steps = np.concatenate([r.step_log_likelihood for r in results])
    assert_array_equal(steps, whole.step_log_likelihood)
    assert sum(r.log_likelihood for r in results) == pytest.approx(whole.log_likelihood)


def test_only_process_moves_the_stream_and_a_failure_does_not(model):
    X = model.sample(40, random_state=0)[0].astype(float)
    expected = model.filter(X).probs
    model.process(X[:20])
    for call in (model.filter, model.smooth, model.decode, model.score, model.sample_posterior):
        call(X)
    model.forecast(3)
    model.process([])
    bad = X[20:].copy()
    bad[7] = np.inf
    with pytest.raises(siglearn.InputError, match=r"X\[7"):
        model.process(bad)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.process(X[20:]).probs, expected[20:])
    assert_array_equal(model.reset().process(X).probs, expected)


def test_an_impossible_chunk_leaves_the_stream_where_it_was():
    model = CategoricalHMM(transition=np.eye(2), observation=[[0.5, 0.5, 0], [0, 0.5, 0.5]])
    model.process([1])
    with pytest.raises(siglearn.InputError, match="step 1 "):
        model.process([0, 2])
    assert model.process([2]).probs.tolist() == [[0, 1]]


def test_the_saved_state_does_not_grow(model):
    shapes = []
    for n in (10, 3000):
        model.process(gappy_sample(model, n))
        siglearn.save(model, "model.npz")
        with np.load("model.npz") as file:
            shapes.append({name: file[name].shape for name in file if name != "manifest"})
    assert shapes[0] == shapes[1]


def test_a_fit_ends_the_stream_and_a_saved_fit_goes_on_alike(model):
    X = gappy_sample(model, 200)
    model.process(X)
    model.set_params(max_iter=2, tol=0, fixed=("initial_probs",)).fit(X, [20] * 10)
    expected = model.filter(X).probs
    assert_array_equal(model.process(X[:50]).probs, expected[:50])
    assert_array_equal(through_a_file(model).process(X[50:]).probs, expected[50:])


def test_parameters_may_change_between_chunks_if_the_state_keeps_its_shape():
    model = random_model(GaussianHMM)
    before = model.process(np.zeros((5, 2))).probs[-1]
    model.transition = np.eye(3)[[1, 2, 0]]
    assert model.forecast(1).probs[0] == pytest.approx(np.roll(before, 1))
    model.set_params(**random_model(GaussianHMM, K=4).get_params())
    with pytest.raises(siglearn.InputError, match="reset"):
        model.process(np.zeros((1, 2)))


def test_the_columns_for_a_table():
    model = random_model(GaussianHMM, K=2)
    result = model.process(model.sample(9, random_state=0)[0])
    columns = model._table_answers(result)
    assert list(columns) == ["prediction", "probability_0", "probability_1", "log_density"]
    assert_array_equal(columns["prediction"], result.probs[:, 1] > 0.5)
