#include "statblitz/linear/sandwich.hpp"

#include "bindings/bindings.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

using Doubles = Array<double>;

/// X is a contiguous array in either order, or a CSR matrix.
Doubles row_sums(const py::object& X, const Doubles& centres, const Doubles& scales, const Doubles& weights,
                 const std::optional<Doubles>& counts, const Doubles& products, Index n_terms, Index n_fits,
                 const Doubles& residuals, double highest_leverage, bool with_covariance, Context& context) {
    linear::SandwichProblem problem{{},
                                    view(centres),
                                    view(scales),
                                    view(weights),
                                    view(counts),
                                    matrix_view(products),
                                    n_terms,
                                    n_fits,
                                    matrix_view(residuals),
                                    highest_leverage,
                                    with_covariance};
    const auto shape = X.attr("shape").cast<std::pair<Index, Index>>();
    require(shape.first == problem.residuals.cols && shape.second == centres.size(), "X has the wrong shape");
    std::optional<SparseArrays<double>> sparse;
    if (py::isinstance<py::array>(X)) {
        const auto array = X.cast<py::array>();
        const bool by_rows = array.flags() & py::array::c_style;
        require(by_rows || array.flags() & py::array::f_style, "expected a contiguous array");
        with_precision(X, [&]<Real T>(T) {
            problem.X = linear::StridedRows<T>{static_cast<const T*>(array.data()),
                                               by_rows ? shape.second : 1, by_rows ? 1 : shape.first};
        });
    } else {
        require(X.attr("format").cast<std::string>() == "csr", "expected the format csr");
        problem.X = sparse.emplace(X).view();
    }
    return to_numpy(without_gil([&] { return linear::sandwich_sums(problem, context); }),
                    {problem.n_sums(), n_terms});
}

const Submodule registration("sandwich", [](py::module_& module) { module.def("row_sums", &row_sums); });

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
