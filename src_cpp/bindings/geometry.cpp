#include <pybind11/native_enum.h>

#include "bindings/named_tuple.hpp"
#include "statblitz/geometry/box_tree.hpp"
#include "statblitz/geometry/chebyshev.hpp"
#include "statblitz/geometry/graph.hpp"
#include "statblitz/geometry/mixtures.hpp"
#include "statblitz/geometry/neighbors.hpp"
#include "statblitz/geometry/relaxation.hpp"
#include "statblitz/geometry/ridge.hpp"
#include "statblitz/geometry/shortest_paths.hpp"
#include "statblitz/linalg/sparse_pairs.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

NamedTuple neighbor_lists("NeighborLists", "distances", "indices", "starts");
NamedTuple compressed("Compressed", "values", "indices", "starts");
NamedTuple relaxation("Relaxation", "solution", "n_sweeps", "converged");
NamedTuple ridge_result("RidgeResult", "log_sums", "curvatures", "n_iter");

py::tuple to_python(geometry::NeighborLists lists) {
    return neighbor_lists(to_numpy(std::move(lists.distances)), to_numpy(std::move(lists.indices)),
                          to_numpy(std::move(lists.starts)));
}

py::tuple find_neighbors(const Array<double>& points, const Array<double>& queries, Index count,
                         double radius, Context& context) {
    const auto known = matrix_view(points), asked = matrix_view(queries);
    return to_python(
        without_gil([&] { return geometry::find_neighbors(known, asked, count, radius, context); }));
}

py::tuple find_sparse_neighbors(const py::object& points, const py::object& queries, Index count,
                                double radius, bool exact, Context& context) {
    const SparseArrays<double> known(points), asked(queries);
    return to_python(without_gil(
        [&] { return geometry::find_neighbors(known.view(), asked.view(), count, radius, exact, context); }));
}

py::tuple find_neighbors_by_products(const Array<double>& points, const Array<double>& products, Index count,
                                     bool exact, Context& context) {
    const auto known = matrix_view(points), gram = matrix_view(products);
    return to_python(without_gil(
        [&] { return geometry::find_neighbors_by_products(known, gram, count, exact, context); }));
}

py::tuple to_python(geometry::SparseMatrix matrix) {
    return compressed(to_numpy(std::move(matrix.values)), to_numpy(std::move(matrix.indices)),
                      to_numpy(std::move(matrix.starts)));
}

py::tuple symmetrized(const py::object& links, geometry::Join join) {
    const SparseArrays<double> given(links);
    return to_python(without_gil([&] { return geometry::symmetrized(given.view(), join); }));
}

py::tuple shifted_weights(const py::object& weights, const Array<double>& scales,
                          const Array<double>& diagonal, const Array<Index>& vertices) {
    const SparseArrays<double> given(weights);
    const auto factors = view(scales), shifts = view(diagonal);
    const auto kept = view(vertices);
    return to_python(
        without_gil([&] { return geometry::shifted_weights(given.view(), factors, shifts, kept); }));
}

Array<Index> components(const py::object& weights) {
    if (py::isinstance<py::array>(weights)) {
        const Array<double> dense(weights);
        const auto matrix = matrix_view(dense);
        return to_numpy(without_gil([&] { return geometry::components(matrix); }));
    }
    const SparseArrays<double> given(weights);
    return to_numpy(without_gil([&] { return geometry::components(given.view()); }));
}

Array<double> mixture_weights(const Array<double>& points, const Array<double>& queries,
                              const Array<Index>& neighbors, double ridge, Context& context) {
    const auto known = matrix_view(points), asked = matrix_view(queries);
    const auto lists = matrix_view(neighbors);
    return to_numpy(
        without_gil([&] { return geometry::mixture_weights(known, asked, lists, ridge, context); }),
        {lists.rows, lists.cols});
}

template <auto measure>
Array<double> sparse_pairs(const py::object& rows, const py::object& points, Context& context) {
    const SparseArrays<double> left(rows), right(points);
    require(left.view().line_length == right.view().line_length, "the matrices differ in their columns");
    const Index m = left.view().lines(), n = right.view().lines();
    Buffer<double> out(m * n);
    without_gil([&] {
        const linalg::SparsePairs pairs(right.view());
        context.parallel_chunks(m, chunk_size(n + 1, 1 << 14), [&](Index begin, Index end, int) {
            for (Index i = begin; i < end; ++i) (pairs.*measure)(left.view(), i, out.data() + i * n);
        });
    });
    return to_numpy(std::move(out), {m, n});
}

py::tuple find_own_neighbors(const Array<double>& points, Index count, Context& context) {
    const auto data = matrix_view(points);
    return to_python(without_gil([&] { return geometry::find_own_neighbors(data, count, context); }));
}

Array<Index> spatial_order(const Array<double>& points, Context& context) {
    const auto data = matrix_view(points);
    require(data.rows > 0, "expected at least one point");
    return to_numpy(without_gil([&] { return geometry::BoxTree<double>(data, {}, context).order(); }));
}

Array<double> shortest_paths(const py::object& graph, const std::optional<Array<Index>>& sources,
                             Context& context) {
    const SparseArrays<double> edges(graph);
    const auto from = view(sources);
    const Index n = edges.view().lines(), m = sources ? length(from) : n;
    Buffer<double> out(m * n);
    without_gil([&] {
        if (!sources) return geometry::all_shortest_paths(edges.view(), out.matrix(m, n), context);
        geometry::shortest_paths(edges.view(), from, out.matrix(m, n), context);
    });
    return to_numpy(std::move(out), {m, n});
}

Array<double> chebyshev_filter(const py::object& matrix, const Array<double>& block, Index degree,
                               double lower, double upper, Context& context) {
    const SparseArrays<double> entries(matrix);
    const auto start = matrix_view(block);
    auto filtered = without_gil(
        [&] { return geometry::chebyshev_filter(entries.view(), start, degree, lower, upper, context); });
    return to_numpy(std::move(filtered), {start.rows, start.cols});
}

py::tuple relax(const py::object& matrix, const Array<double>& right, double tol, Index max_sweeps,
                Context& context) {
    const SparseArrays<double> entries(matrix);
    const auto given = matrix_view(right);
    auto result =
        without_gil([&] { return geometry::relax(entries.view(), given, tol, max_sweeps, context); });
    return relaxation(to_numpy(std::move(result.solution), {given.rows, given.cols}), result.n_sweeps,
                      result.converged);
}

py::tuple climb_to_ridge(const Array<double>& points, const Array<double>& weights, Array<double> positions,
                         Index dimension, Index max_iter, double tol, double cutoff, Context& context) {
    const auto data = matrix_view(points);
    const auto masses = view(weights);
    const auto moving = mutable_matrix_view(positions);
    auto result = without_gil([&] {
        return geometry::climb_to_ridge(data, masses, moving, {dimension, max_iter, tol, cutoff}, context);
    });
    return ridge_result(to_numpy(std::move(result.log_sums)), to_numpy(std::move(result.curvatures)),
                        to_numpy(std::move(result.n_iter)));
}

const Submodule registration("geometry", [](py::module_& module) {
    add_types(module, neighbor_lists, compressed, relaxation, ridge_result);
    py::native_enum<geometry::Join>(module, "Join", "enum.Enum")
        .value("mean", geometry::Join::mean)
        .value("either", geometry::Join::either)
        .value("both", geometry::Join::both)
        .value("shorter", geometry::Join::shorter)
        .finalize();
    module.def("symmetrized", &symmetrized);
    module.def("shifted_weights", &shifted_weights);
    module.def("components", &components);
    module.def("mixture_weights", &mixture_weights);
    module.def("find_neighbors_by_products", &find_neighbors_by_products);
    module.def("find_neighbors", &find_neighbors);
    module.def("find_sparse_neighbors", &find_sparse_neighbors);
    module.def("sparse_products", &sparse_pairs<&linalg::SparsePairs::products>);
    module.def("sparse_squared_distances", &sparse_pairs<&linalg::SparsePairs::squared_distances>);
    module.def("find_own_neighbors", &find_own_neighbors);
    module.attr("max_tree_neighbors") = simd::max_tree_neighbors;
    module.def("spatial_order", &spatial_order);
    module.def("shortest_paths", &shortest_paths);
    module.def("chebyshev_filter", &chebyshev_filter);
    module.def("relax", &relax);
    module.def("climb_to_ridge", &climb_to_ridge, "points"_a, "weights"_a, "positions"_a.noconvert(),
               "dimension"_a, "max_iter"_a, "tol"_a, "cutoff"_a, "context"_a);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
