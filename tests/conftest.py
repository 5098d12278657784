"""Fixtures for the tests of more than one package."""

import signal
import sys

import pytest

from siglearn import cli


@pytest.fixture
def run(monkeypatch, capfd):
    """Run the command in this process. Gives its status, output and errors."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["siglearn", *arguments])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code or 0, *capfd.readouterr()

    return run
