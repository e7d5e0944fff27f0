"""SciPy's distributions as proposals, and the signatures of compiled functions."""

import ctypes

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import LowLevelCallable, stats

from statblitz.mcmc import metropolis_hastings

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SHORT = {"n_draws": 24, "n_warmup": 0, "thin": 1, "random_state": 0}
EYE = np.eye(2)
#: How to make each, a point of its support, and the method that gives the log density at one point.
PROPOSALS = {
    "unfrozen": (lambda: stats.norm, [0], "logpdf"),
    "repeated": (lambda: stats.t(3), [0, 1, 2], "logpdf"),
    "arrays": (lambda: stats.gamma([2, 5]), [1, 1], "logpdf"),
    "poisson": (lambda: stats.poisson([2, 7]), [1, 1], "logpmf"),
    "histogram": (lambda: stats.rv_histogram(([1, 3], [0, 1, 2])), [0.5], "logpdf"),
    "normal of one": (lambda: stats.multivariate_normal([1]), [0], "logpdf"),
    "t": (lambda: stats.multivariate_t([0, 1, 2, 3]), [0, 0, 0, 0], "logpdf"),
    "dirichlet": (lambda: stats.dirichlet([1, 2, 3, 4]), [0.1, 0.2, 0.3, 0.4], "logpdf"),
    "sparse dirichlet": (lambda: stats.dirichlet([0.002, 0.2]), [0.5, 0.5], "logpdf"),
    "multinomial": (lambda: stats.multinomial(5, [0.2, 0.8]), [2, 3], "logpmf"),
    "hypergeometric": (lambda: stats.multivariate_hypergeom([5, 6], 4), [2, 2], "logpmf"),
    "sphere": (lambda: stats.vonmises_fisher([0, 1], 2), [1, 0], "logpdf"),
    "kde": (lambda: stats.gaussian_kde(np.random.default_rng(0).normal(size=(4, 9))), [0] * 4, "logpdf"),
    "wishart": (lambda: stats.wishart(4, EYE), EYE, "logpdf"),
    "wishart of one": (lambda: stats.wishart(4, 1), [1], "logpdf"),
    "inverse wishart": (lambda: stats.invwishart(4, EYE), EYE, "logpdf"),
    "matrix": (lambda: stats.matrix_normal(np.arange(6).reshape(2, 3)), np.zeros((2, 3)), "logpdf"),
    "table": (lambda: stats.random_table([3, 3], [3, 3]), EYE + 1, "logpmf"),
    "pair": (lambda: stats.normal_inverse_gamma(a=3), [0, 1], "logpdf"),
    "new": (lambda: stats.Normal(mu=1, sigma=2), [0, 0], "logpdf"),
    "new arrays": (lambda: stats.Uniform(a=[0, -5], b=[1, 5]), [0.5, 0], "logpdf"),
    "new discrete": (lambda: stats.Binomial(n=6, p=0.3), [2], "logpmf"),
    "mixture": (lambda: stats.Mixture([stats.Normal(), stats.Normal() + 4]), [0], "logpdf"),
    "truncated": (lambda: stats.truncate(stats.Normal(), 0, 2), [1], "logpdf"),
}


@pytest.mark.parametrize("name", PROPOSALS)
def test_a_proposal_that_is_the_target_is_always_accepted(name):
    """Any error in a density, or in which draw it belongs to, would lead to rejections."""
    make, x0, method = PROPOSALS[name]
    try:
        proposal = make()
    except AttributeError:
        pytest.skip("needs a later SciPy")
    density = getattr(proposal, method)

    def target(x):
        x = x.astype(int) if method == "logpmf" else x
        return np.sum(density(*x) if name == "pair" else density(x.reshape(np.shape(x0))))

    result = metropolis_hastings(target, np.ravel(x0), proposal=proposal, **SHORT)
    assert_array_equal(result.acceptance_rate, 1)
    assert len(np.unique(result.draws[..., 0])) > 1


@pytest.mark.parametrize(
    ("proposal", "x0", "target", "mean"),
    [
        (stats.dirichlet([1, 2, 1]), [0.2, 0.3, 0.5], lambda x: np.log(x) @ [2, 1, 0], [3 / 6, 2 / 6, 1 / 6]),
        (stats.geom(0.2, loc=-1), [1], lambda x: x[:, 0] * np.log(0.6), [1.5]),
        (stats.uniform_direction(3), [0, 0, 1], lambda x: x[:, 2], [0, 0, 1 / np.tanh(1) - 1]),
    ],
)
def test_other_targets_get_their_means(proposal, x0, target, mean):
    settings = SHORT | {"n_draws": 2000, "vectorized": True}
    result = metropolis_hastings(target, x0, proposal=proposal, **settings)
    assert (np.abs(result.mean - mean) < 4 * result.mcse).all()


@pytest.mark.parametrize(
    ("proposal", "message"),
    [
        (stats.dirichlet([1, 1]), "outside the support"),
        (stats.poisson(2), "outside the support"),
        (stats.norm([0, 0, 0]), r"the 2 dimension\(s\) of x0, not 3"),
        (stats.gamma, "give it its parameters"),
        (stats.dirichlet_multinomial([1, 1], 3), "needs rvs or sample"),
    ],
)
def test_an_unusable_distribution_is_refused(proposal, message):
    with pytest.raises(ValueError, match=message):
        metropolis_hastings(lambda x: -x @ x, [0.7, 0.7], proposal=proposal)


POINTER = ctypes.POINTER(ctypes.c_double)
MEAN = ctypes.c_double(3)


def compiled(signature, result, function):
    arguments = [POINTER] * signature.count("*")
    pointer = ctypes.CFUNCTYPE(result, ctypes.c_int, *arguments)(function)
    return LowLevelCallable(pointer, ctypes.cast(ctypes.pointer(MEAN), ctypes.c_void_p), signature)


@pytest.mark.parametrize("x", ["double const *", "const double *", "const double* x", "double *__restrict"])
@pytest.mark.parametrize("data", ["", ", void *", ", void const *", ",const void* data"])
def test_a_compiled_function_may_spell_its_arguments_in_any_way(x, data):
    def slope(d, x, out, mean=(3,)):
        out[0] = mean[0] - x[0]

    def height(d, x, mean=(3,)):
        return -((x[0] - mean[0]) ** 2) / 2

    density = compiled(f"double (int d, {x}{data})", ctypes.c_double, height)
    gradient = compiled(f"void (const int, {x}, double *{data})", None, slope)
    settings = SHORT | {"x0": [3.0], "proposal": "langevin"}
    expected = metropolis_hastings(lambda x: height(1, x), gradient=lambda x: 3 - x, **settings)
    assert_allclose(metropolis_hastings(density, gradient=gradient, **settings).draws, expected.draws)


@pytest.mark.parametrize(
    "arguments",
    [
        "int, double *, const double *",
        "long, double *, double *",
        "int, double **, double *",
        "int, double *",
    ],
)
def test_a_gradient_of_other_types_is_refused(arguments):
    gradient = compiled(f"void ({arguments})", None, print)
    with pytest.raises(ValueError, match="signature"):
        metropolis_hastings(lambda x: -x @ x, [0.0], proposal="langevin", gradient=gradient)
