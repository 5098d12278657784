"""The files that a folder, a pattern or a list stands for."""

import glob
import os
import re
from collections.abc import Container, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from siglearn.core.errors import InputError
from siglearn.core.messages import listing
from siglearn.core.typing import FilePath

Paths: TypeAlias = FilePath | Sequence[FilePath]

TABLES = (".csv", ".tsv", ".parquet", ".pq", ".npy")


class Files(NamedTuple):
    """What was asked for, and each file by its name below the folder that holds them all."""

    source: str
    paths: dict[str, Path]


def one_file(given: Paths) -> FilePath | None:
    """The path, if that is all that it stands for. A file's own name is never a pattern."""
    if not isinstance(given, str | os.PathLike):
        return one_file(given[0]) if len(given) == 1 else None
    return None if Path(given).is_dir() or _is_pattern(given) else given


def find_files(given: Paths, suffixes: Sequence[str], notes: list[str]) -> Files:
    """Each file once, in the order of their names, with numbers in the order of their values.

    A folder gives those of some suffixes, at any depth. Names that start with a dot or an
    underscore are passed over, since that is how other programs mark their own files.
    """
    asked = [given] if isinstance(given, str | os.PathLike) else list(given)
    if not asked or "-" in asked:
        raise InputError("Name at least one file or folder. A pipe cannot be one among several.")
    found: list[Path] = []
    roots, others = list[Path](), list[str]()
    for item in asked:
        is_pattern, before = _is_pattern(item), len(found)
        matches = glob.glob(os.fspath(item), recursive=True) if is_pattern else [item]  # noqa: PTH207
        for path in (Path(os.path.abspath(match)) for match in matches):  # noqa: PTH100
            if path.is_dir():
                found += _below(path, suffixes, others)
            elif not (is_pattern and path.name.startswith("_")):
                found.append(path)
            roots.append(path if path.is_dir() else path.parent)
        if len(found) == before:
            kinds = f" that end in {listing(suffixes, 5)}" * (not is_pattern)
            raise InputError(f"{item} {'matches' if is_pattern else 'has'} no files{kinds}.")
    root = Path(os.path.commonpath(roots))
    distinct = {path.resolve(): path for path in sorted(found, key=_natural)[::-1]}
    if others := [as_given(name) for name in sorted(set(others)) if Path(name) not in found]:
        notes.append(
            f"These are not of a kind that is read, and were left out: {listing(others, 3)}."
        )
    source = str(asked[0]) + f" and {len(asked) - 1:,} more" * (len(asked) > 1)
    return Files(source, {p.relative_to(root).as_posix(): p for p in reversed(distinct.values())})


def as_given(text: str) -> str:
    """Text without the working folder, which a path needs only on its way to a worker."""
    folder = Path.cwd()
    return text if folder == folder.parent else text.replace(f"{folder}{os.sep}", "")


def _is_pattern(path: FilePath) -> bool:
    return bool(re.search(r"[*?[]", os.fspath(path))) and not Path(path).exists()


def _below(folder: Path, suffixes: Container[str], others: list[str]) -> list[Path]:
    found: list[Path] = []
    for path in folder.iterdir():
        if path.name.startswith((".", "_")):
            continue
        if path.is_dir():
            is_loop = path.is_symlink() and folder.resolve().is_relative_to(path.resolve())
            found += [] if is_loop else _below(path, suffixes, others)
        elif path.suffix.lower() in suffixes:
            found.append(path)
        else:
            others.append(str(path))
    return found


def _natural(path: Path) -> list[int | str]:
    parts = re.split(r"([0-9]+)", str(path))
    return [*(int(part) if i % 2 else part for i, part in enumerate(parts)), -1, str(path)]
