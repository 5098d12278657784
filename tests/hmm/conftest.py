import pytest

from tests.hmm.enumeration import KINDS, name_of, random_model


@pytest.fixture(params=KINDS, ids=name_of)
def model(request):
    """A model with one chain and given parameters, of each kind in turn."""
    return random_model(request.param[0], **request.param[1])
