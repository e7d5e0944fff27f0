import itertools
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from torch import nn

from statblitz._torch.backend import Backend
from statblitz.forest import RandomForestClassifier
from statblitz.neural import VAE, AdversarialAutoencoder, ConditionalVAE, DenoisingVAE, MultilayerRegressor
from statblitz.neural._vae import _mean_error
from tests.interruption import assert_interruptible
from tests.shared_data import read_table

rng = np.random.default_rng(0)
FACTORS = 50 + 3 * (rng.normal(size=(500, 2)) @ rng.normal(size=(2, 6)) + 0.6 * rng.normal(size=(500, 6)))
CLASSES = np.arange(300) % 2
BITS = (rng.random((300, 4)) < np.array([[0.9, 0.9, 0.2, 0.1], [0.1, 0.2, 0.7, 0.9]])[CLASSES]) + 0.0
PATTERNS = np.array(list(itertools.product([0.0, 1.0], repeat=4)))
SMALL = {
    "likelihood": "bernoulli",
    "hidden_sizes": (8,),
    "n_epochs": 30,
    "learning_rate": 0.02,
    "random_state": 0,
}
LINEAR = {"hidden_sizes": (), "n_epochs": 600, "batch_size": 500, "learning_rate": 0.03, "random_state": 0}


def linear_model(vae):
    """The mean, loadings and noise variance in the units of X."""
    mean = vae.inverse_transform(np.zeros((1, 2)))[0]
    noise = vae._model.observation.log_scale.exp().item() * vae._scaling.scale[0]
    return mean, (vae.inverse_transform(np.eye(2)) - mean).T, noise**2


def test_a_linear_vae_is_probabilistic_pca():
    vae, pca = VAE(2, **LINEAR).fit(FACTORS), PCA(2).fit(FACTORS)
    mean, loadings, noise = linear_model(vae)
    exact = stats.multivariate_normal(mean, loadings @ loadings.T + noise * np.eye(6)).logpdf(FACTORS)
    assert exact.mean() == pytest.approx(pca.score(FACTORS), abs=0.005)
    assert_allclose(vae.score_samples(FACTORS, n_draws=2000), exact, atol=0.05)
    assert vae.loss_curve_[-20:].mean() == pytest.approx(-exact.mean(), abs=0.05)
    assert_allclose(np.cov(vae.sample(50_000, random_state=0).T), pca.get_covariance(), atol=1)


def test_the_error_of_a_code_length_allows_for_a_few_costly_rows():
    samples = np.random.default_rng(0).standard_t(5, (1000, 100)) ** 2
    errors = np.abs(samples.mean(axis=1) - 5 / 3)
    assert np.mean(errors < 1.96 * stats.sem(samples, axis=1)) < 0.9
    assert 0.91 < np.mean(errors < 1.96 * np.array([_mean_error(row) for row in samples])) < 0.97
    assert _mean_error(np.arange(9.0)) == pytest.approx(stats.sem(np.arange(9.0)))


def test_code_length_matches_the_closed_form():
    vae = VAE(2, **LINEAR | {"n_epochs": 120}).fit(FACTORS)
    mean, loadings, noise = linear_model(vae)
    outputs = vae.encoder_(torch.tensor(vae._scaling.apply(FACTORS)).float()).detach().numpy()
    m, v = outputs[:, :2], np.exp(2 * outputs[:, 2:])
    rate = (m**2 + v - 1 - np.log(v)).sum(1).mean() / 2
    squares = ((FACTORS - mean - m @ loadings.T) ** 2).sum(1) + v @ (loadings**2).sum(0)
    distortion = squares.mean() / (2 * noise) + 3 * np.log(2 * np.pi * noise)
    exact = stats.multivariate_normal(mean, loadings @ loadings.T + noise * np.eye(6)).logpdf(FACTORS).mean()
    code = vae.code_length(FACTORS, n_draws=2000)
    assert_allclose(
        [code.rate, code.distortion, code.excess], [rate, distortion, rate + distortion + exact], atol=0.01
    )
    assert code.active_units == 2
    assert code.bits == pytest.approx((rate + distortion) / np.log(2), abs=0.02)


def test_units_are_inactive_where_there_is_nothing_to_encode():
    independent = PATTERNS.repeat(20, axis=0)
    code = VAE(3, **SMALL).fit(independent).code_length(independent)
    assert code.active_units == 0
    assert code.bits == pytest.approx(4, abs=0.02)


@pytest.mark.parametrize(
    "params", [{}, {"n_flows": 2, "warmup_epochs": 10}, {"autoregressive": True}], ids=str
)
def test_probabilities_sum_to_one_and_describe_the_samples(params):
    vae = VAE(2, **SMALL, **params).fit(BITS)
    chances = np.exp(vae.score_samples(PATTERNS, n_draws=20_000))
    assert chances.sum() == pytest.approx(1, abs=0.02)
    drawn = (vae.sample(50_000, random_state=0) @ [8, 4, 2, 1]).astype(int)
    assert_allclose(np.bincount(drawn) / len(drawn), chances, atol=0.015)


def test_an_autoregressive_decoder_leaves_the_code_unused():
    X = np.logical_xor.accumulate(np.random.default_rng(0).random((1000, 16)) < [0.5] + [0.08] * 15, axis=1)
    settings = SMALL | {"hidden_sizes": (16,), "n_epochs": 80, "learning_rate": 0.05}
    plain, masked = (VAE(3, autoregressive=flag, **settings).fit(X).code_length(X) for flag in (False, True))
    assert plain.rate > 1.5
    assert plain.active_units >= 2
    assert masked.rate < 0.05
    assert masked.active_units < plain.active_units
    assert masked.length == pytest.approx(np.log(2) + 15 * stats.bernoulli(0.08).entropy(), abs=0.25)


def test_warm_up_starts_without_the_kl_term():
    still = SMALL | {"learning_rate": 1e-12, "n_epochs": 5, "batch_size": 300}
    cold, warm = (VAE(2, warmup_epochs=epochs, **still).fit(BITS) for epochs in (0, 4))
    rate = cold.code_length(BITS, n_draws=2000).rate
    assert_allclose(cold.loss_curve_ - warm.loss_curve_, rate * np.linspace(1, 0, 5), atol=0.003)


def test_semi_supervised_bound_matches_a_sum_over_classes():
    labels = np.where(np.arange(300) % 3, -1, CLASSES)
    model = ConditionalVAE(2, n_flows=1, **SMALL).fit(BITS, labels)
    joint = np.array([[-model.code_length([x], [y], n_draws=5000).length for y in (0, 1)] for x in PATTERNS])
    joint += np.log(model.class_prior_)
    q, backend = model.predict_proba(PATTERNS), Backend("cpu", 0)
    x = backend.tensor(PATTERNS.repeat(2000, axis=0))
    for y, expected in [(1, joint[:, 1]), (-1, (q * (joint - np.log(q))).sum(1))]:
        bound = -model._model.negative_bound(x, torch.full((len(x),), y), 1.0, backend).item()
        assert bound == pytest.approx(expected.mean(), abs=0.02)
    for y in (None, 0, 1):
        assert logsumexp(model.score_samples(PATTERNS, y, n_draws=5000)) == pytest.approx(0, abs=0.03)
    codes = [q[:, [y]] * model.transform(PATTERNS, y) for y in (0, 1)]
    assert_allclose(model.transform(PATTERNS), sum(codes), atol=1e-5)


def test_text_labels_and_unknown_classes():
    labels = [-1 if row > 100 else ["no", "yes"][y] for row, y in enumerate(CLASSES)]
    model = ConditionalVAE(2, **SMALL).fit(BITS, labels)
    assert model.predict([[1, 1, 0, 0], [0, 0, 1, 1]]).tolist() == ["no", "yes"]
    assert_array_equal(model.inverse_transform(np.zeros((2, 2)), ["no", "yes"]).round(), PATTERNS[[12, 3]])
    with pytest.raises(ValueError, match="'maybe', which is not one of classes_"):
        model.sample(y="maybe")
    with pytest.raises(ValueError, match="no label"):
        model.fit(BITS, np.full(300, -1))


@pytest.mark.parametrize("source", ["digits", "mnist"])
def test_conditional_samples_are_recognised_by_a_forest(source):
    if source == "digits":
        X, y = load_digits().data > 7, load_digits().target
    else:
        table = read_table("classification/mnist_5k.csv.gz").to_numpy()
        y, X = table[:, 0], table[:, 1:] > 127
        assert set(y) == set(range(10))
    model = ConditionalVAE(2, likelihood="bernoulli", hidden_sizes=(64,), learning_rate=0.01, random_state=0)
    wanted = np.arange(500) % 10
    samples = model.set_params(n_epochs=8).fit(X, y).sample(500, y=wanted, random_state=0)
    assert RandomForestClassifier(50, random_state=0).fit(X, y).score(samples, wanted) > 0.8


def test_unlabelled_rows_improve_the_classifier():
    rng, y = np.random.default_rng(0), np.arange(1200) % 4
    uniform, chances = rng.random((1200, 40)), rng.choice([0.25, 0.75], (4, 40))
    X = uniform < chances[y]
    best = np.mean(stats.bernoulli(chances).logpmf(X[800:, None]).sum(2).argmax(1) == y[800:])
    model = ConditionalVAE(1, **SMALL | {"hidden_sizes": (16,), "learning_rate": 0.01})
    alone = model.set_params(n_epochs=150).fit(X[:8], y[:8]).score(X[800:], y[800:])
    model.set_params(n_epochs=40).fit(X[:800], np.r_[y[:8], np.full(792, -1)])
    assert model.score(X[800:], y[800:]) > max(best - 0.03, alone + 0.05)


def test_denoising_removes_noise_and_bounds_the_likelihood():
    rng = np.random.default_rng(0)
    X = (rng.random((4, 30)) < 0.5)[np.arange(400) % 4]
    noisy, settings = X ^ (rng.random(X.shape) < 0.2), SMALL | {"hidden_sizes": (32,), "n_epochs": 50}
    denoising = DenoisingVAE(2, corruption="salt_and_pepper", noise_level=0.4, **settings).fit(X)
    plain = VAE(2, **settings).fit(X)
    ours, theirs = (np.abs(m.inverse_transform(m.transform(noisy)) - X).mean() for m in (denoising, plain))
    assert ours < min(0.05, 0.7 * theirs)
    bound = denoising.denoising_bound(X).mean()
    assert bound < denoising.score(X) < -np.log(4)
    assert bound == pytest.approx(-denoising.loss_curve_[-5:].mean(), abs=0.3)


@pytest.mark.parametrize("corruption", ["gaussian", "mask", "salt_and_pepper", lambda x: x])
def test_denoising_without_noise_has_the_elbo_as_its_bound(corruption):
    model = DenoisingVAE(2, corruption=corruption, noise_level=0, **SMALL | {"n_epochs": 3}).fit(BITS)
    assert model.denoising_bound(BITS).mean() == pytest.approx(-model.code_length(BITS).length, abs=0.03)


@pytest.mark.parametrize(
    "prior",
    [stats.uniform(1, 2), torch.distributions.Uniform(1.0, 3.0), lambda n, rng: rng.uniform(1, 3, (n, 2))],
    ids=["scipy", "torch", "function"],
)
def test_samples_decode_draws_from_the_prior(prior):
    model = AdversarialAutoencoder(2, prior=prior, hidden_sizes=(), n_epochs=1, random_state=0).fit(FACTORS)
    mean, loadings, _ = linear_model(model)
    codes = (model.sample(2000, noise=False, random_state=0) - mean) @ np.linalg.pinv(loadings).T
    assert stats.kstest(codes, stats.uniform(1, 2).cdf).pvalue.min() > 0.01


def test_adversarial_codes_follow_the_prior():
    prior = stats.uniform(1, 2)
    model = AdversarialAutoencoder(2, prior=prior, hidden_sizes=(32,), n_epochs=100, learning_rate=0.003)
    codes = model.set_params(random_state=0).fit(FACTORS).transform(FACTORS)
    assert stats.kstest(codes, stats.uniform(1, 2).cdf).statistic.max() < 0.12
    assert np.mean((model.inverse_transform(codes) - FACTORS) ** 2) < 0.4 * FACTORS.var(0).mean()


def test_a_prior_of_the_wrong_shape_is_refused():
    model = AdversarialAutoencoder(2, prior=stats.multivariate_normal([0, 0]), n_epochs=1).fit(FACTORS)
    assert model.sample().shape == (1, 6)
    with pytest.raises(ValueError, match=r"prior must give finite draws of shape \(125, 3\)"):
        model.set_params(n_components=3).fit(FACTORS)


def test_own_modules_are_copied_and_seeded_and_the_global_stream_is_left_alone():
    encoder = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 4))
    decoder, weights = nn.Linear(2, 6), encoder[0].weight.clone()
    state = torch.get_rng_state()
    first, second = (
        VAE(2, encoder=encoder, decoder=decoder, n_epochs=2, batch_size=499, random_state=0).fit(FACTORS)
        for _ in range(2)
    )
    assert_array_equal(
        pickle.loads(pickle.dumps(first)).score_samples(FACTORS), second.score_samples(FACTORS)
    )
    assert torch.equal(encoder[0].weight, weights)
    assert not torch.equal(first.encoder_[0].weight, weights)
    for cls in (VAE, DenoisingVAE, ConditionalVAE, AdversarialAutoencoder):
        cls(n_epochs=1).fit(BITS, CLASSES).sample(2)
    MultilayerRegressor(n_epochs=1).fit(BITS, CLASSES)
    assert torch.equal(torch.get_rng_state(), state)
    with pytest.raises(ValueError, match=r"encoder must map \(n, 6\) to \(n, 6\), but gave \(2, 4\)"):
        VAE(3, encoder=encoder).fit(FACTORS)


def test_divergence_raises_with_advice_and_keeps_the_earlier_fit():
    vae = VAE(2, n_epochs=2, random_state=0).fit(FACTORS)
    before = vae.transform(FACTORS)
    with pytest.raises(FloatingPointError, match=r"stopped being finite in epoch 1\. Lower learning_rate"):
        vae.set_params(learning_rate=1e4).fit(FACTORS + 1)
    assert_array_equal(vae.transform(FACTORS), before)
    with pytest.raises(FloatingPointError, match="overflows at row 1"):
        vae.score_samples(FACTORS[:2] * [[1], [1e30]])


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="between 0 and 1"):
        VAE(likelihood="bernoulli").fit(255 * BITS)
    with pytest.raises(ValueError, match="warmup_epochs must be at most 50"):
        VAE(warmup_epochs=51).fit(BITS)
    with pytest.raises(MemoryError, match="layer"):
        VAE(hidden_sizes=[10**12]).fit(BITS)
    with pytest.raises(MemoryError, match="n_samples"):
        VAE(n_epochs=1).fit(BITS).sample(10**13)


def test_progress_and_interruption(capsys):
    VAE(n_epochs=3, verbose=True).fit(BITS)
    assert "3/3" in capsys.readouterr().err
    assert_interruptible(lambda: VAE(n_epochs=10**9).fit(BITS))


def test_pytorch_is_needed_only_on_first_use():
    code = """
import sys
from statblitz import *
neural.prior_sensitivity([0, 1], [0, 0], [0, 1])
model = neural.VAE()
assert "torch" not in sys.modules
sys.modules["torch"] = None
model.fit([[0.0]])
"""
    assert (
        "'neural' extra"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
