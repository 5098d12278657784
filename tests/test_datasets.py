import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from siglearn import InputError
from siglearn.datasets import make_call


def test_a_call_is_the_sum_of_its_stated_parts():
    call = make_call(2.0, sample_rate=8000, delay_seconds=0.1, random_state=0)
    assert_allclose(call.echo, np.convolve(call.far, call.echo_path)[:16_000], atol=1e-12)
    assert_array_equal(call.microphone, call.echo + call.near)
    assert np.flatnonzero(call.echo_path)[0] == 800
    assert call.near[7200:12_000].std() > 50 * call.near[:7200].std()
    assert max(abs(call.far).max(), abs(call.microphone).max()) < 1


@pytest.mark.parametrize("kind", [int, np.random.default_rng, np.random.RandomState])
def test_the_seed_decides_the_call(kind):
    one, same, other = (make_call(0.5, random_state=kind(seed)).microphone for seed in (1, 1, 2))
    assert_array_equal(one, same)
    assert not np.allclose(one, other)


@pytest.mark.parametrize(
    "options", [{"seconds": 1e9}, {"random_state": "a"}, {"sample_rate": 10**10}]
)
def test_impossible_calls_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        make_call(**options)
