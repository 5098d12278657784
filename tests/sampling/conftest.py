"""The peer that the diagnostics are held to."""

import warnings

import pytest


@pytest.fixture(scope="session")
def arviz():
    with warnings.catch_warnings(action="ignore"):  # it announces its next version on import
        return pytest.importorskip("arviz")
