"""The one collector of experience."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statblitz._base.typing import BoolArray, FloatArray
from statblitz.policy._environments import Stepper, require_finite
from statblitz.policy._networks import Networks


class Rollout(NamedTuple):
    """Each array is steps x environments, and then the shape of an entry."""

    observations: NDArray[Any]
    actions: NDArray[Any]  # as drawn, before any scaling or clipping
    reached: NDArray[Any]
    rewards: FloatArray
    terminated: BoolArray
    truncated: BoolArray
    real: BoolArray
    #: The environment and the undiscounted return of each episode that ended.
    episodes: list[tuple[int, float]]


class Collector:
    """Episodes carry on from one rollout to the next."""

    def __init__(self, stepper: Stepper, networks: Networks, rng: np.random.Generator) -> None:
        found, known = stepper.spaces, (networks.observation_space, networks.action_space)
        for role, new, old in zip(("observation", "action"), found, known, strict=True):
            if (new.shape, new.size, new.discrete) != (old.shape, old.size, old.discrete):
                raise ValueError(f"The environment's {role} space is not the one that this agent learnt on.")
        self._stepper, self._networks, self._rng = stepper, networks, rng
        self._totals = np.zeros(stepper.count)

    def collect(self, n_steps: int, *, explore: bool = True) -> Rollout:
        """At least ``n_steps`` over all environments."""
        stepper, networks, space = self._stepper, self._networks, self._stepper.spaces[1]
        shape = (-(-n_steps // stepper.count), stepper.count)
        rewards, (terminated, truncated, real) = np.empty(shape), np.empty((3, *shape), bool)
        seen, drawn, reached = [], [], []
        for t, noise in enumerate(networks.noise(shape, self._rng) * explore):
            seen.append(stepper.observations)
            drawn.append(networks.act(stepper.observations, noise))
            actions = networks.actions(drawn[-1], space)
            after, rewards[t], terminated[t], truncated[t], real[t] = stepper.step(actions)
            reached.append(after)
        rollout = Rollout(
            np.array(seen), np.array(drawn), np.array(reached), rewards, terminated, truncated, real, []
        )
        require_finite(rollout.observations, "an observation")
        require_finite(rollout.reached, "an observation")
        require_finite(rewards, "a reward")
        sums, last = self._totals + (rewards * real).cumsum(axis=0), np.zeros(stepper.count)
        for t, env in np.argwhere(terminated | truncated):
            rollout.episodes.append((int(env), float(sums[t, env] - last[env])))
            last[env] = sums[t, env]
        self._totals = sums[-1] - last
        return rollout
