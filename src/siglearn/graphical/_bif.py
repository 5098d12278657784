"""Reading the Bayesian Interchange Format."""

import json
import math
import re
from typing import Any
from urllib.parse import unquote

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.messages import listing, nearest, shorten
from siglearn.core.typing import Array, FilePath
from siglearn.graphical._dag import CycleError, check_dag
from siglearn.graphical._network import BayesianNetwork
from siglearn.graphical._space import MAX_TABLE_SIZE, check_names, check_states
from siglearn.graphical._text import ROUNDING, Tokens, renormalized
from siglearn.graphical._writers import respelled

# No branch can fail after a long scan, so that any text takes linear time.
_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|(
        [{}()\[\],;|]
        |(?i:property)\s++(?![,{}|)])(?:"[^"\n]*+"|[^;])*+;?
        |(?:[^\s{}()\[\],;|"/]++|/(?![/*]))++
        |"[^"\n]*+"?
        |/\*.*
    )""",
    re.VERBOSE | re.DOTALL,
)
_MARKS = frozenset("{}()[],;|") | {""}
_PROPERTY = re.compile(r"(?i:property)\s")
_SWALLOWED = re.compile(r"\n[ \t]*+\([^()\n]*+\)[\s\d.,eE+-]++;")
_OURS = re.compile(r'property siglearn = "(.*)";')
_MAX_PARENTS = 62


def read_bif(path: FilePath) -> BayesianNetwork:
    """Read a Bayesian network from a BIF file, which is gzipped if its name ends in ``.gz``.

    Names and states are text, in the file's order. Rows are matched by their labels, and rescaled
    if they sum to within 0.001 of one. The limits are 128 MiB of text and 2²⁷ entries in all.

    Parameters
    ----------
    path : path

    Returns
    -------
    BayesianNetwork

    Raises
    ------
    InputError
        If the file is malformed. The message gives the line.

    Examples
    --------
    >>> from pathlib import Path
    >>> from siglearn.graphical import read_bif
    >>> _ = Path("coin.bif").write_text('''
    ...     variable coin { type discrete [ 2 ] { heads, tails }; }
    ...     probability ( coin ) { table 0.4, 0.6; }''')
    >>> network = read_bif("coin.bif")
    >>> network.states, network.tables
    ({'coin': ('heads', 'tails')}, {'coin': array([0.4, 0.6])})
    """
    return _Reader(path, _TOKEN).network()


class _Reader(Tokens):
    def network(self) -> BayesianNetwork:
        self.states: dict[str, dict[str, int]] = {}
        self.renamed: dict[str, tuple[Any, Any]] = {}
        self.declared: dict[str, int] = {}
        self.room = MAX_TABLE_SIZE
        blocks = []
        while word := self.take().lower():
            if word == "variable":
                self._variable()
            elif word == "probability":  # it may come before its variables
                blocks.append(self.at)
                self.at = self._find("}") + 1
            elif word == "network":
                self.at = self._find("{") + 1
                while (word := self.take()) != "}":
                    self._property(word, "a property or '}'")
            elif word != ";":
                raise self.unexpected("network, variable or probability")
        if not self.states:
            raise self.unexpected("a variable")
        parents, tables, heads = {}, {}, {}
        for start in blocks:
            self.at = start
            child, *own = self._family()
            if child in tables:
                raise self.error(f"{child!r} has a second probability block.", start)
            parents[child], tables[child], heads[child] = own, self._table(child, own), start
        for name, at in self.declared.items():
            if name not in tables:
                raise self.error(f"{name!r} has no probability block.", at)
        try:
            check_dag(parents, states=self.states)
        except CycleError as error:
            raise self.error(str(error), heads[list(self.states)[error.variable]]) from None
        return self._renamed(parents, tables)

    def _renamed(self, parents: dict[str, list[str]], tables: dict[str, Array]) -> BayesianNetwork:
        true = {name: self.renamed.get(name, (name, tuple(s))) for name, s in self.states.items()}
        states: dict[Any, Any] = {}
        for name, (own, labels) in true.items():
            if own in states:
                raise self.error(f"two variables are named {own!r}.", self.declared[name])
            states[own] = labels
        return BayesianNetwork(
            {true[name][0]: tuple(true[p][0] for p in parents[name]) for name in true},
            {true[name][0]: tables[name] for name in true},
            states,
        )

    def _find(self, mark: str) -> int:
        try:
            return self.words.index(mark, self.at)
        except ValueError:
            raise self.error(f"no {mark!r} follows. The file may be cut short.") from None

    def _expect(self, word: str) -> None:
        if self.take().lower() != word:
            raise self.unexpected(repr(word))

    def _property(self, word: str, expected: str) -> None:
        if word != ";" and not _PROPERTY.match(word):
            raise self.unexpected(expected)
        if _SWALLOWED.search(word):
            raise self.error("this property runs on into a row. End it with ';'.")

    def _names(self, end: str, count: int | None = None) -> list[str]:
        """Names up to a mark. Between commas they may hold spaces; old files have no commas."""
        groups: list[list[str]] = [[]]
        while (word := self.take()) != end:
            if word in (",", "|") and groups[-1]:
                groups.append([])
            elif word in _MARKS:
                raise self.unexpected(f"{end!r} or a name, in quotes if it holds brackets or ';'")
            elif _PROPERTY.match(word):
                raise self.error("a name that starts with the word 'property' needs quotes.")
            elif "\ufffd" in word:
                raise self.error(f"{shorten(word)!r} is not UTF-8 text. Save the file as UTF-8.")
            elif word[0] == '"' and (len(word) < 2 or word[-1] != '"'):
                raise self.error(f"the quote in {shorten(word)!r} is not closed.")
            else:
                groups[-1].append(word[1:-1] if word[0] == '"' else word)
        joined = [" ".join(group) for group in groups if group]
        if len(joined) == count or (count is None and all(n in self.states for n in joined)):
            return joined
        return [word for group in groups for word in group]

    def _variable(self) -> None:
        start, names, states, ours = self.at, self._names("{", 1), None, None
        if not names:
            raise self.unexpected("the variable's name")
        if (name := names[0]) in self.states:
            raise self.error(f"{name!r} is declared twice.", start)
        while (word := self.take()) != "}":
            if word.lower() != "type" or states:
                self._property(word, "a property or '}'" if states else "'type'")
                ours = (self.at - 1, match[1]) if (match := _OURS.fullmatch(word)) else ours
                continue
            self._expect("discrete")
            self._expect("[")
            n = self.integer("the number of states", 1, MAX_TABLE_SIZE)
            self._expect("]")
            self._expect("{")
            states = self._names("}", n)
            if len(states) != n or len(set(states)) != n:
                raise self.error(
                    f"{name!r} needs {n:,} distinct states, but has {listing(states)}."
                )
        if not states:
            raise self.error(f"{name!r} has no type.")
        self.states[name], self.declared[name] = {s: k for k, s in enumerate(states)}, start
        if ours:
            self.renamed[name] = self._true_names(*ours, name, states)

    def _true_names(self, at: int, text: str, word: str, words: list[str]) -> tuple[Any, Any]:
        try:
            name, states = json.loads(unquote(text))
            (name,) = check_names("name", [_tuples(name)])
            if respelled(states, True) == words and respelled([name], False)[0] in word:
                return name, check_states({name: states})[name]
        except (InputError, RecursionError, TypeError, ValueError):
            pass
        raise self.error("this property no longer fits its variable. Delete it.", at)

    def _family(self) -> list[str]:
        self._expect("(")
        names = self._names(")")
        for name in names:
            if name not in self.states:
                hint = nearest(name, list(self.states))
                raise self.error(f"there is no variable {shorten(name)!r}. {hint}")
        if not 0 < len(set(names)) == len(names) <= _MAX_PARENTS + 1:
            raise self.error(f"expected a variable and up to {_MAX_PARENTS} distinct parents.")
        self.room -= (size := math.prod(len(self.states[name]) for name in names))
        if self.room < 0:
            raise self.error(
                f"the table of {names[0]!r} has {size:,} entries, which passes the limit of "
                f"{MAX_TABLE_SIZE:,} in all."
            )
        self._expect("{")
        return names

    def _table(self, child: str, parents: list[str]) -> Array:
        shape = [len(self.states[name]) for name in parents]
        n_rows, n_states = math.prod(shape), len(self.states[child])
        if (table := self._plain_rows(parents, n_rows, n_states)) is not None:
            return table.reshape(*shape, n_states)
        rows: dict[int, tuple[int, list[float]]] = {}
        default = None
        while (word := self.take()) != "}":
            at, keyword = self.at - 1, word.lower()
            if word == "(":
                row = self._row(parents)
                given = {row: self._values(child, n_states)}
            elif keyword == "table":  # the child is the slowest
                flat = self._values(child, n_states * n_rows)
                given = {row: flat[row::n_rows] for row in range(n_rows)}
            elif keyword == "default" and default is None:
                default, given = (at, self._values(child, n_states)), {}
            else:
                self._property(word, "'table', 'default', a row in brackets, or '}'")
                continue
            if not rows.keys().isdisjoint(given):
                raise self.error(f"a row of {child!r} is given twice.", at)
            rows |= {row: (at, values) for row, values in given.items()}
        if len(rows) < n_rows and default is None:
            place = np.unravel_index(next(k for k in range(n_rows) if k not in rows), shape or 1)
            labels = [list(self.states[name])[k] for name, k in zip(parents, place, strict=False)]
            raise self.error(f"{child!r} has no row for ({', '.join(labels)}).")
        listed = [*rows.values(), *([default] if default else [])]
        values = np.array([row for _, row in listed])
        if (wrong := abs((sums := np.minimum(values, 1e300).sum(axis=1)) - 1) > ROUNDING).any():
            k = int(wrong.argmax())
            raise self.error(f"a row of {child!r} sums to {sums[k]:.6g}, not to 1.", listed[k][0])
        values = renormalized(values)
        table = np.tile(values[-1], (n_rows, 1))
        table[list(rows)] = values[: len(rows)]
        return table.reshape(*shape, n_states)

    def _plain_rows(self, parents: list[str], n_rows: int, n_states: int) -> Array | None:
        """A faultless block of one labelled row after another, read by columns; or else None."""
        marks = ["(", *[","] * (len(parents) - 1), ")"], [*[","] * (n_states - 1), ";"]
        split, width = 2 * len(parents) + 1, 2 * len(parents) + 1 + 2 * n_states
        *block, end = self.words[self.at : self.at + width * n_rows + 1]
        places = [*range(0, split, 2), *range(split + 1, width, 2)]
        if not parents or end != "}" or len(block) != width * n_rows:
            return None
        for place, mark in zip(places, marks[0] + marks[1], strict=True):
            if block[place::width].count(mark) != n_rows:
                return None
        rows = [0] * n_rows
        try:
            for k, states in enumerate(map(self.states.__getitem__, parents)):
                pairs = zip(rows, block[2 * k + 1 :: width], strict=True)
                rows = [row * len(states) + states[label] for row, label in pairs]
            columns = [list(map(float, block[k::width])) for k in range(split, width, 2)]
        except (KeyError, ValueError):
            return None
        whole = all(abs(total - 1) <= ROUNDING for total in map(sum, zip(*columns, strict=True)))
        if not whole or min(map(min, columns)) < 0 or len(set(rows)) < n_rows:
            return None
        table = np.empty((n_rows, n_states))
        table.T[:, rows] = columns
        self.at += len(block) + 1
        return renormalized(table)

    def _row(self, parents: list[str]) -> int:
        labels, row = self._names(")", len(parents)), 0
        if len(labels) != len(parents):
            raise self.error(f"expected {len(parents)} state(s), but found {len(labels)}.")
        for name, label in zip(parents, labels, strict=True):
            if label not in (states := self.states[name]):
                hint = nearest(label, list(states))
                raise self.error(f"{name!r} has no state {shorten(label)!r}. {hint}")
            row = row * len(states) + states[label]
        return row

    def _values(self, child: str, count: int) -> list[float]:
        start, stop = self.at, self._find(";")
        values, self.at = self.numbers(start, stop, "a probability or ';'", ","), stop + 1
        if len(values) != count:
            raise self.error(f"{child!r} needs {count:,} probabilities here, not {len(values):,}.")
        return values


def _tuples(name: Any) -> Any:
    return tuple(map(_tuples, name)) if isinstance(name, list) else name
