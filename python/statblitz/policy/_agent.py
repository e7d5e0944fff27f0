"""The learning loop that all agents share. PyTorch and Gymnasium are imported only when it runs."""

import pickle
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from tqdm.auto import tqdm

from statblitz._base.estimator import Estimator
from statblitz._base.idle import refuse_idle
from statblitz._base.parameters import (
    check_bool,
    check_choice,
    check_float,
    check_generator,
    check_int,
    progress_label,
)
from statblitz._base.plotting import get_axes
from statblitz._base.typing import FloatArray, RandomStateLike
from statblitz._input import check_vector
from statblitz._torch.autograd import with_gradients
from statblitz._torch.schedule import check_hidden_sizes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from statblitz.policy._networks import Networks
    from statblitz.policy._updates import Batch

_RECORDS = ("steps", "return", "kl", "entropy", "surrogate")
_WARM_UP_STEPS, _VALUE_BATCH = 256, 128


class Agent(Estimator):
    """Collects a batch, improves the policy, and fits the value function."""

    policy: Any
    value: Any
    hidden_sizes: Sequence[int]
    batch_size: int
    gamma: float
    value_learning_rate: float
    value_epochs: int
    normalize_observations: bool
    verbose: bool
    random_state: RandomStateLike
    _networks: "Networks"

    def _gae_lambda(self) -> float:
        raise NotImplementedError

    def _policy_step(self, networks: "Networks") -> Callable[["Batch"], None]:
        raise NotImplementedError

    def _fitted(self) -> "Networks":
        if not hasattr(self, "history_"):
            raise NotFittedError(f"This {type(self).__name__} has not learnt yet. Call learn first.")
        return self._networks

    @with_gradients()
    def learn(self, env: Any, n_steps: int) -> Self:
        """Learn from whole batches until ``n_steps`` more are taken. A further call goes on from there.

        ``env`` is a Gymnasium environment, a vector of them, or an id. It is reset first, and is not stored.
        """
        from statblitz._torch.adam import Adam
        from statblitz.policy._environments import opened
        from statblitz.policy._networks import Networks
        from statblitz.policy._rollouts import Collector
        from statblitz.policy._updates import Batch

        budget, size = check_int("n_steps", n_steps, 1), check_int("batch_size", self.batch_size, 2, 10**8)
        gamma, gae_lambda = check_float("gamma", self.gamma, 0, 1), self._gae_lambda()
        epochs, label = check_int("value_epochs", self.value_epochs, 1), progress_label(self.verbose, "Steps")
        rate = check_float("value_learning_rate", self.value_learning_rate, above=0)
        normalize = check_bool("normalize_observations", self.normalize_observations)
        hidden = check_hidden_sizes(self.hidden_sizes, 2**15)
        refuse_idle(self, "modules of your own", hidden_sizes=self.policy is None or self.value is None)
        if is_new := not hasattr(self, "history_"):
            self._rng = check_generator(self.random_state)
        with (
            opened(env, int(self._rng.integers(2**31))) as stepper,
            tqdm(desc=label, total=budget, disable=not label) as bar,
        ):
            if is_new:
                self._networks = Networks(stepper.spaces, self.policy, self.value, hidden, self._rng)
            networks, taken = self._networks, 0
            collector, improve = Collector(stepper, networks, self._rng), self._policy_step(networks)
            optimizer = Adam(networks.value.parameters(), rate)
            records: list[Any] = []
            normalize &= not networks.observation_space.discrete
            if is_new and normalize:
                warm_up = collector.collect(_WARM_UP_STEPS)
                networks.standardize(warm_up.observations)
                taken = int(warm_up.real.sum())
            if is_new:
                self.history_, self.n_steps_ = {name: np.empty(0) for name in _RECORDS}, taken
            try:
                while taken < budget or not records:
                    rollout = collector.collect(max(size, 2 * stepper.count))
                    with networks.unchanged_on_failure():
                        batch = Batch(networks, rollout, gamma, gae_lambda)
                        improve(batch)
                        gain, divergence, entropy = (float(value.detach()) for value in batch.measure())
                        if not np.isfinite(entropy + divergence):
                            raise FloatingPointError("The policy is no longer finite. Take smaller steps.")
                        batch.fit_values(optimizer, epochs, _VALUE_BATCH, self._rng)
                        if normalize:
                            networks.standardize(rollout.observations)
                    taken, self.n_steps_ = taken + len(batch), self.n_steps_ + len(batch)
                    mean = np.mean([total for _, total in rollout.episodes] or np.nan)
                    records.append((self.n_steps_, mean, divergence, entropy, gain))
                    bar.set_postfix({"return": mean}, refresh=False)
                    bar.update(min(taken, budget) - bar.n)
            finally:  # Ctrl-C keeps what was learnt
                for name, column in zip(
                    _RECORDS, np.array(records).reshape(-1, len(_RECORDS)).T, strict=True
                ):
                    self.history_[name] = np.r_[self.history_[name], column]
        return self

    @property
    def policy_(self) -> Any:
        """The trained module, which takes standardised observations. For a box, -1 and 1 are its bounds."""
        return self._fitted().policy

    def predict(self, observation: ArrayLike, *, deterministic: bool = True) -> NDArray[Any]:
        """The likeliest action, or a random one, for one observation or for each of a batch."""
        networks, given = self._fitted(), np.shape(observation)
        shape = networks.observation_space.shape
        if shape not in (given, given[1:]):
            raise ValueError(f"observation must have shape {shape}, or be a batch of those; got {given}.")
        rows = check_vector(np.ravel(observation), "observation").reshape(-1, *shape)
        if np.abs(rows).max(initial=0) > 1e30 * networks.observed.scale.max():
            raise ValueError("observation is so far outside those learnt on that the network would overflow.")
        noise = 0.0 if check_bool("deterministic", deterministic) else networks.noise((len(rows),), self._rng)
        actions = networks.actions(networks.act(rows, noise), networks.action_space)
        return actions[0] if given == shape else actions

    def evaluate(
        self,
        env: Any,
        n_episodes: int = 10,
        *,
        deterministic: bool = True,
        max_steps: int = 1_000_000,
        random_state: RandomStateLike = None,
    ) -> FloatArray:
        """The undiscounted returns of ``n_episodes`` episodes, which must end within ``max_steps`` in all."""
        from statblitz.policy._environments import opened
        from statblitz.policy._rollouts import Collector

        networks, rng, count = (
            self._fitted(),
            check_generator(random_state),
            check_int("n_episodes", n_episodes, 1),
        )
        explore, returns = not check_bool("deterministic", deterministic), []
        with opened(env, int(rng.integers(2**31))) as stepper:
            # Each environment has its share, or short episodes would be counted more often.
            collector, owed = (
                Collector(stepper, networks, rng),
                np.bincount(np.arange(count) % stepper.count, minlength=stepper.count),
            )
            for _ in range(0, check_int("max_steps", max_steps, 1), 100 * stepper.count):
                for source, total in collector.collect(100 * stepper.count, explore=explore).episodes:
                    owed[source] -= 1
                    returns += [total] * int(owed[source] >= 0)
                if len(returns) == count:
                    return np.array(returns)
        raise RuntimeError(f"Only {len(returns)} episodes ended in max_steps={max_steps}. Add a time limit.")

    def plot_history(self, record: str = "return", *, ax: "Axes | None" = None) -> "Axes":
        """Draw "return", "kl", "entropy" or "surrogate" against the steps taken."""
        self._fitted()
        values, ax = self.history_[check_choice("record", record, _RECORDS[1:])], get_axes(ax)
        ax.plot(
            self.history_["steps"][~np.isnan(values)], values[~np.isnan(values)], label=type(self).__name__
        )
        ax.set(xlabel="steps", ylabel=record)
        return ax

    def save(self, path: str | PathLike[str]) -> None:
        """Write the agent as a pickle."""
        Path(path).write_bytes(pickle.dumps(self))

    @classmethod
    @with_gradients()
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` wrote. As with any pickle, the file must be trusted."""
        if not isinstance(agent := pickle.loads(Path(path).read_bytes()), cls):
            raise TypeError(f"{path} holds a {type(agent).__name__}, not a {cls.__name__}.")
        return agent

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags
