"""Writing files so that they appear whole or not at all, and never replace an input."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from siglearn.core.errors import InputError
from siglearn.core.typing import FilePath


def check_distinct(outputs: Iterable[FilePath], inputs: Iterable[FilePath]) -> None:
    """Refuse outputs that are inputs, or each other, under any name."""
    taken = {key: Path(path) for path in inputs for key in _identities(Path(path))}
    for output in map(Path, outputs):
        for key in _identities(output):
            if key in taken:
                raise InputError(f"{output} would replace {taken[key]}, which this job also uses.")
            taken[key] = output


def _identities(path: Path) -> list[object]:
    """Its true name and, if it exists, what all its links share."""
    return [
        os.path.realpath(path),
        *([(path.stat().st_dev, path.stat().st_ino)] if path.exists() else []),
    ]


@contextmanager
def atomic_output(path: FilePath) -> Iterator[Path]:
    """Give a temporary file to write, and rename it to ``path`` if the block succeeds."""
    target = Path(path).resolve()  # write through a symbolic link, not over it
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    temporary = target.with_name(f".siglearn-{secrets.token_hex(8)}.tmp")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror} ({target.parent}).") from error
    try:
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
