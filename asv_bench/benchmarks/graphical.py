"""Learning graphical models: time and peak memory."""

import numpy as np

from statblitz import graphical

from .workloads import graphical as workloads


class MarkovFields:
    params = (0.1, 1)
    param_names = ("scale",)
    timeout = 600

    def setup(self, scale):
        self.data = workloads.planted(scale=scale)

    def time_select(self, scale):
        graphical.select_mrf_graph(self.data.samples)

    def time_pseudo_likelihood(self, scale):
        graphical.mrf_pseudo_likelihood(self.data.samples, self.data.edges)

    def time_maximum_likelihood(self, scale):
        graphical.mrf_maximum_likelihood(self.data.samples, self.data.edges, random_state=0)

    peakmem_select = time_select


class Potts:
    def setup(self):
        self.data = workloads.planted(potts=True, n_variables=50, n_samples=4000)

    def time_select(self):
        graphical.select_potts_graph(self.data.samples)

    def time_pseudo_likelihood(self):
        graphical.potts_pseudo_likelihood(self.data.samples, self.data.edges)

    def time_maximum_likelihood(self):
        graphical.potts_maximum_likelihood(self.data.samples, self.data.edges, random_state=0)


class NetworkScore:
    def setup(self):
        self.data = {
            f"x{j}": x for j, x in enumerate(np.random.default_rng(0).integers(3, size=(40, 50_000)))
        }
        names = list(self.data)
        self.parents = {name: names[max(0, j - 3) : j] for j, name in enumerate(names)}

    def time_score(self):
        graphical.network_score(self.data, self.parents)


class Networks:
    params = (["bic", "bdeu"], [1, 10])
    param_names = ("criterion", "scale")

    def setup(self, criterion, scale):
        try:
            self.data = workloads.network_draws("alarm.bif", scale=scale)
        except FileNotFoundError as error:
            raise NotImplementedError("The alarm network is absent.") from error

    def time_select(self, criterion, scale):
        graphical.select_network(self.data, criterion=criterion)

    peakmem_select = time_select
