"""The pass of the extended and the unscented filter.

Both replace a function by a line, plus noise for what the line misses, and then take a step of the
square-root filter. The root's columns are the state, the observation and the smoother's z.
"""

from typing import Any, NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.core.vectors import all_finite, copy, energy, fill
from siglearn.statespace._functions import Function
from siglearn.statespace._loops import Trace, add_sources, at, log_density, record
from siglearn.statespace._roots import gram, roots_of
from siglearn.statespace._update import Sensors, decorrelate, update_root

GIVEN, DIFFERENCES, SIGMA_POINTS = range(3)
"""Ways to find the line."""

TRANSITION, TRANSITION_JACOBIAN, OBSERVATION, OBSERVATION_JACOBIAN, RESIDUAL = range(5)
INDEFINITE, UPDATE = 5, 6
"""Where a pass can fail."""


class Probe(NamedTuple):
    """Where one function is evaluated, what it gave, and the line through that."""

    way: int
    radius: float  # of the sigma points, in deviations
    excess: float  # β − α²
    points: Array  # the centre, and then one either way in each direction
    widths: Array
    values: Array  # at the centre, and then the others less that
    centre: Array
    spread: Array  # what each source of the state does to the value
    noise: Array  # and the covariance that is left, with its root

    @classmethod
    def new(cls, way: int, radius: float, excess: float, d: int, n: int) -> "Probe":
        """For a function from d numbers to n."""
        shapes: tuple[Any, ...] = (2 * d + 1, d), d, (2 * d + 1, n), n, (d, n), (2, n, n)
        return cls(way, radius, excess, *map(np.zeros, shapes))


@compiled
def _place(probe: Probe, m: Array, U: Array, y: Array, R: Array) -> None:
    d, points = m.size, probe.points
    for i in range(len(points)):
        copy(points[i], m)
    # Where values dwarf their deviations, a small step in any state is lost in their rounding.
    coarseness = 0.0
    for i in range(d):
        variance = energy(U[: i + 1, i])
        if variance > 0:
            coarseness = max(coarseness, abs(m[i]) / np.sqrt(variance))
    for a in range(y.size):
        if R[a, a] > 0 and not np.isnan(y[a]):
            coarseness = max(coarseness, abs(y[a]) / np.sqrt(R[a, a]))
    for i in range(d):
        probe.widths[i] = 1.0
        if probe.way == SIGMA_POINTS:
            for j in range(i, d):
                points[1 + i, j] += probe.radius * U[i, j]
                points[1 + d + i, j] -= probe.radius * U[i, j]
        elif probe.way == DIFFERENCES:
            variance = energy(U[: i + 1, i])
            # Rounding grows with the state's size, and a function may bend within its deviation.
            size = max(abs(m[i]), np.sqrt(variance)) or 1.0
            step = 6e-6 * size * max(np.sqrt(variance) / size, 1e-3) ** (2 / 3)
            step = max(step, np.sqrt(variance) * min(1e-10 * coarseness, 1.0))
            points[1 + i, i], points[1 + d + i, i] = m[i] + step, m[i] - step
            probe.widths[i] = points[1 + i, i] - points[1 + d + i, i]


@compiled
def _fit_line(probe: Probe, U: Array, cov: Array) -> int:
    """Returns 0, or 1 if a value is not finite, or 2 if the noise is indefinite."""
    (d, n), values, noise = probe.spread.shape, probe.values, probe.noise[0]
    if not all_finite(values.reshape(values.size)):
        return 1
    fill(probe.centre, 0)
    for a in range(n):
        copy(noise[a], cov[a])
    for c in range(d):
        for a in range(n):
            if probe.way == SIGMA_POINTS:
                probe.spread[c, a] = (values[1 + c, a] - values[1 + d + c, a]) / (2 * probe.radius)
                bend = (values[1 + c, a] + values[1 + d + c, a]) / (2 * probe.radius**2)
                probe.centre[a] += bend
                for b in range(n):
                    noise[a, b] += bend * (values[1 + c, b] + values[1 + d + c, b]) / 2
            else:
                total = 0.0
                for i in range(c, d):
                    total += U[c, i] * (values[1 + i, a] - values[1 + d + i, a]) / probe.widths[i]
                probe.spread[c, a] = total
    for a in range(n):
        for b in range(n):
            noise[a, b] += probe.excess * probe.centre[a] * probe.centre[b]
    for a in range(n):
        probe.centre[a] += values[0, a]
    return 2 * (roots_of(probe.noise[:1], probe.noise[1:]) >= 0)


@compiled(allocates=False)
def _predict(probe: Probe, m: Array, U: Array, W: Array, trace: Trace, t: int) -> None:
    (d, width), linked = U.shape, len(trace.links) > 0
    copy(m, probe.centre)
    for c in range(d):
        copy(W[c, :d], probe.spread[c])
    add_sources(U, W, probe.noise[1], d, width, linked)
    if linked:
        gram(trace.link_noise[t], W, 2 * d, width - d, d)


@compiled(allocates=False)
def _update(probe: Probe, e: Array, m: Array, U: Array, room: Any, trace: Trace, t: int) -> bool:
    sensors, H, work, move, levels = room
    (d, width), k = U.shape, e.size
    for a in range(k):
        variance = probe.noise[0, a, a]
        for c in range(d):
            U[c, d + a] = probe.spread[c, a]
            variance += probe.spread[c, a] ** 2
        trace.prediction[t, a] = levels[d + a] = probe.centre[a]
        trace.prediction_var[t, a] = variance
    fill(move, 0)
    seen = decorrelate(sensors, H, probe.noise[0], e, levels, True, True)
    rank, log_det, distance = update_root(U, sensors, seen, move, work, d, d + k, width)
    trace.squared_distance[t] = distance
    trace.step_log_likelihood[t] = log_density(m, rank, log_det, distance)
    for i in range(d):
        trace.mean[t, i] = m[i] = m[i] + move[i]
    if len(trace.links):
        record(trace, t, U, move, d, width)
    elif len(trace.cov):
        gram(trace.cov[t], U, d, 0, d)
    return distance < np.inf and all_finite(m)


def new_room(d: int, k: int, width: int) -> tuple[Any, ...]:
    """The scratch arrays of an update."""
    sensors = Sensors.new(k, d + k, np.dtype(float))
    return sensors, np.eye(k, d + k, d), np.zeros((1, 1, width)), np.zeros(width), np.zeros(d + k)


@compiled
def _store(probe: Probe, i: int, value: Array) -> bool:
    """Keep the value at point i; or for −1, a Jacobian. False if it has the wrong size."""
    d, n = probe.spread.shape
    if value.size != (d * n if i < 0 else n):
        return False
    for j in range(value.size):
        if i < 0:
            probe.values[1 + j % d, j // d] = value[j]
        else:
            probe.values[i, j] = value[j]
    return True


@compiled
def run_pass(
    f: Function,
    f_jacobian: Function,
    h: Function,
    h_jacobian: Function,
    residual: Function,
    data: tuple[Array, Array, Array, Array],
    m: Array,
    U: Array,
    first: bool,
    trace: Trace,
    probes: tuple[Probe, Probe],
    room: Any,
) -> tuple[int, int, bool]:
    """Returns the row that failed or −1, where it failed, and whether by the size of a result."""
    (y, u, Q, R), (moves, sees) = data, probes
    W, reading = np.zeros((2 * len(U), U.shape[1])), np.zeros(y.shape[1])
    for t in range(len(y)):
        if t or not first:
            _place(moves, m, U, y[t], R[at(R, t)])
            for i in range(1 if moves.way == GIVEN else len(moves.points)):
                value = f(moves.points[i], u[t])
                if value.size != m.size:
                    return t, TRANSITION, True
                _store(moves, i, value - moves.values[0] if i else value)
            if moves.way == GIVEN and not _store(moves, -1, f_jacobian(moves.points[1], u[t])):
                return t, TRANSITION_JACOBIAN, True
            fault = _fit_line(moves, U, Q[at(Q, t)])
            if fault:
                return t, TRANSITION if fault == 1 else INDEFINITE, False
            _predict(moves, m, U, W, trace, t)
        _place(sees, m, U, y[t], R[at(R, t)])
        for i in range(1 if sees.way == GIVEN else len(sees.points)):
            if not _store(sees, i, h(sees.points[i], u[t])):
                return t, OBSERVATION, True
            if i and not _store(sees, i, residual(sees.values[i], sees.values[0])):
                return t, RESIDUAL, True
        if sees.way == GIVEN and not _store(sees, -1, h_jacobian(sees.points[1], u[t])):
            return t, OBSERVATION_JACOBIAN, True
        fault = _fit_line(sees, U, R[at(R, t)])
        if fault:
            return t, OBSERVATION if fault == 1 else INDEFINITE, False
        for a in range(reading.size):
            reading[a] = sees.centre[a] if np.isnan(y[t, a]) else y[t, a]
        e = residual(reading, sees.centre)
        if e.size != reading.size or not np.isfinite(e).all():
            return t, RESIDUAL, e.size != reading.size
        if not _update(sees, e + 0 * y[t], m, U, room, trace, t):
            return t, UPDATE, False
    return -1, 0, False
