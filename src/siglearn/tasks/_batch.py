"""What the jobs on many files or series share: going on past a failure, and saying so."""

import errno
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from siglearn.core.errors import InputError
from siglearn.core.output import check_distinct
from siglearn.core.progress import Progress
from siglearn.core.typing import FilePath
from siglearn.io._folders import as_given
from siglearn.parallel._partitions import Fault
from siglearn.parallel._workers import Job, Workers

_MOST_NOTES = 10


@dataclass(frozen=True)
class Failure:
    """A file or a series that was left out, and why."""

    name: str
    reason: str

    def __str__(self) -> str:
        is_named = Path(self.name).suffix and self.name in self.reason
        return self.reason if is_named else f"{self.name}: {self.reason}"


@dataclass(frozen=True, kw_only=True)
class BatchResult:
    """The result of a job on many files or series. ``--json`` prints these fields.

    Attributes
    ----------
    input, output, report : str
        ``report`` is None if there is none.
    results : dict
        The result of each that was done, by its name, as the job gives it for one.
    failures : list
        The ``name`` and the ``reason`` of each that was not.
    notes : list of str
        What the user should know, a sentence or two each.
    """

    things: ClassVar[str] = "files"

    input: str
    output: str
    report: str | None
    results: dict[str, Any]
    failures: list[Failure]
    notes: list[str]

    def summary(self) -> dict[str, str]:
        """The result as labelled lines for a person to read."""
        counts = f"{len(self.results):,} done, {len(self.failures):,} failed"
        head = {"Input": self.input, self.things.capitalize(): counts}
        return head | self._overall() | {"Output": self.output}

    def _overall(self) -> dict[str, str]:
        return {}


class Batch:
    """Runs a job for each name, and keeps the failures and the notes of them all."""

    def __init__(self, workers: Workers, progress: Progress, things: str = "files") -> None:
        self.workers, self.progress, self._things = workers, progress, things
        self.failures: list[Failure] = []
        self._notes: dict[str, list[str]] = {}

    def run(self, stage: str, jobs: Mapping[str, Job]) -> Iterator[tuple[str, Any]]:
        """The name and the result of each job that succeeds, in order. At least one must."""
        guarded = [partial(_guarded, job) for job in jobs.values()]
        n_failed = len(self.failures)
        for name, found in zip(jobs, self.workers.run(guarded, stage, self.progress), strict=True):
            if isinstance(found, Fault):
                self.fail(name, found.message)
            else:
                yield name, found
        if len(self.failures) - n_failed == len(jobs):
            first = self.failures[n_failed if jobs else 0]
            raise InputError(f"None of the {self._things} could be used. {first}")

    def fail(self, name: str, reason: str) -> None:
        """Leave one out."""
        self.failures.append(Failure(name, as_given(reason)))

    def note(self, name: str, notes: Iterable[str], path: Path | None = None) -> None:
        """Keep the notes of one. Those that many share are given once."""
        for note in notes:
            self._notes.setdefault(note.removeprefix(f"{path}: "), []).append(name)

    def notes(self) -> list[str]:
        """The first few notes, each with whom it is about."""
        lines = [
            f"{names[0]}{f' and {len(names) - 1:,} more' * (len(names) > 1)}: {as_given(note)}"
            for note, names in self._notes.items()
        ]
        n_more = len(lines) - _MOST_NOTES
        return lines[:_MOST_NOTES] + [f"There are {n_more:,} more notes like these."] * (n_more > 0)


def _guarded(job: Callable[[], Any]) -> Any:
    try:
        return job()
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):  # no fault of this file
            raise
        return Fault(str(error))
    except InputError as error:
        return Fault(str(error))
    except Exception as error:  # one odd file among thousands must not cost the others
        return Fault(f"{type(error).__name__}: {error}")


@contextmanager
def scratch_beside(output: FilePath) -> Iterator[Path]:
    """A hidden folder for what workers write. It lies where they can reach the output too."""
    place = Path(tempfile.gettempdir() if output == "-" else output).resolve()
    parent = place if place.is_dir() else place.parent
    try:
        folder = tempfile.TemporaryDirectory(".tmp", ".siglearn-", parent, True)
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror} ({parent}).") from error
    with folder:
        yield Path(folder.name)


def places_in(folder: FilePath, names: Mapping[str, str], others: list[Any]) -> dict[str, Path]:
    """Where the output of each input goes, none of which may replace another file of the job."""
    if Path(folder).exists() and not Path(folder).is_dir():
        raise InputError(f"{folder} is a file, but the outputs of many files need a folder.")
    places = {name: Path(folder, new) for name, new in names.items()}
    check_distinct(places.values(), [path for path in others if path is not None])
    return places


def put(written: Path, place: Path) -> None:
    """Move a finished output from the scratch folder to its place."""
    place.parent.mkdir(parents=True, exist_ok=True)
    written.replace(place)


def note_if_unshared(n_jobs: int | None, scheduler: Any, what: str) -> list[str]:
    """Check the options for workers, in a job that has no use for them."""
    Workers(n_jobs, scheduler)
    is_asked = n_jobs not in (None, 1) or scheduler is not None
    return [f"--jobs and --scheduler share out {what}, so they had no effect."] * is_asked
