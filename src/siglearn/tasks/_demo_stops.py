"""The stops of the tour. Each simulates an input, runs a job, and scores it against the truth."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy.signal import sawtooth
from sklearn.datasets import load_sample_image, make_moons

from siglearn import tasks
from siglearn.core.output import Outputs, atomic_output
from siglearn.core.typing import Array
from siglearn.datasets import make_call
from siglearn.graphical import BayesianNetwork
from siglearn.io import read_table
from siglearn.io._audio import open_audio, write_audio
from siglearn.io._write_table import text_output

_CONTENDERS = ["LogisticRegression", "GaussianClassifier", "KNeighborsClassifier", "SVC"]


class Stop(NamedTuple):
    """``run`` takes the folder and the report, and does what ``arguments`` do in that folder."""

    heading: str
    story: str
    arguments: str
    run: Callable[[Path, Path | None], str]
    has_report: bool = True


def _write_table(path: Path, **columns: Array) -> Path:
    with Outputs() as outputs:
        table = text_output(outputs, path)
        table.start(list(columns))
        table.write(v.round(4) if v.dtype.kind == "f" else v for v in columns.values())
    return path


def _rms(errors: Array) -> float:
    return float(np.sqrt(np.nanmean(np.square(errors))))


def _cancel(folder: Path, report: Path | None) -> str:
    call = make_call(delay_seconds=0.12, random_state=0)
    far, mic, clean = (folder / f"simulated_{name}.wav" for name in ("far", "mic", "call"))
    for path, signal in ((far, call.far), (mic, call.microphone)):
        with (
            atomic_output(path) as file,
            write_audio(file, call.sample_rate, 1, "WAV", "PCM_16") as write,
        ):
            write(signal)
    tasks.cancel(far, mic, clean, report=report)
    left = np.concatenate(list(open_audio(clean).blocks()))[:, 0] - call.near
    return f"the echo is {20 * np.log10(_rms(call.echo) / _rms(left)):.1f} dB lower"


def _separate(folder: Path, report: Path | None) -> str:
    rng, seconds = np.random.default_rng(0), np.arange(2500) / 250
    beats = np.exp(200 * (np.cos(2 * np.pi * 1.2 * seconds) - 1))
    sources = np.c_[6 * beats, np.sin(2 * np.pi * 50 * seconds), sawtooth(1.9 * seconds, 0.5)]
    leads = sources @ rng.uniform(-1, 1, (3, 5)) + 0.02 * rng.standard_normal((2500, 5))
    columns = {f"lead{i + 1}": lead for i, lead in enumerate(leads.T)}
    table = _write_table(folder / "simulated_leads.csv", **columns)
    output = folder / "simulated_sources.csv"
    result = tasks.separate(table, output, sample_rate=250, report=report)
    found = np.array(list(read_table(output).values()))
    least = abs(np.corrcoef(sources.T, found)[:3, 3:]).max(axis=1).min()
    least = np.floor(1000 * least) / 1000
    return f"{result.n_sources} sources, each correlated at least {least:.3f} with a true one"


def _track(folder: Path, report: Path | None) -> str:
    rng, weeks = np.random.default_rng(0), np.arange(260)
    truth = 40 + 0.04 * weeks + 5 * np.sin(2 * np.pi * 7 * weeks / 365.25)
    depth = truth + rng.normal(0, 1.5, 260)
    depth[150:175] = np.nan
    dates = np.datetime64("2020-01-06") + 7 * weeks
    table = _write_table(folder / "simulated_gauge.csv", date=dates, depth=depth)
    output = folder / "simulated_smooth.csv"
    tasks.track(table, output, season="1y", forecast=52, report=report)
    before, after = _rms(depth - truth), _rms(read_table(output)["depth"][:260] - truth)
    return f"an RMS error of {after:.2f}, gap included, from readings that err by {before:.2f}"


def _restore(folder: Path, report: Path | None) -> str:
    truth = load_sample_image("china.jpg")[40:296, 70:326].astype(float)
    noisy = np.random.default_rng(0).normal(truth, 25).round().clip(0, 255)
    image, output = folder / "simulated_noise.png", folder / "simulated_restored.png"
    with atomic_output(image) as file:
        Image.fromarray(noisy.astype(np.uint8)).save(file, "PNG")
    tasks.restore(image, output, report=report)
    with Image.open(output) as restored:
        before, after = (20 * np.log10(255 / _rms(x - truth)) for x in (noisy, np.array(restored)))
    return f"the peak signal-to-noise ratio rises from {before:.1f} to {after:.1f} dB"


def _compare(folder: Path, report: Path | None) -> str:
    points, sides = make_moons(400, noise=0.25, random_state=0)
    labels = np.where(sides, "lower", "upper")
    table = _write_table(folder / "simulated_arcs.csv", x=points[:, 0], y=points[:, 1], arc=labels)
    result = tasks.compare(table, target="arc", models=_CONTENDERS, report=report)
    return f"{result.winner} wins, with {result.models[0].score:.1%} of held-out points right"


def _sensor(volts: Array) -> Array:
    return 20 + 12 * np.tanh(volts - 2.5) + 3 * volts


def _fit(folder: Path, report: Path | None) -> str:
    rng = np.random.default_rng(0)
    volts = rng.uniform(0, 5, 120)
    readings = {"volts": volts, "celsius": rng.normal(_sensor(volts), 1)}
    table = _write_table(folder / "simulated_calibration.csv", **readings)
    model = folder / "simulated_sensor.npz"
    result = tasks.fit("GaussianProcessRegressor", table, model, target="celsius", report=report)
    return f"a held-out RMS error of {result.score:.2f} °C, where the noise is 1 °C"


def _apply(folder: Path, report: Path | None) -> str:
    rng = np.random.default_rng(1)
    hours = np.arange(200) / 4
    volts = 2.5 + 1.8 * np.sin(2 * np.pi * hours / 24) + 0.4 * np.sin(hours)
    celsius = rng.normal(_sensor(volts), 1)
    table = _write_table(folder / "simulated_readings.csv", volts=volts, celsius=celsius)
    output = folder / "simulated_predictions.csv"
    tasks.apply(folder / "simulated_sensor.npz", table, output, report=report)
    found = read_table(output)
    inside = np.mean(abs(found["prediction"] - celsius) <= 2 * found["std"])
    return f"{inside:.0%} of the new temperatures lie within two predicted deviations"


def _infer(folder: Path, report: Path | None) -> str:
    parents = {"noise": ["wear"], "heat": ["wear", "blockage"], "low_flow": ["blockage"]}
    chances: dict[str, Any] = {
        "wear": 0.05,
        "blockage": 0.1,
        "noise": [0.05, 0.8],
        "heat": [[0.02, 0.6], [0.5, 0.9]],
        "low_flow": [0.03, 0.9],
    }
    tables = {name: np.stack([1 - np.array(p), p], axis=-1) for name, p in chances.items()}
    path = folder / "simulated_pump.bif"
    BayesianNetwork(parents, tables, {name: ["no", "yes"] for name in tables}).to_bif(path)
    result = tasks.infer(path, {"heat": "yes", "low_flow": "no"}, report=report)
    return f"the chance of wear rises from 5% to {result.posteriors['wear']['yes']:.0%}"


def _models(folder: Path, report: Path | None) -> str:
    found = tasks.models()
    return f"{len(found)} models, of which {sum(m.online for m in found)} can go on learning"


STOPS = {
    "cancel": Stop(
        "Remove the echo from a call",
        "Two synthetic voices talk over each other in a simulated room. The report's own figures "
        "are lower, since it cannot tell the near voice from what is left of the echo.",
        "simulated_far.wav simulated_mic.wav -o simulated_call.wav",
        _cancel,
    ),
    "separate": Stop(
        "Unmix a recording",
        "Five simulated electrodes each pick up a heartbeat, mains hum and breathing.",
        "simulated_leads.csv --sample-rate 250 -o simulated_sources.csv",
        _separate,
    ),
    "track": Stop(
        "Smooth and forecast a series",
        "A simulated water gauge is read weekly for five years, and is broken for six months.",
        "simulated_gauge.csv --season 1y --forecast 52 -o simulated_smooth.csv",
        _track,
    ),
    "restore": Stop(
        "Clean an image",
        "Simulated noise is added to a photograph that scikit-learn ships (by danielbuechele, "
        "CC BY 2.0).",
        "simulated_noise.png -o simulated_restored.png",
        _restore,
    ),
    "compare": Stop(
        "Find the best model for a table",
        "Simulated points lie on two interlocking arcs. Without --models, it tries many more.",
        f"simulated_arcs.csv --target arc --models {','.join(_CONTENDERS)}",
        _compare,
    ),
    "fit": Stop(
        "Fit a model and save it",
        "A Gaussian process learns the curve of a simulated thermometer.",
        "GaussianProcessRegressor simulated_calibration.csv --target celsius "
        "-o simulated_sensor.npz",
        _fit,
    ),
    "apply": Stop(
        "Use a saved model",
        "That model turns two days of new voltages into temperatures with error bars.",
        "simulated_sensor.npz simulated_readings.csv -o simulated_predictions.csv",
        _apply,
    ),
    "infer": Stop(
        "Ask a Bayesian network",
        "A made-up pump runs hot, but its flow is normal, which speaks against a blockage.",
        "simulated_pump.bif --evidence heat=yes --evidence low_flow=no",
        _infer,
    ),
    "models": Stop(
        "See what can be fitted",
        "This lists the models that fit takes. Add a name to read about one.",
        "",
        _models,
        has_report=False,
    ),
}
