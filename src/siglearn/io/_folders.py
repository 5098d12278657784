"""The files that a folder, a pattern or a list stands for."""

import glob
import os
import re
from collections.abc import Container, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, TypeAlias

from siglearn.core.errors import InputError
from siglearn.core.messages import listing
from siglearn.core.typing import FilePath

Paths: TypeAlias = FilePath | Sequence[FilePath]

TABLES = (".csv", ".tsv", ".parquet", ".pq", ".npy")

_WILD = re.compile(r"[*?[]")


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
    found, roots, others = list[Path](), list[Path](), list[str]()
    for item in asked:
        root, paths = _expanded(item, suffixes, others)
        found, roots = found + paths, [*roots, root]
    root = Path(os.path.commonpath(roots))
    distinct = {os.path.realpath(path): path for path in sorted(found, key=_natural, reverse=True)}
    if others := sorted(map(as_given, set(others) - set(map(str, found)))):
        notes.append(
            f"These are not of a kind that is read, and were left out: {listing(others, 3)}."
        )
    # A name is shown and written, so bytes in it that are no text become escapes.
    named = {
        os.fsencode(path.relative_to(root).as_posix()).decode(errors="backslashreplace"): path
        for path in reversed(distinct.values())
    }
    keys = {part for name in named for part in re.findall(r"([^/=]+)=[^/]*/", name)}
    if keys and suffixes == TABLES:
        notes.append(f"Names of folders are not read as columns: {listing(sorted(keys), 3)}.")
    return Files(str(asked[0]) + f" and {len(asked) - 1:,} more" * (len(asked) > 1), named)


def _expanded(
    item: FilePath, suffixes: Sequence[str], others: list[str]
) -> tuple[Path, list[Path]]:
    """The folder that an item starts from, and its files."""
    whole = Path(os.path.abspath(item))  # noqa: PTH100 - a link keeps the name that it was given
    root, matches = whole if whole.is_dir() else whole.parent, [whole]
    if is_pattern := _is_pattern(item):
        fixed = list(takewhile(lambda part: not _WILD.search(part), Path(item).parts))
        root, rest = Path(os.path.abspath(Path(*fixed))), Path(*Path(item).parts[len(fixed) :])  # noqa: PTH100
        names = glob.glob(str(rest), root_dir=root, recursive=True)  # noqa: PTH207
        matches = [root / n for n in names if "/_" in f"/{rest}" or "/_" not in f"/{n}"]
    found = [p for m in matches for p in (_below(m, suffixes, others) if m.is_dir() else [m])]
    if not found and is_pattern:
        raise InputError(f"{item} matches no files.")
    if not found:
        hint = f" To read its other files, pass '{Path(item, '*')}'." * bool(others)
        raise InputError(f"{item} has no files that end in {listing(suffixes, 5)}.{hint}")
    return root, found


def as_given(text: str) -> str:
    """Text without the working folder, which a path needs only on its way to a worker."""
    folder = Path.cwd()
    return text if folder == folder.parent else text.replace(f"{folder}{os.sep}", "")


def _is_pattern(path: FilePath) -> bool:
    return bool(_WILD.search(os.fspath(path))) and not Path(path).exists()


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
