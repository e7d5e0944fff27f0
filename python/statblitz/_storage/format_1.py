"""The private paths that pickles of format 1 hold, and what each means today.

``family._module.Name`` stands for the stored name ``family.Name``, wherever that is now defined. So a module
moves or goes with no change here. `CHANGED` has the exceptions.
"""

from typing import Any

from statblitz._storage.names import find


class Retired:
    """What a class that no longer exists is loaded as, for its owner's migration to convert.

    It has the old attributes, and as ``fields`` the contents of a named tuple.
    """

    fields: tuple[Any, ...]

    def __new__(cls, *fields: Any) -> "Retired":
        self = super().__new__(cls)
        self.fields = fields
        return self


#: Maps an old path to a stored name, or to None for a class that is `Retired`.
CHANGED: dict[str, str | None] = {
    "_coefficients.CoefficientTable": "linear.CoefficientTable",
}

# Each module with the classes and public functions that it defined. This is a record, and never changes.
_RECORD = """\
_coefficients CoefficientTable
_geometry
_geometry.graph Similarity
_geometry.neighbors Neighbors
causal._bart BARTClassifier BARTRegressor
causal._causal_bart CausalBART
causal._design Design
causal._distribution DistributionalEffect
causal._effect Effect
causal._forest CausalForest
causal._learners DRLearner SLearner TLearner
causal._marginal MarginalEffect
causal._overlap BalanceTable
causal._pc CausalGraph pc_algorithm
causal._rules Condition
causal._scan TreatmentEffectSubsetScan _Values
causal._study PositivityWarning Study
causal._super_learner SuperLearner
causal._tmle TMLE
causal._tree CausalTree
choice._mixed MixedLogit
choice._multinomial MultinomialLogit
choice._reshape wide_to_long
choice._sparse SparseMixedLogit
choice._willingness WillingnessToPay
cluster._certificate KMeansCertificate certify_kmeans
cluster._cuts normalized_cut ratio_cut
cluster._kmeans KMeans
cluster._sdp_kmeans SDPKMeans
cluster._seeding kmeans_parallel kmeans_plusplus kmeans_sharp
cluster._spectral SpectralClustering
cluster._streaming StreamingKMeans
datasets._choices make_choices
datasets._clusters make_stochastic_balls make_subgaussian_mixture
datasets._designs make_correlated_design make_orthogonal_design make_slow_rate_design
density._constraints Constraint Quantity expectation probability variance
density._finite FiniteDistribution maximum_entropy maximum_likelihood
distributed._api fit hsic_test mmd_test predict
forest._centered CenteredForestRegressor
forest._classifier ForestDiagnostics RandomForestClassifier
forest._regressor RandomForestRegressor
forest._tree ForestTree TreeArrays TreeList
graphical._bayesian_network BayesianNetwork
graphical._bif read_bif write_bif
graphical._domain Domain
graphical._factors Factors
graphical._hugin read_net
graphical._junction_tree BatchPosteriors Explanation JunctionTree
graphical._likelihood ising_maximum_likelihood ising_posterior
graphical._model Approximation MarkovRandomField
graphical._pairwise IsingModel PottsModel grid_edges
graphical._pseudo_likelihood GraphSelection ising_pseudo_likelihood select_ising_graph
graphical._sampling DiscreteSamples
graphical._uai read_uai read_uai_evidence write_uai
graphical._xmlbif read_xmlbif
hashing._collisions CollisionReport collision_report
hashing._functions cantor_pair fnv1a murmur3_32
hashing._hasher FeatureHasher
hashing._logistic HashedLogisticRegression
hashing._regression HashedLinearRegression
kernels._cause_effect CauseEffectClassifier
kernels._cholesky CholeskyResult
kernels._conditional conditional_hsic_test
kernels._distance distance_correlation distance_covariance
kernels._embedding MeanEmbedding RandomFourierFeatures sample_anomaly_scores
kernels._gram _GramOperator gram gram_operator pivoted_cholesky
kernels._hsic hsic hsic_matrix hsic_test
kernels._kernel Kernel
kernels._matrix KernelMatrix
kernels._mmd goodness_of_fit_test mmd mmd_test mmd_witness
kernels._null KernelTestResult
kernels._samples Sample
linear._best_subset BestSubset
linear._bounds LassoBound ThresholdingBound iht_error_bound lasso_oracle_bound
    lasso_penalty prediction_error span_distance
linear._constrained ConstrainedLeastSquares TradeoffCurve tradeoff_curve
linear._cross_validation ElasticNetCV LassoCV
linear._dantzig DantzigSelector
linear._eigenvalues RestrictedEigenvalue SparseEigenvalues restricted_eigenvalue sparse_eigenvalues
linear._elastic_net ElasticNet Lasso
linear._greedy ForwardStepwise OrthogonalMatchingPursuit
linear._hard_thresholding IterativeHardThresholding hard_threshold
linear._linear_regression LinearRegression
linear._linear_svm LinearSVM
linear._logistic LogisticRegression logistic_path
linear._logistic_cv LogisticRegressionCV
linear._map MAPRegression
linear._path enet_path lasso_path
linear._plots plot_path
linear._ridge Ridge RidgeCV
linear._svc SVC
manifold._feature_space FeatureSpace
manifold._isomap Isomap
manifold._kernel_pca KernelPCA
manifold._locally_linear LocallyLinearEmbedding
manifold._pca PCA
manifold._ridge DensityRidge hausdorff_distance
manifold._spectral DiffusionMap SpectralEmbedding
mcmc._metropolis metropolis_hastings
mcmc._result MCMCResult
neural._adversarial AdversarialAutoencoder
neural._base Scaling
neural._conditional ConditionalVAE
neural._derivatives Perturbed
neural._families Gaussian Mixture PlanarFlow Posterior
neural._importance Evidence
neural._latent AdversarialModel Autoregression ConditionalModel Observation VariationalModel
neural._regressor MultilayerRegressor RankCondition
neural._sensitivity PriorSensitivity prior_sensitivity
neural._surface CriticalPoints ExtremeEigenvalues LossSurface SpectralDensity
neural._vae CodeLength DenoisingVAE VAE
neural._variational GradientVariance VariationalInference
policy._advantages discounted_returns generalized_advantages
policy._first_order ActorCritic REINFORCE
policy._mdp FiniteMDP PolicyEvaluation PolicyIterationResult
policy._networks Moments Networks
policy._spaces Space
policy._trust_region NaturalPolicyGradient TRPO
robust._influence breakdown_point sensitivity_curve
robust._m GMEstimator MEstimator
robust._s MMEstimator SEstimator
robust._trimmed LeastMedianSquares LeastTrimmedSquares
semi_supervised._propagation LabelPropagation LabelSpreading
semi_supervised._regression LaplacianRegression
semi_supervised._search TransductiveSearchCV
semi_supervised._spectra graph_kernel
smoothing._adaptive AdaptiveSmoothingSpline
smoothing._additive SparseAdditiveRegressor
smoothing._additive_cv SparseAdditiveRegressorCV
smoothing._additive_problem AdditiveFunction
smoothing._components Bases
smoothing._screening FeatureScreening
smoothing._spline SmoothingSpline
smoothing._steps StepFunction
structured._crf CRF ChainCRF
structured._custom StructuredModel
structured._margins margin_complexity margin_loss
structured._metrics chunk_f1 token_accuracy
structured._models ChainModel GraphModel MulticlassModel TreeModel
structured._perceptron StructuredPerceptron
structured._svm StructuredSVM
transfer._adaptation CovarianceAlignment DomainMixture ImportanceWeighting
transfer._bound BoundResult ben_david_bound
transfer._comparison TransferComparison compare_transfer
transfer._divergence DivergenceResult h_delta_h_divergence
transfer._few_shot FewShotClassifier
transfer._hsic_loss hsic_loss
transfer._joint_error JointErrorResult estimate_joint_error
transfer._proxy ProxyTransferClassifier ProxyTransferRegressor
transfer._weights WeightsResult classifier_weights kernel_mean_matching
"""
_ROWS = map(str.split, _RECORD.replace("\n ", " ").splitlines())
PATHS = {f"statblitz.{module}": names for module, *names in _ROWS}


def present(module: str, name: str) -> Any:
    path = f"{module.removeprefix('statblitz.')}.{name}"
    stored_name = CHANGED.get(path, f"{path.split('.')[0].lstrip('_')}.{name.lstrip('_')}")
    return Retired if stored_name is None else find(stored_name)
