"""Policy gradients: exact on finite problems, and with PyTorch on Gymnasium environments."""

from statblitz._storage import publish
from statblitz.policy._advantages import discounted_returns, generalized_advantages
from statblitz.policy._first_order import REINFORCE, ActorCritic
from statblitz.policy._mdp import FiniteMDP, PolicyEvaluation, PolicyIterationResult
from statblitz.policy._trust_region import TRPO, NaturalPolicyGradient

__all__ = [
    "REINFORCE",
    "TRPO",
    "ActorCritic",
    "FiniteMDP",
    "NaturalPolicyGradient",
    "PolicyEvaluation",
    "PolicyIterationResult",
    "discounted_returns",
    "generalized_advantages",
]
publish(__name__)
