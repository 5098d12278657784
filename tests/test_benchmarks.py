"""The benchmark harness reports honestly. No test here depends on how long anything takes."""

import numpy as np
import pytest

from benchmarks.harness import DisagreementError, race


def job():
    return np.sort(np.sin(np.arange(200_000.0)))


def test_an_absent_peer_is_reported_as_absent():
    rows = list(
        race("work", 1, job, {"here": lambda: job, "gone": lambda: __import__("no_such_peer")})
    )
    assert [(row.peer, row.theirs == "absent") for row in rows] == [("here", False), ("gone", True)]


def test_a_peer_with_another_answer_stops_the_comparison():
    with pytest.raises(DisagreementError, match="other differs"):
        list(race("work", 1, job, {"other": lambda: lambda: 1.001 * job()}))
