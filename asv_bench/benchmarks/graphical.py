"""Learning graphical models: time and peak memory."""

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
