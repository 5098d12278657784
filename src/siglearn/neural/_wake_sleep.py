"""A belief network's passes up and down, and its fine-tuning by the wake-sleep rule."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from siglearn.neural._boltzmann import Frames, Machine
from siglearn.neural._contrastive import Ascent, Recipe, contrast, parameters
from siglearn.neural._epochs import epochs
from siglearn.neural._torch import Random, Tensor

_SLOWER = 10  # than pre-training, whose work it should not undo


@dataclass(frozen=True)
class Belief:
    """The top machine, over directed layers.

    Of each of those, the ``recognition`` machine is only run up and the ``generative`` one only
    down. They start as copies of one machine.
    """

    recognition: list[Machine]
    generative: list[Machine]
    top: Machine

    def ascend(self, v: Tensor, random: Random) -> list[Tensor]:
        """The states of every layer from the rows up to the top machine's visible units."""
        states = [v]
        for machine in self.recognition:
            states.append(machine.hidden.sample(machine.up(states[-1]), random))
        return states

    def descend(self, mean: Tensor, v: Tensor, random: Random) -> tuple[Tensor, list[Tensor]]:
        """From the top machine's visible mean and states: the rows' mean, and all the states."""
        states = [v]
        for machine in reversed(self.generative):
            mean = machine.down(states[0])
            states.insert(0, machine.visible.sample(mean, random))
        return mean, states


def wake_sleep_slopes(
    belief: Belief, v: Tensor, n_sweeps: int, random: Random
) -> list[list[Tensor]]:
    """The gradients of the generative layers, the recognition layers and the top, in that order.

    Each direction learns to predict the states that the other one drew.
    """
    awake = belief.ascend(v, random)
    top, dream = contrast(belief.top, Frames(awake[-1]), n_sweeps, random)
    asleep = belief.descend(dream, dream, random)[1]
    down, up = [], []
    for i, (generative, recognition) in enumerate(
        zip(belief.generative, belief.recognition, strict=True)
    ):
        missed = (awake[i] - generative.down(awake[i + 1])) / len(v)
        down.append([awake[i + 1].T @ missed, missed.sum(dim=0)])
        missed = (asleep[i + 1] - recognition.up(asleep[i])) / len(v)
        up.append([missed.T @ asleep[i], missed.sum(dim=0)])
    return [*down, *up, top]


def wake_sleep(
    belief: Belief, rows: Tensor, n_epochs: int, recipe: Recipe, rng: np.random.Generator
) -> list[float]:
    """Fine-tune in place. Gives the mean squared error of reconstruction after each epoch."""
    random = Random(rng, recipe.place)
    learners = [
        *((m, [m.weights, m.visible.bias]) for m in belief.generative),
        *((m, [m.weights, m.hidden.bias]) for m in belief.recognition),
        (belief.top, parameters(belief.top)),
    ]
    ascents = [Ascent(values, recipe, recipe.step_for(m) / _SLOWER) for m, values in learners]
    watched = rows[recipe.place.tensor(rng.permutation(len(rows))[:1000])]
    with epochs((n_epochs, 0, 1), recipe.display.during("wake-sleep")) as count:
        for epoch in range(n_epochs):
            for batch in random.batches(len(rows), recipe.batch_size):
                slopes = wake_sleep_slopes(belief, rows[batch], recipe.n_sweeps, random)
                for ascent, own in zip(ascents, slopes, strict=True):
                    ascent.step(own, epoch)
            for ascent in ascents:
                count.check(ascent.is_finite(), ascent.step_size * _SLOWER)
            top = belief.ascend(watched, random)[-1]
            again = belief.top.gibbs(belief.top.up(top), 1, random)
            error = float((belief.descend(*again[:2], random)[0] - watched).square().mean())
            count.stops(error, error)
    return count.objective
