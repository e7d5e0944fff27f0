// Direct access to the runtime, for its tests.
#include "bindings/bindings.hpp"
#include "statblitz/core/random.hpp"
#include "statblitz/linalg/blas.hpp"
#include "statblitz/simd/basic.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

/// Counts the visits to each cell of a nested loop. The outer task `failing` throws; the outer task `endless`
/// runs until it is interrupted.
Array<Index> visit_cells(Index outer, Index inner, Index failing, Index endless, Context& context) {
    std::vector<Index> visits(outer * inner);
    without_gil([&] {
        context.plan(outer);
        context.parallel_for(outer, [&](Index i, int worker) {
            require(i != failing && worker < context.n_threads(), "task ", i, " failed");
            while (i == endless) context.checkpoint();
            context.parallel_for(inner, [&](Index j, int) { ++visits[i * inner + j]; });
            context.advance();
        });
    });
    return to_numpy(std::move(visits));
}

py::tuple random_draws(std::uint64_t seed, std::uint64_t stream, Index n, Index bound) {
    RandomStream random(seed, stream);
    std::vector<double> uniforms(n);
    std::vector<Index> integers(n);
    for (double& value : uniforms) value = random.uniform();
    for (Index& value : integers) value = random.below(bound);
    return py::make_tuple(to_numpy(std::move(uniforms)), to_numpy(std::move(integers)));
}

/// a b, and the lower triangle of a a'.
py::tuple blas_products(const py::array& a, const py::array& b) {
    return with_precision(a, [&]<Real T>(T) -> py::tuple {
        const Array<T> a_typed(a), b_typed(b);
        const auto left = matrix_view(a_typed), right = matrix_view(b_typed);
        require(left.cols == right.rows, "the shapes do not match");
        Buffer<T> product(left.rows * right.cols), square(left.rows * left.rows, 0);
        linalg::gemm<T>(linalg::Op::none, linalg::Op::none, 1, left, right, 0,
                        product.matrix(left.rows, right.cols));
        linalg::syrk<T>(linalg::Op::none, 1, left, 0, square.matrix(left.rows, left.rows));
        return py::make_tuple(to_numpy(std::move(product), {left.rows, right.cols}),
                              to_numpy(std::move(square), {left.rows, left.rows}));
    });
}

py::array vector_exp(const py::array& values) {
    return with_precision(values, [&]<Real T>(T) -> py::array {
        Array<T> result(values.attr("copy")());
        simd::basic_kernels().of<T>().exp(result.mutable_data(), result.size());
        return result;
    });
}

const Submodule registration("testing", [](py::module_& module) {
    module.def("visit_cells", &visit_cells, "outer"_a, "inner"_a, "failing"_a, "endless"_a, "context"_a);
    module.def("random_draws", &random_draws, "seed"_a, "stream"_a, "n"_a, "bound"_a);
    module.def("vector_exp", &vector_exp);
    module.def("blas_products", &blas_products);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
