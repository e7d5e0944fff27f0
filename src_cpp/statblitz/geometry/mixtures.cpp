#include "statblitz/geometry/mixtures.hpp"

#include <cmath>
#include <numeric>

#include "statblitz/core/error.hpp"
#include "statblitz/linalg/cholesky.hpp"
#include "statblitz/linalg/vectors.hpp"

namespace statblitz::geometry {

Buffer<double> mixture_weights(MatrixView<const double> points, MatrixView<const double> queries,
                               MatrixView<const Index> neighbors, double ridge, Context& context) {
    const Index k = neighbors.cols, d = points.cols;
    require(queries.cols == d && neighbors.rows == queries.rows,
            "the points and the queries do not fit together");
    Buffer<double> weights(queries.rows * k);
    context.parallel_chunks(queries.rows, chunk_size(k * k * (d + k)), [&](Index begin, Index end, int) {
        Buffer<double> offsets(k * d), storage((k + 1) * k);
        const MatrixView<double> gram = storage.matrix(k + 1, k);
        for (Index i = begin; i < end; ++i) {
            // The trace is taken in a unit that keeps the squares in range.
            const auto measure = [&](double scale) {
                double trace = 0;
                for (Index a = 0; a < k; ++a) {
                    require(neighbors(i, a) >= 0 && neighbors(i, a) < points.rows, "no such point");
                    const double *point = points.row(neighbors(i, a)), *query = queries.row(i);
                    for (Index c = 0; c < d; ++c) offsets[a * d + c] = (point[c] - query[c]) * scale;
                    for (Index b = 0; b <= a; ++b)
                        gram(a, b) = linalg::dot(&offsets[a * d], &offsets[b * d], d);
                    trace += gram(a, a);
                }
                return trace;
            };
            double trace = measure(1);
            if (!(trace > 1e-250 && trace < 1e250)) trace = measure(trace < 1 ? 0x1p600 : 0x1p-600);
            for (Index a = 0; a < k; ++a) {
                for (Index b = 0; b <= a; ++b)
                    gram(a, b) = (trace > 0 ? gram(a, b) / trace : 0) + (a == b) * ridge;
                gram(k, a) = 1;
            }
            linalg::cholesky(gram, k);
            double* own = &weights[i * k];
            for (Index a = k - 1; a >= 0; --a) {
                own[a] = gram(a, a) > 0 ? gram(k, a) / gram(a, a) : 0;
                linalg::add_scaled(gram.row(a), -own[a], gram.row(k), a);
            }
            const double total = std::reduce(own, own + k);
            for (Index a = 0; a < k; ++a) own[a] /= total;
        }
    });
    return weights;
}

}  // namespace statblitz::geometry
