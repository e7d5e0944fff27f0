#include "bindings/matrix_source.hpp"
#include "bindings/named_tuple.hpp"
#include "statblitz/kernels/kernel_matrix.hpp"
#include "statblitz/linear/dual_margin.hpp"
#include "statblitz/linear/smo.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

using Doubles = Array<double>;

NamedTuple margin_fit("MarginFit", "coefs", "multipliers", "gap", "iterations", "converged");
NamedTuple pair_fits("PairFits", "duals", "intercepts", "iterations", "converged");

template <auto solve>
py::list maximize_margins(const py::object& x, const Doubles& signs, const Doubles& weights,
                          const Doubles& thresholds, double cost, bool fit_intercept, double tol,
                          Index max_iter, bool squared, bool l1, Context& context) {
    const linear::MarginOptions options{cost, view(weights), view(thresholds), fit_intercept,
                                        tol,  max_iter,      squared,          l1};
    const auto sides = matrix_view(signs);
    auto fits = with_source(
        x, [&](const linalg::MatrixSource& source) { return solve(source, sides, options, context); });
    py::list output;
    for (linear::MarginFit& fit : fits) {
        output.append(margin_fit(to_numpy(std::move(fit.coefs)), to_numpy(std::move(fit.multipliers)),
                                 fit.gap, fit.iterations, fit.converged));
    }
    return output;
}

py::object fit_class_pairs(const py::object& points, const std::vector<Array<Index>>& classes,
                           const Doubles& costs, const std::string& profile, double gamma, double coef0,
                           int degree, double tol, Index max_iter, double cache_bytes, bool shrinking,
                           Context& context) {
    const bool precomputed = profile == "precomputed";
    const simd::KernelFormula formula{precomputed ? 0 : kernels::profile_named(profile), gamma, coef0,
                                      degree};
    const linear::SmoOptions options{formula, precomputed, tol, max_iter, cache_bytes, shrinking};
    std::vector<std::span<const Index>> members;
    for (const auto& rows : classes) members.push_back(view(rows));
    const auto solve = [&](const linear::SmoPoints& x) {
        return without_gil(
            [&] { return linear::fit_class_pairs(x, members, view(costs), options, context); });
    };
    auto fits = py::isinstance<py::array>(points) ? solve(matrix_view(Doubles(points)))
                                                  : solve(SparseArrays<double>(points).view());
    return pair_fits(to_numpy(std::move(fits.duals), {length(members) - 1, length(view(costs))}),
                     to_numpy(std::move(fits.intercepts)), to_numpy(std::move(fits.iterations)),
                     fits.converged);
}

const Submodule registration("margins", [](py::module_& module) {
    add_types(module, margin_fit, pair_fits);
    const auto define = [&](const char* name, auto function) {
        module.def(name, function, "X"_a, "signs"_a, py::kw_only(), "weights"_a, "thresholds"_a, "cost"_a,
                   "fit_intercept"_a, "tol"_a, "max_iter"_a, "squared"_a = false, "l1"_a = false,
                   "context"_a);
    };
    define("maximize_margins", &maximize_margins<linear::maximize_margins>);
    define("ascend_dual_margins", &maximize_margins<linear::ascend_dual_margins>);
    module.def("fit_class_pairs", &fit_class_pairs, "points"_a, "classes"_a, "costs"_a, "profile"_a,
               "gamma"_a, "coef0"_a, "degree"_a, py::kw_only(), "tol"_a, "max_iter"_a, "cache_bytes"_a,
               "shrinking"_a, "context"_a);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
