#include "statblitz/robust/sample.hpp"

#include "statblitz/linalg/cholesky.hpp"
#include "statblitz/linalg/vectors.hpp"
#include "statblitz/simd/design.hpp"

namespace statblitz::robust {

Vector Sample::residuals(const Vector& coefs) const {
    Vector result(columns.row(p()), columns.row(p()) + n());
    for (Index j = 0; j < p(); ++j) linalg::add_scaled(columns.row(j), -coefs[j], result.data(), n());
    for (double& value : result) value = std::abs(value) <= resolution ? 0 : value;
    return result;
}

Vector Sample::factor(const double* residuals, const Vector& weights) const {
    constexpr Index band = 128;
    const Index side = p() + 1;
    const auto& kernels = simd::design_kernels().of<double>().gram;
    std::vector<const double*> starts(side, residuals);
    for (Index j = 0; j < p(); ++j) starts[j] = columns.row(j);
    Vector gram(side * side), centers(side);
    Buffer<double> panels(round_up(side, simd::gram_panel_width<double>) * band);
    for (Index i = 0; i < n();) {
        Index rows[band], depth = 0;
        double scales[band];
        for (; i < n() && depth < band; ++i) {
            rows[depth] = i;
            scales[depth] = std::sqrt(weights[i]);
            depth += weights[i] > 0;
        }
        kernels.pack({starts.data(), centers.data(), side, rows, scales, depth}, panels.data());
        kernels.add(panels.data(), side, panels.data(), side, depth, gram.data(), side);
    }
    linalg::cholesky({gram.data(), side, side}, p(), 1e-13);
    return gram;
}

void Sample::refit(Vector& coefs, const Vector& residuals, const Vector& weights) const {
    Vector storage = factor(residuals.data(), weights);
    const MatrixView<double> lower(storage.data(), p() + 1, p() + 1);
    for (Index j = p() - 1; j >= 0; --j) {
        const double step = lower(j, j) > 0 ? lower(p(), j) / lower(j, j) : 0;
        linalg::add_scaled(lower.row(j), -step, lower.row(p()), j);
        coefs[j] += step;
    }
}

std::optional<Vector> Sample::elemental_fit(std::span<Index> order, RandomStream& random) const {
    Vector storage(p() * (p() + 1));
    const MatrixView<double> echelon(storage.data(), p(), p() + 1);
    std::vector<Index> pivots;
    const auto largest = [&](const double* row) {
        return std::ranges::max_element(row, row + p(), {}, [](double x) { return std::abs(x); }) - row;
    };
    for (Index drawn = 0; drawn < length(order) && length(pivots) < p(); ++drawn) {
        std::swap(order[drawn], order[drawn + random.below(length(order) - drawn)]);
        const Index rank = length(pivots);
        double* row = echelon.row(rank);
        for (Index j = 0; j <= p(); ++j) row[j] = columns(j, order[drawn]);
        const double size = std::abs(row[largest(row)]);
        for (Index k = 0; k < rank; ++k) linalg::add_scaled(echelon.row(k), -row[pivots[k]], row, p() + 1);
        const Index pivot = largest(row);
        const double value = row[pivot];
        if (!(std::abs(value) > 1e-9 * size)) continue;
        for (Index j = 0; j <= p(); ++j) row[j] /= value;
        std::swap(order[rank], order[drawn]);
        pivots.push_back(pivot);
    }
    if (length(pivots) < p()) return {};
    Vector coefs(p());
    for (Index k = p() - 1; k >= 0; --k)
        coefs[pivots[k]] = echelon(k, p()) - linalg::dot(echelon.row(k), coefs.data(), p());
    return coefs;
}

double nth_magnitude(Vector values, Index h) {
    for (double& value : values) value = std::isnan(value) ? HUGE_VAL : std::abs(value);
    std::ranges::nth_element(values, values.begin() + (h - 1));
    return values[h - 1];
}

Vector mark_smallest(const Vector& values, Index h) {
    const double limit = nth_magnitude(values, h);
    Vector marks(values.size());
    for (Index i = 0; i < length(values); ++i)
        h -= static_cast<Index>(marks[i] = std::abs(values[i]) < limit);
    for (Index i = 0; i < length(values) && h > 0; ++i) {
        if (std::abs(values[i]) == limit) marks[i] = 1, --h;
    }
    return marks;
}

}  // namespace statblitz::robust
