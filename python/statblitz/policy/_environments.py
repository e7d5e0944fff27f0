"""Gymnasium environments, single or vectorised, behind one way of stepping."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statblitz._base.typing import FloatArray
from statblitz._runtime.extras import needs_extra

with needs_extra("neural"):
    import gymnasium
    from gymnasium.vector import AutoresetMode, VectorEnv

from statblitz.policy._spaces import Space


def describe(space: Any, role: str) -> Space:
    if isinstance(space, gymnasium.spaces.Discrete):
        low = int(space.start)
        return Space((), low, low + int(space.n) - 1, str(space.dtype), discrete=True)
    if isinstance(space, gymnasium.spaces.Box) and (
        role == "observation" or np.dtype(space.dtype).kind == "f"
    ):
        return Space(space.shape, space.low, space.high, str(space.dtype), discrete=False)
    cure = " Wrap the environment in gymnasium.wrappers.FlattenObservation." * (role == "observation")
    raise ValueError(
        f"The {role} space {space} is not supported: it must be Discrete or a Box of floats.{cure}"
    )


class Step(NamedTuple):
    """Each has one entry for each environment."""

    reached: Any  # the observation before any reset
    rewards: Any
    terminated: Any
    truncated: Any
    real: Any  # False where the step only reset a vectorised environment


class Stepper:
    """Starts a new episode whenever one ends."""

    def __init__(self, env: Any, seed: int) -> None:
        self.vectorised = isinstance(env, VectorEnv)
        if not (self.vectorised or isinstance(env, gymnasium.Env)):
            raise TypeError(f"env must be a Gymnasium environment, a vector of them, or an id; got {env!r}.")
        if self.vectorised and tuple(map(int, gymnasium.__version__.split(".")[:2])) < (1, 4):
            raise ImportError(
                f"A vector of environments needs Gymnasium 1.4 or later. In {gymnasium.__version__} they "
                "share their metadata, so one can report the autoreset mode of another."
            )
        prefix = "single_" * self.vectorised
        self.spaces = tuple(
            describe(getattr(env, f"{prefix}{role}_space"), role) for role in ("observation", "action")
        )
        self._env, self.count = env, env.num_envs if self.vectorised else 1
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._ended = np.zeros(self.count, bool)
        first = env.reset(seed=seed)[0]
        self.observations: NDArray[Any] = np.array(first if self.vectorised else [first])

    def step(self, actions: NDArray[Any]) -> Step:
        if not self.vectorised:
            observation, reward, terminated, truncated, _ = self._env.step(actions[0])
            reached = np.array([observation])
            self.observations = np.array([self._env.reset()[0]]) if terminated or truncated else reached
            return Step(reached, reward, terminated, truncated, True)
        observations, rewards, terminated, truncated, info = self._env.step(actions)
        reached, ended, real = np.array(observations), terminated | truncated, ~self._ended
        self.observations = np.array(observations)
        if self._mode == AutoresetMode.NEXT_STEP:
            self._ended = ended
        elif ended.any() and self._mode == AutoresetMode.SAME_STEP:
            reached[ended] = np.stack(list(info["final_obs"][ended]))
        elif ended.any():
            self.observations = np.array(self._env.reset(options={"reset_mask": ended})[0])
        return Step(reached, rewards, terminated, truncated, real)


@contextmanager
def opened(env: Any, seed: int) -> Iterator[Stepper]:
    """An environment that is given by its id is made here, and closed."""
    if not isinstance(env, str):
        yield Stepper(env, seed)
        return
    with gymnasium.make(env) as made:
        yield Stepper(made, seed)


def require_finite(values: FloatArray, what: str) -> None:
    if not np.isfinite(values).all():
        raise ValueError(
            f"The environment gave {what} that is not finite: {values[~np.isfinite(values)][0]}."
        )
