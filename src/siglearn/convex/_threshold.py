"""Rules that shrink small entries to zero."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_finite, refuse_first
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, check_integer, check_number
from siglearn.core.typing import Array


def threshold(
    x: ArrayLike,
    level: ArrayLike | None = None,
    *,
    rule: str = "soft",
    n_nonzero_coefs: int | None = None,
    concavity: float = 3.7,
) -> Array:
    """Set the entries of x up to ``level`` in magnitude to zero, and shrink the others.

    A complex entry keeps its phase. It costs O(n).

    Parameters
    ----------
    x : array_like
        Of any shape. Single precision is kept.
    level : float or array_like
        The threshold t: one for all, or any that broadcast to x.
    rule : {"soft", "hard", "scad", "garrote"}
        What becomes of a magnitude m above t. Soft: m − t, the proximal map of t‖x‖₁. Hard: m.
        SCAD: soft up to 2t, hard beyond ``concavity``·t, and linear between. Garrote: m − t²/m.
    n_nonzero_coefs : int
        In place of ``level`` and ``rule``, keep this many of the largest entries as they are. The
        first of equal entries wins.
    concavity : float
        For SCAD; above 2.

    Examples
    --------
    >>> from siglearn.convex import threshold
    >>> threshold([3, 1, 0.5, 3 + 4j], 1).round(2)
    array([2. +0.j , 0. +0.j , 0. +0.j , 2.4+3.2j])
    >>> threshold([3, 1, 0.5, -4], n_nonzero_coefs=2)
    array([ 3.,  0.,  0., -4.])
    """
    values = as_finite("x", x)
    check_choice("rule", rule, ("soft", "hard", "scad", "garrote"))
    if (level is None) == (n_nonzero_coefs is None):
        raise InputError("Give either level or n_nonzero_coefs, and not both.")
    if level is None:
        if rule not in ("soft", "hard"):
            raise InputError(f"rule={rule!r} needs a level: n_nonzero_coefs shrinks nothing.")
        return keep_largest(values, check_integer("n_nonzero_coefs", n_nonzero_coefs, 0))
    t, size = as_finite("level", level), abs(values)
    if t.dtype.kind == "c" or not broadcasts(t, values):
        raise InputError(
            f"level must be real and broadcast to the shape {values.shape} of x, "
            f"but is {t.dtype} of shape {t.shape}."
        )
    refuse_first("level", t, t < 0, "A threshold cannot be negative.")
    kept, safe = size > t, np.where(size > 0, size, 1)
    if rule == "soft":
        found = soft(values, t)
    elif rule == "scad":
        a = check_number("concavity", concavity, "(2, inf)")
        found = soft(values, np.clip((a * t - size) / (a - 2), 0, t))
    else:
        found = values * (1 - (np.minimum(t, safe) / safe) ** 2 if rule == "garrote" else 1)
    return np.where(kept, found, 0).astype(values.dtype)


def broadcasts(part: Array, whole: Array) -> bool:
    """Whether ``part`` stretches to the shape of ``whole``, and no further."""
    pairs = zip(part.shape[::-1], whole.shape[::-1], strict=False)
    return part.ndim <= whole.ndim and all(a in (1, b) for a, b in pairs)


def clip_modulus(x: Array, level: Any) -> Array:
    """Bring magnitudes down to at most ``level``, which may be infinite."""
    if x.dtype.kind != "c":
        return np.minimum(np.maximum(x, -level), level)
    size = abs(x)
    return x * np.divide(level, size, out=np.ones_like(size), where=size > level)


def soft(x: Array, level: Any) -> Array:
    """The soft threshold, unchecked."""
    return x - clip_modulus(x, level)


def largest_indices(size: Array, k: int) -> Array:
    """Where the k largest of a vector of magnitudes are, in order of index. Earlier ties win."""
    if k <= 0 or k >= len(size):
        return np.arange(len(size) if k > 0 else 0)
    cut = np.partition(size, -k)[-k]
    chosen = size > cut
    chosen[np.flatnonzero(size == cut)[: k - np.count_nonzero(chosen)]] = True
    return np.flatnonzero(chosen)


def keep_largest(x: Array, k: int) -> Array:
    """All but the k largest entries set to zero, unchecked."""
    flat = x.ravel()
    kept, chosen = np.zeros_like(flat), largest_indices(abs(flat), k)
    kept[chosen] = flat[chosen]
    return kept.reshape(x.shape)
