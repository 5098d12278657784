"""Monte Carlo learning curves, against plain loops and theory."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.base import clone

from siglearn import InputError
from siglearn.adaptive import LMS, NLMS, RLS, DiffusionFilter, FrequencyDomainFilter, KernelLMS
from siglearn.datasets import (
    make_nonlinear_channel,
    make_sensor_network,
    make_system_identification,
)
from siglearn.plot import learning_curves
from tests.signals import aligned, db

SYSTEM = make_system_identification(500, 8, change_at=300)


def runs(scenario, n_runs):
    rng = np.random.default_rng(0)
    return [scenario.redraw(rng) for _ in range(n_runs)]


def legend(result):
    return [text.get_text() for text in result.figure.axes[0].get_legend().get_texts()]


@pytest.mark.parametrize("metric", ["error", "excess"])
def test_curves_are_means_over_shared_runs_with_latency_taken_out(metric):
    filters = {"plain": NLMS(8), "block": FrequencyDomainFilter(8, block_size=4)}
    result = learning_curves(filters, SYSTEM, n_runs=3, metric=metric, n_points=50)
    solid = [line for line in result.figure.axes[0].lines if line.get_linestyle() == "-"]
    for line, (label, f) in zip(solid, filters.items(), strict=True):
        errors = [
            aligned(clone(f), run.u, run.d)[1] - (metric == "excess") * run.noise
            for run in runs(SYSTEM, 3)
        ]
        power = np.mean(np.square(errors), axis=0)
        assert_allclose(result.curves[label], db(power))
        assert result.level[label] == pytest.approx(db(power[-40:].mean()))
        assert_allclose(line.get_ydata(), db(power.reshape(50, 10).mean(axis=1)))
        assert not hasattr(f, "coef_")


@pytest.mark.parametrize("n_taps", [5, 12])
def test_weight_errors_count_missing_and_spare_taps(n_taps):
    result = learning_curves(NLMS(n_taps), SYSTEM, n_runs=1, metric="weights")
    (run,) = runs(SYSTEM, 1)
    for i in (0, 200, -1):
        n = result.samples[i]
        coef = NLMS(n_taps).fit(run.u[: n + 1], run.d[: n + 1]).coef_
        gap = np.pad(coef, (0, 12 - n_taps)) - np.pad(run.coef_at(n), (0, 4))
        assert result.curves["NLMS"][i] == pytest.approx(db(gap @ gap))
    assert (result.predicted["NLMS"] is None) == (n_taps < 8)


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("error", {"correlation": 0.5}),
        ("excess", {"transition_cov": 1e-6, "complex_data": True}),
        ("weights", {"transition_cov": 1e-6}),
    ],
)
def test_levels_agree_with_theory(metric, options):
    scenario = make_system_identification(3000, 16, delay_line=False, **options)
    filters = [LMS(), NLMS(step_size=0.3), RLS(forgetting=0.99)]
    result = learning_curves(filters, scenario, n_runs=8, metric=metric)
    assert_allclose(list(result.level.values()), list(result.predicted.values()), atol=0.7)
    dashed = [line for line in result.figure.axes[0].lines if line.get_linestyle() == "--"]
    assert [line.get_ydata()[0] for line in dashed] == list(result.predicted.values())
    assert f"{result.predicted['RLS']:.1f}" in str(result).splitlines()[3]


def test_nothing_is_predicted_beyond_the_theory():
    coloured = make_system_identification(50, 8, correlation=0.5)
    for f, metric in ((NLMS(8), "weights"), (NLMS(8, proportionate=0), "error")):
        assert learning_curves(f, coloured, n_runs=1, metric=metric).predicted == {"NLMS": None}


def test_settling_is_counted_from_the_change_and_ignores_a_quiet_start():
    # The power falls by about 2μ a sample from 1, and from 4 after a change of sign.
    late = np.r_[np.zeros(40), 1]
    for change_at, start, wait in ((None, 1, 40), (3000, 4, 0)):
        scenario = make_system_identification(6000, response=late, change_at=change_at)
        result = learning_curves(LMS(41, step_size=0.002), scenario)
        assert result.settling["LMS"] == pytest.approx(wait + np.log(100 * start) / 0.0038, rel=0.1)


def test_a_filter_that_diverges_is_marked_and_spoils_nothing():
    result = learning_curves([LMS(8, step_size=0.5), NLMS(8)], SYSTEM, n_runs=3)
    assert result.n_diverged == {"LMS": 3, "NLMS": 0}
    assert result.level["LMS"] == result.predicted["LMS"] == np.inf
    assert np.isfinite(result.curves["LMS"][:12]).all()
    assert legend(result) == ["LMS (diverged in 3 of 3)", "NLMS", "Theory", "Noise"]
    assert str(result).splitlines()[1].split() == ["LMS", "diverged", "unstable", "-"]
    assert result.figure.axes[0].get_ylim()[1] < 20


def test_a_list_is_labelled_by_what_differs():
    filters = [NLMS(8), NLMS(8, step_size=0.1), RLS(8), RLS(8)]
    labels = ["NLMS(step_size=0.5)", "NLMS(step_size=0.1)", "RLS #3", "RLS #4"]
    assert list(learning_curves(filters, SYSTEM, n_runs=1).level) == labels
    labels = learning_curves([LMS(8), LMS(8, step_size=0.02)], SYSTEM, n_runs=1).level
    assert list(labels) == ["LMS", "LMS(step_size=0.02)"]


def test_a_misspelt_argument_is_named_before_any_run():
    with pytest.raises(InputError, match="n_run is neither"):
        learning_curves(NLMS(8), lambda rng: 1 / 0, n_run=3)


@pytest.mark.parametrize("metric", ["excess", "weights"])
def test_networks_are_averaged_over_their_nodes(metric):
    scenario = make_sensor_network(1000, 8, noise_var=0.01, random_state=0)
    filters = {c: DiffusionFilter(scenario.adjacency, combination=c) for c in (None, "metropolis")}
    level = learning_curves(filters, scenario, n_runs=3, metric=metric).level
    assert level[None] == pytest.approx(db(0.01 * 0.01 * 8 / 2), abs=0.7)
    assert 7 < level[None] - level["metropolis"] < 10.5


def test_a_function_serves_as_a_scenario_for_a_kernel_filter():
    def square(rng):
        u = rng.uniform(-2, 2, 1000)
        return u, u**2

    ax = Figure().subplots()
    result = learning_curves([NLMS(1), KernelLMS(1)], square, n_runs=2, ax=ax, xlabel="Step")
    assert result.level["KernelLMS"] < result.level["NLMS"] - 15
    assert (result.figure, ax.get_xlabel()) == (ax.figure, "Step")


@pytest.mark.parametrize("metric", ["error", "weights"])
@pytest.mark.parametrize(("n", "change_at"), [(1, None), (2, 1), (1000, 999)])
def test_very_short_stretches(metric, n, change_at):
    scenario = make_system_identification(n, 4, change_at=change_at)
    assert np.isfinite(learning_curves(NLMS(4), scenario, n_runs=1, metric=metric).level["NLMS"])


def test_an_error_of_zero_is_minus_infinity():
    result = learning_curves(NLMS(2), lambda rng: (np.ones(9), np.zeros(9)))
    assert (result.level, result.settling) == ({"NLMS": -np.inf}, {"NLMS": 0})


@pytest.mark.parametrize(
    ("filters", "scenario", "metric", "message"),
    [
        ([], SYSTEM, "error", "filters must be a list"),
        ([NLMS], SYSTEM, "error", "must be a filter such as"),
        ({"mine": NLMS()}, SYSTEM, "error", "Cannot run 'mine'.*Set n_taps"),
        (NLMS(2), (SYSTEM.u, SYSTEM.d), "error", "scenario must come from"),
        (NLMS(2), make_system_identification, "error", "Call it"),
        (NLMS(2), lambda rng: None, "error", r"must return \(u, d\)"),
        (NLMS(2), lambda rng: ([1, 2], [1]), "error", "must be as long"),
        (NLMS(2), lambda rng: [np.ones(rng.integers(1, 99))] * 2, "error", "Runs must be as long"),
        (NLMS(2), make_nonlinear_channel(9), "excess", "needs a scenario with noise"),
        (KernelLMS(2), SYSTEM, "weights", "'KernelLMS'.*no coef_"),
        (NLMS(2), SYSTEM, "mse", "metric must be one of"),
    ],
)
def test_bad_arguments_are_named(filters, scenario, metric, message):
    with pytest.raises(InputError, match=message):
        learning_curves(filters, scenario, metric=metric)
