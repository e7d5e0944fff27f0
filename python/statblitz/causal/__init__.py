"""Causal inference: average and conditional effects, affected subgroups, policies, and causal graphs."""

from statblitz._storage import publish
from statblitz.causal._bart import BARTClassifier, BARTRegressor
from statblitz.causal._causal_bart import CausalBART
from statblitz.causal._distribution import DistributionalEffect
from statblitz.causal._effect import Contrasts, Effect
from statblitz.causal._forest import CausalForest
from statblitz.causal._instrumental import InstrumentalForest, WeakInstrumentWarning
from statblitz.causal._learners import DRLearner, SLearner, TLearner
from statblitz.causal._marginal import MarginalEffect
from statblitz.causal._overlap import BalanceTable
from statblitz.causal._partially_linear import PartiallyLinearDML
from statblitz.causal._pc import CausalGraph, pc_algorithm
from statblitz.causal._policy import PolicyTree
from statblitz.causal._scan import TreatmentEffectSubsetScan
from statblitz.causal._sensitivity import Sensitivity
from statblitz.causal._study import PositivityWarning
from statblitz.causal._super_learner import SuperLearner
from statblitz.causal._targeting import TargetingCurve
from statblitz.causal._tmle import TMLE
from statblitz.causal._tree import CausalTree

__all__ = [
    "TMLE",
    "BARTClassifier",
    "BARTRegressor",
    "BalanceTable",
    "CausalBART",
    "CausalForest",
    "CausalGraph",
    "CausalTree",
    "Contrasts",
    "DRLearner",
    "DistributionalEffect",
    "Effect",
    "InstrumentalForest",
    "MarginalEffect",
    "PartiallyLinearDML",
    "PolicyTree",
    "PositivityWarning",
    "SLearner",
    "Sensitivity",
    "SuperLearner",
    "TLearner",
    "TargetingCurve",
    "TreatmentEffectSubsetScan",
    "WeakInstrumentWarning",
    "pc_algorithm",
]
publish(__name__)
