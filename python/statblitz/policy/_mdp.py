"""Finite Markov decision processes, solved exactly."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lu_factor, lu_solve
from scipy.optimize import minimize_scalar
from scipy.special import kl_div

from statblitz._base.display import Cells, ResultTable
from statblitz._base.parameters import check_float, check_generator, check_int
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray, IntArray, RandomStateLike
from statblitz._input import check_vector
from statblitz._numerics.large_squares import factorization
from statblitz._runtime.memory import require_memory
from statblitz._storage import Versioned


def _array(values: ArrayLike, name: str, shape: tuple[int, ...]) -> FloatArray:
    if np.shape(values) != shape:
        raise ValueError(f"{name} must have shape {shape}, got {np.shape(values)}.")
    return check_vector(np.ravel(values), name).reshape(shape)


def _distributions(values: ArrayLike, name: str, shape: tuple[int, ...]) -> FloatArray:
    """Along the last axis."""
    array = _array(values, name, shape)
    sums = array.sum(axis=-1, keepdims=True)
    if len(bad := np.argwhere((np.abs(sums - 1) > 1e-6) | (array.min(axis=-1, keepdims=True) < 0))):
        row = array[tuple(bad[0, :-1])]
        raise ValueError(
            f"{name}{bad[0, :-1].tolist() or ''} must hold probabilities that sum to 1, but its sum is "
            f"{row.sum():.7g} and its least entry {row.min():.7g}."
        )
    return array / sums


@dataclass(frozen=True, repr=False, eq=False)
class PolicyEvaluation(Result):
    """All that `FiniteMDP.evaluate` knows of a policy.

    Attributes
    ----------
    expected_return : float
        eta, the expected discounted sum of rewards from the start.
    values : ndarray of shape (n_states,)
    q_values, advantages : ndarray of shape (n_states, n_actions)
    visitation : ndarray of shape (n_states,)
        ``rho(s) = sum_t gamma^t P(s_t = s)``, which sums to ``1 / (1 - gamma)``.
    gradient : ndarray of shape (n_states, n_actions)
        Of eta in the logits of a softmax policy.
    natural_gradient : ndarray of shape (n_states, n_actions)
        The pseudo-inverse of the Fisher matrix ``sum_s rho(s) F_s`` times that: each visited state's
        advantages, less their plain mean over the actions that the policy can take.

    Examples
    --------
    >>> from statblitz.policy import FiniteMDP
    >>> FiniteMDP([[[1.0], [1.0]]], [[0, 1]], gamma=0.5).evaluate([[0.5, 0.5]]).advantages
    array([[-0.5,  0.5]])
    """

    expected_return: float
    values: FloatArray
    q_values: FloatArray
    advantages: FloatArray
    visitation: FloatArray
    gradient: FloatArray
    natural_gradient: FloatArray

    def _table(self) -> ResultTable:
        states, actions = np.indices(self.q_values.shape).reshape(2, -1)
        columns: dict[str, Cells] = {"state": states, "action": actions}
        columns |= {"value": self.values[states], "visitation": self.visitation[states]}
        columns |= {"q_value": self.q_values.ravel(), "advantage": self.advantages.ravel()}
        columns |= {"gradient": self.gradient.ravel(), "natural_gradient": self.natural_gradient.ravel()}
        return ResultTable(columns, [self._scalar_line()])


@dataclass(frozen=True, repr=False, eq=False)
class PolicyIterationResult(Result):
    """The outcome of `FiniteMDP.conservative_iteration` or `FiniteMDP.bound_iteration`.

    Attributes
    ----------
    policy : ndarray of shape (n_states, n_actions)
    returns : ndarray of shape (n_iter + 1,)
        Of the first policy and of each later one.
    regret_bound : float
        No policy's return exceeds the last by more than this.

    Examples
    --------
    >>> from statblitz.policy import FiniteMDP
    >>> FiniteMDP([[[1.0], [1.0]]], [[0, 1]], gamma=0.5).conservative_iteration().policy.round(3)
    array([[0., 1.]])
    """

    policy: FloatArray
    returns: FloatArray
    regret_bound: float

    def _table(self) -> ResultTable:
        states, actions = np.indices(self.policy.shape).reshape(2, -1)
        note = f"Return {self.returns[-1]:.6g}, within {self.regret_bound:.3g} of the best"
        return ResultTable({"state": states, "action": actions, "probability": self.policy.ravel()}, [note])


class FiniteMDP(Versioned):
    """A discounted Markov decision process with known transitions.

    A policy is an array of shape (n_states, n_actions) whose rows are probabilities.

    Parameters
    ----------
    transitions : array of shape (n_states, n_actions, n_states)
        The probability of each next state. An end is a state that leads to itself with reward 0.
    rewards : array of shape (n_states, n_actions)
    gamma : float, default=0.99
        Below 1.
    start : array of shape (n_states,), optional
        The distribution of the first state; uniform by default.

    Examples
    --------
    >>> from statblitz.policy import FiniteMDP
    >>> stay_or_switch = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    >>> mdp = FiniteMDP(stay_or_switch, [[0, 0], [1, 0]], gamma=0.5, start=[1, 0])
    >>> mdp.evaluate([[0, 1], [1, 0]]).expected_return
    1.0
    """

    def __init__(
        self, transitions: ArrayLike, rewards: ArrayLike, gamma: float = 0.99, start: ArrayLike | None = None
    ) -> None:
        if np.ndim(transitions) != 3 or np.size(transitions) == 0:
            raise ValueError(
                f"transitions must have shape (states, actions, states), got {np.shape(transitions)}."
            )
        n, actions = np.shape(transitions)[:2]
        self.transitions = _distributions(transitions, "transitions", (n, actions, n))
        self.rewards = _array(rewards, "rewards", (n, actions)).copy()
        self.gamma = check_float("gamma", gamma, 0, below=1)
        self.start = _distributions(np.full(n, 1 / n) if start is None else start, "start", (n,))

    def _policy(self, policy: ArrayLike, name: str = "policy") -> FloatArray:
        return _distributions(policy, name, self.rewards.shape)

    def evaluate(self, policy: ArrayLike) -> PolicyEvaluation:
        """Values, advantages, visitation and gradients, by one linear system."""
        table = self._policy(policy)
        matrix = np.eye(len(table)) - self.gamma * np.einsum("sa,sat->st", table, self.transitions)
        system = factorization(len(matrix), lambda: lu_factor(matrix))
        values = lu_solve(system, (table * self.rewards).sum(axis=1))
        visitation = lu_solve(system, self.start, trans=1).clip(0)
        q_values = self.rewards + self.gamma * (self.transitions @ values)
        advantages, taken = q_values - values[:, None], table > 0
        natural = (
            (advantages - advantages.mean(axis=1, keepdims=True, where=taken))
            * taken
            * (visitation > 0)[:, None]
        )
        gradient = visitation[:, None] * table * advantages
        return PolicyEvaluation(
            float(self.start @ values), values, q_values, advantages, visitation, gradient, natural
        )

    def surrogate(self, new: ArrayLike, old: ArrayLike) -> float:
        """``L(new) = eta(old) + sum_s rho_old(s) sum_a new(a|s) A_old(s, a)``."""
        at = self.evaluate(self._policy(old, "old"))
        return at.expected_return + _gain(self._policy(new, "new"), at)

    def lower_bound(self, new: ArrayLike, old: ArrayLike) -> float:
        """``L(new) - C max_s KL(old || new)``, which is at most eta(new).

        Here ``C = 4 e gamma / (1 - gamma)^2``, and e is the largest absolute advantage under ``old``.
        """
        constant = self._constant(self.evaluate(self._policy(old, "old")))
        divergence = kl_div(self._policy(old, "old"), self._policy(new, "new")).sum(axis=1).max()
        return self.surrogate(new, old) - (float(constant * divergence) if constant else 0.0)

    def _constant(self, at: PolicyEvaluation) -> float:
        return 4 * float(np.abs(at.advantages).max()) * self.gamma / (1 - self.gamma) ** 2

    def _iterate(
        self,
        policy: ArrayLike | None,
        max_iter: int,
        step: Callable[[FloatArray, PolicyEvaluation], FloatArray],
    ) -> PolicyIterationResult:
        table = self._policy(
            np.full(self.rewards.shape, 1 / self.rewards.shape[1]) if policy is None else policy
        )
        at = self.evaluate(table)
        returns = [at.expected_return]
        for _ in range(check_int("max_iter", max_iter, 0)):
            if at.visitation @ at.advantages.max(axis=1) <= 1e-12 * np.abs(at.q_values).max():
                break
            following = self.evaluate(moved := step(table, at))
            if following.expected_return <= at.expected_return:  # what is left to gain is below rounding
                break
            table, at = moved, following
            returns.append(at.expected_return)
        return PolicyIterationResult(
            table, np.array(returns), max(float(at.advantages.max()), 0) / (1 - self.gamma)
        )

    def conservative_iteration(
        self, policy: ArrayLike | None = None, *, max_iter: int = 1000
    ) -> PolicyIterationResult:
        """Kakade and Langford's iteration, from ``policy`` or the uniform one.

        It mixes in the share a of the greedy policy that maximises ``L - 2 e gamma a^2 / (1 - gamma)^2``, a
        bound on the return with e the largest advantage. Steps shrink as ``1 - gamma``.
        """

        def step(table: FloatArray, at: PolicyEvaluation) -> FloatArray:
            greedy = np.eye(table.shape[1])[at.advantages.argmax(axis=1)]
            gain, cost = _gain(greedy, at), 4 * at.advantages.max() * self.gamma / (1 - self.gamma) ** 2
            share = gain / max(cost, gain)
            return (1 - share) * table + share * greedy

        return self._iterate(policy, max_iter, step)

    def bound_iteration(
        self, policy: ArrayLike | None = None, *, max_iter: int = 100
    ) -> PolicyIterationResult:
        """Repeatedly maximise `lower_bound`, from ``policy`` or the uniform one. The return never falls.

        Actions of probability 0 stay so. The steps are tiny, which is why `TRPO` uses a fixed KL limit
        instead.
        """

        def step(table: FloatArray, at: PolicyEvaluation) -> FloatArray:
            def loss(log_radius: float) -> float:
                radius = np.exp(log_radius)
                return self._constant(at) * radius - _gain(_best_within(table, at.advantages, radius), at)

            best = minimize_scalar(loss, bounds=(-34, 3), method="bounded", options={"xatol": 1e-2})
            return _best_within(table, at.advantages, np.exp(best.x))

        return self._iterate(policy, max_iter, step)

    def sample(
        self, policy: ArrayLike, n_steps: int, n_episodes: int = 1, *, random_state: RandomStateLike = None
    ) -> tuple[IntArray, IntArray, FloatArray]:
        """Draw episodes: their states, of shape (n_steps + 1, n_episodes), and their actions and rewards."""
        rng, table = check_generator(random_state), self._policy(policy)
        steps, count = check_int("n_steps", n_steps, 1), check_int("n_episodes", n_episodes, 1)
        require_memory(
            8.0 * count * (3 * steps + 2 * len(table)), "The sample", "Draw fewer episodes at a time."
        )

        def draw(rows: FloatArray) -> IntArray:
            sums = rows.cumsum(axis=-1)
            return (sums <= rng.random((count, 1)) * sums[..., -1:]).sum(axis=1)

        states, actions = np.empty((steps + 1, count), np.int64), np.empty((steps, count), np.int64)
        states[0] = draw(self.start)
        for t in range(steps):
            actions[t] = draw(table[states[t]])
            states[t + 1] = draw(self.transitions[states[t], actions[t]])
        return states, actions, self.rewards[states[:-1], actions]


def _gain(policy: FloatArray, at: PolicyEvaluation) -> float:
    return float(at.visitation @ (policy * at.advantages).sum(axis=1))


def _best_within(old: FloatArray, advantages: FloatArray, radius: float) -> FloatArray:
    """In each state, the highest expected advantage with KL(old || new) <= radius.

    It is proportional to ``old / (1 - t A / max A)``, and the divergence rises with t from 0 to 1.
    """
    relative = advantages * (old > 0)
    relative = relative / np.maximum(np.abs(relative).max(axis=1, keepdims=True), 1e-300)
    relative = relative / np.maximum(relative.max(axis=1, keepdims=True), 1e-30)

    def tilted(t: FloatArray) -> FloatArray:
        weights = old / (1 - t * relative)
        return weights / weights.sum(axis=1, keepdims=True)

    t: FloatArray = np.zeros((len(old), 1))
    for half in 0.5 ** np.arange(1, 45):
        t = t + half * (kl_div(old, tilted(t + half)).sum(axis=1, keepdims=True) <= radius)
    return tilted(t)
