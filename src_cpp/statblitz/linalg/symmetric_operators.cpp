// The operators that Lanczos takes. Their sums are cut into slabs whose number depends on the sizes alone.
#include <cmath>

#include "statblitz/linalg/lanczos.hpp"
#include "statblitz/linalg/sparse_rows.hpp"
#include "statblitz/linalg/vectors.hpp"
#include "statblitz/simd/symmetric.hpp"

namespace statblitz::linalg {

SymmetricOperator dense_operator(MatrixView<const double> a, double factor, Context& context) {
    const Index n = a.rows, slabs = std::clamp<Index>(n * n >> 19, 1, 32);
    const auto apply = [=, &context](MatrixView<const double> block, MatrixView<double> out) {
        require(a.cols == n && block.cols == n && block.rows % 2 == 0, "the block does not fit the matrix");
        const Index size = block.rows * n;
        Buffer<double> x(size), sums(slabs * size, 0);
        for (Index k = 0; k < block.rows; ++k) std::copy_n(block.row(k), n, &x[k * n]);
        context.parallel_for(slabs, [&](Index slab, int) {
            const auto edge = [&](Index s) {
                return s == slabs ? n : Index(n * std::sqrt(double(s) / slabs));
            };
            // A band stays in the cache for all the pairs.
            for (Index begin = edge(slab), end = edge(slab + 1); begin < end; begin += 32) {
                for (Index at = 0; at < size; at += 2 * n) {
                    simd::symmetric_kernels().multiply_pair(a.data, a.stride, begin,
                                                            std::min(end, begin + 32), &x[at], n,
                                                            &sums[slab * size + at]);
                }
                context.checkpoint();
            }
        });
        for (Index k = 0; k < block.rows; ++k) {
            std::fill_n(out.row(k), n, 0.0);
            for (Index slab = 0; slab < slabs; ++slab)
                add_scaled(&sums[slab * size + k * n], factor, out.row(k), n);
        }
    };
    return {apply, 0.1 * n * n};
}

SymmetricOperator sparse_products_operator(const SparseView<double>& x, bool of_columns, Context& context) {
    const auto apply = [=, &context](MatrixView<const double> block, MatrixView<double> out) {
        const Index n = x.lines(), side = block.cols;
        require(side == (of_columns ? x.line_length : n) && block.rows % 2 == 0,
                "the block does not fit the matrix");
        Buffer<Pair> by_row(n), by_column(x.line_length);
        Buffer<Pair>& ends = of_columns ? by_column : by_row;
        for (Index k = 0; k < block.rows; k += 2) {
            for (Index i = 0; i < side; ++i) ends[i] = Pair{block(k, i), block(k + 1, i)};
            if (of_columns) {
                multiply_rows(x, by_column.data(), by_row.data(), context);
                Pair sum = {};
                for (const Pair value : by_row) sum += value;
                for (Pair& value : by_row) value -= sum / double(n);
            }
            combine_rows(x, by_row.data(), by_column.data(), context);
            if (!of_columns) multiply_rows(x, by_column.data(), by_row.data(), context);
            for (Index i = 0; i < side; ++i) out(k, i) = ends[i][0], out(k + 1, i) = ends[i][1];
        }
    };
    return {apply, 1.0 * x.starts.back()};
}

}  // namespace statblitz::linalg
