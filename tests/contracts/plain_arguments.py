"""Small, valid arguments for every public call.

A call takes the values whose names are among its parameters, from each rule whose pattern matches the start
of its dotted name; later rules win. A new name needs a rule only for a required parameter of a new kind.
"""

from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import torch
from scipy.stats import norm

from statblitz import cluster, density, graphical, linear, structured, transfer
from statblitz.causal import BARTRegressor, Effect
from statblitz.forest import RandomForestClassifier, RandomForestRegressor
from tests.contracts.stored_models import FOLDER, network


class Either(tuple):
    """Values that lead to different code. Variant k of a call takes the k-th of each, counting round."""


def either(*values):
    return Either(values)


#: Leaves an optional parameter out.
DEFAULT = object()


def _grid(values):
    """Exact in every floating-point type."""
    return np.round(16 * values) / 16


def _bowl(z):
    return -(z**2).sum(-1) / 2


def _line(inputs):
    layer = torch.nn.Linear(inputs, 1)
    torch.nn.utils.vector_to_parameters(torch.ones(inputs + 1), layer.parameters())
    return layer


def _chunked(array):
    return da.from_array(array, chunks=30)


def _tensor(array):
    return torch.tensor(np.array(array.tolist()))


rng, n = np.random.default_rng(0), 48
rows = np.arange(n)
label, binary, weights = rows % 3, rows % 2, 1.0 + rows % 4
X, other = _grid(rng.normal(size=(2, n, 3)) + 2 * np.eye(3)[label])
y = _grid(X @ [3, 0, -2] + rng.normal(size=n))
coef, affinity = np.array([3.0, 0, -2]), _grid(np.exp(-((y[:, None] - y) ** 2) / 50))
edges = np.array([[0, 1], [1, 2]])
spins, uniform = np.where(X > 0.5, 1, -1), np.full((3, 2), 0.5)
pairs = [X[:, :2], other[:, :2], X[:, 1:], other[:, 1:]]
line, logistic, svm = (
    linear.LinearRegression(),
    linear.LogisticRegression(),
    structured.StructuredSVM(random_state=0),
)
sequences, tags = [X[:3], X[3:8], X[8:12]], [label[:3], label[3:8], label[8:12]]
graphs = [(features, edges) for features in sequences]
arcs, heads = [X[:12].reshape(3, 4, 3), other[:6].reshape(2, 3, 3)], [np.array([2, 0, 2]), np.array([0, 1])]
roles = {
    "situation": rows // 2,
    "person": rows // 6,
    "alternative": binary,
    "sample_weight": 1.0 + rows // 24,
}
kernel_names = either("rbf", "laplacian", "matern", "linear", "polynomial", "distance")
stored = FOLDER / "format-1"

#: Besides parameters: "**" holds further keywords, "wrap" converts each array last, "made by" names the call
#: that returns an instance of a result class, and "files" are written first.
RULES = {
    "": {
        "X": X,
        "y": y,
        "Y": other,
        "sample_weight": weights,
        "random_state": 0,
        "n_estimators": 4,
        "cv": 2,
        "n_clusters": 3,
        "n_draws": 8,
        "n_warmup": 8,
        "n_permutations": 9,
        "n_init": 3,
        "n_steps": 3,
        "n_epochs": 1,
        "hidden_sizes": (4,),
        "n_samples": 24,
        "estimator": line,
        "classifier": logistic,
    },
    r".*(Classifier|Logistic|logistic|SVC|LinearSVM|ConditionalVAE)": {"y": binary},
    r"(kernels|transfer.hsic_loss)": {"estimator": either("biased", "unbiased"), "classifier": DEFAULT},
    r"linear": {
        "coef": coef / 2,
        "true_coef": coef,
        "support": np.array([0, 2]),
        "sigma": 1.0,
        "sparsity": 1,
        "x": coef,
        "k": 2,
        "size": 2,
        "n_points": 4,
        "penalty_factor": weights[:3],
    },
    r"linear.(iht_|BestSubset|Orth|Forward|Iterative)": {"n_nonzero_coefs": 2},
    r"linear.(\w+\.path|lasso_path|enet_path)": {
        "alphas": weights[:3] / 8,
        "**": {"alphas": weights[:3] / 8},
    },
    r"linear.logistic_path": {"Cs": weights[:3]},
    r"linear.plot_path": {"alphas": weights[:3], "coefs": X[:3]},
    r"linear.CoefficientTable": {"made by": "linear.LinearRegression.coef_table"},
    r"linear.LogisticRegression\b": {"C": np.inf},
    r"linear.(GLM|CoxRegression)\b": {"alpha": 0.0},
    r"linear.GLM\b": {"family": "poisson", "y": label},
    r"linear.RatioTable": {"made by": "linear.CoxRegression.ratio_table"},
    r"linear.(BestSubset|ForwardStepwise)": {"criterion": "cv"},
    r"linear.Stability": {"n_pairs": 1},
    r"linear.Formula": {
        "formula": "count ~ a + b",
        "estimator": linear.GLM("poisson"),
        "X": pd.DataFrame({"count": label, "a": X[:, 0], "b": X[:, 1]}),
        "y": DEFAULT,
    },
    r"linear.GLMPath": {"made by": "linear.glm_path", "alpha": 1.0},
    r"linear.(Gamma|Poisson)Regressor": {"y": 1 + np.abs(y)},
    r"linear.TradeoffCurve": {"made by": "linear.tradeoff_curve"},
    r"cluster": {"labels": label, "other": cluster.StreamingKMeans(3, random_state=0).fit(other)},
    r"cluster.scan_kmeans": {"n_clusters": [2, 3]},
    r"cluster.KMeansScan": {"made by": "cluster.scan_kmeans"},
    r"cluster.\w+_cut|semi_supervised.graph_kernel": {"affinity": affinity},
    r"hashing": {
        "raw_X": X,
        "keys": ["a", "bc"],
        "a": label,
        "b": rows,
        "n_pairs": 10,
        "n_trials": 2,
        "classes": np.arange(2),
        "n_features": 64,
    },
    r"hashing.Hashed": {"solver": either("adagrad", "ftrl"), "tol": DEFAULT, "max_iter": DEFAULT},
    r"hashing.HashingVectorizer": {"X": ["some words", "other words"], "doc": b"words", "use_idf": True},
    r"hashing.LargestWeights": {"made by": "hashing.HashedLinearRegression.largest_weights"},
    r"hashing.CollisionReport": {"made by": "hashing.collision_report"},
    r"manifold.\w+.inverse_transform": {"X": X[:, :2]},
    r"manifold.KernelPCA": {"fit_inverse_transform": True},
    r"semi_supervised.(Label|Transductive)": {"y": np.where(rows < 24, label, -1)},
    r"semi_supervised.Laplacian": {"y": np.where(rows < 24, y, np.nan)},
    r"semi_supervised.LaplacianRegression.score": {"y": y},
    r"forest": {
        "quantiles": np.array([0.25, 0.5]),
        "oob_score": True,
        "n_estimators": 16,
        "groups": rows // 2,
        "bootstrap": True,
        "features": either([0, 2], 1),
        "grid": 4,
        "background": either(None, other[:5]),
    },
    r"forest.ShapValues": {"made by": "forest.RandomForestClassifier.shap_values"},
    r"forest.PartialDependence": {"made by": "forest.RandomForestRegressor.partial_dependence"},
    r"to_(sklearn|onnx)": {"model": RandomForestRegressor(2, random_state=0).fit(X, y)},
    r"kernels": {
        "Z": y,
        "points": other[:5],
        "samples": pairs,
        "distribution": norm(),
        "n_components": 8,
        "n_pairs": 1,
    },
    r"kernels.(gram|hsic|mmd|pivoted)": {"kernel": kernel_names, "center": either(False, True)},
    r"kernels.Kernel$": {"gamma": 1.0},
    r"kernels.(hsic|mmd)_test": {
        "method": either("permutation", "gamma", "low-rank"),
        "kernel": DEFAULT,
        "n_permutations": either(9, None, None),
        "bandwidths": either(weights[:2], None, None),
    },
    r"kernels.DriftResult": {"made by": "kernels.DriftDetector.test"},
    r"kernels.DriftDetector": {"batches": [other], "y": DEFAULT},
    r"kernels.distance": {"X": either(X, y), "Y": either(other, X[:, 0])},
    r"kernels.goodness": {"X": y},
    r"kernels.(MeanEmbedding|CauseEffect)": {"X": pairs, "y": binary[:4]},
    r"kernels.CauseEffectClassifier.score": {"sample_weight": weights[:4]},
    r"mcmc": {
        "log_density": _bowl,
        "x0": coef,
        "covariance": either(weights[:3], np.eye(3)),
        "proposal": either("random_walk", "langevin"),
        "gradient": either(None, lambda x: -x),
    },
    r"mcmc.(metropolis|nuts|parallel)": {"bounds": np.tile([-8.0, 8.0], (3, 1))},
    r"mcmc.nuts": {"log_density_and_gradient": lambda x: (_bowl(x), -x)},
    r"mcmc.BayesianGLM": {"groups": label, "n_draws": 150, "n_chains": 2, "n_warmup": DEFAULT},
    r"mcmc.NUTSResult": {"made by": "mcmc.nuts", "y": DEFAULT},
    r"mcmc.TemperingResult": {"made by": "mcmc.parallel_tempering", "y": DEFAULT},
    r"forest.ForestTree": {"forest": RandomForestClassifier(2, random_state=0).fit(X, label), "index": 0},
    r"mcmc.MCMCResult": {"draws": X.reshape(2, -1, 3), "log_density": DEFAULT, "y": DEFAULT},
    r"graphical": {
        "fields": coef / 4,
        "edges": edges,
        "couplings": weights[:2] / 4,
        "samples": spins,
        "n_rows": 2,
        "n_columns": 3,
        "n_alphas": 3,
        "states": [2, 3],
        "parents": {1: [0]},
        "tables": {0: uniform[0], 1: np.array([[0.5, 0.25, 0.25]] * 2)},
        "evidence": {0: 1},
        "factors": [([0, 1], affinity[:2, :3] + 1)],
        "x": 0,
        "y": 1,
        "variables": [1],
        "data": {0: binary, 1: label},
        "soft_evidence": {1: weights[:3]},
        "network": network(),
        "model": graphical.MarkovRandomField([2, 3], [([0, 1], affinity[:2, :3] + 1)]),
        "path": Path("written"),
    },
    r"graphical.(mrf_|select_mrf)": {"scopes": [(0, 1)], "edges": [(0, 1)]},
    r"graphical.(potts_|select_potts)": {"samples": (spins + 1) // 2},
    r"graphical.\w+_maximum_likelihood": {"method": either("exact", "gibbs")},
    r"graphical.(select_network|network_score)": {"criterion": either("bic", "bdeu")},
    r"graphical.NetworkSelection": {"made by": "graphical.select_network"},
    r"graphical.DiscreteSamples": {"made by": "graphical.IsingModel.gibbs"},
    r"graphical.PottsModel": {"fields": X[:3] / 4},
    r"graphical.JunctionTree.query_rows": {"evidence": {0: binary}},
    r"graphical.read_": {"path": Path("sample")},
    r"graphical.read_bif": {"path": stored / "network.bif"},
    r"graphical.read_uai": {"path": stored / "network.uai"},
    r"graphical.read_uai_evidence": {"path": Path("sample"), "files": {"sample": "1 0 1"}},
    r"graphical.read_net": {"files": {"sample": 'node a {states = ("b");} potential (a) {data = (1);}'}},
    r"graphical.read_xmlbif": {
        "files": {
            "sample": (
                "<BIF><NETWORK><VARIABLE><NAME>a</NAME><OUTCOME>b</OUTCOME></VARIABLE>"
                "<DEFINITION><FOR>a</FOR><TABLE>1</TABLE></DEFINITION></NETWORK></BIF>"
            )
        }
    },
    r"robust": {"X_new": other[:2], "y_new": y[:2], "at": other[2:4]},
    r"density": {
        "values": rows[:4],
        "counts": weights[:4],
        "constraints": [density.expectation() == 1],
        "event": binary[:4],
        "statistic": y[:4],
        "quantity": density.variance(),
    },
    r"density.FiniteDistribution": {"made by": "density.maximum_entropy"},
    r"smoothing": {"breaks": coef[1:2], "values": weights[:2], "x": y, "component": 0},
    r"smoothing.\w*Spline": {"X": X[:, 0], "m": either(2, 1, 3)},
    r"smoothing.FeatureScreening": {"method": either("dcor", "pearson", "spline", "sirs", "hsic")},
    r"smoothing.SparseAdditive": {"tol": DEFAULT, "interactions": either(None, 1)},
    r"smoothing.\w+.confidence_bands": {"components": [0, (1, 2)], "at": other[:2], "groups": rows // 3},
    r"smoothing.ComponentBand": {"made by": "smoothing.SparseAdditiveRegressor.confidence_bands"},
    r"causal": {
        "treatment": binary,
        "groups": rows // 3,
        "propensity": either(None, np.full(n, 0.5)),
        "outcome_model": line,
        "propensity_model": either(logistic, None),
        "missingness_model": logistic,
        "columns": 0,
        "at": X[:2, 0],
        "n_resamples": 9,
        "subgroup": rows > 5,
        "quantiles": np.array([0.25, 0.5]),
        "n_bins": 2,
        "data": X,
        "estimate": 1.0,
        "stderr": 0.5,
        "df": 10,
        "instrument": binary,
        "treatment_model": either(logistic, None),
        "priorities": either(other[:, 0], None),
        "shares": np.array([0.5, 1]),
        "benchmarks": 0,
        "strength": np.array([0.25, 0.25]),
    },
    r"causal.InstrumentalForest": {"treatment": binary * (rows % 8 > 1), "min_samples_leaf": 1},
    r"causal.PolicyTree": {
        "scores": either(DEFAULT, other),
        "y": either(y, DEFAULT),
        "propensity": None,
        "treatment": either(binary, DEFAULT),
    },
    r"causal.Contrasts": {"control": 0, "arms": (1, 2), "effects": (Effect(1.0, 0.5, 10),) * 2},
    r"causal.Sensitivity": {"made by": "causal.TMLE.sensitivity"},
    r"causal.TargetingCurve": {"made by": "causal.TMLE.targeting_curve"},
    r"causal.Causal(Forest|Tree)": {"min_samples_leaf": 1, "outcome_model": either(None, line)},
    r"causal.CausalBART": {"outcome_model": BARTRegressor(3, n_chains=1, n_warmup=8, n_draws=8)},
    r"causal.pc_algorithm": {
        "test": either("partial-correlation", "g-test", "hsic"),
        "data": either(X, spins, X),
    },
    r"causal.BalanceTable": {"made by": "causal.TMLE.balance_table"},
    r"causal.MarginalEffect": {"made by": "causal.TMLE.marginal_effect"},
    r"causal.CausalGraph": {"made by": "causal.pc_algorithm"},
    r"choice": roles
    | {
        "**": roles,
        "y": (rows + rows // 6) % 2,
        "available": np.ones(n),
        "price": 0,
        "attribute": 0,
        "random": {0: "normal"},
        "lam": weights[:2] / 1024,
        "tol": 1e-4,
        "constants": True,
        "frame": pd.DataFrame({"mode": ["a", "b"], "p": [1, 2], "q": [3, 4]}),
        "choice": "mode",
        "attributes": {"cost": {"a": "p", "b": "q"}},
    },
    r"choice.WillingnessToPay": {"made by": "choice.MultinomialLogit.willingness_to_pay"},
    r"structured": {
        "X": sequences,
        "y": tags,
        "n_labels": 3,
        "gamma": 0.5,
        "weight_norm": 1.0,
        "edge_norm": 1.0,
        "n_nodes": 4,
        "max_degree": 2,
        "estimator": svm.fit(sequences, tags),
        "max_iter": 20,
        "y_true": [["B-a", "O"]],
        "y_pred": [["B-a", "I-a"]],
        "prediction": binary[:3],
        "cost": weights[:3],
    },
    r"structured.\w+Model": {"x": X[:3], "y": label[:3], "weights": y[:18]},
    r"structured.GraphModel": {"x": graphs[0]},
    r"structured.MulticlassModel": {"x": X[0], "y": 1, "prediction": 0, "weights": y[:9]},
    r"structured.TreeModel": {"x": arcs[0], "y": heads[0], "weights": coef},
    r"structured.(CRF|StructuredSVM|StructuredPerceptron)": {
        "model": either(None, structured.GraphModel(), structured.TreeModel(), structured.MulticlassModel()),
        "X": either(sequences, graphs, arcs, X),
        "y": either(tags, tags, heads, label),
        "solver": either("cutting_plane", "frank_wolfe", "subgradient"),
        "loss": either("perceptron", "direct", "ramp", "probit", "orbit"),
    },
    r"neural": {
        "Z": X[:, :2],
        "log_density": _bowl,
        "x0": coef,
        "n_repeats": 2,
        "vector": weights[:4],
        "point": y[:4],
        "n_probes": 2,
        "at": y,
        "values": y,
        "log_prior": -(X[:, 0] ** 2),
        "log_contaminant": -(X[:, 1] ** 2),
        "classifier": DEFAULT,
        "n_samples": n,
    },
    r"neural.Variational": {
        "family": either("full", "diagonal", "planar", "mixture"),
        "n_components": 2,
        "n_flows": 1,
    },
    r"neural.VariationalInference.evidence": {"n_draws": 100},
    r"neural.LossSurface": {"network": _line(3)},
    r"neural.SpectralDensity": {"made by": "neural.LossSurface.spectral_density"},
    r"transfer": {
        "X_source": X,
        "X_target": other,
        "X_proxy": other,
        "y_source": binary,
        "y_target": y,
        "y_proxy": y,
        "source_error": 0.1,
        "divergence": 0.2,
        "joint_error": 0.1,
        "vc_dimension": 3,
        "n_unlabeled": 100,
        "side_information": {0: X[0], 1: X[1]},
        "model": transfer.ProxyTransferRegressor(hidden_sizes=(4,), n_steps=3, random_state=0),
    },
    r"transfer.(Covariance|Domain|Importance)": {
        "estimator": either(logistic, line),
        "y": either(binary, y),
        "y_target": either(binary, y),
        "target_share": either(0.5, None),
    },
    r"transfer.estimate_joint_error": {"y_target": binary},
    r"transfer.h_delta": {"classifier": either(None, logistic)},
    r"transfer.hsic_loss": {"wrap": _tensor, "kernel": kernel_names},
    r"transfer.BoundResult": {"made by": "transfer.ben_david_bound"},
    r"transfer.DivergenceResult": {"made by": "transfer.h_delta_h_divergence"},
    r"transfer.TransferComparison": {
        "made by": "transfer.compare_transfer",
        "method": "linear",
        "metric": "r2",
    },
    r"policy": {
        "rewards": X,
        "values": other,
        "next_values": other,
        "terminated": X > 2,
        "truncated": other > 2,
        "env": "CartPole-v1",
        "batch_size": 8,
        "value_epochs": 1,
        "normalize_observations": False,
        "observation": y[:4],
        "n_episodes": 1,
        "path": Path("agent"),
    },
    r"policy.\w+.load": {"files": {"agent": "save"}},
    r"policy.FiniteMDP": {
        "transitions": np.tile([0.5, 0.25, 0.25], (3, 2, 1)),
        "rewards": X[:3, :2],
        "gamma": 0.5,
        "start": np.eye(3)[0],
        "policy": uniform,
        "new": np.eye(2)[binary[:3]],
        "old": uniform,
        "max_iter": 2,
    },
    r"distributed": {
        "wrap": _chunked,
        "model": linear.Ridge().fit(X, y),
        "estimator": either(
            linear.Lasso(0.1),
            linear.RidgeCV(),
            cluster.KMeans(2, random_state=0),
            RandomForestRegressor(2, random_state=0),
        ),
    },
    r"datasets": {"means": coef, "covariance": np.eye(3), "n_people": 4, "centers": either(None, X[:2])},
}
