"""`fit` on many tables, none of which is held whole in memory."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from siglearn.core.errors import InputError
from siglearn.core.output import atomic_output, check_distinct
from siglearn.core.progress import Progress
from siglearn.core.typing import FilePath
from siglearn.io._folders import TABLES, Files, Paths, find_files
from siglearn.io._model_file import save
from siglearn.io._read_table import all_columns
from siglearn.io._text_table import TextFormat
from siglearn.parallel._fit import fit_for
from siglearn.parallel._workers import Workers
from siglearn.tasks._batch import Batch, scratch_beside
from siglearn.tasks._clusters import choose_count, describe_clusters
from siglearn.tasks._columns import MAX_LABELS, choose_columns, default_target, merge_spellings
from siglearn.tasks._fit_result import FitResult, describe_fit
from siglearn.tasks._notes import warnings_as_notes
from siglearn.tasks._pieces import Checked, Pieces
from siglearn.tasks._runners import is_clusterer, is_supervised, runner_for
from siglearn.tasks._scores import metric_for
from siglearn.tasks._spool import Reader, Sample, Spooled
from siglearn.tasks._table_model import TableModel
from siglearn.tasks._training import check_classes, check_splittable, hold_out, settle_encoding

_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 2**21


@dataclass(frozen=True, kw_only=True)
class ManyFit:
    """The checked options of `fit`. ``counts_clusters`` says that their number is to be chosen."""

    model: Any
    target: str | None
    columns: list[str] | None
    categories: Sequence[str]
    lags: int
    scale: bool
    drop_missing: bool
    test_size: float
    split: str
    seed: int
    counts_clusters: bool
    form: TextFormat
    workers: Workers
    progress: Progress

    def run(self, tables: Paths, output: FilePath, report: FilePath | None) -> FitResult:
        """Fit to the files that can be used, and save the model."""
        try:
            fit_for(self.model)
        except InputError as error:
            raise InputError(
                f"{error} Others take one file, without --jobs or --scheduler."
            ) from None
        notes: list[str] = []
        files = find_files(tables, TABLES, notes)
        check_distinct([output] if report is None else [output, report], files.paths.values())
        batch = Batch(self.workers, self.progress)
        with ExitStack() as stack:
            model_file = stack.enter_context(atomic_output(output))
            report_file = None if report is None else stack.enter_context(atomic_output(report))
            scratch = stack.enter_context(scratch_beside(output))
            stack.enter_context(self.workers)
            plan, spooled, dtype = self._read(files, scratch, batch, notes)
            held = self.test_size, self.split, self.seed
            pieces = Pieces(plan, spooled, *held, dtype, self.workers, self.progress)
            check_classes(plan, pieces.n_rows)
            n_used, X, y, usable, tested = pieces.gather(plan)
            if not n_used:
                raise InputError(
                    f"None of the {pieces.n_rows:,} row(s) of {files.source} is whole."
                )
            if (n_lost := pieces.n_rows - n_used - self.lags * len(spooled)) > 0:
                notes.append(f"{n_lost:,} row(s) were left out for missing values.")
            search, held_out, clusters = None, None, []
            if self.counts_clusters:
                search = choose_count(plan, X[usable], self.scale, notes, self.progress)
            with warnings_as_notes(notes):
                fitted = pieces.train(plan, self.scale, blind=False)
                fitted.history = pieces.last_rows(plan) if self.lags else None
                if self.test_size and metric_for(fitted):
                    try:
                        check_splittable(n_used)
                        if not len(test := usable[tested[usable]]) or tested.all():
                            raise InputError("The rows are too few for this --test-size.")
                        blind = pieces.train(plan, self.scale, blind=True)
                        held_out = hold_out(blind, X, y, np.flatnonzero(~tested), test, self.split)
                    except InputError as error:
                        notes.append(f"There is no held-out score. {error}")
                if is_clusterer(fitted.model):
                    clusters = describe_clusters(fitted, pieces.cluster_sizes(fitted))
            names = files.source, str(output), None if report is None else str(report)
            counts = pieces.n_rows, n_used
            result = describe_fit(fitted, names, self.scale, *counts, held_out, clusters, notes)
            result = replace(result, n_files=len(spooled), failures=batch.failures)
            save(fitted, model_file)
            if report_file is not None:
                from siglearn.tasks._table_report import render_fit  # Matplotlib is slow to import

                self.progress("Drawing the report", 0)
                note = [f"The figures draw {len(y):,} of the rows."] * (len(y) < pieces.n_rows)
                shown = replace(result, notes=notes + note)
                page = render_fit(shown, fitted, X, y, held_out, None, search)
                report_file.write_text(page, "utf-8")
        return result

    def _read(
        self, files: Files, scratch: Path, batch: Batch, notes: list[str]
    ) -> tuple[TableModel, dict[str, Spooled], type]:
        """Say how the tables feed the model, from a sample of each; and keep those that can."""
        sample = Sample(files.source, list(files.paths.values()), self.form)
        reader, spooled = self._reader(sample, len(files.paths)), dict[str, Spooled]()
        named = enumerate(files.paths.items())
        jobs = {name: partial(reader.read, path, scratch / str(i)) for i, (name, path) in named}
        for name, found in batch.run("Reading", jobs):
            spooled[name] = found
            sample.add(found)
        options = self.target, self.columns, self.categories, self.lags
        plan, _ = choose_columns(self.model, sample, *options, self.progress)
        checks = {
            name: partial(Checked.of, plan, self.drop_missing, found.chunks, found.lacks)
            for name, found in spooled.items()
        }
        labels = {name: Counter[str]() for name in plan.categories or ()}
        usable, is_complex = {}, False
        for name, checked in batch.run("Checking", checks):
            usable[name], is_complex = spooled[name], is_complex or checked.is_complex
            batch.note(name, spooled[name].notes, files.paths[name])
            for column, counts in checked.labels.items():
                labels[column].update(counts)
        notes += batch.notes() + sample.notes
        plan.categories = self._all_labels(plan, sample, labels, notes)
        settle_encoding(plan)
        return plan, usable, complex if is_complex else float

    def _reader(self, sample: Sample, n_files: int) -> Reader:
        given = None if self.columns is None else list(map(sample.find, self.columns))
        targets = [] if self.target is None else [sample.find(self.target)]
        if not targets and is_supervised(self.model):
            targets = [default_target(sample, given)]
            sample.notes.clear()  # choosing the columns says so again
        labelled = [*map(sample.find, self.categories), *targets * is_classifier(self.model)]
        wanted = list(dict.fromkeys([*(given or all_columns(sample)), *targets]))
        n_sampled = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(wanted)) // n_files, 2)
        verbatim, whole = [n for n in wanted if n in labelled], runner_for(self.model).takes_signals
        return Reader(sample.names, wanted, verbatim, self.form, self.lags, whole, n_sampled)

    def _all_labels(
        self, plan: TableModel, sample: Sample, counts: dict[str, Counter[str]], notes: list[str]
    ) -> dict[str, list[str]]:
        """A sample may lack some labels, or have those of a file that failed."""
        exact, known = set(map(sample.find, self.categories)), {}
        for name, found in counts.items():
            known[name], merged = merge_spellings(found, name, name in exact)
            if merged and not any(note.startswith(f"In the column {name!r}") for note in notes):
                notes.append(merged)
            if name != plan.target and not 1 < len(known[name]) <= MAX_LABELS:
                raise InputError(
                    f"The column {name!r} has {len(known[name]):,} label(s) in the files that can "
                    f"be used, but an input needs 2 to {MAX_LABELS:,}. Choose the --columns."
                )
        return known
