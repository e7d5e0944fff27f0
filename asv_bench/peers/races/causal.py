"""Causal races. The loss is the RMSE against the true effect or function, or the count of wrong edges."""

import os
import warnings
from functools import partial

import numpy as np

from asv_bench.benchmarks.workloads import causal as workloads
from asv_bench.peers.r_session import r_session
from asv_bench.peers.race import Race

N_TREES, N_CHAINS, N_WARMUP, N_DRAWS = 200, 2, 250, 250


def our_forest(data):
    from statblitz.causal import CausalForest

    forest = CausalForest(N_TREES, random_state=0)
    return lambda: forest.fit(data.X, data.y, treatment=data.treated).predict(data.X_test)


def econml_forest(data):
    """Without the local centring of CausalForestDML, which would only add to its time."""
    from econml.grf import CausalForest

    forest = CausalForest(N_TREES, n_jobs=-1, random_state=0)
    return lambda: forest.fit(data.X, 1.0 * data.treated, data.y).predict(data.X_test).ravel()


def our_instrumental(data):
    from statblitz.causal import InstrumentalForest

    forest, roles = InstrumentalForest(N_TREES, random_state=0), {"instrument": data.instrument}
    return lambda: forest.fit(data.X, data.y, treatment=data.treated, **roles).predict(data.X_test)


def grf(call):
    """In an R process that holds the data. Its defaults centre on regression forests, as ours do."""

    def prepare(data):
        evaluate, threads = r_session("grf"), f"num.threads={os.environ['OMP_NUM_THREADS']}"
        for name, values in data._asdict().items():
            evaluate(f"{name} <- drop(as.matrix({name}))", **{name: values})
        fit = f"forest <- {call}, num.trees={N_TREES}, {threads}, seed=1)"
        code = f"{fit}; cat(predict(forest, X_test, {threads})$predictions)"
        return lambda: evaluate(code).reshape(data.effects.shape, order="F")

    return prepare


def _linear_learners():
    from sklearn.linear_model import LinearRegression, LogisticRegression

    return LinearRegression(), LogisticRegression()


def _boosted_learners():
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    settings = {"max_iter": 50, "max_depth": 3, "early_stopping": False}
    return HistGradientBoostingRegressor(**settings), HistGradientBoostingClassifier(**settings)


def _our_lassos():
    from statblitz.linear import LassoCV

    return LassoCV(eps=0.05, alphas=20), LassoCV(eps=0.05, alphas=20)


def ours_against_doubleml(is_tmle, learners):
    """Both get the same learners and five folds, and return the average effect."""

    def ours(data):
        from statblitz.causal import TMLE, PartiallyLinearDML

        model = (TMLE if is_tmle else PartiallyLinearDML)(*learners(), random_state=0)
        return lambda: model.fit(data.X, data.y, treatment=data.treated).ate_.estimate

    def theirs(data):
        from doubleml import DoubleMLData, DoubleMLIRM, DoubleMLPLR

        def fit():
            np.random.seed(0)  # noqa: NPY002 (its folds take no seed)
            table = DoubleMLData.from_arrays(data.X, data.y, 1.0 * data.treated)
            return (DoubleMLIRM if is_tmle else DoubleMLPLR)(table, *learners()).fit().coef[0]

        return fit

    return {"statblitz": ours, "DoubleML": theirs}


def error_of_average(data, estimate):
    return abs(estimate - data.effects.mean())


def our_bart(data, **sweeps):
    from statblitz.causal import BARTRegressor

    X, y, X_test, _ = data
    warnings.filterwarnings("ignore", "The draws may not")
    model = BARTRegressor(N_TREES, random_state=0, **sweeps)
    return lambda: model.fit(X, y).predict(X_test)


def stochtree_bart(data, n_grown=0):
    """With ``n_grown`` sweeps of its grow-from-root start, which take the place of the warm-up."""
    from stochtree import BARTModel

    X, y, X_test, _ = data

    def fit():
        model = BARTModel()
        model.sample(
            X,
            y,
            X_test=X_test,
            num_gfr=n_grown,
            num_burnin=0 if n_grown else N_WARMUP,
            num_mcmc=N_DRAWS,
            general_params={"num_chains": N_CHAINS, "random_seed": 0, "num_threads": 2 if n_grown else 1},
            mean_forest_params={"num_trees": N_TREES},
        )
        return model.y_hat_test.mean(axis=1)

    return fit


def our_pc(data):
    from statblitz.causal import pc_algorithm

    return lambda: pc_algorithm(data[0]).adjacency


def causal_learn_pc(data):
    from causallearn.search.ConstraintBased.PC import pc

    return lambda: pc(data[0], 0.01, show_progress=False).G.graph == -1


def rmse(data, predictions):
    return float(np.sqrt(np.mean((predictions - data[-1]) ** 2)))


def wrong_edges(data, adjacency):
    return float(np.sum((adjacency | adjacency.T) != (data[1] | data[1].T)) / 2)


FORESTS = {"statblitz": our_forest, "EconML": econml_forest}
BARTS = {
    "statblitz": our_bart,
    "stochtree": stochtree_bart,
    "stochtree-gfr": partial(stochtree_bart, n_grown=5),
}
EQUAL_SWEEPS = BARTS | {
    "statblitz": partial(our_bart, n_chains=N_CHAINS, n_warmup=N_WARMUP, n_draws=N_DRAWS, thin=1)
}

RACES = [
    Race("causal-forest", workloads.hinge, FORESTS, rmse, 0, 10),
    Race("causal-ihdp", workloads.ihdp, FORESTS, rmse, 0.05, 1),
    Race(
        "causal-tiny", partial(workloads.hinge, n_rows=100, n_features=10, n_test=100), FORESTS, rmse, 0.1, 1
    ),
    Race(
        "grf-binary",
        workloads.hinge,
        {"statblitz": our_forest, "grf": grf("causal_forest(X, y, treated")},
        rmse,
        0.01,
        15,
    ),
    Race(
        "grf-dose",
        workloads.dosed,
        {"statblitz": our_forest, "grf": grf("causal_forest(X, y, treated")},
        rmse,
        0.01,
        15,
    ),
    Race(
        "grf-arms",
        workloads.three_arms,
        {"statblitz": our_forest, "grf": grf("multi_arm_causal_forest(X, y, factor(treated)")},
        rmse,
        0.01,
        15,
    ),
    Race(
        "grf-instrument",
        workloads.encouraged,
        {"statblitz": our_instrumental, "grf": grf("instrumental_forest(X, y, treated, instrument")},
        rmse,
        0.01,
        15,
    ),
    Race(
        "tmle-linear",
        workloads.hinge,
        ours_against_doubleml(True, _linear_learners),
        error_of_average,
        0.01,
        1,
    ),
    Race(
        "tmle-boosted",
        workloads.hinge,
        ours_against_doubleml(True, _boosted_learners),
        error_of_average,
        0.01,
        1,
    ),
    Race(
        "dml-boosted",
        workloads.hinge,
        ours_against_doubleml(False, _boosted_learners),
        error_of_average,
        0.01,
        1,
    ),
    Race(
        "dml-lasso",
        workloads.sparse_confounders,
        ours_against_doubleml(False, _our_lassos),
        error_of_average,
        0.03,
        1,
    ),
    Race("bart-friedman", partial(workloads.friedman, n_rows=1000), BARTS, rmse, 0.03, 1),
    Race("bart-sweeps", partial(workloads.friedman, n_rows=1000), EQUAL_SWEEPS, rmse, 0.03, 1),
    Race(
        "pc-linear",
        workloads.linear_dag,
        {"statblitz": our_pc, "causal-learn": causal_learn_pc},
        wrong_edges,
        0,
        1,
    ),
]
