// The C interface to the No-U-Turn sampler.
#include "statblitz/capi/calls.hpp"
#include "statblitz/mcmc/driver.hpp"
#include "statblitz/mcmc/transitions/transitions.hpp"

namespace statblitz::capi {

int nuts(const statblitz_target* given, const double* starts, int64_t n_chains, int64_t n_warmup,
         int64_t n_draws, uint64_t seed, int n_threads, double* draws, int64_t* n_divergent) {
    return guarded(n_threads, [&](Context& context) {
        require(given && given->log_density && n_divergent && n_warmup >= 0,
                "the target or n_divergent is null, or n_warmup is negative");
        const Index d = given->d;
        const Matrix first = finite(starts, n_chains, d, "starts", context);
        const auto out = matrix(draws, n_draws, n_chains * d, "draws");
        const auto bound = [&](const double* values, double otherwise) {
            return values ? std::vector(values, values + d) : std::vector(d, otherwise);
        };
        const auto lower = bound(given->lower, -INFINITY), upper = bound(given->upper, INFINITY);
        mcmc::Target target;
        target.bounds = {lower, upper};
        target.thread_safe = true;
        target.log_density = [given, unused = std::vector<double>(d)](const Matrix& points, double* values,
                                                                      const MatrixView<double>& gradients,
                                                                      mcmc::Tolerate) mutable {
            for (Index c = 0; c < points.rows; ++c) {
                values[c] = given->log_density(
                    points.row(c), gradients.rows ? gradients.row(c) : unused.data(), given->data);
            }
        };
        std::vector<double> free(first.data, first.data + n_chains * d);
        for (Index c = 0; c < n_chains; ++c)
            require(target.bounds.release(&free[c * d]), "starts must be strictly within the bounds");
        mcmc::NutsOptions options;
        options.may_stop_early = false;
        const auto sampler = mcmc::nuts({target, {free.data(), n_chains, d}, seed, context}, options);
        mcmc::warm_up(*sampler, n_warmup);
        const mcmc::Draws found = mcmc::sample(*sampler, n_draws, 1);
        std::copy_n(found.points.data(), out.rows * out.cols, draws);
        *n_divergent = 0;
        for (Index i = 1; i <= n_chains * n_draws; ++i)
            *n_divergent += found.statistics[i * sampler->n_statistics() - 1] != 0;
    });
}

}  // namespace statblitz::capi
