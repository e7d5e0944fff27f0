#include "bindings/matrix_source.hpp"
#include "statblitz/linear/dual_margin.hpp"
#include "statblitz/linear/smo.hpp"

namespace statblitz::bindings {
namespace {

using Doubles = Array<double>;

template <auto solve>
py::list maximize_margins(const py::object& x, const Doubles& signs, const Doubles& weights,
                          const Doubles& thresholds, double cost, bool fit_intercept, double tol,
                          Index max_iter, Context& context) {
    const linear::MarginOptions options{cost, view(weights), view(thresholds), fit_intercept, tol, max_iter};
    const auto sides = matrix_view(signs);
    auto fits = with_source(
        x, [&](const linalg::MatrixSource& source) { return solve(source, sides, options, context); });
    py::list output;
    for (linear::MarginFit& fit : fits) {
        output.append(py::make_tuple(to_numpy(std::move(fit.coefs)), to_numpy(std::move(fit.multipliers)),
                                     fit.gap, fit.iterations, fit.converged));
    }
    return output;
}

py::list fit_class_pairs(const Doubles& points, const std::vector<Array<Index>>& classes,
                         const Doubles& costs, const std::string& kernel, double gamma, double coef0,
                         int degree, double tol, Index max_iter, double cache_bytes, bool shrinking,
                         Context& context) {
    const simd::KernelFormula formula{kernel == "rbf" ? simd::Profile::rbf : simd::Profile::polynomial, gamma,
                                      coef0, degree};
    const linear::SmoOptions options{
        formula, kernel == "sigmoid", kernel == "precomputed", tol, max_iter, cache_bytes, shrinking};
    std::vector<std::span<const Index>> members;
    for (const auto& rows : classes) members.push_back(view(rows));
    const auto x = matrix_view(points);
    auto fits =
        without_gil([&] { return linear::fit_class_pairs(x, members, view(costs), options, context); });
    py::list output;
    for (linear::SmoFit& fit : fits)
        output.append(
            py::make_tuple(to_numpy(std::move(fit.coefs)), fit.intercept, fit.iterations, fit.converged));
    return output;
}

const Submodule registration("margins", [](py::module_& module) {
    module.def("maximize_margins", &maximize_margins<linear::maximize_margins>);
    module.def("ascend_dual_margins", &maximize_margins<linear::ascend_dual_margins>);
    module.def("fit_class_pairs", &fit_class_pairs);
});

}  // namespace
}  // namespace statblitz::bindings
