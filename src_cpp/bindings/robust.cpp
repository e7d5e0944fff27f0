#include "bindings/bindings.hpp"
#include "statblitz/robust/reweighting.hpp"
#include "statblitz/robust/search.hpp"

namespace statblitz::bindings {
namespace {

using Doubles = Array<double>;

py::tuple reweight(const Doubles& columns, double resolution, robust::Vector start, int psi,
                   const Doubles& factors, const Doubles& reaches, double scale, double tol, Index max_iter,
                   const std::optional<Doubles>& counts, Context& context) {
    const robust::Sample sample{matrix_view(columns), resolution};
    const robust::ReweightingOptions options{
        static_cast<robust::Psi>(psi), view(factors), view(reaches), scale, tol, max_iter, view(counts)};
    auto fit = without_gil([&] { return robust::reweight(sample, std::move(start), options, context); });
    return py::make_tuple(to_numpy(std::move(fit.coefs)), fit.scale, fit.iterations, fit.converged);
}

py::list search(const Doubles& columns, double resolution, int kind, double share, double tuning,
                bool has_intercept, Index n_starts, Index n_finalists, double tol, Index max_iter,
                std::uint64_t seed, Context& context) {
    const robust::Sample sample{matrix_view(columns), resolution};
    const robust::Criterion criterion{static_cast<robust::Criterion::Kind>(kind), share, tuning,
                                      has_intercept};
    auto finalists = without_gil([&] {
        return robust::search(sample, criterion, {n_starts, n_finalists, tol, max_iter, seed}, context);
    });
    py::list output;
    for (robust::Candidate& candidate : finalists)
        output.append(
            py::make_tuple(to_numpy(std::move(candidate.coefs)), candidate.objective, candidate.converged));
    return output;
}

const Submodule registration("robust", [](py::module_& module) {
    module.def("reweight", &reweight);
    module.def("search", &search);
});

}  // namespace
}  // namespace statblitz::bindings
