"""Unmixing a sample of a recording."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.messages import listing
from siglearn.core.typing import Array
from siglearn.latent._fast_ica import FastICA
from siglearn.latent._infomax import InfomaxICA
from siglearn.latent._jade import JADE
from siglearn.latent._separation import Separator
from siglearn.tasks._notes import warnings_as_notes
from siglearn.tasks._separate_checks import PIECE, dependent_groups, look_gaussian
from siglearn.tasks._separate_count import Space, find_space
from siglearn.tasks._separate_rounding import rounding_error

METHODS: dict[str, Callable[[int], Separator]] = {
    "fastica": partial(FastICA, random_state=0),
    "infomax": partial(InfomaxICA, max_iter=500),
    "jade": JADE,
}
_MAX_JADE = 64
_FEWEST_ROWS, _ROWS_A_CHANNEL = 64, 5
_ROWS_A_WEIGHT = 10


class Unmixing(NamedTuple):
    """Sources of unit variance are ``(X − mean) @ unmixing.T``, over the channels that vary.

    Attributes
    ----------
    live : ndarray of bool, shape (n_channels,)
        Which channels vary. The others have weights of zero.
    mean, deviation : ndarray of shape (n_channels,)
    unmixing : ndarray of shape (n_sources, n_channels)
    mixing : ndarray of shape (n_channels, n_sources)
    kurtosis, gaussian : ndarray of shape (n_sources,)
    groups : list of list of int
        Sources that are not independent.
    reason : str
        Why there are so many sources.
    n_rows : int
        How many rows it was fitted to.
    """

    live: Array
    mean: Array
    deviation: Array
    unmixing: Array
    mixing: Array
    kurtosis: Array
    gaussian: Array
    groups: list[list[int]]
    reason: str
    n_rows: int
    converged: bool

    def sources(self, X: Array) -> Array:
        """The sources of some rows. A gap in a channel that varies is a gap in all of them."""
        return np.where(self.live, X - self.mean, 0) @ self.unmixing.T


def unmix(
    X: Array,
    channels: list[str],
    step: Callable[[Array], Array],
    method: str,
    n_sources: int | None,
    notes: list[str],
) -> Unmixing:
    """Count and find the sources of rows with gaps, given the ``step`` of their format."""
    live = np.fmax.reduce(X) > np.fmin.reduce(X)
    if live.sum() < 2:
        flat = [name for name, varies in zip(channels, live, strict=True) if not varies]
        raise InputError(
            f"At least two channels must vary, but {listing(flat)} are silent or constant."
        )
    X = _usable_rows(X[:, live])
    n, p = X.shape
    if n < (needed := max(_FEWEST_ROWS, _ROWS_A_CHANNEL * p)) or not np.ptp(X, axis=0).all():
        raise InputError(
            f"Separating {p:,} channels needs at least {needed:,} rows without a gap, in which all "
            f"of them vary, but there are {n:,}. Choose fewer --columns or, if each row is a "
            "channel, transpose the table."
        )
    mean, deviation = np.zeros((2, len(live)))
    mean[live], deviation[live] = X.mean(axis=0), X.std(axis=0)
    rounding = np.array([rounding_error(column, step) for column in X.T]) / deviation[live]
    X = (X - mean[live]) / deviation[live]
    space = find_space(X, rounding)
    reason, rank = _reason(space, len(live), n_sources), space.forward.shape[1]
    if (m := n_sources or space.n_sources) > rank:
        raise InputError(
            f"--sources may be at most {rank}, but is {m}: {_reason(space, len(live), None)}."
        )
    if method == "jade" and m > _MAX_JADE:
        raise InputError(
            f"jade takes at most {_MAX_JADE} sources, but there are {m}. Lower --sources, or "
            "choose another --method."
        )
    if n < _ROWS_A_WEIGHT * m * m:
        notes.append(f"{n:,} rows are few for {m} sources, so some may be spurious.")
    # The channels' parts in that space do not depend on its basis, so nor does the fit's start.
    kept = space.forward[:, :m]
    white = X @ kept
    patterns = white.T @ X / n
    with warnings_as_notes([]):  # they name parameters of the class, and the job has its own note
        model = METHODS[method](m).fit(white @ patterns)
    rotation = model.components_ @ patterns.T
    sources = white @ rotation.T
    unmixing, mixing = np.zeros((m, len(live))), np.zeros((len(live), m))
    unmixing[:, live] = rotation @ kept.T / deviation[live]
    mixing[live] = model.mixing_ * deviation[live, None]
    return Unmixing(
        live=live,
        mean=mean,
        deviation=deviation,
        unmixing=unmixing,
        mixing=mixing,
        kurtosis=model.kurtosis_,
        gaussian=look_gaussian(sources),
        groups=dependent_groups(sources),
        reason=reason,
        n_rows=n,
        converged=bool(model.converged_),
    )


def _usable_rows(X: Array) -> Array:
    """Without gaps, or digital silence, beside which a floor of noise would not look Gaussian."""
    pieces = np.arange(len(X)) // PIECE
    sounds = np.bincount(pieces, X.any(axis=1)) > 0
    return X[sounds[pieces] & ~np.isnan(X).any(axis=1)]


def _reason(space: Space, n_channels: int, given: int | None) -> str:
    if given is not None:
        return f"as given; the data suggest {space.n_sources}"
    n_live, rank = space.forward.shape
    less = {
        "silent or constant": n_channels - n_live,
        "that the others give to within rounding": n_live - rank,
        "for the sensors' white noise": rank - space.n_sources,
    }
    parts = " and ".join(f"{count} {why}" for why, count in less.items() if count)
    if not parts:
        return "one for each channel, since none is redundant and no floor of noise shows"
    return f"{n_channels} channels, less {parts}"
