#include "statblitz/linalg/cholesky.hpp"

#include <cmath>

#include "statblitz/linalg/vectors.hpp"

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

void UpdatableCholesky::solve_lower(double* x) const {
    const auto& kernels = simd::basic_kernels().float64;
    for (Index j = 0; j < size(); ++j) {
        if (x[j] == 0) continue;
        x[j] /= columns_[j][0];
        kernels.add_scaled(columns_[j].data() + 1, -x[j], x + j + 1, size() - j - 1);
    }
}

double UpdatableCholesky::append(std::span<double> row, double least_pivot) {
    solve_lower(row.data());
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
