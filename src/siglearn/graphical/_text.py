"""The text files of models: reading one within a limit, its tokens, and errors that name a line."""

import gzip
import re
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.messages import shorten
from siglearn.core.output import atomic_output
from siglearn.core.typing import Array, FilePath

MAX_TEXT = 2**27
ROUNDING = 1e-3 * (1 + 1e-9)
"""How far from one the sum of a row in a file may be."""

WORDS = re.compile(r"#[^\n]*|([^\s#]+)")


def _opener(path: FilePath) -> Any:
    return gzip.open if Path(path).suffix.lower() == ".gz" else open


def write_text(path: FilePath, lines: Iterable[str]) -> None:
    """Write a file whole or not at all."""
    with atomic_output(path) as name, _opener(path)(name, "wt", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)


class Tokens:
    """What the first group of a pattern matches in a file, and a place among those words."""

    def __init__(self, path: FilePath, pattern: re.Pattern[str]) -> None:
        try:
            with _opener(path)(path, "rt", encoding="utf-8-sig", errors="replace") as file:
                blocks = iter(lambda: file.read(2**20), "")
                self.text = "".join(islice(blocks, 1 + MAX_TEXT // 2**20))
        except (OSError, EOFError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot read {path}: {reason}.") from None
        if len(self.text) > MAX_TEXT:
            raise InputError(f"{path} passes the limit of {MAX_TEXT // 2**20} MiB of text.")
        self.path, self._pattern, self.at = path, pattern, 0
        self.words: list[str] = list(filter(None, pattern.findall(self.text)))

    def place(self, at: int) -> str:
        """The file and the line of a word, or of the last."""
        matches = (match for match in self._pattern.finditer(self.text) if match[1])
        match = next(islice(matches, max(min(at, len(self.words) - 1), 0), None), None)
        line = 1 + self.text.count("\n", 0, match.start() if match else 0)
        return f"{self.path}, line {line}"

    def error(self, problem: str, at: int | None = None) -> InputError:
        """An error about a word, by default the one last taken."""
        return InputError(f"{self.place(self.at - 1 if at is None else at)}: {problem}")

    def unexpected(self, expected: str, at: int | None = None) -> InputError:
        """An error that quotes the word, and says what should be there."""
        at = self.at - 1 if at is None else at
        found = shorten(repr(self.words[at])) if at < len(self.words) else "the end of the file"
        return self.error(f"expected {expected}, but found {found}.", at)

    def take(self) -> str:
        """The next word, or "" at the end."""
        self.at += 1
        return self.words[self.at - 1] if self.at <= len(self.words) else ""

    def integer(self, what: str, low: int, high: int) -> int:
        """The next word, as a whole number in a range."""
        word = self.take()
        if not (word.isdecimal() and len(word) < 19 and low <= int(word) <= high):
            raise self.unexpected(f"{what}, from {low:,} to {high:,}")
        return int(word)

    def numbers(self, start: int, stop: int, what: str, filler: str = "") -> list[float]:
        """The words in a range, but for a filler, as finite numbers that are not negative."""
        try:
            values = [float(word) for word in self.words[start:stop] if word != filler]
        except ValueError:
            values = [-1.0]
        if stop <= len(self.words) and min(values, default=0) >= 0 and sum(values) < np.inf:
            return values
        at = start
        with suppress(IndexError, ValueError):
            while self.words[at] == filler or 0 <= float(self.words[at]) < np.inf:
                if (at := at + 1) == stop:  # only their sum was too large
                    return values
        raise self.unexpected(what, at)

    def finish(self) -> None:
        """Require that nothing is left."""
        if self.take():
            raise self.unexpected("the end of the file")


def renormalized(table: Array) -> Array:
    """Rows that sum to one. A row that does so as nearly as doubles can keeps its bits."""
    sums = table.sum(axis=-1, keepdims=True)
    return table / np.where(abs(sums - 1) > 1e-14, sums, 1)


def read_assignment(path: FilePath, cards: Sequence[int]) -> dict[int, int]:
    """A UAI evidence file: perhaps the number of cases, then a count, then that many pairs."""
    tokens = Tokens(path, WORDS)
    found: dict[int, int] = {}
    if not tokens.words:
        return found
    n_words, first = len(tokens.words), tokens.words[0]
    if n_words % 2 == 0 or first != str(n_words // 2):
        if n_words % 2 or first != "1":
            raise tokens.error(
                f"its {n_words:,} numbers are not a count and that many pairs of a variable and a "
                "state. A file of several cases must be split.",
                0,
            )
        tokens.take()
    for _ in range(tokens.integer("the number of observed variables", 0, len(cards))):
        v = tokens.integer("a variable", 0, len(cards) - 1)
        state = tokens.integer(f"a state of variable {v}", 0, cards[v] - 1)
        if found.setdefault(v, state) != state:
            raise tokens.error(f"variable {v} is given two states.")
    tokens.finish()
    return found
