"""A recording of several channels, audio or a table, that is read more than once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.typing import FilePath
from siglearn.io._audio import AudioFile, is_audio, open_audio
from siglearn.io._cells import Column
from siglearn.io._read_table import open_table
from siglearn.io._table import Chunk, Table
from siglearn.io._text_table import TextFormat


class AudioTable(Table):
    """An audio file as a table, with the columns channel0, channel1 and so on."""

    def __init__(self, audio: AudioFile) -> None:
        super().__init__(str(audio.path))
        self.audio = audio
        self.names = [f"channel{j}" for j in range(audio.n_channels)]

    def match(self, name: str) -> str | None:
        """A channel, by its name or its number."""
        return super().match(name) or super().match(f"channel{name}")

    def _chunks(self, names: Sequence[str], verbatim: Sequence[str]) -> Iterator[Chunk]:
        n_read = 0
        for block in self.audio.blocks():
            columns = {name: Column(block[:, self.names.index(name)]) for name in names}
            rows, n_read = n_read + 1 + np.arange(len(block)), n_read + len(block)
            self.done = min(n_read / self.audio.n_frames, 1)
            yield Chunk(self.source, rows, columns)


@contextmanager
def open_recording(path: FilePath, form: TextFormat) -> Iterator[Table]:
    """Open audio or a table, as its suffix says, for one pass."""
    if path == "-":
        raise InputError("The recording is read twice, so it cannot be a pipe. Save it to a file.")
    if not is_audio(path):
        with open_table(path, form, keep_gaps=True) as table:
            yield table
    elif form != TextFormat():
        raise InputError(f"{path} is audio, so it takes no options for reading text.")
    else:
        yield AudioTable(open_audio(path))
