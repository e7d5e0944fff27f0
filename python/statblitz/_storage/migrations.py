"""The table of migrations, which bring the attributes of an older format to the present one.

A migration keeps the model's answers. It spells out the values that it needs and calls no family's code,
which may change. What an object holds has been migrated before the object itself.
"""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from statblitz._storage.names import find, name_of

Step = Callable[[Any], None]

#: The format that a step leads to, patterns of the stored names that it applies to, and the step.
MIGRATIONS: list[tuple[int, tuple[str, ...], Step]] = []


def to_format(version: int, *patterns: str) -> Callable[[Step], Step]:
    def add(step: Step) -> Step:
        MIGRATIONS.append((version, patterns, step))
        return step

    return add


def migrate(model: Any, version: int) -> None:
    """Applies, format by format and then from top to bottom, the steps of the model's class and its bases."""
    names = [name for cls in type(model).__mro__ if (name := name_of(cls))]
    for target, patterns, step in sorted(MIGRATIONS, key=lambda row: row[0]):
        if version < target and any(fnmatchcase(name, pattern) for name in names for pattern in patterns):
            step(model)


@to_format(2, "causal.TMLE", "causal.DRLearner", "causal.CausalForest", "causal.CausalTree")
def _uncorrected_scores(model: Any) -> None:
    if hasattr(model, "_study"):
        model._corrects_small_samples, model._prognosis = False, None
        model.arms_, model._residuals, model._unchecked = (0, 1), None, None


@to_format(2, "causal.Study")
def _two_unweighted_arms(study: Any) -> None:
    vars(study).update(treatment=vars(study).pop("treated"), arms=(0, 1), weights=None, kept=None)


@to_format(2, "causal.CausalForest")
def _no_trend(model: Any) -> None:
    model.treatment_type = "auto"
    if hasattr(model, "_trees"):
        model._trend, model._layout, model._options = None, find("causal.Moments")(1, False, False), {}
        model._missed = None


@to_format(2, "choice.MultinomialLogit", "choice.MixedLogit")
def _counted_choices(model: Any) -> None:
    model.frequency_weights, model._df = True, np.inf
    model._method = "inverse Hessian" if model.covariance_type == "hessian" else "sandwich"


@to_format(2, "cluster.KMeans")
def _euclidean_metric(model: Any) -> None:
    model.metric = "euclidean"
    if hasattr(model, "cluster_centers_"):
        model._cosine = False


@to_format(2, "forest.RandomForestClassifier", "forest.RandomForestRegressor")
def _bags_and_gains(model: Any) -> None:
    if hasattr(model, "trees_"):
        model._bag_runs = [(count, bags | {"least_out": 0.0}) for count, bags in model._bag_runs]
        # Cells that give each feature its gain in full, in the last of its 32 octaves, which no tree has.
        gains = model.__dict__.pop("_importance_sums")
        used = np.flatnonzero(gains)
        model._gains = np.column_stack(np.broadcast_arrays(32 * used + 31, gains[used], 1, 0)).ravel()


@to_format(2, "forest.RandomForestClassifier", "forest.RandomForestRegressor")
def _searched_on_all_rows(model: Any) -> None:
    model.split_samples = None
    if hasattr(model, "trees_"):
        # A regressor's impurities were not kept, so they are known only in leaves of one row.
        sizes = model.trees_["leaf_sizes"][: len(model.trees_["leaf_weights"])]
        model._leaf_impurities = np.where(sizes > 1, np.nan, 0).astype(np.float32)


@to_format(2, "forest.RandomForestRegressor")
def _plain_quantiles(model: Any) -> None:
    if hasattr(model, "trees_"):
        model._least, model._oob_plain_quantiles = -np.inf, True
        if calibration := getattr(model, "_oob_calibration", None):
            calibration.update(n_trees=len(model._seeds), scaled=True)
            count = len(calibration["scores"])
            if calibration["levels"] is None:
                calibration["levels"] = np.arange(1, count + 1) / (count + 1)


@to_format(2, "hashing.HashedLinearRegression", "hashing.HashedLogisticRegression")
def _uncentred_numbers(model: Any) -> None:
    if model.__sklearn_is_fitted__():
        # Its numbers were only divided by a scale. They stay so, since its weights are in those units.
        width = len(model.scale_)
        model.center_, model._bounds = np.zeros(width), np.tile([-np.inf, np.inf], (width, 1))
        model._summaries = np.zeros((width, 49))
        model._summaries[:, 0] = np.where(model.scale_ > 0, np.inf, 0)


@to_format(2, "linear.LinearRegression")
def _classical_errors(model: Any) -> None:
    model.covariance_type, model.frequency_weights = "hessian", True
    if old := model.__dict__.get("_inference"):
        stderr, scales, df = old
        errors = np.outer(scales, stderr), df
        model._inference = {"errors": errors, "method": "classical", "scales": scales, "df": df}


@to_format(2, "linear.LogisticRegression", "linear.LogisticRegressionCV")
def _plain_logistic_penalty(model: Any) -> None:
    model.penalty_factor, model.standardize, model.positive = None, False, False


@to_format(2, "linear.LogisticRegression")
def _no_logistic_table(model: Any) -> None:
    model.covariance_type, model.frequency_weights, model.firth = "robust", False, False


@to_format(2, "linear.BestSubset", "linear.ForwardStepwise", "linear.IterativeHardThresholding")
def _subsets_of_least_squares(model: Any) -> None:
    model.family = "gaussian"


@to_format(2, "linear.BestSubset", "linear.ForwardStepwise")
def _one_size(model: Any) -> None:
    model.criterion = model.cv = None


@to_format(2, "linear.LogisticRegressionCV")
def _best_mean_score(model: Any) -> None:
    model.rule = "min"


@to_format(2, "smoothing.SparseAdditiveRegressor", "smoothing.SparseAdditiveRegressorCV")
def _gaussian_additive_model(model: Any) -> None:
    model.family = "gaussian"


@to_format(2, "policy.REINFORCE", "policy.ActorCritic", "policy.NaturalPolicyGradient", "policy.TRPO")
def _unscaled_actions(model: Any) -> None:
    if hasattr(model, "_networks"):
        model._networks.action_frame = 0, 1


@to_format(2, "transfer.FewShotClassifier")
def _training_sharpness(model: Any) -> None:
    if hasattr(model, "prototypes_"):
        model._sharpness = 10.0


@to_format(2, "robust.MEstimator")
def _classical_m_errors(model: Any) -> None:
    model._method, model.covariance_type, model.frequency_weights = "classical", "hessian", False


@to_format(2, "robust.GMEstimator")
def _robust_gm_errors(model: Any) -> None:
    model._method, model.covariance_type = "", "robust"


@to_format(2, "robust.SEstimator")
def _asymptotic_s_errors(model: Any) -> None:
    model._method, model.covariance_type = "asymptotic sandwich", "lmrob"


@to_format(2, "robust.SEstimator", "robust.LeastTrimmedSquares", "robust.LeastMedianSquares")
def _no_screening(model: Any) -> None:
    model.screen_leverage = False


@to_format(2, "robust.LeastTrimmedSquares", "robust.LeastMedianSquares")
def _no_trimmed_errors(model: Any) -> None:
    model._method = ""


@to_format(2, "neural.VAE", "neural.ConditionalVAE")
def _plain_error(model: Any) -> None:
    model._plain_error = True


@to_format(2, "smoothing.SmoothingSpline", "smoothing.AdaptiveSmoothingSpline")
def _even_noise(model: Any) -> None:
    model._even_noise = True
    model.weight_type = "precisions" if model.weight_type == "auto" else model.weight_type


@to_format(2, "forest.RandomForest*", "causal.*")
def _schema_of_categories(model: Any) -> None:
    if (categories := vars(model).pop("categories_", None)) is not None:
        field = find("input.Field")
        fields = {j: field("categories" if len(v) else "nothing", levels=v) for j, v in categories.items()}
        names = model.feature_names_in_.tolist() if hasattr(model, "feature_names_in_") else None
        model._schema = find("input.Schema")(model.n_features_in_, names, fields, unrecorded="us")


@to_format(2, "choice.*Logit")
def _no_unused_columns(model: Any) -> None:
    if hasattr(model, "coef_"):
        model.unused_columns_, terms = [], vars(model).pop("terms_")
        model._alternatives = model._alternatives if len(terms) > model.n_features_in_ else []


@to_format(2, "hashing.HashedLinearRegression", "hashing.HashedLogisticRegression")
def _columns_of_roles(model: Any) -> None:
    model._role_columns = {name: name for name in vars(model).pop("_labels", ())}


@to_format(2, "hashing.FeatureHasher")
def _no_text_in_tables(model: Any) -> None:
    model.text_features = []  # so that sentences stay the categories that they were


@to_format(2, "hashing.HashedLinearRegression", "hashing.HashedLogisticRegression")
def _no_text_or_progress(model: Any) -> None:
    model.text_features, model.verbose = None, False
    if hasattr(model, "C"):
        model.class_weight = None
    if model.__sklearn_is_fitted__():
        model._design = model._design | {"sparse_width": 0, "text_features": {}}
        model._stages, model._row_size = np.zeros((64, 3)), 1.0


@to_format(2, "causal.SLearner")
def _name_of_the_treatment(model: Any) -> None:
    model._treatment = "treatment"


@to_format(2, "cluster.KMeans", "manifold.KernelPCA")
def _no_device(model: Any) -> None:
    model.device = None
