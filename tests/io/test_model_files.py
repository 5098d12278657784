"""Model files hold a model whole, run no code, and fail clearly."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import siglearn
from siglearn import ModelFileError
from siglearn.adaptive import LMS, NLMS, DecisionFeedbackEqualizer
from siglearn.linear import LeastSquares
from tests.contracts.specimens import MODELS
from tests.io.saved_models import FOLDER, continuation
from tests.signals import identification, normal

SAVED = sorted(FOLDER.glob("*/*.npz"))


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_file_from_an_earlier_release_resumes_as_it_did_then(path):
    expected = np.load(path.with_suffix(".npy"))
    assert_allclose(continuation(siglearn.load(path)), expected, atol=1e-5)


def test_every_public_model_has_a_saved_file():
    assert {path.stem.split("-")[0] for path in SAVED} >= {*MODELS, "PerChannel"}


def saved(edit=lambda manifest, arrays: None, model=None):
    """A model's file, by default a filter's, after a change to its manifest or arrays."""
    siglearn.save(model or NLMS(4).fit(*identification(50)[:2]), "m.npz")
    with np.load("m.npz") as file:
        arrays = dict(file)
    manifest = json.loads(arrays.pop("manifest").item())
    edit(manifest, arrays)
    np.savez("m.npz", manifest=json.dumps(manifest), **arrays)
    return Path("m.npz")


def test_the_file_is_plain_arrays_and_a_manifest():
    with np.load(saved(), allow_pickle=False) as file:
        manifest = json.loads(file["manifest"].item())
        assert (manifest["format"], manifest["version"]) == ("siglearn-model", 1)
        assert manifest["model"]["class"] == "NLMS"
        assert manifest["model"]["parameters"] == NLMS(4).get_params()
        assert file["model.state.arrays.weights"].shape == (4,)


def test_parameters_keep_their_types_and_the_name_is_kept_as_given():
    inner = LMS(step_size=np.float32(0.5), constraint=(np.eye(2), [1j, float("inf")]))
    siglearn.save(
        DecisionFeedbackEqualizer(np.int64(3), filter=inner, constellation=(1j, -1j)), "m"
    )
    loaded = siglearn.load("m")
    assert (loaded.n_taps, loaded.constellation, loaded.filter.step_size) == (3, (1j, -1j), 0.5)
    assert_array_equal(loaded.filter.constraint[0], np.eye(2))
    assert loaded.filter.constraint[1] == [1j, float("inf")]


def test_a_scaling_pipeline_is_saved_whole():
    X = pd.DataFrame(5 + 100 * normal(np.random.default_rng(0), (300, 2)), columns=["a", "b"])
    pipeline = make_pipeline(StandardScaler(), NLMS()).fit(X, X["a"])
    siglearn.save(pipeline, "m.npz")
    assert_array_equal(siglearn.load("m.npz").predict(X), pipeline.predict(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (NLMS(step_size=lambda n: 1 / n), "step_size is a function"),
        (type("NLMS", (NLMS,), {})(), "only siglearn's own classes"),
        (make_pipeline(MinMaxScaler(), NLMS()), "MinMaxScaler"),
        ("m.npz", "must be a siglearn model"),
    ],
)
def test_what_cannot_be_saved_says_so_and_leaves_the_old_file(model, message):
    before = saved().read_bytes()
    with pytest.raises(ModelFileError, match=message):
        siglearn.save(model, "m.npz")
    assert Path("m.npz").read_bytes() == before


def test_an_interrupted_save_leaves_the_old_file_and_no_litter(monkeypatch):
    def interrupt(file, **arrays):
        file.write(b"half")
        raise KeyboardInterrupt

    before = saved().read_bytes()
    monkeypatch.setattr(np, "savez", interrupt)
    with pytest.raises(KeyboardInterrupt):
        siglearn.save(NLMS(), "m.npz")
    assert [(p.name, p.read_bytes()) for p in Path().iterdir()] == [("m.npz", before)]


WEIGHTS = "model.state.arrays.weights"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m, a: m.update(version=2), "version 2.*Upgrade"),
        (lambda m, a: m.update(format="other"), "not a siglearn model file"),
        (lambda m, a: m["model"].update({"class": "os.system"}), "not a model of this version"),
        (lambda m, a: m["model"].update({"class": "filter_theory"}), "not a model of this version"),
        (lambda m, a: m["model"]["parameters"].update(n_taps=5), "must be float64 of shape"),
        (lambda m, a: m["model"]["parameters"].update(n_taps=10**12), "GiB"),
        (lambda m, a: m["model"]["parameters"].update(new_option=1), "new_option.*upgrade"),
        (lambda m, a: m["model"]["state"]["arrays"]["dict"].pop("level"), "needs"),
        (lambda m, a: a.pop(WEIGHTS), "damaged"),
        (lambda m, a: a.update({WEIGHTS: np.full(4, np.nan)}), "impossible values"),
        (lambda m, a: a.update({WEIGHTS: np.array([print] * 4)}), "damaged"),
        (lambda m, a: a["model.state.arrays.counts"].fill(-1), "impossible values"),
    ],
)
def test_a_wrong_file_gets_a_clear_error(edit, message):
    with pytest.raises(ModelFileError, match=rf"m\.npz.*{message}"):
        siglearn.load(saved(edit))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m, a: m["model"]["state"].pop("rank"), "needs"),
        (lambda m, a: m["model"]["state"].update(n_inputs="three"), "n_inputs must be"),
        (lambda m, a: m["model"]["state"].update(n_inputs=2), r"shape \(2,\)"),
        (lambda m, a: m["model"]["state"]["summary"]["dict"].pop("root"), "damaged"),
        (lambda m, a: a["model.state.coef"].fill(np.nan), "coef must be finite"),
    ],
)
def test_a_wrong_file_of_a_regression_gets_a_clear_error(edit, message):
    with pytest.raises(ModelFileError, match=rf"m\.npz.*{message}"):
        siglearn.load(saved(edit, LeastSquares().fit(np.eye(3), [1, 2, 3])))


def test_other_files_are_named_for_what_they_are():
    np.save("array.npy", np.ones(3))
    np.savez("arrays.npz", a=np.ones(3))
    Path("empty.npz").touch()
    for name in ("array.npy", "arrays.npz", "empty.npz"):
        with pytest.raises(ModelFileError, match="not a siglearn model file"):
            siglearn.load(name)
    with pytest.raises(ModelFileError, match="No such file"):
        siglearn.load("missing.npz")


def test_damaged_bytes_give_an_error_or_the_same_model_never_another():
    path, rng = saved(), np.random.default_rng(0)
    good, coef = path.read_bytes(), siglearn.load(path).coef_
    for at in rng.integers(len(good), size=300):
        flipped = good[:at] + bytes([good[at] ^ 1 << rng.integers(8)]) + good[at + 1 :]
        for damaged in (good[:at], flipped):
            path.write_bytes(damaged)
            try:
                loaded = siglearn.load(path)
            except ModelFileError:
                continue
            assert_array_equal(loaded.coef_, coef)


@pytest.mark.parametrize(
    "kind",
    [
        np.random.default_rng,
        np.random.RandomState,
        lambda s: np.random.Generator(np.random.Philox(s)),
    ],
)
def test_a_generator_is_saved_where_it_stands(kind):
    (rng := kind(0)).normal()
    siglearn.save(siglearn.hmm.GaussianHMM(random_state=rng), "m.npz")
    assert_array_equal(siglearn.load("m.npz").random_state.normal(size=3), rng.normal(size=3))
