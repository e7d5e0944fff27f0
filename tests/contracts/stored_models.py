"""Writes the samples that test_stored_models.py loads: ``python -m tests.contracts.stored_models``.

A sample is a pickle of a model, a chain of calls on it, and the answer, with the same model as `save` writes
it. Existing samples are never rewritten.
An estimator of matrices needs no entry here.
"""

import gzip
import pickle
from operator import attrgetter, methodcaller
from pathlib import Path
from unittest import mock

import dask.array as da
import numpy as np
import scipy.sparse as sp
import torch

import statblitz
from statblitz import (
    causal,
    choice,
    datasets,
    distributed,
    graphical,
    hashing,
    kernels,
    linear,
    mcmc,
    neural,
    policy,
    smoothing,
    structured,
    transfer,
)
from statblitz._storage import FORMAT_VERSION
from tests.contracts.discovery import SUBJECTS

FOLDER = Path(__file__).with_name("stored")
SENTENCES = ["The cat sat.", "Le café est très bon", "the dog saw the other dog, " * 5]


def network():
    return graphical.BayesianNetwork(
        states={"rain": ["yes", "no"], "grass": ["wet", "damp", "dry"]},
        parents={"grass": ["rain"]},
        tables={"rain": [0.2, 0.8], "grass": [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]},
    )


def _estimator(subject):
    X, y = subject.data()
    small = {"n_estimators": 3} if "n_estimators" in subject.make().get_params() else {}
    model = subject.make(**small).fit(X, y)
    methods = [name for name in ("predict_proba", "predict", "transform") if hasattr(model, name)]
    return model, methodcaller(methods[0], X[:9]) if methods else attrgetter("labels_")


def _others():
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    for cls in (smoothing.SmoothingSpline, smoothing.AdaptiveSmoothingSpline):
        yield cls().fit(x, np.sin(2 * x) + noise / 4), methodcaller("confidence_band", x[:9])
    yield smoothing.StepFunction([0], [1, 2]), methodcaller("__call__", x[:9])

    X, y, situation, person = datasets.make_choices([-1, 1], np.eye(2), n_people=40, random_state=0)
    mixing = {"random": {1: "normal"}, "n_draws": 512, "random_state": 0}
    for model in (choice.MultinomialLogit(), choice.MixedLogit(**mixing), choice.SparseMixedLogit(**mixing)):
        model.fit(X, y, situation=situation, person=person)
        yield model, methodcaller("predict_proba", X[:8], situation=situation[:8])

    table, treated = np.c_[x, np.where(noise > 1, np.nan, noise)], np.arange(40) % 2
    line, logistic = linear.LinearRegression(), linear.LogisticRegression()
    for model in (
        causal.TMLE(line, logistic),
        causal.CausalForest(4, min_samples_leaf=1),
        causal.CausalTree(min_samples_leaf=2),
        causal.CausalBART(causal.BARTRegressor(3, n_chains=1, n_draws=10), logistic),
        causal.SLearner(line),
        causal.TLearner(line),
        causal.DRLearner(line, outcome_model=line, propensity_model=logistic),
        causal.TreatmentEffectSubsetScan(n_bins=2, n_permutations=9),
    ):
        model.set_params(random_state=0).fit(table, treated * (2 + x) + noise, treatment=treated)
        if hasattr(model, "predict"):
            yield model, methodcaller("predict", table[:9]), methodcaller("astype", float)
        else:
            yield model, methodcaller("best_linear_projection"), methodcaller("conf_int")

    y, seeded = treated * (2 + x) + noise, {"min_samples_leaf": 1, "random_state": 0}
    forest = causal.InstrumentalForest(4, **seeded).fit(
        table, y, treatment=treated + noise / 4, instrument=treated
    )
    yield forest, methodcaller("predict_interval", table[:9])
    yield (
        causal.PartiallyLinearDML(line, line).fit(table, y, treatment=treated + x),
        attrgetter("ate_"),
        methodcaller("conf_int"),
    )
    sites = {"x": table[:, 1], "site": list("abc") * 13 + [None]}
    yield causal.PolicyTree(**seeded).fit(sites, scores=y), methodcaller("predict", sites)

    pairs = [np.c_[x, x**2 + noise / 4], np.c_[x**3 + noise, x]]
    embedding = {"n_components": 8, "random_state": 0}
    yield kernels.MeanEmbedding(**embedding).fit(pairs), methodcaller("transform", pairs)
    frame = {"amount": table[:, 1], "site": list("abc") * 13 + [None], "key": np.arange(40)}
    yield (
        kernels.DriftDetector().fit(frame),
        methodcaller("test", frame | {"amount": x + 1}),
        attrgetter("pvalues"),
    )
    classifier = kernels.CauseEffectClassifier(20, n_estimators=3, **embedding)
    yield classifier.fit(), methodcaller("predict_proba", pairs)
    vectorizer = hashing.HashingVectorizer(n_features=64, ngram_range=(1, 2), use_idf=True)
    yield vectorizer.fit(SENTENCES), methodcaller("transform", SENTENCES)
    yield hashing.FeatureHasher(16), methodcaller("transform", [{"city": "Oslo", "age": 3}])

    for cls in (policy.REINFORCE, policy.ActorCritic, policy.NaturalPolicyGradient, policy.TRPO):
        agent = cls(batch_size=64, hidden_sizes=[4], random_state=0).learn("Pendulum-v1", 500)
        yield agent, methodcaller("predict", x[:9].reshape(3, 3))
    mdp = policy.FiniteMDP(np.full((2, 2, 2), 0.5), np.eye(2))
    yield mdp, methodcaller("evaluate", np.eye(2)), attrgetter("q_values")

    posterior = neural.VariationalInference("planar", n_flows=2, n_steps=300, random_state=0)
    posterior.fit(lambda z: -z.cosh().log().sum(1), [0, 1])
    yield posterior, methodcaller("score_samples", pairs[0][:9])
    layers = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Tanh(), torch.nn.Linear(2, 1))
    yield neural.LossSurface(layers, pairs[0], noise, alpha=0.1), methodcaller("gradient")

    words, tags = [[["the"], ["dog"]], [["dog"], ["barks"]]], [["DET", "NOUN"], ["NOUN", "VERB"]]
    yield structured.ChainCRF().fit(words, tags), methodcaller("predict_marginals", words)
    rings = [(x[:6].reshape(3, 2), [[0, 1], [1, 2], [2, 0]])]
    crf = structured.CRF(structured.GraphModel()).fit(rings, [[0, 1, 1]])
    yield crf, methodcaller("predict_marginals", rings)
    svm = structured.StructuredSVM(structured.MulticlassModel(cost={1: 2}), random_state=0)
    yield svm.fit(pairs[0], (x > 0) + 0), methodcaller("predict", pairs[0][:9])
    arcs = [x[:36].reshape(3, 4, 3)]
    parser = structured.StructuredPerceptron(structured.TreeModel(), random_state=0)
    yield parser.fit(arcs, [[2, 0, 2]]), methodcaller("predict", arcs)

    source, target = np.c_[x, noise], np.c_[noise, x] / 2
    for model, extra in (
        (transfer.ImportanceWeighting(line), {"X_target": target}),
        (transfer.CovarianceAlignment(line), {"X_target": target}),
        (transfer.DomainMixture(line, 0.5), {"X_target": target, "y_target": noise}),
    ):
        yield model.fit(source, x**2, **extra), methodcaller("predict", target[:9])
    tiny, proxy = {"hidden_sizes": [4], "n_steps": 5, "random_state": 0}, {"X_proxy": target, "y_proxy": x}
    for model, extra, method in (
        (transfer.ProxyTransferClassifier(**tiny), proxy, "predict_proba"),
        (transfer.ProxyTransferRegressor(**tiny), proxy, "predict"),
        (transfer.FewShotClassifier(**tiny), {"side_information": {0: [0], 1: [1]}}, "predict_proba"),
    ):
        yield model.fit(source, treated, **extra), methodcaller(method, target[:9])

    log_partition = methodcaller("mean_field"), attrgetter("log_partition")
    edges = graphical.grid_edges(2, 2)
    yield network(), *log_partition
    yield graphical.JunctionTree(network()), methodcaller("log_evidence", {"grass": "wet"})
    yield graphical.IsingModel(x[:4], edges, 0.3), *log_partition
    yield graphical.PottsModel(x[:12].reshape(4, 3), edges, 0.3), *log_partition
    field = graphical.MarkovRandomField({"a": [0, 1], "b": [0, 1]}, [(["a", "b"], [[1, 2], [3, 4]])])
    yield field, *log_partition
    yield mcmc.metropolis_hastings(lambda t: -t @ t, [0.0], n_draws=2000, random_state=0), attrgetter("mcse")
    yield mcmc.nuts(lambda t: (-t @ t, -2 * t), [0.0], n_draws=100, random_state=0), attrgetter("bfmi")
    ladder = {"n_draws": 200, "n_chains": 1, "thin": 8, "random_state": 0}
    yield mcmc.parallel_tempering(lambda t: -t @ t, [0.0], **ladder), attrgetter("mcse")


def online_rows():
    """Rows of 4 normal columns, with a rare class that depends on the first."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    return X, 1 * (rng.logistic(size=3000) < 2 * X[:, 0] - 2)


def _online():
    X, y = online_rows()
    for cls in (hashing.HashedLogisticRegression, hashing.HashedLinearRegression):
        for solver in ("adagrad", "ftrl"):
            model = cls(256, interactions="all", solver=solver, max_iter=1, random_state=0)
            model.fit(X[:1000], y[:1000])
            method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
            yield f"{cls.__name__}.{solver}", model, methodcaller(method, X[:9])


def _multilevel():
    X, y = online_rows()
    model = mcmc.BayesianGLM("binomial", group_slopes=[0], n_draws=100, n_chains=2, random_state=0)
    model.fit(X[:200, :2], y[:200], groups=np.arange(200) % 4)
    yield "groups.BayesianGLM", model, methodcaller("predict", X[:5, :2], groups=np.arange(5))


def _arms():
    (X, y), rows = online_rows(), np.arange(90)
    model = causal.CausalForest(4, min_samples_leaf=1, random_state=0)
    model.fit(X[:90], y[:90], treatment=np.array(list("abc"))[rows % 3], sample_weight=rows % 4)
    yield "arms.CausalForest", model, methodcaller("predict_interval", X[:5])


def _shares():
    X, y = (values[:240] for values in online_rows())
    model = causal.CausalForest(200, min_samples_leaf=20, random_state=0)
    X_parts, y_parts, treated = (da.from_array(values, 80) for values in (X, y, np.arange(240) % 2))
    with mock.patch("statblitz.distributed._causal._count_shares", return_value=2):
        model = distributed.fit(model, X_parts, y_parts, treatment=treated)
    yield "shares.CausalForest", model, methodcaller("predict_interval", X[:5])


def _hashed_text_and_matrices():
    model = hashing.HashedLogisticRegression(64, text_features={0: {"stop_words": ["the"]}}, random_state=0)
    yield (
        "text.HashedLogisticRegression",
        model.fit(SENTENCES, [0, 1, 2]),
        methodcaller("predict_proba", SENTENCES),
    )
    X = sp.csr_matrix(20 * online_rows()[0][:9])
    model = hashing.HashedLinearRegression(8, solver="ftrl", random_state=0).fit(X, np.arange(9))
    yield "sparse.HashedLinearRegression", model, methodcaller("predict", X)


def apply(calls, value):
    for call in calls:
        value = call(value)
    return value


def main():
    folder = FOLDER / f"format-{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    plain = [
        (type(model).__name__, model, *calls) for model, *calls in [*map(_estimator, SUBJECTS), *_others()]
    ]
    variants = [*_online(), *_multilevel(), *_arms(), *_shares(), *_hashed_text_and_matrices()]
    for name, model, *calls in plain + variants:
        if not (path := folder / f"{name}.pickle.gz").exists():
            path.write_bytes(gzip.compress(pickle.dumps((model, calls, apply(calls, model)), 4), mtime=0))
        # From the pickle, so that the two hold the same fit.
        if not (saved := folder / f"{name}.zip").exists():
            statblitz.save(
                pickle.loads(gzip.decompress(path.read_bytes()))[0], saved, keep_data=name == "TMLE"
            )
    for name, write in [("network.bif", graphical.write_bif), ("network.uai", graphical.write_uai)]:
        if not (folder / name).exists():
            write(network(), folder / name)


if __name__ == "__main__":
    main()
