#include "statblitz/linalg/cholesky.hpp"

#include <cmath>

#include "statblitz/linalg/vectors.hpp"
#include "statblitz/simd/design.hpp"

namespace statblitz::linalg {

bool cholesky(MatrixView<double> a, Index n, double tolerance, Context* context) {
    bool definite = true;
    for (Index j = 0; j < n; ++j) {
        const double pivot = a(j, j) - dot(a.row(j), a.row(j), j);
        const double root = a(j, j) = pivot > tolerance * a(j, j) ? std::sqrt(pivot) : 0;
        definite &= root > 0;
        if (context) context->checkpoint();
        for (Index i = j + 1; i < a.rows; ++i)
            a(i, j) = root > 0 ? (a(i, j) - dot(a.row(i), a.row(j), j)) / root : 0;
    }
    return definite;
}

void UpdatableCholesky::solve_lower(double* x, Index first) const {
    const auto& kernels = simd::basic_kernels().float64;
    for (Index j = first; j < size(); ++j) {
        if (x[j] == 0) continue;
        x[j] /= columns_[j][0];
        kernels.add_scaled(columns_[j].data() + 1, -x[j], x + j + 1, size() - j - 1);
    }
}

double UpdatableCholesky::append(std::span<double> row, double least_pivot) {
    solve_lower(row.data());
    return finish_row(row, least_pivot);
}

void UpdatableCholesky::append(MatrixView<double> rows, std::span<const double> least_pivots,
                               Context& context) {
    if (size() == 0 && rows.rows >= 48) return factor_in_blocks(rows, least_pivots, context);
    constexpr Index batch = 16, band = 32;
    const auto& kernels = simd::basic_kernels().float64;
    for (Index first = 0; first < rows.rows; first += batch) {
        const Index old_size = size(), count = std::min(batch, rows.rows - first);
        // A band of the factor's columns stays in the cache while every row passes it, four columns at a
        // time.
        const Index fours = old_size / 4 * 4;
        for (Index begin = 0; begin < fours; begin += band) {
            for (Index a = first; a < first + count; ++a) {
                double* x = rows.row(a);
                for (Index j = begin; j < std::min(fours, begin + band); j += 4) {
                    const double* tails[4];
                    double factors[4];
                    for (Index c = 0; c < 4; ++c) {
                        const double* column = columns_[j + c].data();
                        factors[c] = -(x[j + c] /= column[0]);
                        for (Index i = c + 1; i < 4; ++i) x[j + i] += factors[c] * column[i - c];
                        tails[c] = column + 4 - c;
                    }
                    kernels.add_four(tails, factors, x + j + 4, old_size - j - 4);
                }
            }
        }
        for (Index a = first; a < first + count; ++a) {
            double* x = rows.row(a);
            // What the old columns add to the new rows' entries is a product of two solved rows.
            for (Index b = first; b < a; ++b) x[old_size + b - first] -= dot(x, rows.row(b), fours);
            solve_lower(x, fours);
            finish_row({x, x + size() + 1}, least_pivots[a]);
        }
        context.checkpoint();
    }
}

// A panel of columns is factored by itself, and then leaves the rest of the matrix in one Gram product. That
// kernel adds, so the matrix is held negated.
void UpdatableCholesky::factor_in_blocks(MatrixView<double> a, std::span<const double> least_pivots,
                                         Context& context) {
    constexpr Index depth = 32;
    const Index n = a.rows, stride = round_up(n, 8);
    const auto& gram = simd::design_kernels().float64.gram;
    Buffer<double> storage(depth * stride), packed(depth * stride), zeros(n, 0), ones(depth, 1);
    const MatrixView<double> panel = storage.matrix(depth, stride);
    std::vector<const double*> starts(n);
    Index offsets[depth];
    for (Index c = 0; c < depth; ++c) offsets[c] = c * stride;
    for (Index i = 0; i < n; ++i) {
        starts[i] = panel.data + i;
        for (Index j = 0; j <= i; ++j) a(i, j) = -a(i, j);
    }
    for (Index first = 0; first < n; first += depth) {
        const Index count = std::min(depth, n - first), next = first + count;
        for (Index i = first; i < n; ++i) {
            for (Index c = 0; c < std::min(count, i - first + 1); ++c) panel(c, i) = -a(i, first + c);
        }
        for (Index c = 0, j = first; c < count; ++c, ++j) {
            double* column = panel.row(c) + j;
            Index b = 0;
            for (; b + 4 <= c; b += 4) {
                const double* earlier[4];
                double factors[4];
                for (Index k = 0; k < 4; ++k) earlier[k] = panel.row(b + k) + j, factors[k] = -*earlier[k];
                simd::basic_kernels().float64.add_four(earlier, factors, column, n - j);
            }
            for (; b < c; ++b) add_scaled(panel.row(b) + j, -panel(b, j), column, n - j);
            const double root = column[0] = std::sqrt(std::max(column[0], least_pivots[j])),
                         inverse = 1 / root;
            for (Index i = 1; i < n - j; ++i) column[i] *= inverse;
            columns_.emplace_back(column, column + n - j);
        }
        if (next == n) return;
        gram.pack({&starts[next], zeros.data(), n - next, offsets, ones.data(), depth}, packed.data());
        gram.add(packed.data(), n - next, packed.data(), n - next, depth, &a(next, next), a.stride);
        context.checkpoint();
    }
}

double UpdatableCholesky::finish_row(std::span<double> row, double least_pivot) {
    const double pivot = row.back() - squared_norm(row.first(size()));
    for (Index j = 0; j < size(); ++j) {
        std::vector<double>& column = columns_[j];
        if (column.size() == column.capacity()) column.reserve(column.size() + 32);
        column.push_back(row[j]);
    }
    columns_.push_back({std::sqrt(std::max(pivot, least_pivot))});
    return pivot;
}

// The removed column's tail v turns the trailing block into L L' + v v', which rotations make triangular
// again.
void UpdatableCholesky::remove(Index position) {
    for (Index j = 0; j < position; ++j) columns_[j].erase(columns_[j].begin() + (position - j));
    std::vector<double> tail = std::move(columns_[position]);
    columns_.erase(columns_.begin() + position);
    for (Index j = position; j < size(); ++j) {
        double* __restrict column = columns_[j].data();
        double* __restrict v = tail.data() + 1 + (j - position);
        const double radius = std::sqrt(column[0] * column[0] + v[0] * v[0]);
        const double cosine = column[0] / radius, sine = v[0] / radius;
        for (Index i = 0, n = size() - j; i < n; ++i) {
            const double rotated = cosine * column[i] + sine * v[i];
            v[i] = cosine * v[i] - sine * column[i];
            column[i] = rotated;
        }
    }
}

void UpdatableCholesky::solve(std::span<double> x) const {
    solve_lower(x.data());
    const auto& kernels = simd::basic_kernels().float64;
    for (Index j = size() - 1; j >= 0; --j) {
        x[j] =
            (x[j] - kernels.dot(columns_[j].data() + 1, x.data() + j + 1, size() - j - 1)) / columns_[j][0];
    }
}

}  // namespace statblitz::linalg
