"""Models as the lines of BIF and UAI files."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any
from urllib.parse import quote

import numpy as np

from siglearn.core.typing import Array
from siglearn.graphical._flat import Flat
from siglearn.graphical._space import Space

AGRUM_MARK = "   # "
"""What aGrUM puts after each scope of a Bayesian network, and by which its files are known."""

_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,8}")
_KEYWORDS = re.compile("(?i)default|discrete|network|probability|property|table|type|variable")
_SYMBOLS = {"<=": "le_", ">=": "ge_", "<": "lt_", ">": "gt_", "+": "_plus"}


def uai_lines(flat: Flat, arrays: Sequence[Array], directed: bool, agrum: bool) -> Iterator[str]:
    """In a Markov field, scopes fall and are distinct, which is how aGrUM takes them to be."""
    tables: dict[tuple[int, ...], list[Array]] = {}
    for f, table in enumerate(arrays):
        scope = flat.scope(f)
        if not directed:
            axes = np.argsort(-scope)
            scope, table = scope[axes], table.transpose(axes)
        elif agrum:
            table = table.transpose(*range(len(scope) - 1)[::-1], -1)
        tables.setdefault(tuple(scope.tolist()), []).append(table)
    yield from ("BAYES" if directed else "MARKOV", str(len(flat.cards)))
    yield from (" ".join(map(str, flat.cards.tolist())), str(len(tables)))
    for key in tables:
        mark = f"{AGRUM_MARK}{key[-1]}" if directed and agrum else ""
        yield " ".join(map(str, [len(key), *key])) + mark
    for parts in tables.values():
        table = np.atleast_1d(np.prod(parts, axis=0))
        yield f"\n{table.size}"
        yield from (" ".join(map(repr, row)) for row in table.reshape(-1, table.shape[-1]).tolist())


def bif_lines(space: Space, flat: Flat, tables: Sequence[Array]) -> Iterator[str]:
    """A name that other tools would refuse is respelled, and kept in a property of its variable."""
    names, states = respelled(space.names, False), [respelled(own, True) for own in space.states]
    yield "network unknown {\n}"
    for v, name in enumerate(names):
        yield f"variable {name} {{"
        yield f"  type discrete [ {len(states[v])} ] {{ {', '.join(states[v])} }};"
        if (true := [space.names[v], list(space.states[v])]) != [name, states[v]]:
            yield f'  property siglearn = "{quote(json.dumps(true), safe=" [],")}";'
        yield "}"
    for v, table in enumerate(tables):
        parents = flat.scope(v)[:-1].tolist()
        given = " | " * bool(parents) + ", ".join(names[parent] for parent in parents)
        yield f"probability ( {names[v]}{given} ) {{"
        rows = table.reshape(-1, table.shape[-1]).tolist()
        for labels, row in zip(product(*(states[p] for p in parents)), rows, strict=True):
            head = f"({', '.join(labels)})" if parents else "table"
            yield f"  {head} {', '.join(map(repr, row))};"
        yield "}"


def respelled(labels: Iterable[Any], integers: bool) -> list[str]:
    """Distinct words that every tool takes."""
    found: dict[str, None] = {}
    for k, label in enumerate(labels):
        word = "_".join(map(str, label)) if isinstance(label, tuple) else str(label)
        if not (integers and _INTEGER.fullmatch(word)):
            for symbol, letters in _SYMBOLS.items():
                word = word.replace(symbol, letters)
            word = re.sub(r"[^A-Za-z0-9_]", "_", word)
            if not _WORD.fullmatch(word) or _KEYWORDS.fullmatch(word):
                word = f"_{word}"
        while word in found:
            word = f"_{word}_{k}"
        found[word] = None
    return list(found)
