"""Looking around a chain's start: is it possible, how wide is the target, is the gradient right."""

import math

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.sampling._functions import Function


def show(x: Array) -> str:
    """A point, short enough for a message."""
    return np.array2string(x, separator=", ", threshold=8, precision=6, max_line_width=999)


class Surroundings:
    """A density with its context, to be called from Python."""

    def __init__(self, density: Function, context: Array, with_gradient: bool) -> None:
        self.density, self.context, self.with_gradient = density, context, with_gradient

    def __call__(self, x: Array) -> tuple[float, Array]:
        """The log density and the gradient."""
        gradient = np.zeros(len(x))
        return self.density(x, gradient, self.context), gradient

    def check_start(self, x: Array) -> None:
        """Require a finite log density and gradient."""
        value, gradient = self(x)
        if not math.isfinite(value):
            raise InputError(
                f"The log density is {'NaN' if math.isnan(value) else value} at the start, "
                f"x0 = {show(x)}. Start where it is finite."
            )
        if self.with_gradient and not (finite := np.isfinite(gradient)).all():
            raise InputError(
                f"gradient[{finite.argmin()}] is {gradient[finite.argmin()]} at the start, "
                f"x0 = {show(x)}. Start where it is finite."
            )

    def widths(self, x: Array) -> Array:
        """For each coordinate, roughly the standard deviation given the others.

        Starting the warm-up from these makes it indifferent to each coordinate's unit.
        """
        value = self(x)[0]
        return np.array([self._width(x, value, i) for i in range(len(x))])

    def _shifted(self, x: Array, i: int, h: float) -> float:
        moved = x.copy()
        moved[i] += h
        return self(moved)[0]

    def _width(self, x: Array, value: float, i: int) -> float:
        """The distance at which the log density has bent by a half, or the support has ended."""
        h = first = 0.1 * abs(float(x[i])) or 1.0
        low, high = 0.0, math.inf
        for _ in range(40):
            drops = [value - self._shifted(x, i, side) for side in (h, -h)]
            inside = [drop for drop in drops if math.isfinite(drop)]
            bend = abs(sum(inside)) / len(inside) if inside else math.inf
            if 0.25 < bend < 1:
                return h / math.sqrt(2 * bend)
            low, high = (h, high) if bend < 0.5 else (low, h)
            if high < 2 * low:
                return low
            h /= math.sqrt(2 * min(max(bend, 1e-4), 1e4))  # exact for a Gaussian
            if low and high < math.inf:
                h = math.sqrt(low * high)
        return first  # flat, or a spike

    def check_gradient(self, x: Array, widths: Array, names: Array) -> None:
        """Compare with finite differences. A start at the mode would hide most mistakes."""
        nearby = x + 0.3 * widths * np.cos(1 + np.arange(len(x)))
        for point in x, nearby:
            value, gradient = self(point)
            for i in range(len(x) if math.isfinite(value) else 0):
                found = self._contradiction(point, value, i, gradient[i], widths[i])
                if found is not None:
                    raise InputError(
                        f"gradient[{names[i]}] is {gradient[i]:.6g} at x = {show(point)}, but "
                        f"finite differences of the log density give {found:.6g}. Correct it, or "
                        "pass check_gradient=False if it is meant to be approximate."
                    )

    def _contradiction(
        self, x: Array, value: float, i: int, claimed: float, width: float
    ) -> float | None:
        """The slope, unless the claim lies between those to the left and right, as at a kink."""
        slopes: list[float] = []
        for fraction in 1e-3, 1e-6:
            h = (x[i] + max(fraction * width, np.spacing(abs(x[i])))) - x[i]
            values = np.array([self._shifted(x, i, -h), value, self._shifted(x, i, h)])
            if not np.isfinite(values).all():
                continue
            sides = np.diff(values) / h
            single = fraction == 1e-3 and (values.astype(np.float32) == values).all()
            rounding = (1e-6 if single else 1e-15) * abs(values).max() / h
            slack = 1e-3 * (abs(sides).max() + 1 / width)
            if rounding > slack and slopes:
                break
            if sides.min() - slack - rounding <= claimed <= sides.max() + slack + rounding:
                return None
            slopes.append(float(sides.mean()))
        return slopes[0] if slopes and not self._holds_widely(x, i, claimed, width) else None

    def _holds_widely(self, x: Array, i: int, claimed: float, width: float) -> bool:
        """Whether a long step bears a slope out. Single precision may hide in a double's sum."""
        for fraction in 0.03, 0.3, 10, 1000:
            h = fraction * width
            slope = (self._shifted(x, i, h) - self._shifted(x, i, -h)) / (2 * h)
            if abs(slope - claimed) < 3e-3 * (abs(claimed) + (fraction < 1) / width):
                return True
        return False
