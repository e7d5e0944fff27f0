"""Gymnasium's contracts."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from statblitz.policy import REINFORCE
from statblitz.policy._environments import Stepper


class Strict(gym.Env):
    """Episodes of one step, at the top of the range of a type."""

    def __init__(self, dtype=np.int64):
        start = min(np.iinfo(dtype).max, 2**40) - 3
        self.observation_space = self.action_space = gym.spaces.Discrete(3, start=start, dtype=dtype)

    def reset(self, seed=None, options=None):
        return self.observation_space.start, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return action, 1.0, True, False, {}


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint32, np.uint64])
@pytest.mark.parametrize("vectorised", [False, True])
def test_actions_have_the_type_of_their_space(dtype, vectorised):
    single = Strict(dtype)
    env = SyncVectorEnv([lambda: Strict(dtype)] * 2) if vectorised else single
    agent = REINFORCE(hidden_sizes=(2,), batch_size=8, value_epochs=1, random_state=0).learn(env, 8)
    assert single.action_space.contains(agent.predict(single.reset()[0]))


def test_a_vector_keeps_its_autoreset_mode_when_another_is_made():
    vectors = {mode: SyncVectorEnv([Strict], autoreset_mode=mode) for mode in AutoresetMode}
    for mode, vector in vectors.items():
        stepper, action = Stepper(vector, 0), np.array([vector.single_action_space.start])
        stepper.step(action)
        assert stepper.step(action).real.tolist() == [mode != AutoresetMode.NEXT_STEP]


def test_a_gymnasium_that_shares_metadata_is_refused_for_vectors(monkeypatch):
    monkeypatch.setattr(gym, "__version__", "1.3.0")
    assert Stepper(Strict(), 0).count == 1
    with pytest.raises(ImportError, match=r"Gymnasium 1\.4"):
        Stepper(SyncVectorEnv([Strict]), 0)
