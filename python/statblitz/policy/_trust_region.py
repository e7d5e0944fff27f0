"""Agents that step along the natural gradient."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from statblitz._base.estimator import constructor_arguments
from statblitz._base.parameters import check_float, check_int
from statblitz._base.typing import RandomStateLike
from statblitz.policy._agent import Agent

if TYPE_CHECKING:
    from statblitz.policy._networks import Networks
    from statblitz.policy._updates import Batch


class NaturalAgent(Agent):
    max_kl: float
    gae_lambda: float
    damping: float
    cg_max_iter: int
    _line_search: bool

    def __init__(
        self,
        *,
        max_kl: float = 0.01,
        batch_size: int = 2048,
        gamma: float = 0.99,
        gae_lambda: float = 0.95,
        damping: float = 0.1,
        cg_max_iter: int = 15,
        policy: Any = None,
        value: Any = None,
        hidden_sizes: Sequence[int] = (64, 64),
        value_learning_rate: float = 1e-3,
        value_epochs: int = 10,
        normalize_observations: bool = True,
        verbose: bool = False,
        random_state: RandomStateLike = None,
    ) -> None:
        self.__dict__.update(constructor_arguments(locals()))

    def _gae_lambda(self) -> float:
        return check_float("gae_lambda", self.gae_lambda, 0, 1)

    def _policy_step(self, networks: "Networks") -> Callable[["Batch"], None]:
        limit, damping = check_float("max_kl", self.max_kl, above=0), check_float("damping", self.damping, 0)
        steps = check_int("cg_max_iter", self.cg_max_iter, 1)
        return lambda batch: batch.natural_step(limit, damping, steps, self._line_search)


class TRPO(NaturalAgent):
    """Trust region policy optimisation (Schulman et al. 2015), with generalised advantage estimation.

    Conjugate gradients on Fisher-vector products give a direction. A line search then shrinks the step until
    the surrogate improves and the mean KL divergence over the batch is at most ``max_kl``, or else takes
    none. The policy is categorical for Discrete actions, and Gaussian for a Box, to which its draws are
    clipped.

    Parameters
    ----------
    max_kl : float, default=0.01
    batch_size : int, default=2048
        Steps for each update, over all environments.
    gamma, gae_lambda : float, default=0.99 and 0.95
    damping : float, default=0.1
        Added to the Fisher matrix's diagonal.
    cg_max_iter : int, default=15
    policy, value : torch.nn.Module, optional
        They map float32 rows of flattened, or one-hot, observations to the actions' logits or means, and to
        one value. Means of -1 and 1 are a Box's bounds. They are copied, and run in evaluation mode on
        the CPU.
    hidden_sizes : sequence of int, default=(64, 64)
        Of the default tanh networks.
    value_learning_rate : float, default=1e-3
    value_epochs : int, default=10
        Passes of Adam over a batch's standardised returns, 128 at a time.
    normalize_observations : bool, default=True
        Standardise a Box of observations by the moments of all so far, starting with 256 steps of warm-up.
    verbose : bool, default=False
        Show a progress bar.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    history_ : dict of ndarray
        For each update: the "steps" so far, the mean "return" of the episodes that ended in its batch (NaN if
        none did), its "kl" divergence and "surrogate" gain, and the policy's "entropy".
    n_steps_ : int
    policy_ : torch.nn.Module

    Examples
    --------
    >>> from statblitz.policy import TRPO
    >>> agent = TRPO(batch_size=512, random_state=0).learn("CartPole-v1", 2000)
    >>> bool(agent.history_["kl"].max() <= agent.max_kl)
    True
    """

    _line_search = True


class NaturalPolicyGradient(NaturalAgent):
    """Kakade's natural policy gradient: `TRPO` without the line search.

    It has the same parameters and attributes. Each step has the divergence ``max_kl`` in a quadratic model,
    so the true one can be larger.

    Examples
    --------
    >>> from statblitz.policy import NaturalPolicyGradient
    >>> NaturalPolicyGradient(batch_size=256).learn("Pendulum-v1", 500).predict([1, 0, 0]).shape
    (1,)
    """

    _line_search = False
