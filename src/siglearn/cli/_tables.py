"""The commands that fit models to tables."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Any

import typer

from siglearn import tasks
from siglearn.cli._settings import parse_settings
from siglearn.cli._terminal import Json, Report, Settings, progress_bar, say, show
from siglearn.core.errors import InputError


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


Table = Annotated[str, typer.Argument(help="A CSV, TSV, Parquet or .npy file, or - for a pipe.")]
Separator = Annotated[str | None, _option("CHAR", "Between cells. By default it is found.")]
Decimal = Annotated[str, _option("MARK", "The decimal mark: . or ,")]
Encoding = Annotated[str, _option("NAME", "Of the text, such as cp1252 or utf-16.")]
SkipRows = Annotated[
    str | None, _option("N|A-B", "Skip the first N rows, or ranges of rows such as 2-2,40-45.")
]
Header = Annotated[
    bool | None,
    typer.Option("--header/--no-header", help="Whether the first row holds the names."),
]


def fit(
    model: Annotated[str, typer.Argument(help="A name from: siglearn models")],
    table: Table,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="MODEL.npz", help="The model file to write.")
    ],
    target: Annotated[str | None, _option("COL", "What to predict. By default the last.")] = None,
    columns: Annotated[
        list[str] | None, _option("A,B", "The inputs. By default every other useful column.")
    ] = None,
    categories: Annotated[list[str] | None, _option("A,B", "Columns to take as labels.")] = None,
    settings: Settings = None,
    lags: Annotated[int, _option("N", "Also use the N rows before, the target's too.")] = 0,
    scale: Annotated[
        bool | None,
        typer.Option("--scale/--no-scale", help="Standardise inputs. By default, if it matters."),
    ] = None,
    drop_missing: Annotated[
        bool, typer.Option("--drop-missing", help="Leave out rows with missing values.")
    ] = False,
    test_size: Annotated[float, _option("SHARE", "Of the rows, to hold out for the score.")] = 0.2,
    split: Annotated[
        str | None, _option("random|time", "Hold out any rows, or the last (for a signal).")
    ] = None,
    seed: Annotated[int, _option("N", "For a random split.")] = 0,
    separator: Separator = None,
    decimal: Decimal = ".",
    encoding: Encoding = "utf-8",
    skip_rows: SkipRows = None,
    header: Header = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Fit MODEL to TABLE, and score it on held-out rows.

    The saved model has learned from all the rows.
    """
    with progress_bar() as progress:
        result = tasks.fit(
            model,
            table,
            output,
            target=target,
            columns=None if columns is None else _names(columns),
            categories=_names(categories),
            parameters=parse_settings(settings),
            lags=lags,
            scale=scale,
            drop_missing=drop_missing,
            test_size=test_size,
            split=split,
            random_state=seed,
            report=report,
            progress=progress,
            separator=separator,
            decimal=decimal,
            encoding=encoding,
            skip_rows=skip_rows,
            header=header,
        )
    show(result, as_json)


def apply(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    table: Table,
    output: Annotated[
        str,
        typer.Option("-o", "--output", metavar="OUT.csv", help="A file, or - for standard output."),
    ] = "-",
    update: Annotated[
        bool, typer.Option("--update", help="Learn from each row too, and save MODEL again.")
    ] = False,
    target: Annotated[str | None, _option("COL", "The target, if it has another name.")] = None,
    keep: Annotated[list[str] | None, _option("A,B", "Columns to copy to the output.")] = None,
    separator: Separator = None,
    decimal: Decimal = ".",
    encoding: Encoding = "utf-8",
    skip_rows: SkipRows = None,
    header: Header = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Write a prediction for each row of TABLE.

    Columns are matched by name. Rows from a pipe are answered as they arrive.
    """
    if as_json and output == "-":
        raise InputError("--json needs standard output to itself. Pass -o OUT.csv.")
    with progress_bar(shown=output != "-") as progress:
        result = tasks.apply(
            model,
            table,
            output,
            update=update,
            target=target,
            keep=_names(keep),
            report=report,
            progress=progress,
            separator=separator,
            decimal=decimal,
            encoding=encoding,
            skip_rows=skip_rows,
            header=header,
        )
    if output != "-":
        show(result, as_json)
    else:
        for note in result.notes:
            say(note)


def models(
    name: Annotated[str | None, typer.Argument(help="A model, to describe in full.")] = None,
    as_json: Json = False,
) -> None:
    """List the models that fit takes, or describe one."""
    found = tasks.models(name)
    if as_json:
        print(json.dumps([dataclasses.asdict(info) for info in found], indent=2))
    elif name is not None:
        defaults = ", ".join(f"{key}={value!r}" for key, value in found[0].parameters.items())
        print(f"{found[0].package}.{found[0].name}({defaults})\n\n{found[0].documentation}")
    else:
        width, package = max(len(info.name) for info in found), None
        for info in found:
            if info.package != package:
                print(package := info.package)
            print(f"  {info.name:<{width}} {'*' if info.online else ' '} {info.summary}")
        print("\n* online: apply --update keeps it learning. For parameters: siglearn models NAME")


def _names(options: list[str] | None) -> list[str]:
    r"""Split lists of columns at their commas. A name's own comma is written as \,."""
    parts = (part for option in options or () for part in option.replace("\\,", "\0").split(","))
    return [part.replace("\0", ",") for part in parts if part.strip()]
