"""The restricted Boltzmann machine."""

import hashlib
import math
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, check_flag, check_integer, check_random_state
from siglearn.core.typing import Array, Seed
from siglearn.neural import _partition
from siglearn.neural._base import HISTORY, Stack, check_codes, check_scaling, check_stored
from siglearn.neural._boltzmann import KINDS, Frames, Machine, Units
from siglearn.neural._contrastive import (
    RAREST,
    ContrastiveModel,
    Recipe,
    blank_machine,
    check_drawn,
    check_draws,
    check_range,
    learn,
    parameters,
)
from siglearn.neural._epochs import history
from siglearn.neural._frames import Innovations, past_frames, visible_scaling, whole_windows
from siglearn.neural._scaling import Scaling
from siglearn.neural._torch import Place, Random, array, blocks

_PARAMETERS = "components", "intercept_visible", "intercept_hidden", "lag_visible", "lag_hidden"
_MOST_TERMS = 2e9  # of an exact sum over all rows, before annealing is chosen


class LogPartition(NamedTuple):
    """ln Z, and its standard error, which is 0 if it is exact."""

    value: float
    std: float


@dataclass(repr=False, eq=False)
class RBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ContrastiveModel):
    """A restricted Boltzmann machine: a density of rows, and a layer of features.

        P(v, h) ∝ exp(hᵀWv + bᵀh + cᵀv)

    It learns by contrastive divergence. Beyond scikit-learn's ``BernoulliRBM`` it has Gaussian
    units, CD-k, sequences, and the true likelihood. An epoch costs O(rows × weights × sweeps).

    Parameters
    ----------
    n_components : int
        The hidden units.
    visible_units, hidden_units : {"binary", "gaussian"}
        Binary visible units take values in [0, 1]. Gaussian ones take any.
    noise_var : float, array or None
        The variance of each Gaussian visible unit, given the hidden ones. None is half that of its
        column; or with ``n_lags``, of the error of its linear prediction.
    n_lags : int
        Condition on so many earlier rows u, through the biases c + Au and b + Du.
    n_sweeps : int
        The k of CD-k: Gibbs sweeps for each update. More bring it closer to the true gradient.
    persistent : bool
        Continue the chains from one update to the next, which keeps a large machine from
        giving much probability to rows far from the data.
    step_size : float or None
        None is 0.1; 0.01 with Gaussian visible units, and 0.001 with Gaussian hidden ones. It is a
        tenth of that if ``persistent``.
    momentum : float
        It is held to 0.5 in the first five epochs.
    alpha : float
        Weight decay, α‖W‖²/2 on the mean of −ln P.
    batch_size : int
    tol : float or None
        The least gain in ``objective_``, as a share of what there was to gain. None is 0.01.
    max_iter, n_iter_no_change, device, progress, verbose, random_state
        As in `MLPClassifier`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        W. Like the others, it acts on v = (x − ``mean_``)/``scale_``; for binary units v is x.
    intercept_visible_, intercept_hidden_ : ndarray
        c and b.
    lag_visible_, lag_hidden_ : ndarray
        With ``n_lags``: A and D. The newest frame of u comes first.
    mean_, scale_, center_ : ndarray
        The last is the mean of v over the training rows.
    units_ : tuple of str
        The kinds of the visible and the hidden units.
    objective_ : ndarray
        After each epoch, a cost for one visible unit that needs no Z: the negative
        pseudo-likelihood, or for Gaussian units Hyvärinen's score.
    n_iter_, converged_

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.neural import RBM
    >>> X = np.repeat([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]], 100, axis=0)
    >>> rbm = RBM(4, random_state=0).fit(X)
    >>> np.exp(rbm.score_samples([[1, 1, 1, 0, 0, 0], [1, 0, 1, 0, 1, 0]])).round(1) > 0
    array([ True, False])
    """

    n_components: int = 256
    _: KW_ONLY
    noise_var: ArrayLike | None = None
    n_lags: int = 0
    persistent: bool = False

    _stored: ClassVar[tuple[str, ...]] = *_PARAMETERS, "mean", "scale", "units", "center", *HISTORY

    components_: Array = field(init=False)
    intercept_hidden_: Array = field(init=False)
    center_: Array = field(init=False)
    mean_: Array = field(init=False)
    scale_: Array = field(init=False)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    @property
    def _n_lags(self) -> int:
        return np.shape(vars(self).get("lag_hidden_", [[]]))[1] // self.n_features_in_

    def fit(self, X: Any, y: Any = None, lengths: ArrayLike | None = None) -> Self:
        """Learn afresh. With ``n_lags``, X may hold several sequences of these ``lengths``."""
        recipe, kinds = Recipe.of(self, self.persistent), self._kinds()
        n_hidden = check_integer("n_components", self.n_components)
        n_lags = check_integer("n_lags", self.n_lags, minimum=0)
        rng = check_random_state(self.random_state)
        rows = self._rows(X, continues=False)
        scaling = visible_scaling(rows, kinds[0], self.noise_var)
        now, change = scaling.apply(check_range(rows, kinds[0]), float if n_lags else "f4"), None
        past, whole = past_frames(now, n_lags, lengths), whole_windows(len(now), n_lags, lengths, y)
        if n_lags:
            options = {"predicts": kinds[0] == "gaussian", "rescales": self.noise_var is None}
            change = Innovations.of(now[whole], past[whole], **options)
            now, past = change.apply(now[whole], past[whole])
        frames = Frames(recipe.place.tensor(now), recipe.place.tensor(past) if n_lags else None)
        run = learn(blank_machine(frames, n_hidden, kinds, recipe.place, rng), frames, recipe, rng)
        values = list(map(array, parameters(run.machine)))
        if change is not None:
            values, scaling = (
                change.undo(*values),
                scaling._replace(scale=scaling.scale * change.spread),
            )
        return self._adopt(
            X,
            rows.shape[1],
            **dict(zip(_PARAMETERS, values, strict=False)),
            **scaling._asdict(),
            **history(self, run.objective, run.converged, recipe.limits),
            units=kinds,
            center=now.mean(axis=0, dtype=float),
        )

    def fit_transform(self, X: Any, y: Any = None, lengths: ArrayLike | None = None) -> Array:
        """`fit`, and then `transform` the same sequences."""
        return self.fit(X, y, lengths).transform(X, lengths)

    def transform(self, X: Any, lengths: ArrayLike | None = None) -> Array:
        """The mean of each hidden unit, given a row: for a binary one, the chance that it is on."""
        machine, parts = self._parts(X, lengths)
        return np.concatenate([array(machine.given(p.past).up(p.now)) for p in parts])

    def inverse_transform(self, X: ArrayLike) -> Array:
        """The mean row, given these hidden values."""
        hidden = check_codes(self, X)
        self._check_plain("inverse_transform")
        return array(self._machine().down(self._place.tensor(hidden))) * self.scale_ + self.mean_

    def free_energy(self, X: Any, lengths: ArrayLike | None = None) -> Array:
        """F = −ln P(x) − ln Z. It ranks rows as the likelihood does, and costs far less."""
        machine, parts = self._parts(X, lengths)
        return np.concatenate([array(machine.given(p.past).free_energy(p.now)) for p in parts])

    def pseudo_likelihood(self, X: Any, lengths: ArrayLike | None = None) -> Array:
        """For binary visible units, each row's Σⱼ ln P(xⱼ | the other units)."""
        machine, parts = self._parts(X, lengths)
        if not machine.visible.binary:
            raise InputError("pseudo_likelihood is for binary visible units. Use score_samples.")
        found = [machine.given(part.past).pseudo_likelihood(part.now) for part in parts]
        return np.concatenate(list(map(array, found)))

    def log_partition(
        self,
        method: Literal["auto", "exact", "annealing"] = "auto",
        *,
        n_chains: int = 100,
        n_steps: int = 3000,
        random_state: Seed = 0,
    ) -> LogPartition:
        """Ln Z, by a sum over a binary layer of up to 20 units, or by annealed importance sampling.

        Annealing errs on the low side, which flatters the likelihood. If ``std`` is near 1, one
        chain outweighs the rest: raise ``n_steps`` until the value holds still.
        """
        self._check_plain("log_partition")
        check_choice("method", method, ("auto", "exact", "annealing"))
        sizes = check_integer("n_chains", n_chains, 2), check_integer("n_steps", n_steps)
        check_draws("n_chains", n_chains, sum(self.components_.shape))
        value, std = self._log_partitions(self._machine(), method, *sizes, random_state)
        return LogPartition(float(value[0]), float(std[0]))

    def score_samples(self, X: Any, lengths: ArrayLike | None = None) -> Array:
        """The log-likelihood of each row, given any earlier ones.

        The first call works out `log_partition`, which may take seconds. With ``n_lags`` each row
        has a Z of its own; where that is annealed, it is by 10 chains of 100 steps.
        """
        machine, parts = self._parts(X, lengths, 10)
        found, n_rows = [], sum(map(len, parts))
        small = _partition.exact_work(machine) * n_rows <= _MOST_TERMS
        for part in parts:
            given = machine.given(part.past)
            if part.past is None:
                log_z: Any = self._kept_log_partition()
            else:
                log_z = self._log_partitions(given, "exact" if small else "annealing", 10, 100, 0)[
                    0
                ]
            found.append(-array(given.free_energy(part.now)) - log_z)
        return np.concatenate(found)

    def score(self, X: Any, y: Any = None, lengths: ArrayLike | None = None) -> float:
        """The mean of `score_samples`, over the rows that have all their ``n_lags`` before them."""
        each = self.score_samples(X, lengths)
        return float(each[whole_windows(len(each), self._n_lags, lengths, y)].mean())

    def sample(
        self,
        n_samples: int = 1,
        *,
        start: Any = None,
        n_sweeps: int | None = None,
        return_mean: bool = False,
        random_state: Seed = None,
    ) -> Array:
        """Draw rows by Gibbs sampling, a chain for each; or with ``n_lags``, one sequence.

        Parameters
        ----------
        n_samples : int
        start : table or None
            Rows that the chains start from, in turn; or the sequence to continue.
        n_sweeps : int or None
            For each row. None is 1,000, or with ``n_lags`` 30.
        return_mean : bool
            Give the visible units' last mean, and not a draw around it. That is less noisy.
        random_state : int, Generator, RandomState or None
        """
        machine, place, n_lags = self._machine(), self._place, self._n_lags
        n = check_draws("n_samples", n_samples, sum(self.components_.shape))
        n_sweeps = check_integer(
            "n_sweeps", (30 if n_lags else 1000) if n_sweeps is None else n_sweeps
        )
        which = 0 if check_flag("return_mean", return_mean) else 1
        random = Random(check_random_state(random_state), place)
        first = self.center_[None] if start is None else self._visible(start)
        if n_lags:
            first = np.r_[first[:1].repeat(n_lags, axis=0), first][-n_lags:]
            v = machine.continue_from(place.tensor(first), n, n_sweeps, random, which)
        else:
            v = place.tensor(first[np.arange(n) % len(first)])
            v = machine.visible.sample(v, random) if start is None else v
            v = machine.gibbs(machine.up(v), n_sweeps, random)[which]
        return check_drawn(array(v) * self.scale_ + self.mean_)

    def _visible(self, X: Any) -> Array:
        rows = self._rows(X, continues=True)
        return Scaling(self.mean_, self.scale_).apply(rows)

    def _parts(self, X: Any, lengths: Any, n_copies: int = 1) -> tuple[Machine, list[Frames]]:
        now, place = self._visible(X), self._place
        past = past_frames(now, self._n_lags, lengths)
        width = n_copies * sum(self.components_.shape)
        return self._machine(), [
            Frames(place.tensor(now[rows]), place.tensor(past[rows]) if self._n_lags else None)
            for rows in blocks(len(now), width)
        ]

    def _machine(self) -> Machine:
        self._check_fitted()
        place: Place = self._place
        stored = (vars(self).get(f"{name}_") for name in _PARAMETERS)
        W, c, b, *lags = (place.tensor(np.asarray(v, float)) for v in stored if v is not None)
        visible, hidden = (kind == "binary" for kind in self.units_)
        return Machine(W, Units(visible, c), Units(hidden, b), (lags[0], lags[1]) if lags else None)

    def _kept_log_partition(self) -> float:
        """`log_partition`, which is worked out again only if the weights have changed."""
        digest = hashlib.sha256(repr(self.units_).encode())
        for name in (*_PARAMETERS[:3], "scale", "center"):
            digest.update(np.asarray(vars(self)[f"{name}_"], float).tobytes())
        if (kept := vars(self).get("_log_z", (b"", 0.0)))[0] != digest.digest():
            kept = self._log_z = digest.digest(), self.log_partition().value
        return kept[1]

    def _log_partitions(
        self, machine: Machine, method: str, n_chains: int, n_steps: int, random_state: Seed
    ) -> tuple[Array, Array]:
        """Ln Z and its error for each row of biases, in the units of the data."""
        work, stretch = _partition.exact_work(machine), np.log(self.scale_).sum()
        if method == "exact" and work == math.inf:
            raise InputError(
                f'method="exact" needs a binary layer of at most {_partition.MOST_UNITS} units.'
            )
        if not work or (method != "annealing" and work < math.inf):
            value = array(_partition.exact(machine))
            return value + stretch, np.zeros(len(value))
        center = self.center_
        if machine.visible.binary:
            mean = self._place.tensor(center.clip(RAREST, 1 - RAREST))
        elif self._n_lags:
            mean = machine.down(machine.up(machine.visible.bias))
        else:
            mean = self._place.tensor(center)
        random = Random(check_random_state(random_state), self._place)
        found, std = _partition.annealed(machine, mean, n_chains, n_steps, random)
        return array(found) + stretch, array(std)

    def _check_plain(self, what: str) -> None:
        self._check_fitted()
        if self._n_lags:
            raise InputError(f"{what} is for an RBM without n_lags, whose biases are fixed.")

    def _stack(self) -> Stack:
        self._check_plain("init")
        layers = [(self.components_.T, self.intercept_hidden_)]
        activation = "logistic" if self.units_[1] == "binary" else "identity"
        return Stack(Scaling(self.mean_, self.scale_), layers, (activation,))

    def _check_state(self) -> None:
        state, p, m = vars(self), self.n_features_in_, len(self.components_)
        shapes = [(m, p), (p,), (m,), (p, p * self._n_lags), (m, p * self._n_lags)]
        for name, shape in zip(_PARAMETERS, shapes, strict=True):
            if 0 not in shape or f"{name}_" in state:
                check_stored(**{name: (state.get(f"{name}_"), shape)})
        check_stored(center=(self.center_, (p,)))
        check_scaling(Scaling(self.mean_, self.scale_), p)
        for kind, _ in zip(self.units_, range(2), strict=True):
            check_choice("The stored units", kind, KINDS)
