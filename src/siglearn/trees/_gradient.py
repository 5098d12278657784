"""The rounds of gradient boosting, and the choice of how many to make."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from siglearn.core.typing import Array
from siglearn.trees._grower import Grower
from siglearn.trees._losses import Absolute, Log, Loss, median
from siglearn.trees._model import Sample
from siglearn.trees._nodes import Trees
from siglearn.trees._predict import add_outputs

_LEAST_FALL = 1e-6  # of the fall so far. The loss itself may be nearly all one outlier's
_ROUNDING = 1e-14
_MOST_STEP = 10.0  # of log-odds. Newton's method overshoots where the curvature vanishes


class Round(NamedTuple):
    """A tree for each output, and the summed losses of the two sets of rows after them."""

    trees: list[Trees]
    training: float
    held_out: float
    excess: float  # the held-out loss, less a constant that could drown its changes


class Booster:
    """Boosts on all of a sample, or on all but some of its rows."""

    def __init__(
        self, sample: Sample, grower: Grower, loss: Loss, rate: float, rng: np.random.Generator
    ) -> None:
        self.sample, self.grower, self.loss, self.rate, self.rng = sample, grower, loss, rate, rng
        self.start = loss.start()

    def rounds(self, held: Array) -> Iterator[Round]:
        """One round after another, for ever, on the rows that the mask does not hold out."""
        train, test = np.flatnonzero(~held).astype(np.uint32), np.flatnonzero(held)
        scores, X = self.start[:, None].repeat(len(held), axis=1), self.sample.X[test]
        _, slopes, curvatures = self.loss.at(scores)
        most, one = _MOST_STEP if isinstance(self.loss, Log) else np.inf, np.ones(1)
        while True:
            trees, steps = [], np.zeros((len(scores), len(test), 1))
            for k, score in enumerate(scores):
                trees.append(tree := self.grower.grow(slopes[k], curvatures[k], self.rng, train))
                if isinstance(self.loss, Absolute):
                    self._move_to_medians(tree, score)
                tree.value[:] = (self.rate * tree.value).clip(-most, most)
                self.grower.add_to(score, tree)
                if len(test):
                    add_outputs(tree, X, 0, one, 1, False, steps[k])
            scores[:, test] += steps[..., 0]
            losses, slopes, curvatures = self.loss.at(scores)
            excess = held_out = losses[test].sum()
            if isinstance(self.loss, Absolute):
                excess = self.loss.excess(scores[0, test], self.start, test)
            yield Round(trees, losses[train].sum(), held_out, excess)

    def search(self, folds: list[Array], n_most: int, patience: int) -> tuple[list[Round], Array]:
        """Boost every fold in step, until the held-out loss has stopped falling for some rounds.

        Gives the first fold's rounds up to the best, and the mean held-out loss of all those made.
        """
        made: list[Round] = []
        runs, losses, excesses = [self.rounds(held) for held in folds], [], []
        least, n_best = math.inf, 0
        while len(made) < min(n_most, n_best + patience):
            rounds = [next(run) for run in runs]
            made.append(rounds[0])
            losses.append(sum(each.held_out for each in rounds))
            excesses.append(now := sum(each.excess for each in rounds))
            if now < least - _LEAST_FALL * (excesses[0] - now) - _ROUNDING * abs(excesses[0]):
                least, n_best = now, len(made)
        weight = sum(self.sample.weight[held].sum() for held in folds)
        return made[:n_best], np.array(losses) / weight

    def _move_to_medians(self, tree: Trees, score: Array) -> None:
        entries, target = tree.first[:-1][tree.child == 0], self.sample.target
        for entry, rows in zip(entries, self.grower.rows_by_leaf(), strict=True):
            tree.value[entry] = median(target[rows] - score[rows], self.sample.weight[rows])
