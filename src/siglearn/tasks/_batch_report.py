"""The report of a job on many files or series."""

from collections.abc import Mapping, Sequence

from siglearn.plot._figures import COLORS, literal, new_figure
from siglearn.tasks._batch import BatchResult, Failure
from siglearn.tasks._report import Section, render_page

_MAX_NAMED, _MAX_LISTED = 30, 1000


def render_batch(
    title: str,
    result: BatchResult,
    rows: Mapping[str, Mapping[str, str]],
    figures: Sequence[Section] = (),
) -> str:
    """The failures, some figures, and a row of cells for each that was done."""
    table = [["Name", *next(iter(rows.values()))]]
    table += [[name, *cells.values()] for name, cells in rows.items()]
    done = Section(
        f"The {result.things} that were done", _cut(table), None, table[: _MAX_LISTED + 1]
    )
    sections = [*failure_sections(result.failures), *figures, done]
    return render_page(title, result.summary(), result.notes, sections)


def failure_sections(failures: Sequence[Failure]) -> list[Section]:
    """What was left out, if anything was."""
    table = [["Name", "Reason"], *([failure.name, failure.reason] for failure in failures)]
    caption = f"These were left out. {_cut(table)}"
    return [Section("Failures", caption, None, table[: _MAX_LISTED + 1])] * bool(failures)


def spread_section(quantity: str, values: Mapping[str, float]) -> Section:
    """A bar for each of a few files, or a histogram of many."""
    is_few = len(values) <= _MAX_NAMED
    figure = new_figure(1 + 0.26 * len(values) if is_few else 3.4)
    ax, numbers = figure.subplots(), list(values.values())
    if is_few:
        ax.barh(range(len(values)), numbers, color=COLORS[0])
        ax.set_yticks(range(len(values)), [literal(name[-40:]) for name in values])
        ax.invert_yaxis()
    else:
        margin = 1e-9 * max(map(abs, numbers)) or 1.0
        ax.hist(numbers, 30, range=(min(numbers) - margin, max(numbers) + margin), color=COLORS[0])
        ax.set_ylabel("Files")
    ax.set_xlabel(quantity)
    return Section(f"{quantity} by file", "A file that stands apart is worth a look.", figure)


def _cut(table: list[list[str]]) -> str:
    return f"The first {_MAX_LISTED:,} are listed; --json has all." * (len(table) > _MAX_LISTED + 1)
