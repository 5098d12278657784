"""What the tests of the commands share."""

import sys
from pathlib import Path

COMMAND = [sys.executable, "-m", "siglearn"]


def assert_refused(run, arguments, *words):
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    status, out, err = run(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1), err
    assert all(word in err for word in words), err
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before
