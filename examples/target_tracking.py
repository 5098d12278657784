"""Track a vehicle from a radar's noisy ranges and bearings, with an unscented Kalman smoother.

    python examples/target_tracking.py [TABLE]    # writes target_tracking.png

TABLE is a GPS track with the columns time (ISO), lat and lon, which serves as the true path.
Without it, the path is simulated. The radar always is.
"""

import sys
from datetime import datetime

import numpy as np

from siglearn import plot
from siglearn.io import read_table
from siglearn.statespace import UnscentedKalmanFilter

rng = np.random.default_rng(0)
if sys.argv[1:]:
    stamps, lat, lon = read_table(sys.argv[1], ["time", "lat", "lon"]).values()
    t = np.array([datetime.fromisoformat(stamp).timestamp() for stamp in stamps])
    path = 111_200 * np.c_[(lon - lon[0]) * np.cos(np.radians(lat[0])), lat - lat[0]]
else:
    t = rng.uniform(0.5, 1.5, 300).cumsum()
    path = np.c_[600 * np.sin(t / 50), 300 * np.sin(t / 25)]
path += [-np.ptp(path), 0] - path.mean(axis=0)  # due west of the radar, where bearings wrap


def move(x: np.ndarray, dt: np.ndarray) -> np.ndarray:
    """Constant velocity. The state is east, north and their speeds."""
    return np.r_[x[:2] + dt * x[2:], x[2:]]


def sense(x: np.ndarray) -> np.ndarray:
    """Range and bearing."""
    return np.array([np.hypot(x[0], x[1]), np.arctan2(x[1], x[0])])


noise, dt = np.array([20, 0.03]), np.diff(t, prepend=t[0])
y = sense(path.T).T + noise * rng.standard_normal(path.shape)
plots = y[:, :1] * np.c_[np.cos(y[:, 1]), np.sin(y[:, 1])]
tracker = UnscentedKalmanFilter(
    transition=move,
    observation=sense,
    residual=lambda a, b: [a[0] - b[0], (a[1] - b[1] + np.pi) % (2 * np.pi) - np.pi],
    transition_cov=[np.kron([[s**3 / 3, s**2 / 2], [s**2 / 2, s]], np.eye(2)) for s in dt],
    observation_cov=noise**2,
    initial_mean=[*plots[0], 0, 0],
    initial_cov=[1e4, 1e4, 400, 400],
)
track = tracker.smooth(y, controls=dt).mean[:, :2]
gain = np.linalg.norm(plots - path) / np.linalg.norm(track - path)
print(f"Error of the radar over that of the track: {gain:.1f}")

clouds = {"Radar": plots, "Track": track, "True": path}
figure = plot.scatter(clouds, xlabel="East (m)", ylabel="North (m)", aspect="equal")
figure.savefig("target_tracking.png")
