"""The command that restores an image."""

from pathlib import Path
from typing import Annotated

import typer

from siglearn import tasks
from siglearn.cli._table_options import option
from siglearn.cli._terminal import Json, Report, show
from siglearn.core.progress import progress_bar

_BLUR = (
    "Undo a blur: gaussian:SIGMA, motion:LENGTH[,ANGLE] (pixels; degrees anticlockwise), or an "
    "image, .npy, .csv or .txt file of one blurred point."
)
_NOISE = "The noise's deviation, out of 255 or 65,535. By default it is estimated."


def restore(
    image: Annotated[Path, typer.Argument(help="A PNG, TIFF, JPEG, WebP, BMP, GIF or PNM file.")],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="OUT", help="The image file to write.")
    ],
    noise: Annotated[float | None, option("LEVELS", _NOISE)] = None,
    blur: Annotated[str | None, option("PSF", _BLUR)] = None,
    mask: Annotated[Path | None, option("FILE", "Fill the pixels where this is white.")] = None,
    method: Annotated[
        str, option("NAME", "groups, dct, dictionary or total-variation.")
    ] = "groups",
    jobs: Annotated[int | None, option("N", "Threads. By default one for each core.")] = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Remove the noise from IMAGE, undo its blur or fill its holes.

    The output is upright, and keeps the depth and the alpha channel. An image may have at most
    64,000,000 pixels.
    """
    with progress_bar() as progress:
        result = tasks.restore(
            image,
            output,
            noise=noise,
            blur=blur,
            mask=mask,
            method=method,
            n_jobs=-1 if jobs is None else jobs,
            report=report,
            progress=progress,
        )
    show(result, as_json)
