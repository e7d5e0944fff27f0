"""Causal inference: average and conditional treatment effects, affected subgroups, and causal graphs."""

from statblitz._storage import publish
from statblitz.causal._bart import BARTClassifier, BARTRegressor
from statblitz.causal._causal_bart import CausalBART
from statblitz.causal._distribution import DistributionalEffect
from statblitz.causal._effect import Effect
from statblitz.causal._forest import CausalForest
from statblitz.causal._learners import DRLearner, SLearner, TLearner
from statblitz.causal._marginal import MarginalEffect
from statblitz.causal._overlap import BalanceTable
from statblitz.causal._pc import CausalGraph, pc_algorithm
from statblitz.causal._scan import TreatmentEffectSubsetScan
from statblitz.causal._study import PositivityWarning
from statblitz.causal._super_learner import SuperLearner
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
    "DRLearner",
    "DistributionalEffect",
    "Effect",
    "MarginalEffect",
    "PositivityWarning",
    "SLearner",
    "SuperLearner",
    "TLearner",
    "TreatmentEffectSubsetScan",
    "pc_algorithm",
]
publish(__name__)
