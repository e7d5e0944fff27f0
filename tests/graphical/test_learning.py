import itertools

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning

from statblitz import graphical
from statblitz.graphical import BayesianNetwork, IsingModel, grid_edges
from statblitz.graphical._exchange import _enough_sweeps
from statblitz.graphical._ising_family import IsingFamily
from tests.oracles import graphical as oracle

EDGES = grid_edges(2, 3)
TRUTH = IsingModel([0.2, -0.1, 0, 0.3, 0, -0.2], EDGES, [0.5, -0.4, 0.6, 0.4, -0.5, 0.45, 0.55])


def all_spins(p):
    return np.array(list(itertools.product([-1, 1], repeat=p)))


def exact_samples(model, n):
    joint = oracle.weights(model).ravel()
    return np.random.default_rng(0).choice(all_spins(len(model.variables)), n, p=joint / joint.sum())


def statistics(spins, edges):
    return np.column_stack([spins, spins[:, edges].prod(axis=2)])


def parameters(model):
    return np.r_[model.fields, model.couplings]


@pytest.mark.parametrize("alpha", [0, 0.15])
def test_pseudo_likelihood_matches_a_generic_convex_solver(alpha):
    spins, h, J = exact_samples(TRUTH, 150), cp.Variable(6), cp.Variable((6, 6), symmetric=True)
    margins = cp.multiply(spins, spins @ J + np.ones((150, 1)) @ h[None])
    loss = cp.sum(cp.logistic(-2 * margins)) / 150 + alpha * cp.sum(cp.abs(J)) / 2
    cp.Problem(cp.Minimize(loss), [cp.diag(J) == 0]).solve("CLARABEL")
    model = graphical.ising_pseudo_likelihood(spins, alpha=alpha)
    assert_allclose(parameters(model), np.r_[h.value, J.value[np.triu_indices(6, 1)]], atol=1e-4)


def test_the_graph_and_its_couplings_are_recovered():
    model = graphical.select_ising_graph(exact_samples(TRUTH, 3000)).model
    order = np.lexsort(EDGES.T[::-1])
    assert model.edges.tolist() == EDGES[order].tolist()
    assert_allclose(parameters(model), np.r_[TRUTH.fields, TRUTH.couplings[order]], atol=0.07)
    assert (
        len(graphical.select_ising_graph(np.random.default_rng(0).choice([-1, 1], (500, 10))).model.edges)
        == 0
    )


def test_maximum_likelihood_finds_the_exact_maximum():
    spins, everything = exact_samples(TRUTH, 100), statistics(all_spins(6), EDGES)
    mean = statistics(spins, EDGES).mean(axis=0)
    exact = optimize.minimize(
        lambda theta: special.logsumexp(everything @ theta) - mean @ theta, np.zeros(13)
    ).x
    assert np.abs(parameters(graphical.ising_pseudo_likelihood(spins, EDGES)) - exact).max() > 0.03
    for method, error in {"exact": 1e-3, "gibbs": 0.02}.items():
        model = graphical.ising_maximum_likelihood(spins, EDGES, method=method, random_state=0)
        assert_allclose(parameters(model), exact, atol=error)


@pytest.mark.parametrize("fit", [graphical.ising_pseudo_likelihood, graphical.ising_maximum_likelihood])
@pytest.mark.filterwarnings("ignore:The draws may not")
def test_tied_parameters_are_recovered_from_one_image(fit):
    edges = grid_edges(40, 40)
    image = IsingModel(np.full(1600, 0.05), edges, 0.25).gibbs(n_draws=1, n_chains=1, random_state=0).draws[0]
    settings = {} if fit is graphical.ising_pseudo_likelihood else {"n_draws": 10, "random_state": 0}
    model = fit(image, edges, tied=True, **settings)
    assert_allclose([model.fields[0], model.couplings[0]], [0.05, 0.25], atol=0.05)


@pytest.mark.parametrize("p", [4, 13])
def test_the_exchange_algorithm_matches_the_posterior_on_a_grid(p):
    edges = grid_edges(1, p)
    spins = exact_samples(IsingModel(np.full(p, 0.1), edges, 0.3), 10)

    def tied(rows):
        return np.add.reduceat(statistics(rows, edges), [0, p], axis=1)

    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1.2, 90)] * 2), axis=-1).reshape(-1, 2)
    values, counts = np.unique(tied(all_spins(p)), axis=0, return_counts=True)
    log_likelihood = grid @ tied(spins).sum(axis=0) - 10 * special.logsumexp(
        grid @ values.T, b=counts, axis=1
    )
    posterior = special.softmax(log_likelihood - np.sum(grid**2, axis=1) / (2 * 0.5**2))
    mean = posterior @ grid
    result = graphical.ising_posterior(
        spins, edges, tied=True, prior_scale=0.5, n_chains=2, n_warmup=100, random_state=0
    )
    assert (np.abs(result.mean - mean) < 4 * result.mcse).all()
    assert_allclose(result.std, np.sqrt(posterior @ (grid - mean) ** 2), rtol=0.15)


@pytest.mark.parametrize(("column", "name"), [(np.ones(200), r"field\[1\]"), (None, r"coupling\[0,1\]")])
def test_data_without_a_finite_estimate_warn(column, name):
    spins = exact_samples(TRUTH, 200)
    spins[:, 1] = spins[:, 0] if column is None else column
    with pytest.warns(ConvergenceWarning, match=f"no finite estimate of {name}"):
        graphical.ising_pseudo_likelihood(spins, [(0, 1)])


def test_zeros_and_repeated_edges_are_refused():
    with pytest.raises(ValueError, match=r"row 0, column 1 is 0.*2 \* samples - 1"):
        graphical.ising_pseudo_likelihood([[1, 0], [0, 1]])
    with pytest.raises(ValueError, match="twice"):
        graphical.ising_pseudo_likelihood([[1, -1], [1, 1]], [(0, 1), (1, 0)])


def test_em_reaches_the_maximum_of_the_likelihood_of_incomplete_rows():
    rng = np.random.default_rng(0)
    parents, shapes = {1: [0], 2: [0], 3: [1, 2]}, [(2,), (2, 3), (2, 2), (3, 2, 2)]
    truth = {v: rng.dirichlet([2] * shape[-1], shape[:-1]) for v, shape in enumerate(shapes)}
    rows = np.column_stack(
        list(BayesianNetwork([2, 3, 2, 2], parents, truth).sample(600, random_state=0).values())
    )
    blank = rng.random(rows.shape) < np.where(rows[:, 3:] == 1, 0.6, 0.1)
    blank[:, 3] = np.arange(600) < 40
    data = {v: np.where(blank[:, v], None, rows[:, v]).tolist() for v in range(4)}
    agrees = [
        np.eye(shape[-1])[rows[:, v]] * ~blank[:, [v]] + blank[:, [v]] for v, shape in enumerate(shapes)
    ]

    def unpack(logits):
        parts = np.split(logits, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
        return [
            special.softmax(part.reshape(shape), axis=-1) for part, shape in zip(parts, shapes, strict=True)
        ]

    def loss(logits):
        tables = unpack(logits)
        joint = np.einsum("a,ab,ac,bcd->abcd", *tables)
        likelihoods = np.einsum("abcd,na,nb,nc,nd->n", joint, *agrees)
        return -np.log(likelihoods).sum() - sum(np.log(table).sum() for table in tables) / 2

    expected = unpack(optimize.minimize(loss, np.zeros(24)).x)
    found = BayesianNetwork.from_data(data, parents, pseudo_count=0.5).tables
    for v in range(4):
        assert_allclose(found[v], expected[v], atol=2e-4)


def test_a_column_that_is_never_observed_is_a_latent_class():
    rng = np.random.default_rng(0)
    hidden = rng.random(4000) < 0.3
    data = {v: (hidden ^ (rng.random(4000) < 0.1)).tolist() for v in range(4)} | {"class": [None] * 4000}
    network = BayesianNetwork.from_data(data, {v: ["class"] for v in range(4)}, states={"class": 2})
    assert_allclose(np.sort(network.tables["class"]), [0.3, 0.7], atol=0.02)


def test_auxiliary_data_of_a_cold_model_get_blocks():
    edges = grid_edges(4, 4)
    spins = IsingModel(np.zeros(16), edges, 0.9).gibbs(n_draws=100, random_state=0).draws.reshape(-1, 16)
    family, rng = IsingFamily.check(spins, edges, True), np.random.default_rng(0)
    assert _enough_sweeps(family, np.array([0, 0.2]), rng) == (50, False)
    assert _enough_sweeps(family, np.array([0, 0.9]), rng) == (2, True)
