"""Agents that take one step of Adam along the plain policy gradient for each batch."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from statblitz._base.estimator import constructor_arguments
from statblitz._base.parameters import check_float
from statblitz._base.typing import RandomStateLike
from statblitz.policy._agent import Agent

if TYPE_CHECKING:
    from statblitz.policy._networks import Networks
    from statblitz.policy._updates import Batch


class GradientAgent(Agent):
    learning_rate: float
    entropy_bonus: float

    def _policy_step(self, networks: "Networks") -> Callable[["Batch"], None]:
        from statblitz._torch.adam import Adam

        optimizer = Adam(
            networks.policy_parameters(), check_float("learning_rate", self.learning_rate, above=0)
        )
        bonus = check_float("entropy_bonus", self.entropy_bonus, 0)
        return lambda batch: batch.gradient_step(optimizer, bonus)


class REINFORCE(GradientAgent):
    """Williams's policy gradient: an action is weighted by the return after it, less a learnt baseline.

    The baseline also stands in for the rest of an episode that is cut off.

    Parameters
    ----------
    learning_rate : float, default=5e-3
    entropy_bonus : float, default=0
        The weight of the policy's entropy, beside standardised advantages.
    batch_size, gamma, policy, value, hidden_sizes, value_learning_rate, value_epochs, ...
        As in `TRPO`, whose attributes it has too.

    Examples
    --------
    >>> from statblitz.policy import REINFORCE
    >>> REINFORCE(random_state=0).learn("CartPole-v1", 1000).evaluate("CartPole-v1", 3).shape
    (3,)
    """

    def __init__(
        self,
        *,
        learning_rate: float = 5e-3,
        entropy_bonus: float = 0.0,
        batch_size: int = 1024,
        gamma: float = 0.99,
        policy: Any = None,
        value: Any = None,
        hidden_sizes: Sequence[int] = (64, 64),
        value_learning_rate: float = 1e-3,
        value_epochs: int = 4,
        normalize_observations: bool = True,
        verbose: bool = False,
        random_state: RandomStateLike = None,
    ) -> None:
        self.__dict__.update(constructor_arguments(locals()))

    def _gae_lambda(self) -> float:
        return 1.0


class ActorCritic(GradientAgent):
    """The advantage actor-critic: `REINFORCE` on short batches, with the critic's generalised advantages.

    Parameters
    ----------
    gae_lambda : float, default=0.9
        0 gives the one-step temporal difference.
    learning_rate, entropy_bonus, batch_size, gamma, ...
        As in `REINFORCE`.

    Examples
    --------
    >>> from statblitz.policy import ActorCritic
    >>> sorted(ActorCritic(random_state=0).learn("CartPole-v1", 500).history_)
    ['entropy', 'kl', 'return', 'steps', 'surrogate']
    """

    gae_lambda: float

    def __init__(
        self,
        *,
        learning_rate: float = 1e-3,
        entropy_bonus: float = 0.0,
        batch_size: int = 128,
        gamma: float = 0.99,
        gae_lambda: float = 0.9,
        policy: Any = None,
        value: Any = None,
        hidden_sizes: Sequence[int] = (64, 64),
        value_learning_rate: float = 1e-3,
        value_epochs: int = 4,
        normalize_observations: bool = True,
        verbose: bool = False,
        random_state: RandomStateLike = None,
    ) -> None:
        self.__dict__.update(constructor_arguments(locals()))

    def _gae_lambda(self) -> float:
        return check_float("gae_lambda", self.gae_lambda, 0, 1)
