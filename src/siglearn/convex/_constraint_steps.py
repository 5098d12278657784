"""Our sets as data, so that a compiled loop can project on them after every sample."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from siglearn.convex._balls import Ball, Simplex
from siglearn.convex._flat_sets import AffineSet, Box, Halfspace, Hyperslab
from siglearn.convex._sample_steps import shrunk
from siglearn.convex._water_level import water_level
from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.core.vectors import abs2, add_scaled, dot_conj, like

_BOX, _HALFSPACE, _SLAB, _BALL, _L1_BALL, _SIMPLEX = range(6)


class Encoded(NamedTuple):
    """Projections to make in turn, one a row. An affine set is a slab for each of its equations."""

    kinds: Array
    sizes: Array  # a radius, or a slab's half width
    offsets: Array
    vectors: Array  # a unit normal, or a centre
    reals: Array  # two bounds, or weights
    spare: Array

    def reordered(self, order: Array) -> "Encoded":
        """The same sets, for the vector x[order]."""
        return self._replace(
            vectors=np.take(self.vectors, order, axis=-1), reals=np.take(self.reals, order, axis=-1)
        )


def as_sets(constraint: Any) -> list[Any]:
    """Require None, a set, or a list of sets."""
    sets = [] if constraint is None else constraint
    sets = list(sets) if isinstance(sets, list | tuple) else [sets]
    if not all(hasattr(one, "project") and not isinstance(one, type) for one in sets):
        raise InputError(
            f"constraint must be a set of siglearn.convex or a list of them, but is {constraint!r}."
        )
    return sets


def encode_constraint(constraint: Any, x: Array) -> Encoded | None:
    """Encode `as_sets` for vectors like x. None if a set is a user's own, or a level set."""
    sets = as_sets(constraint)
    if any(type(one) not in (AffineSet, Ball, Box, Halfspace, Hyperslab, Simplex) for one in sets):
        return None
    point = x.astype(np.promote_types(x.dtype, float))
    rows = [row for one in sets for row in _rows(one._ready(point))]
    offsets, vectors = np.zeros(len(rows), x.dtype), np.zeros((len(rows), x.size), x.dtype)
    reals = np.zeros((len(rows), 2, x.size))
    for i, (_, _, offset, vector, *parts) in enumerate(rows):
        if x.dtype.kind != "c" and (np.iscomplexobj(offset) or np.iscomplexobj(vector)):
            raise InputError("constraint is complex, but the data are real. Pass complex data.")
        offsets[i], vectors[i] = offset, vector
        for j, part in enumerate(parts):
            reals[i, j] = part
    kinds, sizes = np.array([r[0] for r in rows], np.int64), np.array([r[1] for r in rows], float)
    return Encoded(kinds, sizes, offsets, vectors, reals, np.zeros((2, x.size)))


def _rows(one: Any) -> list[tuple[Any, ...]]:
    if isinstance(one, Box):
        return [(_BOX, 0, 0, 0, one.low, one.high)]
    if isinstance(one, Halfspace):
        return [(_HALFSPACE, 0, one.offset, one.unit)]
    if isinstance(one, Hyperslab):
        return [(_SLAB, one.epsilon, one.offset, one.unit)]
    if isinstance(one, Ball):
        return [(_BALL if one.norm == 2 else _L1_BALL, one.radius, 0, one.c, one.w)]
    if isinstance(one, Simplex):
        return [(_SIMPLEX, one.radius, 0, 0, 1)]
    A = one.equations.A
    normals, inside = (
        linalg.orth(A.H.columns(np.arange(A.shape[0]))),
        one._project(np.zeros(A.shape[1])),
    )
    return [(_SLAB, 0, np.vdot(normal, inside), normal) for normal in normals.T]


@compiled(inline=True)
def project_in_place(x: Array, encoded: Encoded) -> None:
    """Project on each set in turn."""
    for row in range(encoded.kinds.size):
        kind, size, vector = encoded.kinds[row], encoded.sizes[row], encoded.vectors[row]
        first, second = encoded.reals[row, 0], encoded.reals[row, 1]
        if kind == _BOX:
            for i in range(x.size):
                if x[i].real < first[i] or x[i].real > second[i]:
                    x[i] = first[i] if x[i].real < first[i] else second[i]
        elif kind == _HALFSPACE:
            add_scaled(x, max((encoded.offsets[row] - dot_conj(x, vector)).real, 0.0), vector)
        elif kind == _SLAB:
            add_scaled(x, shrunk(encoded.offsets[row] - dot_conj(x, vector), size), vector)
        elif kind == _BALL:
            _onto_ellipsoid(x, vector, first, size)
        elif kind == _L1_BALL:
            onto_l1_ball(x, vector, first, size, encoded.spare)
        else:
            depths = encoded.spare[0]
            for i in range(x.size):
                depths[i] = x[i].real
            level = water_level(depths, first, size)
            for i in range(x.size):
                x[i] = max(depths[i] - level, 0.0)


@compiled(inline=True)
def onto_l1_ball(x: Array, center: Array, weights: Array, radius: float, spare: Array) -> None:
    """Project on Σ w|x − center| ≤ radius, with two rows to spare."""
    depths, widths, total = spare[0], spare[1], 0.0
    for i in range(x.size):
        size = abs(x[i] - center[i])
        depths[i], widths[i] = size / weights[i] if weights[i] else 0.0, weights[i] * weights[i]
        total += weights[i] * size
    if total > radius:
        level = water_level(depths, widths, radius)
        for i in range(x.size):
            if weights[i] and x[i] != center[i]:
                share = weights[i] * max(depths[i] - level, 0.0) / abs(x[i] - center[i])
                x[i] = center[i] + like(x, share) * (x[i] - center[i])


@compiled(inline=True)
def _onto_ellipsoid(x: Array, center: Array, weights: Array, radius: float) -> None:
    """Newton's method on the reciprocal of the length, which for a ball is exact in one step."""
    multiplier = 0.0 if radius else 1e300
    for _ in range(50 if radius else 0):
        energy = slope = 0.0
        for i in range(x.size):
            shrink = 1 / (1 + multiplier * weights[i] ** 2)
            part = abs2(x[i] - center[i]) * (weights[i] * shrink) ** 2
            energy, slope = energy + part, slope + part * weights[i] ** 2 * shrink
        if not energy > radius**2 * (1 + 1e-14):
            break
        multiplier += (np.sqrt(energy) / radius - 1) * energy / slope
    if multiplier:
        for i in range(x.size):
            x[i] = center[i] + (x[i] - center[i]) * like(x, 1 / (1 + multiplier * weights[i] ** 2))
