"""One Gaussian factor model, x = mean + z @ loadings + noise: its posterior and its EM step."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from siglearn.core.arrays import double_of
from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.latent._base import squares
from siglearn.latent._regression import blocks_of, weighted_grams

_COLLAPSED = 1e-6  # the power of a factor over that of the noise


class Block(NamedTuple):
    """Some rows, with zeros in their gaps. Rows that see the same entries share a pattern."""

    place: slice
    values: Array
    patterns: Array
    which: Array

    @property
    def seen(self) -> Array:
        """1 where an entry is there: for each row, or one row for all."""
        return self.patterns if len(self.patterns) == 1 else self.patterns[self.which]


def as_blocks(rows: Array, m: int) -> Iterator[Block]:
    """Cut a table, whose gaps are NaN, for a model of m factors."""
    has_gaps = np.isnan(rows).any()
    for place in blocks_of(len(rows), 8 * rows.shape[1] + (m + 1) ** 2 * has_gaps):
        own = rows[place]
        if not (gaps := np.isnan(own)).any():
            yield Block(place, own, np.ones((1, own.shape[1])), np.zeros(len(own), int))
            continue
        keys = np.packbits(gaps, axis=1)
        keys = keys.view(f"V{keys.shape[1]}").ravel()
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        yield Block(place, np.where(gaps, 0, own), 1.0 - gaps[firsts], which)


class Posterior(NamedTuple):
    """Of a block: its deviations from the mean, the factors' means, and log p(x) of each row.

    ``cov`` is the factors' covariance under each pattern.
    """

    deviations: Array
    mean: Array
    cov: Array
    log_density: Array


class Factors(NamedTuple):
    """The parameters. ``noise`` has a variance for each feature."""

    mean: Array
    loadings: Array
    noise: Array

    def posterior(self, block: Block) -> Posterior:
        """Given the entries that are seen. A complex model is circular."""
        root, seen = np.sqrt(self.noise), block.seen
        deviations = (block.values - self.mean) * seen
        white, basis = deviations / root, self.loadings / root
        precision = weighted_grams(block.patterns, basis) + np.eye(len(basis))
        cov, pulls = np.linalg.inv(precision), white @ basis.conj().T
        shared = len(cov) == 1
        z = pulls @ cov[0].T if shared else np.einsum("nij,nj->ni", cov[block.which], pulls)
        white -= z @ basis if shared and seen.all() else (z @ basis) * seen
        # Unlike the form from Woodbury's identity, these two sums cannot cancel.
        distances = np.einsum("ij,ij->i", white, white.conj()).real + squares(z).sum(axis=1)
        half = 1 if basis.dtype.kind == "c" else 0.5
        volumes = np.linalg.slogdet(precision)[1] + block.patterns @ np.log(
            np.pi / half * self.noise
        )
        return Posterior(deviations, z, cov, -half * (distances + volumes[block.which]))

    def canonical(self) -> Self:
        """The rotation in which the factors, over the noise, are orthogonal and fall in power."""
        root = np.sqrt(self.noise)
        _, values, directions = linalg.svd(self.loadings / root, full_matrices=False)
        return self._replace(loadings=values[:, None] * directions * root)

    def pruned(self) -> Self:
        """Canonical, and without the factors that have collapsed. One is always left."""
        model = self.canonical()
        powers = (squares(model.loadings) / model.noise).sum(axis=1)
        return model._replace(loadings=model.loadings[: max(np.sum(powers > _COLLAPSED), 1)])


class Moments:
    """Weighted sums for the M-step, of the factors with a 1 appended for the mean."""

    def __init__(self, model: Factors) -> None:
        (m, p), dtype = model.loadings.shape, model.loadings.dtype
        self.model, self.energy = model, np.zeros(p)
        self.cross, self.whole = np.zeros((p, m + 1), dtype), np.zeros((m + 1, m + 1), dtype)
        self.second = np.zeros((1, m + 1, m + 1), dtype)  # over the rows that see each feature

    def add(self, block: Block, posterior: Posterior, weights: Array) -> None:
        """Take in a block."""
        z = np.column_stack([posterior.mean, np.ones(len(weights))])
        weighted = weights[:, None] * z.conj()
        self.cross += posterior.deviations.T @ weighted
        self.energy += weights @ squares(posterior.deviations)
        if block.patterns.all():
            terms = (z.T @ weighted)[None]
            terms[0, :-1, :-1] += weights.sum() * posterior.cov[0]
            self.second = self.second + terms
        else:
            terms = z[:, :, None] * weighted[:, None]
            terms[:, :-1, :-1] += weights[:, None, None] * posterior.cov[block.which]
            sums = block.patterns[block.which].T @ terms.reshape(len(z), -1).view(float)
            self.second = self.second + sums.view(terms.dtype).reshape(-1, *terms.shape[1:])
        self.whole += terms.sum(axis=0)

    @property
    def counts(self) -> Array:
        """The weight of the rows that see each feature."""
        return np.broadcast_to(self.second[:, -1, -1].real, self.energy.shape)

    def maximize(self, automatic: bool) -> tuple[Factors, Array]:
        """The new mean and loadings, and the squared error of each feature, for its noise.

        If ``automatic``, each factor has a prior whose precision is p over its power. The factors'
        own mean and covariance are folded into the model, without which EM crawls in low noise.
        """
        model, (m, p), total = self.model, self.model.loadings.shape, self.whole[-1, -1].real
        ridge = np.full(m + 1, 1e-14 * total)
        if automatic:
            ridge[:m] += p / ((squares(model.loadings) / model.noise).sum(axis=1) + 1e-30)
        system = (self.second + np.diag(ridge)).swapaxes(1, 2)
        if len(system) == 1:
            rows = np.linalg.solve(system[0], self.cross.T).T
        else:
            rows = np.linalg.solve(system, self.cross[..., None])[..., 0]
        errors = self.energy - np.einsum("ij,ij->i", rows, self.cross.conj()).real
        errors -= squares(rows) @ ridge
        center = self.whole[:m, -1] / total
        cov = (self.whole[:m, :m] - total * np.outer(center, center.conj())) / (
            total + p * automatic
        )
        loadings = (rows[:, :m] @ np.linalg.cholesky(cov)).T
        found = Factors(model.mean + rows[:, -1] + rows[:, :m] @ center, loadings, model.noise)
        return found, np.maximum(errors, 0)


def principal_factors(rows: Array, weights: Array, m: int, floor: float) -> Factors:
    """Probabilistic PCA in closed form, with any gaps at their columns' means."""
    seen = ~np.isnan(rows)
    mean = weights @ np.where(seen, rows, 0) / np.maximum(weights @ seen, 1e-300)
    scaled = np.where(seen, rows - mean, 0) * np.sqrt(weights / weights.sum())[:, None]
    _, values, directions = linalg.svd(scaled, full_matrices=False)
    powers, p = values**2, len(mean)
    noise = max(powers[m:].sum() / (p - m) if m < p else powers[-1] / 2, floor)
    loadings = 1e-6 * np.sqrt(noise) * np.eye(m, p, dtype=rows.dtype)  # where the rows are too few
    sizes = np.sqrt(np.maximum(powers[:m] - noise, 1e-12 * noise))
    loadings[: len(sizes)] = sizes[:, None] * directions[:m]
    return Factors(mean, loadings, np.full(p, noise))


def most_factors(rows: Array, spherical: bool) -> int:
    """How many the rows could bear, if their number is to be found."""
    p = rows.shape[1]
    # With more, a noise for each feature would give the model more parameters than a covariance.
    most = p - 1 if spherical else p + 0.5 - np.sqrt(2 * p + 0.25)
    return max(int(min(most + 1e-9, np.count_nonzero(~np.isnan(rows)) / p / 2, 100)), 1)


def column_scales(rows: Array, spherical: bool) -> tuple[Array, Array]:
    """The mean of each column, and a unit for it: one for all if the noise is ``spherical``."""
    first = rows[np.isnan(rows).argmin(axis=0), np.arange(rows.shape[1])]
    shifted = rows - (first := first.astype(double_of(rows.dtype)))
    size = np.nanmax(abs(shifted), axis=0)
    spread = size * np.nanstd(shifted / np.where(size, size, 1), axis=0)
    spread[spread <= 1e-15 * abs(first)] = 0
    usual = np.hypot.reduce(spread) / np.sqrt(len(spread))
    if not usual:
        raise InputError("X does not vary, so it has no factors.")
    if (scale := np.where((spread == 0) | spherical, usual, spread)).min() < 1e-145:
        raise InputError(f"Column {scale.argmin()} of X is too small to square. Rescale it.")
    return first + np.nanmean(shifted, axis=0), scale


def check_kind(rows: Array, loadings: Array) -> None:
    """A real density has no value at a complex row."""
    if rows.dtype.kind == "c" and loadings.dtype.kind != "c":
        raise InputError("X is complex, but the model was fitted to real rows.")
