import warnings

import numpy as np

from statblitz import graphical, mcmc

from .workloads import mcmc as workloads


class Gibbs:
    params = (["torus", "random_graph"], [1, 10])
    param_names = ("graph", "scale")

    def setup(self, graph, scale):
        warnings.simplefilter("ignore")
        self.data = getattr(workloads, graph)(scale=scale)

    def time_sweeps(self, graph, scale):
        model = graphical.IsingModel(self.data.fields, self.data.edges, self.data.couplings)
        model.gibbs(n_draws=self.data.sweeps, n_warmup=0, n_chains=1, random_state=0)

    peakmem_sweeps = time_sweeps


class Metropolis:
    params = ([40_000, 400_000],)
    param_names = ("n_draws",)

    def setup(self, n_draws):
        self.density, _ = workloads.compiled_gaussian(workloads.gaussian_precision())

    def time_random_walk(self, n_draws):
        mcmc.metropolis_hastings(self.density, np.zeros(10), n_draws=n_draws, random_state=0)

    peakmem_random_walk = time_random_walk


class Nuts:
    params = (["multilevel", "funnel", "badly_scaled"], [1, 10])
    param_names = ("posterior", "scale")
    timeout = 300

    def setup(self, posterior, scale):
        self.posterior = getattr(workloads, posterior)(scale=scale)
        self.density = self.posterior.compiled

    def time_sample(self, posterior, scale):
        mcmc.nuts(self.density, np.zeros(self.posterior.d), random_state=0)

    peakmem_sample = time_sample


class BayesianGLM:
    params = (["normal", "horseshoe"], [1, 10])
    param_names = ("prior", "scale")

    def setup(self, prior, scale):
        self.X, self.y, self.groups = workloads.multilevel(scale=scale).rows

    def time_fit(self, prior, scale):
        mcmc.BayesianGLM("binomial", prior, random_state=0).fit(self.X, self.y, groups=self.groups)

    peakmem_fit = time_fit


class Posterior:
    def setup(self):
        self.X, y, self.groups = workloads.multilevel().rows
        self.model = mcmc.BayesianGLM("binomial", n_chains=2, random_state=0)
        self.model.fit(self.X, y, groups=self.groups)

    def time_loo(self):
        self.model.loo()

    def time_predict_draws(self):
        self.model.predict_draws(self.X, groups=self.groups, random_state=0)


class Tempering:
    def setup(self):
        self.density, _ = workloads.compiled_gaussian(workloads.gaussian_precision())

    def time_ladder(self):
        mcmc.parallel_tempering(self.density, np.zeros(10), thin=4, random_state=0)


class Pigs:
    params = ([1, 10],)
    param_names = ("scale",)

    def setup(self, scale):
        try:
            data = workloads.queries("pigs", 20, scale=scale)
        except FileNotFoundError as error:
            raise NotImplementedError from error  # how asv is told to skip
        self.network = graphical.read_bif(data.path)
        self.columns = {name: [row.get(name) for row in data.evidence] for name in self.network.variables}

    def time_posteriors(self, scale):
        graphical.JunctionTree(self.network).query_rows(self.columns)

    peakmem_posteriors = time_posteriors


class PottsGrid:
    def setup(self):
        fields = np.random.default_rng(0).normal(size=(1600, 3))
        self.model = graphical.PottsModel(fields, graphical.grid_edges(200, 8), 0.3)

    def time_junction_tree(self):
        graphical.JunctionTree(self.model).log_partition()

    def time_belief_propagation(self):
        self.model.belief_propagation()

    def time_gibbs(self):
        self.model.gibbs(n_chains=2, random_state=0)
