"""The main job, on a simulated call."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.output import atomic_output
from siglearn.core.progress import Progress, no_progress
from siglearn.core.typing import FilePath
from siglearn.datasets import make_call
from siglearn.io._audio import open_audio, write_audio
from siglearn.tasks._cancel import cancel
from siglearn.tasks._cancel_result import CancelResult


@dataclass(frozen=True, kw_only=True)
class DemoResult(CancelResult):
    """The fields of `CancelResult`, and one that only a simulation can know.

    Attributes
    ----------
    echo_reduction_db : float
        The echo's energy over that of the output's departure from the true near end.
    """

    echo_reduction_db: float

    def summary(self) -> dict[str, str]:
        """The result as labelled lines for a person to read."""
        truth = f"{self.echo_reduction_db:.1f} dB lower, measured against the simulated near end"
        return super().summary() | {"Echo": truth}


def demo(
    folder: FilePath = "siglearn-demo",
    *,
    report: FilePath | None = None,
    progress: Progress = no_progress,
) -> DemoResult:
    """Simulate a call with echo and double talk, and run `cancel` on it.

    Parameters
    ----------
    folder : path
        Made if need be. It receives ``simulated_far.wav``, ``simulated_microphone.wav``,
        ``simulated_clean.wav`` and the report.
    report : path or None
        None is ``report.html`` in the folder.
    progress : callable
        Called with the name of a stage and the fraction of it that is done.

    Returns
    -------
    DemoResult

    Examples
    --------
    >>> from siglearn.tasks import demo
    >>> demo("call").echo_reduction_db > 15
    True
    """
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    call = make_call(delay_seconds=0.12, random_state=0)
    far, mic, clean = (folder / f"simulated_{name}.wav" for name in ("far", "microphone", "clean"))
    for path, signal in ((far, call.far), (mic, call.microphone)):
        with (
            atomic_output(path) as file,
            write_audio(file, call.sample_rate, 1, "WAV", "PCM_16") as write,
        ):
            write(signal)
    result = cancel(far, mic, clean, report=report or folder / "report.html", progress=progress)
    left = np.concatenate(list(open_audio(clean).blocks()))[:, 0] - call.near
    reduction = float(10 * np.log10(np.sum(call.echo**2) / np.sum(left**2)))
    return DemoResult(**vars(result), echo_reduction_db=reduction)
