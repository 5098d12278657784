"""Reading the format of the UAI inference competitions."""

import math
import re
import warnings

import numpy as np

from siglearn.core.parameters import check_choice
from siglearn.core.typing import Array, FilePath
from siglearn.graphical._dag import CycleError, Dag
from siglearn.graphical._factor import Factor
from siglearn.graphical._factor_graph import FactorGraph
from siglearn.graphical._network import BayesianNetwork
from siglearn.graphical._space import MAX_TABLE_SIZE
from siglearn.graphical._text import ROUNDING, WORDS, Tokens, renormalized
from siglearn.graphical._writers import AGRUM_MARK

_MAX_COUNT = 10**7
_MAX_SCOPE = 63
_AGRUM_SCOPE = re.compile(rf"^\d[\d ]{{0,999}}?\d{AGRUM_MARK}\S", re.MULTILINE)


def read_uai(path: FilePath, *, dialect: str | None = None) -> BayesianNetwork | FactorGraph:
    """Read a UAI file, which is gzipped if its name ends in ``.gz``.

    Variables and states are numbered from zero. The model's ``read_evidence`` reads the evidence
    file that goes with it. The limits are 128 MiB of text, 10⁷ states or factors, and 2²⁷
    entries in all.

    Parameters
    ----------
    path : path
    dialect : {"standard", "agrum", None}
        In the standard the last variable of a scope runs fastest. aGrUM lays its tables out in
        another order. None knows its files by their comments, and warns.

    Returns
    -------
    BayesianNetwork or FactorGraph
        The first for a ``BAYES`` file. If its tables are no conditionals of an acyclic graph, as
        where evidence was multiplied into them, it gives the second, with a warning.

    Raises
    ------
    InputError
        If the file is malformed. The message gives the line.

    Examples
    --------
    >>> from pathlib import Path
    >>> from siglearn.graphical import JunctionTree, read_uai
    >>> _ = Path("m.uai").write_text("MARKOV 2  2 2  1  2 0 1  4 3 1 1 3")
    >>> _ = Path("m.uai.evid").write_text("1  0 1")
    >>> model = read_uai("m.uai")
    >>> JunctionTree(model).query(model.read_evidence("m.uai.evid"))[1]
    array([0.25, 0.75])
    """
    check_choice("dialect", dialect, ("standard", "agrum", None))
    tokens = Tokens(path, WORDS)
    if (kind := tokens.take().upper()) not in ("BAYES", "MARKOV"):
        raise tokens.unexpected("BAYES or MARKOV")
    cards, scopes = _preamble(tokens)
    agrum = dialect == "agrum" or (dialect is None and _is_agrum(tokens.text, len(scopes)))
    places, tables = [], []
    for f, scope in enumerate(scopes):
        size = math.prod(cards[v] for v in scope)
        if tokens.take() != str(size):
            raise tokens.unexpected(f"{size:,}, the size of table {f}")
        places.append(tokens.at)
        values = tokens.numbers(tokens.at, tokens.at + size, "a weight that is not negative")
        tokens.at += size
        layout = scope
        if agrum:
            layout = scope[:-1][::-1] + scope[-1:] if kind == "BAYES" else sorted(scope)[::-1]
        table = np.reshape(values, [cards[v] for v in layout])
        tables.append(table.transpose([layout.index(v) for v in scope]))
    tokens.finish()
    if agrum and dialect is None:
        warnings.warn(
            f"{path} has the comments that aGrUM writes, so its tables were read in aGrUM's order. "
            "If another tool wrote it, give the dialect as standard.",
            stacklevel=2,
        )
    states = dict(enumerate(cards))
    if kind == "BAYES":
        if not (fault := _why_no_network(len(cards), scopes, tables)):
            parents = {scope[-1]: tuple(scope[:-1]) for scope in scopes}
            rows = dict(zip(parents, map(renormalized, tables), strict=True))
            return BayesianNetwork(parents, rows, states)
        where = tokens.place(places[fault[0]] if places else 0)
        warnings.warn(f"{where}: {fault[1]}, so the file was read as MARKOV.", stacklevel=2)
    return FactorGraph(list(map(Factor, scopes, tables)), states)


def _preamble(tokens: Tokens) -> tuple[list[int], list[list[int]]]:
    cards, scopes, room = [], [], _MAX_COUNT
    for _ in range(tokens.integer("the number of variables", 1, _MAX_COUNT)):
        cards.append(tokens.integer("a number of states", 1, _MAX_COUNT))
        if (room := room - cards[-1]) < 0:
            raise tokens.error(f"the states pass the limit of {_MAX_COUNT:,} in all.")
    room = MAX_TABLE_SIZE
    for f in range(tokens.integer("the number of factors", 0, _MAX_COUNT)):
        width = tokens.integer("the size of a scope", 0, _MAX_SCOPE)
        scopes.append([tokens.integer("a variable", 0, len(cards) - 1) for _ in range(width)])
        if len(set(scopes[-1])) < width:
            raise tokens.error(f"scope {f} lists a variable twice.")
        if (room := room - (size := math.prod(cards[v] for v in scopes[-1]))) < 0:
            raise tokens.error(
                f"table {f} has {size:,} entries, which passes the limit of "
                f"{MAX_TABLE_SIZE:,} in all."
            )
    return cards, scopes


def _is_agrum(text: str, n_factors: int) -> bool:
    return "# nbr Factors" in text or 0 < n_factors == len(_AGRUM_SCOPE.findall(text))


def _why_no_network(n: int, scopes: list[list[int]], tables: list[Array]) -> tuple[int, str] | None:
    """The first table at fault, and its fault."""
    owners: dict[int, int] = {}
    for f, (scope, table) in enumerate(zip(scopes, tables, strict=True)):
        if not scope or owners.setdefault(scope[-1], f) != f:
            return f, f"table {f} has no child of its own"
        if table.max() > 2 or abs(table.sum(axis=-1) - 1).max() > ROUNDING:
            return f, f"a row of variable {scope[-1]} does not sum to 1"
    if len(owners) < n:
        return -1, f"variable {next(v for v in range(n) if v not in owners)} has no table"
    try:
        Dag(range(n), [scopes[owners[v]][:-1] for v in range(n)])
    except CycleError as error:
        return owners[error.variable], f"variable {error.variable} is its own ancestor"
    return None
