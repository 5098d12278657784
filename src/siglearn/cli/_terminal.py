"""What the commands share: common options, the progress bar and the printing of results."""

import ast
import dataclasses
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from siglearn.core.errors import InputError
from siglearn.core.progress import Progress, no_progress

Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Write a self-contained HTML report.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Set a parameter of the model. Repeatable."),
]

_WORDS = {"true": "True", "false": "False", "none": "None"}


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    """Read ``NAME=VALUE`` pairs. A value is a Python literal, or else plain text."""
    parameters = {}
    for setting in settings or ():
        name, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, but was given {setting!r}.")
        try:
            parameters[name.strip()] = ast.literal_eval(_WORDS.get(text.strip().lower(), text))
        except (SyntaxError, TypeError, ValueError):
            parameters[name.strip()] = text.strip()
    return parameters


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield no_progress
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=1.0)
        yield lambda stage, done: bar.update(task, description=stage, completed=done)


def say(message: str) -> None:
    """Print one line on standard error, whatever is in the names that it quotes."""
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message)
    print(f"siglearn: {line}", file=sys.stderr)


def show(result: Any, as_json: bool) -> None:
    """Print a job's notes on standard error, and its result on standard output."""
    for note in result.notes:
        say(note)
    if as_json:
        print(json.dumps(dataclasses.asdict(result), indent=2))
        return
    lines = result.summary() | ({"Report": result.report} if result.report else {})
    for label, value in lines.items():
        print(f"{label:<10} {value}")
