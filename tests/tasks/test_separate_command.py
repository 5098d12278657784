"""The command line of separate."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from tests.commands import assert_refused
from tests.tasks.mixtures import frame_of, sources, worst_match
from tests.tasks.tables import write

S = sources(n=1000)
SEPARATE = ["separate", "t.csv", "-o", "out.csv"]


@pytest.fixture(autouse=True)
def _recordings():
    frame = frame_of(S)
    write(frame)
    write(frame[["a"]].assign(time=np.arange(1000)), "one.csv")
    write(frame[:20], "short.csv")
    write(frame.assign(b=frame["b"].astype(object).mask(frame.index == 40, "lost")), "word.csv")
    write(frame.assign(source1="x"), "named.csv")
    np.save("wide.npy", sources(n=2000).T)
    np.save("complex.npy", S * 1j)
    soundfile.write("mono.wav", S[:, 0] / 10, 8000)
    soundfile.write("left.wav", np.c_[S[:, 0] / 10, np.zeros(1000)], 8000)


def test_it_prints_the_count_its_reason_and_the_assumption(run):
    status, out, err = run(*SEPARATE)
    assert (status, err) == (0, "")
    assert "Sources    3 (one for each channel" in out
    assert "instantaneous mixing" in out
    assert "instantaneous mixing" in " ".join(run("separate", "--help")[1].split())


def test_options_reach_the_job(run):
    options = ["--method", "jade", "--sources", "2", "--columns", "C,a", "--sample-rate", "250"]
    result = json.loads(run(*SEPARATE, *options, "--remove", "source1,1", "--json")[1])
    assert (result["method"], result["n_sources"], result["removed"]) == ("jade", 2, [1])
    assert (result["channels"], result["carried"]) == (["a", "c"], ["b"])
    assert result["sample_rate"] == 250


def test_a_table_can_go_to_standard_output(run):
    assert worst_match(S, pd.read_csv(io.StringIO(run("separate", "t.csv", "-o", "-")[1]))) > 0.99
    assert not Path("-").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("mono.wav -o out.wav", "only one channel"),
        ("left.wav -o out.wav", "'channel1' are silent or constant"),
        ("one.csv -o out.csv", "only one channel, 'a'"),
        ("short.csv -o out.csv", "at least 64 rows"),
        ("wide.npy -o out.npy", "transpose"),
        ("complex.npy -o out.npy", "real numbers"),
        ("word.csv -o out.csv", "row 42, column 'b': 'lost' is not a number"),
        ("named.csv -o out.csv", "two columns named 'source1'"),
        ("none.wav -o out.wav", "does not exist"),
        ("- -o out.csv", "cannot be a pipe"),
        ("t.csv -o t.csv", "would replace"),
        ("t.csv -o out.wav", "End the output in .csv."),
        ("t.csv -o out.edf", "End the output in .csv."),
        ("t.csv -o out.h5", "End the output in .csv."),
        ("t.csv -o out.parquet", "End the output in .csv."),
        ("wide.npy -o out.parquet", "End the output in .npy or .csv."),
        ("left.wav -o out.csv", "End it in .wav"),
        ("left.wav -o out.wav --decimal ,", "no options for reading text"),
        ("t.csv -o out.csv --remove 0,3", "there are 3, numbered from 0 to 2"),
        ("t.csv -o out.csv --remove -1", "such as 0,3"),
        ("t.csv -o out.csv --remove ,", "such as 0,3"),
        ("t.csv -o out.csv --sources 4", "--sources may be at most 3"),
        ("t.csv -o out.csv --sources 0", "--sources"),
        ("t.csv -o out.csv --method pca", "fastica"),
        ("t.csv -o out.csv --columns a,z", "no column 'z'"),
        ("t.csv -o out.csv --sample-rate 0", "--sample-rate"),
        ("t.csv -o out.csv --report none/r.html", "Cannot write"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(run, arguments, words):
    assert_refused(run, ["separate", *arguments.split()], words)
