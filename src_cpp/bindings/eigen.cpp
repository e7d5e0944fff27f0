#include "bindings/named_tuple.hpp"
#include "statblitz/linalg/lanczos.hpp"
#include "statblitz/linalg/symmetric_eigen.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

using Doubles = Array<double>;

NamedTuple eigenpairs("Eigenpairs", "values", "vectors", "converged");

py::tuple leading_eigenpairs(const Doubles& matrix, Index count, Context& context) {
    const auto a = matrix_view(matrix);
    require(a.rows == a.cols && count > 0 && count <= a.rows,
            "expected a square matrix of at least that order");
    Buffer<double> vectors(count * a.rows);
    auto values =
        without_gil([&] { return linalg::leading_eigenpairs(a, vectors.matrix(count, a.rows), context); });
    return eigenpairs(to_numpy(std::move(values)), to_numpy(std::move(vectors), {count, a.rows}), true);
}

/// A Python function of a block whose columns are the vectors.
linalg::SymmetricOperator python_operator(py::handle multiply) {
    const auto apply = [=](MatrixView<const double> block, MatrixView<double> out) {
        py::gil_scoped_acquire acquire;
        Doubles rows({block.rows, block.cols});
        for (Index k = 0; k < block.rows; ++k) std::copy_n(block.row(k), block.cols, rows.mutable_data(k));
        const Doubles image(multiply(rows.attr("T")).attr("T"));
        const auto products = matrix_view(image);
        require(products.rows == out.rows && products.cols == out.cols, "the product has the wrong shape");
        for (Index k = 0; k < out.rows; ++k) std::copy_n(products.row(k), out.cols, out.row(k));
    };
    return {apply, HUGE_VAL};
}

py::tuple lanczos(const py::object& matrix, bool negated, bool of_columns, const Doubles& start,
                  const Doubles& excluded, Index count, double tol, double offset, double floor,
                  Index max_steps, Context& context) {
    Doubles dense;
    std::optional<SparseArrays<double>> sparse;
    linalg::SymmetricOperator product;
    if (py::isinstance<py::array>(matrix)) {
        product = linalg::dense_operator(matrix_view(dense = Doubles(matrix)), negated ? -1 : 1, context);
    } else if (py::isinstance<py::function>(matrix)) {
        product = python_operator(matrix);
    } else {
        product = linalg::sparse_products_operator(sparse.emplace(matrix).view(), of_columns, context);
    }
    const auto first = matrix_view(start), fixed = matrix_view(excluded);
    auto result = without_gil([&] {
        return linalg::lanczos(product, first, fixed, {count, tol, offset, floor, max_steps}, context);
    });
    return eigenpairs(to_numpy(std::move(result.values)),
                      to_numpy(std::move(result.vectors), {count, first.cols}), result.converged);
}

const Submodule registration("eigen", [](py::module_& module) {
    add_types(module, eigenpairs);
    module.def("leading_eigenpairs", &leading_eigenpairs);
    module.def("lanczos", &lanczos, "matrix"_a, py::kw_only(), "negated"_a, "of_columns"_a, "start"_a,
               "excluded"_a, "count"_a, "tol"_a, "offset"_a, "floor"_a, "max_steps"_a, "context"_a);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
