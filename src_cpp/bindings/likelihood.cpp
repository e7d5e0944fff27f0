#include "bindings/matrix_source.hpp"
#include "statblitz/linear/logistic.hpp"
#include "statblitz/linear/margin.hpp"
#include "statblitz/linear/smo.hpp"

namespace statblitz::bindings {
namespace {

using Doubles = Array<double>;

/// A linalg::Design and the matrix that it reads.
class Design {
public:
    Design(const py::object& x, const std::optional<Doubles>& weights, bool center, Context& context)
        : held_(x) {
        const auto row_weights = view(weights);
        design_ =
            without_gil([&] { return linalg::make_design(held_.source, row_weights, center, context); });
    }

    Doubles means() const { return copy(design_->means()); }
    Doubles squared_norms() const { return copy(design_->squared_norms()); }

    py::tuple response(const Doubles& y) const {
        linalg::Response result = design_->response(view(y));
        return py::make_tuple(to_numpy(std::move(result.centered.values)), result.mean);
    }

    Doubles gram(const Array<Index>& columns, Context& context) const {
        const auto list = view(columns);
        require(std::ranges::all_of(list, [&](Index j) { return j >= 0 && j < design_->cols(); }),
                "no such column");
        Doubles out({length(list), length(list)});
        const auto target = mutable_matrix_view(out);
        if (!list.empty()) without_gil([&] { design_->gram(list, list, target, context); });
        return out;
    }

    Doubles combine(const Doubles& coefs, Context& context) const {
        const MatrixView<const double> row(coefs.data(), 1, coefs.size());
        require(row.cols == design_->cols(), "expected one value for each column");
        linalg::Residual result;
        without_gil([&] { design_->combine(row, {&result, 1}, context); });
        return to_numpy(std::move(result.values));
    }

    /// With a vector that is centred like the columns.
    Doubles correlate(const Doubles& vector, Context& context) const {
        require(vector.size() == design_->rows(), "expected one value for each row");
        const linalg::Residual residual{{vector.data(), vector.data() + vector.size()}};
        std::vector<double> out(design_->cols());
        without_gil([&] { design_->correlate({&residual, 1}, {out.data(), 1, length(out)}, context); });
        return to_numpy(std::move(out));
    }

private:
    static Doubles copy(std::span<const double> values) {
        return to_numpy(std::vector(values.begin(), values.end()));
    }

    HeldSource held_;
    std::unique_ptr<linalg::Design> design_;
};

/// Labels, weights, the number of classes, and rows (l1, l2) of penalties.
using LogisticTask =
    std::tuple<Array<Index>, std::optional<Doubles>, Index, std::vector<std::pair<double, double>>>;

py::list logistic_paths(const py::object& x, const std::vector<LogisticTask>& tasks,
                        const std::optional<Doubles>& initial, bool fit_intercept, double tol, Index max_iter,
                        Context& context) {
    std::vector<linear::LogisticPath> paths(tasks.size());
    with_source(x, [&](const linalg::MatrixSource& source) {
        const auto fit = [&](Index t, int) {
            const auto& [labels, weights, n_classes, pairs] = tasks[t];
            std::vector<linear::LogisticPenalty> penalties;
            for (const auto& [l1, l2] : pairs) penalties.push_back({l1, l2});
            paths[t] = linear::logistic_path(source, view(labels), view(weights), penalties, view(initial),
                                             {n_classes, fit_intercept, tol, max_iter}, context);
        };
        context.parallel_for(length(tasks), fit);
    });
    py::list output;
    for (linear::LogisticPath& path : paths) {
        output.append(py::make_tuple(to_numpy(std::move(path.coefs)), to_numpy(std::move(path.iterations)),
                                     to_numpy(std::move(path.converged)), path.separated));
    }
    return output;
}

py::list maximize_margins(const py::object& x, const Doubles& signs, const Doubles& weights,
                          const Doubles& thresholds, double cost, bool fit_intercept, double tol,
                          Index max_iter, Context& context) {
    const linear::MarginOptions options{cost, view(weights), view(thresholds), fit_intercept, tol, max_iter};
    const auto sides = matrix_view(signs);
    auto fits = with_source(x, [&](const linalg::MatrixSource& source) {
        return linear::maximize_margins(source, sides, options, context);
    });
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

const Submodule registration("likelihood", [](py::module_& module) {
    py::class_<Design>(module, "Design")
        .def(py::init<const py::object&, const std::optional<Doubles>&, bool, Context&>())
        .def("means", &Design::means)
        .def("squared_norms", &Design::squared_norms)
        .def("response", &Design::response)
        .def("gram", &Design::gram)
        .def("combine", &Design::combine)
        .def("correlate", &Design::correlate);
    module.def("logistic_paths", &logistic_paths);
    module.def("maximize_margins", &maximize_margins);
    module.def("fit_class_pairs", &fit_class_pairs);
});

}  // namespace
}  // namespace statblitz::bindings
