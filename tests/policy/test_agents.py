import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit, TransformObservation, TransformReward
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from statblitz.policy import REINFORCE, TRPO, ActorCritic, NaturalPolicyGradient
from statblitz.policy._environments import Stepper
from statblitz.policy._rollouts import Collector
from statblitz.policy._updates import Batch, conjugate_gradients

QUICK = {"batch_size": 128, "hidden_sizes": [16], "value_epochs": 2, "random_state": 0}
AGENTS = pytest.mark.parametrize("cls", [REINFORCE, ActorCritic, NaturalPolicyGradient, TRPO])


class Aim(gym.Env):
    """One step, in which the best action is the observation."""

    def __init__(self, discrete):
        self.discrete = discrete
        self.observation_space = gym.spaces.Discrete(3, start=-1)
        self.action_space = gym.spaces.Discrete(3, start=-1) if discrete else gym.spaces.Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target = self.np_random.integers(-1, 2)
        return self.target, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.target, -np.abs(action - self.target).sum(), True, False, {}


class Count(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 9, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.count = np.zeros(1, np.float32)
        return self.count, {}

    def step(self, action):
        self.count += 1  # in place, as careless environments do
        return self.count, 1.0, False, False, {}


@AGENTS
@pytest.mark.parametrize("discrete", [True, False])
def test_every_agent_finds_the_best_actions(cls, discrete):
    rate = {"learning_rate": 0.02} if cls in (REINFORCE, ActorCritic) else {"max_kl": 0.05}
    agent = cls(**QUICK, **rate).learn(Aim(discrete), 6000)
    assert_allclose(agent.predict([-1, 0, 1]).ravel(), [-1, 0, 1], atol=0.25)
    assert agent.history_["entropy"][-1] < agent.history_["entropy"][0]


def test_trpo_balances_the_pole_within_its_limit():
    env = gym.make_vec("CartPole-v1", 8, vectorization_mode="sync")
    agent = TRPO(batch_size=1024, value_epochs=4, random_state=0).learn(env, 20_000)
    assert agent.evaluate(env, 8, random_state=0).mean() > 300
    assert (agent.history_["kl"] <= 0.01).all()
    assert (agent.history_["surrogate"] > 0).all()
    assert len(agent.plot_history().lines) == 1


def test_the_line_search_enforces_a_limit_that_the_plain_step_breaks():
    searched, plain = (
        cls(max_kl=1, **QUICK).learn("Pendulum-v1", 1500) for cls in (TRPO, NaturalPolicyGradient)
    )
    assert searched.history_["kl"].max() <= 1 < plain.history_["kl"].max()


def test_a_small_natural_step_has_the_divergence_asked_for():
    agent = NaturalPolicyGradient(max_kl=1e-5, damping=0, cg_max_iter=2, **QUICK).learn("Pendulum-v1", 600)
    assert_allclose(agent.history_["kl"], 1e-5, rtol=0.05)


def test_conjugate_gradients_solve_a_system():
    root = torch.from_numpy(np.random.default_rng(0).normal(size=(9, 5)))
    matrix, target = root.T @ root, root[0]
    assert_allclose(conjugate_gradients(matrix.mv, target, 9), torch.linalg.solve(matrix, target), atol=1e-6)


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_rollouts_hold_real_steps_and_bootstrap_at_a_time_limit(mode):
    makers = [lambda: TimeLimit(Count(), 3), lambda: TimeLimit(Count(), 4)]
    env = makers[0]() if mode is None else SyncVectorEnv(makers, autoreset_mode=mode)
    networks = TRPO(**QUICK).learn(env, 1)._networks
    collector = Collector(Stepper(env, 0), networks, np.random.default_rng(0))
    collector.collect(10)
    rollout = collector.collect(40)
    assert_array_equal(rollout.reached[rollout.real], rollout.observations[rollout.real] + 1)
    assert set(rollout.episodes) == ({(0, 3)} if mode is None else {(0, 3), (1, 4)})
    following = networks.values(networks.inputs(rollout.reached[rollout.real]))
    assert_allclose(Batch(networks, rollout, 0.5, 0)._returns, 1 + 0.5 * following, rtol=1e-6)


def test_new_moments_leave_the_policy_as_it_was():
    networks = TRPO(**QUICK).learn("Pendulum-v1", 500)._networks
    observations = np.random.default_rng(0).normal(3, 2, size=(500, 3))
    before, mean = networks.act(observations, 0.0), networks.observed.mean
    networks.standardize(observations)
    assert (networks.observed.mean > mean).all()
    assert_allclose(networks.act(observations, 0.0), before, atol=1e-6)


def test_offsets_and_units_do_not_matter():
    def learn(shift, unit):
        space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float64)
        env = TransformObservation(gym.make("CartPole-v1"), lambda o: shift + unit * o.astype(float), space)
        return (
            TRPO(batch_size=512, random_state=0)
            .learn(TransformReward(env, lambda r: unit * r), 6000)
            .history_
        )

    for shift, unit in [(1.7e9, 1), (0, 1e-9), (0, 1e9)]:
        assert learn(shift, unit)["return"][-1] > 60 * unit  # a random policy gets 22


def test_a_saved_agent_goes_on_as_the_original_does(tmp_path):
    state = torch.get_rng_state()
    agent = ActorCritic(**QUICK).learn("CartPole-v1", 500)
    assert torch.equal(torch.get_rng_state(), state)
    agent.save(tmp_path / "agent.pickle")
    loaded = ActorCritic.load(tmp_path / "agent.pickle")
    assert_array_equal(*(each.learn("CartPole-v1", 300).history_["kl"] for each in (agent, loaded)))
    assert loaded.history_["steps"][-1] == loaded.n_steps_ == 512 + 384
    assert len(set(loaded.predict(np.zeros((50, 4)), deterministic=False))) == 2
    with pytest.raises(TypeError, match="not a TRPO"):
        TRPO.load(tmp_path / "agent.pickle")
    with pytest.raises(ValueError, match="observation space"):
        loaded.learn("Pendulum-v1", 1)
    with pytest.raises(ValueError, match="observation must have shape"):
        loaded.predict([1, 2])


def test_the_users_module_is_copied_and_trained():
    module = torch.nn.Linear(3, 3, bias=False)
    before = torch.nn.init.zeros_(module.weight).clone()
    agent = TRPO(policy=module, **QUICK).learn(Aim(True), 1500)
    assert torch.equal(module.weight, before)
    assert_array_equal(agent.policy_.weight.argmax(axis=0), [0, 1, 2])
    for wrong in (torch.nn.Linear(3, 2), torch.nn.Linear(2, 3)):
        with pytest.raises(ValueError, match=r"policy must map \(n, 3\)"):
            TRPO(policy=wrong).learn(Aim(True), 1)


@AGENTS
@pytest.mark.parametrize("bad", ["nonsense", np.nan])
def test_every_bad_parameter_is_named(cls, bad):
    for name in cls().get_params():
        with pytest.raises((TypeError, ValueError), match=name):
            cls(**{name: bad}).learn(Aim(True), 1)


def test_a_subclass_may_have_its_own_parameters():
    class Cautious(TRPO):
        def __init__(self, caution=2):
            super().__init__(max_kl=0.01 / caution, **QUICK)
            self.caution = caution

    assert Cautious().learn(Aim(True), 1).get_params() == {"caution": 2}


def test_an_agent_whose_warm_up_failed_has_not_learnt():
    agent = TRPO(**QUICK)
    with pytest.raises(ValueError, match="not finite"):
        agent.learn(TransformReward(Count(), lambda r: np.nan), 1)
    with pytest.raises(NotFittedError):
        agent.predict([0])


def test_bad_environments_are_refused():
    with pytest.raises(NotFittedError):
        TRPO().predict([0])
    with pytest.raises(ValueError, match=r"observation space Tuple.* is not supported"):
        TRPO().learn("Blackjack-v1", 1)
    env = Count()
    env.action_space = gym.spaces.MultiBinary(2)
    with pytest.raises(ValueError, match="action space MultiBinary"):
        TRPO().learn(env, 1)
    with pytest.raises(ValueError, match="a reward that is not finite: nan"):
        TRPO().learn(TransformReward(Count(), lambda r: np.nan), 1)
    with pytest.raises(RuntimeError, match="time limit"):
        TRPO(**QUICK).learn(Count(), 1).evaluate(Count(), max_steps=300)


def test_only_learning_needs_the_extra():
    code = """
import sys
from statblitz.policy import *
assert discounted_returns([1, 1], gamma=1)[0] == 2 and not {"torch", "gymnasium"} & set(sys.modules)
sys.modules["torch"] = None
TRPO().learn("CartPole-v1", 1)
"""
    assert (
        "'neural' extra"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


class Dial(gym.Env):
    """One step, in which the best action is ``best``."""

    observation_space = gym.spaces.Box(0, 1, (1,))

    def __init__(self, low, high, best, unit):
        self.action_space = gym.spaces.Box(np.float64(low), np.float64(high), dtype=np.float64)
        self.best, self.unit = best, unit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return np.zeros(1, np.float32), -np.abs((action - self.best) / self.unit).sum(), True, False, {}


def test_the_range_of_the_actions_does_not_matter():
    best, unit = np.array([1700, 2e-4, 41, -0.5]), np.array([500, 1e-3, 1, 1])
    env = Dial([1000, -1e-3, 40.5, -np.inf], [2000, 1e-3, np.inf, np.inf], best, unit)
    agent = TRPO(max_kl=0.05, **QUICK).learn(env, 5000)
    assert_allclose((agent.predict([0]) - best) / unit, 0, atol=0.2)


def test_an_agent_stored_in_format_1_acts_in_the_units_that_it_learnt_in():
    agent = TRPO(**QUICK).learn(Aim(False), 500)
    del agent._networks.action_frame
    old = TRPO.__new__(TRPO)
    old.__setstate__(agent.__getstate__() | {"_format_version": 1})
    assert_allclose(old.predict([-1, 0, 1]), old.policy_(torch.eye(3)).detach(), atol=1e-6)


def tied():
    layer = torch.nn.Linear(3, 3)
    return torch.nn.Sequential(layer, torch.nn.Tanh(), layer, torch.nn.Linear(3, 1))


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(3, 1)),
        lambda: torch.nn.utils.spectral_norm(torch.nn.Linear(3, 1)),
        lambda: torch.nn.Linear(3, 1, bias=False),
        lambda: torch.nn.Sequential(torch.nn.LayerNorm(3), torch.nn.Linear(3, 1)),
        lambda: torch.nn.Sequential(torch.nn.Sequential(torch.nn.Linear(3, 1))),
        tied,
    ],
)
def test_new_moments_leave_any_policy_as_it_was(make):
    networks = TRPO(policy=make(), **QUICK).learn("Pendulum-v1", 1)._networks
    observations = np.random.default_rng(0).normal(3, 2, size=(500, 3))
    before = networks.act(observations, 0.0)
    networks.standardize(observations)
    assert_allclose(networks.act(observations, 0.0), before, rtol=1e-5, atol=1e-5)


def test_an_update_that_diverges_leaves_the_earlier_policy():
    agent = REINFORCE(**QUICK).learn(Aim(False), 500)
    before = agent.predict([-1, 0, 1])
    with pytest.raises(FloatingPointError):
        agent.set_params(learning_rate=1e30).learn(Aim(False), 500)
    assert_array_equal(agent.predict([-1, 0, 1]), before)
