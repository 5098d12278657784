"""A belief network's passes up and down, and its fine-tuning by the wake-sleep rule."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from siglearn.neural._boltzmann import Frames, Machine
from siglearn.neural._contrastive import Ascent, Recipe, contrast, parameters
from siglearn.neural._epochs import Limits, Stop, epochs
from siglearn.neural._torch import Random, Tensor

_SLOWER = 10  # than pre-training, whose work it should not undo
_N_WATCHED = 1000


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


def slopes(
    belief: Belief, v: Tensor, n_sweeps: int, random: Random, start: Tensor | None = None
) -> tuple[list[list[Tensor]], Tensor]:
    """The gradients of the generative layers, the recognition layers and the top; and its chains.

    Each direction learns to predict the states that the other one drew.
    """
    awake = belief.ascend(v, random)
    top = contrast(belief.top, Frames(awake[-1]), n_sweeps, random, start)
    asleep = belief.descend(top.dream, top.dream, random)[1]
    down, up = [], []
    for i, generative in enumerate(belief.generative):
        missed = (awake[i] - generative.down(awake[i + 1])) / len(v)
        down.append([awake[i + 1].T @ missed, missed.sum(dim=0)])
        missed = (asleep[i + 1] - belief.recognition[i].up(asleep[i])) / len(v)
        up.append([missed.T @ asleep[i], missed.sum(dim=0)])
    return [*down, *up, top.centered()], top.dream


def wake_sleep(
    belief: Belief, rows: Tensor, n_epochs: int, recipe: Recipe, rng: np.random.Generator
) -> list[float]:
    """Fine-tune in place. Gives the mean squared error of reconstruction after each epoch."""
    random, size = Random(rng, recipe.place), recipe.batch_size
    learners = [
        *((m, [m.weights, m.visible.bias]) for m in belief.generative),
        *((m, [m.weights, m.hidden.bias]) for m in belief.recognition),
        (belief.top, parameters(belief.top)),
    ]
    step_size = min(replace(recipe, persistent=False).step_for(m) for m, _ in learners)
    ascents = [Ascent(values, recipe, step_size) for _, values in learners]
    watched = rows[recipe.place.tensor(rng.permutation(len(rows))[: max(size, _N_WATCHED)])]
    chains = belief.ascend(watched[:size], random)[-1].clone() if recipe.persistent else None
    with epochs(Stop(n_epochs), recipe.display.during("wake-sleep")) as count:
        for epoch, share in enumerate(count.fading(n_epochs, Limits(None, 0, None))):
            for batch in random.batches(len(rows), size):
                start = None if chains is None else chains[: len(batch)]
                found, dream = slopes(belief, rows[batch], recipe.n_sweeps, random, start)
                for ascent, own in zip(ascents, found, strict=True):
                    ascent.step_size = share * step_size / _SLOWER
                    ascent.step(own, epoch)
                if start is not None:
                    start.copy_(dream)
            again = belief.top.gibbs(belief.top.up(belief.ascend(watched, random)[-1]), 1, random)
            error = float((belief.descend(*again[:2], random)[0] - watched).square().mean())
            count.stops(error, error)
            count.check(all(ascent.is_finite() for ascent in ascents), step_size)
    return count.objective
