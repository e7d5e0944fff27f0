#include "statblitz/geometry/relaxation.hpp"

#include <numeric>

#include "statblitz/simd/geometry.hpp"

namespace statblitz::geometry {
namespace {

constexpr Index rows_at_once = 256;
constexpr double negligible = 1e-290;  // smaller values are dropped, since subnormal arithmetic is slow

/// The system as x = A x. The first n_sources places hold the non-zero rows of the right side, and stay as
/// they are. The same rows follow as unknowns, each linked to its right side, and then the others that they
/// reach, in breadth-first order, so that one sweep follows all the paths that lead outwards.
struct OutwardSystem {
    std::vector<std::int32_t> rows;  // of the matrix, for each place
    Index n_sources;
    std::vector<Index> starts;  // A, by rows
    std::vector<std::int32_t> neighbors;
    std::vector<double> links;

    OutwardSystem(const SparseView<double>& matrix, MatrixView<const double> right, Context& context) {
        for (std::int32_t i = 0; i < right.rows; ++i) {
            if (std::reduce(right.row(i), right.row(i) + right.cols) > 0) rows.push_back(i);
        }
        n_sources = length(rows);
        std::vector<std::int32_t> places(right.rows, -1);
        const auto place_of = [&](std::int32_t row) {
            if (places[row] < 0) {
                places[row] = static_cast<std::int32_t>(rows.size());
                rows.push_back(row);
            }
            return places[row];
        };
        for (Index i = 0; i < n_sources; ++i) place_of(rows[i]);
        starts.assign(n_sources + 1, 0);
        neighbors.reserve(matrix.values.size());
        links.reserve(matrix.values.size());
        for (Index i = n_sources; i < length(rows); ++i) {
            if (i % rows_at_once == 0) context.checkpoint();
            if (i < 2 * n_sources) link(static_cast<std::int32_t>(i - n_sources), 1);
            double diagonal = 0;
            for (Index row = rows[i], e = matrix.starts[row]; e < matrix.starts[row + 1]; ++e) {
                if (matrix.indices[e] == row) {
                    diagonal += matrix.values[e];
                } else {
                    link(place_of(matrix.indices[e]), -matrix.values[e]);
                }
            }
            for (Index e = starts.back(); e < length(links); ++e) links[e] /= diagonal;
            starts.push_back(length(links));
        }
    }

    void link(std::int32_t place, double weight) {
        neighbors.push_back(place);
        links.push_back(weight);
    }
};

}  // namespace

Relaxation relax(const SparseView<double>& matrix, MatrixView<const double> right, double tol,
                 Index max_sweeps, Context& context) {
    require(matrix.lines() == right.rows && matrix.line_length == right.rows,
            "the matrix and the right side do not fit together");
    const OutwardSystem system(matrix, right, context);
    const Index n = length(system.rows), width = round_up(right.cols, 8);
    Buffer<double> x(n * width, 0), row_sums(n, 0);
    for (Index i = 0; i < system.n_sources; ++i)
        std::copy_n(right.row(system.rows[i]), right.cols, &x[i * width]);
    const simd::Recurrence sweep{system.starts.data(), system.neighbors.data(), system.links.data(), 1, 0, 0};
    Relaxation result{Buffer<double>(right.rows * right.cols, 0)};
    while (!result.converged && result.n_sweeps < max_sweeps) {
        ++result.n_sweeps;
        result.converged = true;
        for (Index begin = system.n_sources; begin < n; begin += rows_at_once) {
            context.checkpoint();
            const Index end = std::min(n, begin + rows_at_once);
            simd::geometry_kernels().recur(sweep, begin, end, x.data(), width, x.data());
            for (Index k = begin * width; k < end * width; ++k) x[k] = x[k] > negligible ? x[k] : 0;
            for (Index i = begin; i < end; ++i) {
                const double sum = std::reduce(&x[i * width], &x[i * width] + right.cols);
                result.converged &= sum - row_sums[i] <= tol * sum + 1e10 * negligible;
                row_sums[i] = sum;
            }
        }
    }
    for (Index i = system.n_sources; i < n; ++i) {
        std::copy_n(&x[i * width], right.cols, &result.solution[system.rows[i] * right.cols]);
    }
    return result;
}

}  // namespace statblitz::geometry
