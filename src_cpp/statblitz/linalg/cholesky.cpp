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

/// Forward substitution through four columns, on the first `n` entries of `x`.
void UpdatableCholesky::solve_lower_four(double* x, Index first, Index n) const {
    const double* tails[4];
    double factors[4];
    for (Index c = 0; c < 4; ++c) {
        const double* column = columns_[first + c].data();
        factors[c] = -(x[first + c] /= column[0]);
        for (Index i = c + 1; i < 4; ++i) x[first + i] += factors[c] * column[i - c];
        tails[c] = column + 4 - c;
    }
    simd::basic_kernels().float64.add_four(tails, factors, x + first + 4, n - first - 4);
}

void UpdatableCholesky::solve_lower(double* x, Index first) const {
    Index j = first;
    while (j < size() && x[j] == 0) ++j;
    for (; j + 4 <= size(); j += 4) solve_lower_four(x, j, size());
    for (; j < size(); ++j) {
        x[j] /= columns_[j][0];
        for (Index i = j + 1; i < size(); ++i) x[i] -= x[j] * columns_[j][i - j];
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
    for (Index first = 0; first < rows.rows; first += batch) {
        const Index old_size = size(), count = std::min(batch, rows.rows - first);
        // A band of the factor's columns stays in the cache while every row passes it, four columns at a
        // time.
        const Index fours = old_size / 4 * 4;
        for (Index begin = 0; begin < fours; begin += band) {
            for (Index a = first; a < first + count; ++a) {
                for (Index j = begin; j < std::min(fours, begin + band); j += 4)
                    solve_lower_four(rows.row(a), j, old_size);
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

// Back substitution takes four products that do not wait for each other, and then their triangle.
void UpdatableCholesky::solve(std::span<double> x) const {
    solve_lower(x.data());
    const auto& kernels = simd::basic_kernels().float64;
    for (Index end = size(); end > 0; end -= 4) {
        const Index first = std::max<Index>(0, end - 4);
        for (Index j = first; j < end; ++j)
            x[j] -= kernels.dot(columns_[j].data() + (end - j), x.data() + end, size() - end);
        for (Index j = end - 1; j >= first; --j) {
            for (Index i = j + 1; i < end; ++i) x[j] -= columns_[j][i - j] * x[i];
            x[j] /= columns_[j][0];
        }
    }
}

void UpdatableCholesky::solve(MatrixView<double> x) const {
    const auto& kernels = simd::basic_kernels().float64;
    // Row i less entry(k) times each row k in begin .. end, over the diagonal of L.
    const auto substitute = [&](Index i, Index begin, Index end, auto entry) {
        Index k = begin;
        for (; k + 4 <= end; k += 4) {
            const double* rows[4] = {x.row(k), x.row(k + 1), x.row(k + 2), x.row(k + 3)};
            const double factors[4] = {-entry(k), -entry(k + 1), -entry(k + 2), -entry(k + 3)};
            kernels.add_four(rows, factors, x.row(i), x.cols);
        }
        for (; k < end; ++k) kernels.add_scaled(x.row(k), -entry(k), x.row(i), x.cols);
        const double inverse = 1 / columns_[i][0];
        for (double& value : x.row_span(i)) value *= inverse;
    };
    for (Index i = 0; i < size(); ++i) substitute(i, 0, i, [&](Index k) { return columns_[k][i - k]; });
    for (Index i = size() - 1; i >= 0; --i)
        substitute(i, i + 1, size(), [&](Index k) { return columns_[i][k - i]; });
}

}  // namespace statblitz::linalg
