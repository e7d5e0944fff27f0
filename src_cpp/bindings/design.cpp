#include "bindings/matrix_source.hpp"

namespace statblitz::bindings::THIS_FILE {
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

const Submodule registration("design", [](py::module_& module) {
    py::class_<Design>(module, "Design")
        .def(py::init<const py::object&, const std::optional<Doubles>&, bool, Context&>())
        .def("means", &Design::means)
        .def("squared_norms", &Design::squared_norms)
        .def("gram", &Design::gram)
        .def("combine", &Design::combine)
        .def("correlate", &Design::correlate);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
