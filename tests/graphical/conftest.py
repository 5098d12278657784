import warnings

import pytest


@pytest.fixture(scope="session")
def gum():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # its bindings warn as they load
        pytest.importorskip("pyagrum.markov_random_field")
        return pytest.importorskip("pyagrum")
