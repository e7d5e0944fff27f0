#include "bindings/matrix_source.hpp"
#include "bindings/named_tuple.hpp"
#include "statblitz/linalg/sparse_rows.hpp"
#include "statblitz/linear/lsqr.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

using Doubles = Array<double>;

NamedTuple lsqr_result("LsqrResult", "coefs", "n_iter", "converged");
NamedTuple used_columns("UsedColumns", "columns", "indices");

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

    Doubles gram(const Array<Index>& columns, Context& context, bool may_round) const {
        const auto list = view(columns);
        require(std::ranges::all_of(list, [&](Index j) { return j >= 0 && j < design_->cols(); }),
                "no such column");
        Doubles out({length(list), length(list)});
        const auto target = mutable_matrix_view(out);
        without_gil([&] {
            if (list.empty() || (may_round && design_->rounded_gram(list, target, context))) return;
            design_->gram(list, list, target, context);
        });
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

    py::tuple lsqr(const Doubles& y, const Doubles& scales, double alpha, double tol, Index max_iter,
                   Context& context) const {
        const auto target = view(y), factors = view(scales);
        auto result = without_gil(
            [&] { return linear::lsqr(*design_, target, factors, {alpha, tol, max_iter}, context); });
        return lsqr_result(to_numpy(std::move(result.coefs)), result.n_iter, result.converged);
    }

private:
    static Doubles copy(std::span<const double> values) {
        return to_numpy(std::vector(values.begin(), values.end()));
    }

    HeldSource held_;
    std::unique_ptr<linalg::Design> design_;
};

py::object renumber_columns(const Array<std::int32_t>& indices, Index n_cols, Index most) {
    auto found = linalg::used_columns(view(indices), n_cols, most);
    if (found.columns.empty()) return py::none();
    return used_columns(to_numpy(std::move(found.columns)), to_numpy(std::move(found.indices)));
}

const Submodule registration("design", [](py::module_& module) {
    add_types(module, lsqr_result, used_columns);
    module.def("renumber_columns", &renumber_columns);
    py::class_<Design>(module, "Design")
        .def(py::init<const py::object&, const std::optional<Doubles>&, bool, Context&>())
        .def("means", &Design::means)
        .def("squared_norms", &Design::squared_norms)
        .def("gram", &Design::gram, "columns"_a, "context"_a, py::kw_only(), "may_round"_a = false)
        .def("combine", &Design::combine)
        .def("lsqr", &Design::lsqr)
        .def("correlate", &Design::correlate);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
