"""The figures show the data that they were given."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from siglearn import InputError, plot
from siglearn.classify import GaussianClassifier


def test_a_long_curve_keeps_its_spikes_and_gaps():
    line = np.zeros(1_000_003)
    line[[12_345, 1_000_001]], line[500_000:510_000] = (7, -9), np.nan
    x, y = plot.curves({"a": line}).axes[0].lines[0].get_data()
    assert len(x) < 10_000
    assert (x[np.nanargmax(y)], x[np.nanargmin(y)]) == (12_345, 1_000_001)
    assert np.isnan(y).any()


def test_labels_are_shown_as_they_are_and_complex_curves_in_parts():
    figure = plot.curves({"_first": [1, 2], r"$\bad{$": [1j, 2]})
    figure.savefig("a.png")
    texts = [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    assert texts == ["_first", r"\$\bad{\$, real", r"\$\bad{\$, imaginary"]
    assert_array_equal(figure.axes[0].lines[2].get_ydata(), [1, 0])


def test_signals_share_their_scales_in_seconds():
    top, bottom = plot.signals({"a": [0, 9, 0], "b": [1, 2]}, sample_rate=10).axes
    assert_allclose(top.lines[0].get_xdata(), [0, 0.1, 0.2])
    assert top.get_ylim() == bottom.get_ylim()


def test_complex_points_lie_in_the_plane_of_the_axes_that_are_given():
    ax = plot.curves({"a": [0, 1]}).axes[0]
    assert plot.scatter({"a": [1 + 2j], "b": [[3, 4]]}, ax=ax) is ax.figure
    assert [cloud.get_offsets().tolist() for cloud in ax.collections] == [[[1, 2]], [[3, 4]]]


def test_images_are_on_the_scale_of_the_first():
    axes = plot.images({"a": [[0, 200]], "b": [[100, 300]]}).axes
    assert_array_equal(axes[1].images[0].get_array(), [[0.5, 1]])


@pytest.mark.parametrize(
    "draw",
    [
        lambda: plot.curves({"a": np.eye(2)}),
        lambda: plot.curves({"a": [1, 2]}, [1, 2, 3]),
        lambda: plot.scatter({"a": np.eye(3)}),
        lambda: plot.images({"a": [1, 2]}),
        lambda: plot.signals({"a": ["one"]}),
    ],
)
def test_a_wrong_shape_is_named(draw):
    with pytest.raises(InputError, match=r"\ba\b"):
        draw()


@pytest.mark.parametrize("draw", [plot.curves, plot.signals, plot.scatter, plot.images])
def test_figures_need_labelled_data(draw):
    for wrong in ({}, np.eye(2)):
        with pytest.raises(InputError, match="label"):
            draw(wrong)


def test_an_estimate_has_its_band_its_data_and_rings():
    ax = plot.estimate([1, 2], [0.1, 0.2], data=[1, 9], flagged=np.array([False, True])).axes[0]
    edges = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose(np.unique(edges), [0.8, 1.2, 1.6, 2.4])
    assert [line.get_ydata().tolist() for line in ax.lines] == [[1, 2], [1, 9], [9]]


def test_regions_have_the_colours_of_the_rows_that_lie_in_them():
    X = pd.DataFrame({"across": [0, 1, 0, 1], "up": [0, 1, 9, 10]})
    y = ["low", "low", "high", "high"]
    (ax,) = plot.decision_regions(GaussianClassifier("identity").fit(X, y), X, y).axes
    shades, dots = ax.images[0].get_array(), ax.collections[0]
    for (_, up), color in zip(dots.get_offsets(), dots.get_facecolors(), strict=True):
        assert_allclose(shades[-1 if up > 5 else 0, 0, :3], color[:3])
    assert not np.array_equal(shades[0], shades[-1])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("across", "up")
    with pytest.raises(InputError, match="two real columns"):
        plot.decision_regions(None, X.assign(more=1), y)
