#include <pybind11/native_enum.h>

#include "bindings/named_tuple.hpp"
#include "statblitz/robust/reweighting.hpp"
#include "statblitz/robust/search.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

using Doubles = Array<double>;
using Kind = robust::Criterion::Kind;

NamedTuple reweighted("Reweighted", "coefs", "scale", "n_iter", "converged");
NamedTuple finalist("Finalist", "coefs", "objective", "converged");

py::tuple reweight(const Doubles& columns, double resolution, robust::Vector start, robust::Psi psi,
                   const Doubles& factors, const Doubles& reaches, double scale, double tol, Index max_iter,
                   const std::optional<Doubles>& counts, Context& context) {
    const robust::Sample sample{matrix_view(columns), resolution};
    const robust::ReweightingOptions options{psi, view(factors), view(reaches), scale,
                                             tol, max_iter,      view(counts)};
    auto fit = without_gil([&] { return robust::reweight(sample, std::move(start), options, context); });
    return reweighted(to_numpy(std::move(fit.coefs)), fit.scale, fit.iterations, fit.converged);
}

py::list search(const Doubles& columns, double resolution, Kind kind, double share, double tuning,
                bool has_intercept, Index n_starts, Index n_finalists, double tol, Index max_iter,
                std::uint64_t seed, const Doubles& guesses, Context& context) {
    const robust::Sample sample{matrix_view(columns), resolution};
    const robust::Criterion criterion{kind, share, tuning, has_intercept};
    const robust::SearchOptions options{n_starts, n_finalists, tol, max_iter, seed, view(guesses)};
    auto finalists = without_gil([&] { return robust::search(sample, criterion, options, context); });
    py::list output;
    for (robust::Candidate& candidate : finalists)
        output.append(
            finalist(to_numpy(std::move(candidate.coefs)), candidate.objective, candidate.converged));
    return output;
}

const Submodule registration("robust", [](py::module_& module) {
    py::native_enum<robust::Psi>(module, "Psi", "enum.Enum")
        .value("huber", robust::Psi::huber)
        .value("tukey", robust::Psi::tukey)
        .value("andrews", robust::Psi::andrews)
        .finalize();
    py::native_enum<Kind>(module, "Criterion", "enum.Enum")
        .value("scale", Kind::bisquare_scale)
        .value("trimmed", Kind::trimmed_squares)
        .value("quantile", Kind::quantile)
        .value("determinant", Kind::determinant)
        .finalize();
    add_types(module, reweighted, finalist);
    module.def("reweight", &reweight, "columns"_a, "resolution"_a, "start"_a, py::kw_only(), "psi"_a,
               "factors"_a, "reaches"_a, "scale"_a, "tol"_a, "max_iter"_a, "counts"_a, "context"_a);
    module.def("search", &search, "columns"_a, "resolution"_a, py::kw_only(), "criterion"_a, "share"_a,
               "tuning"_a, "has_intercept"_a, "n_starts"_a, "n_finalists"_a, "tol"_a, "max_iter"_a, "seed"_a,
               "guesses"_a, "context"_a);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
