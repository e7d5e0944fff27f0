#include "statblitz/smoothing/column_scores.hpp"

#include <cmath>
#include <numeric>

#include "statblitz/forest/sorting.hpp"
#include "statblitz/kernels/distance_covariance.hpp"
#include "statblitz/linalg/vectors.hpp"
#include "statblitz/smoothing/natural_basis.hpp"

namespace statblitz::smoothing {
namespace {

using linalg::add_scaled, linalg::dot;
using Values = std::vector<double>;

Buffer<forest::Entry> sorted_entries(Column x) {
    Buffer<forest::Entry> entries(length(x)), scratch(length(x));
    for (Index i = 0; i < length(x); ++i) entries[i] = {x[i], static_cast<std::uint32_t>(i)};
    forest::sort_entries({entries.data(), x.size()}, scratch.data());
    return entries;
}

Values sorted_values(Column x) {
    Values values(x.size());
    std::ranges::transform(sorted_entries(x), values.begin(), &forest::Entry::value);
    return values;
}

void center(std::span<double> x) {
    const double mean = std::reduce(x.begin(), x.end()) / static_cast<double>(x.size());
    for (double& value : x) value -= mean;
}

/// The R^2 of a regression on natural cubic splines, by Gram-Schmidt.
double spline_score(Column x, Column y, Index df) {
    const Index n = length(x);
    Values knots(df + 1);
    place_knots(sorted_values(x), knots);
    Buffer<double> storage(df * n);
    const auto basis = storage.matrix(df, n);
    natural_basis(x, knots, basis);
    Values inverse_squares(df);
    double explained = 0;
    for (Index k = 0; k < df; ++k) {
        double* row = basis.row(k);
        center(basis.row_span(k));
        const double before = dot(row, row, n);
        for (Index l = 0; l < k; ++l) {
            add_scaled(basis.row(l), -dot(basis.row(l), row, n) * inverse_squares[l], row, n);
        }
        const double square = dot(row, row, n), product = dot(row, y.data(), n);
        inverse_squares[k] = square > 1e-16 * before ? 1 / square : 0;  // few distinct values span less
        explained += product * product * inverse_squares[k];
    }
    return explained / static_cast<double>(n);
}

/// mean_j (mean_i x_i [y_i < y_j])^2
double sirs_score(Column x, Column y) {
    double running = 0, below = 0, total = 0;
    for (Index j = 1; j < length(x); ++j) {
        running += x[j - 1];
        if (y[j] > y[j - 1]) below = running;
        total += below * below;
    }
    return total / std::pow(static_cast<double>(x.size()), 3);
}

/// Each row's mean distance to all rows.
Values mean_distances(Column x) {
    Values means(x.size());
    const double n = static_cast<double>(x.size()), total = std::reduce(x.begin(), x.end());
    double rank = 0, below = 0;
    for (const auto [value, position] : sorted_entries(x)) {
        means[position] = ((2 * rank++ - n) * value + total - 2 * below) / n;
        below += value;
    }
    return means;
}

/// The squared distance covariance, from the mean product of distances and each row's mean distances.
double doubly_centered(double mean_product, const Values& a, const Values& b) {
    const double n = static_cast<double>(a.size());
    return mean_product - 2 * dot(a.data(), b.data(), length(a)) / n +
           std::reduce(a.begin(), a.end()) / n * std::reduce(b.begin(), b.end()) / n;
}

ColumnScore dcor_score(Column y, Context& context) {
    const Values of_y = mean_distances(y);
    const double pairs = std::pow(static_cast<double>(y.size()), 2);
    // At variance 1 the mean squared distance is 2.
    return [y, of_y, pairs, y_variance = doubly_centered(2, of_y, of_y), &context](Column x) {
        const Values of_x = mean_distances(x);
        const double covariance =
            doubly_centered(kernels::distance_products(y, x, context) / pairs, of_x, of_y);
        return std::sqrt(std::max(covariance, 0.0) / std::sqrt(doubly_centered(2, of_x, of_x) * y_variance));
    };
}

/// The median non-zero distance among 64 evenly spaced order statistics.
double median_distance(Column x) {
    const Values sorted = sorted_values(x);
    const Index last = length(x) - 1, steps = std::min<Index>(last, 63);
    Values chosen, distances;
    for (Index k = 0; k <= steps; ++k) {
        const double value = sorted[k * last / steps];
        for (const double lower : chosen) {
            if (value > lower) distances.push_back(value - lower);
        }
        chosen.push_back(value);
    }
    const auto middle = distances.begin() + length(distances) / 2;
    std::ranges::nth_element(distances, middle);
    return *middle;
}

/// Centred features whose inner products are the RBF kernel's, by pivoted Cholesky. linalg::cholesky would
/// need the n x n matrix, of which this computes at most 64 columns.
std::vector<Values> rbf_features(Column x, Context& context) {
    constexpr Index most_features = 64;
    constexpr double tolerance = 1e-7;
    const Index n = length(x);
    const double scale = 1 / median_distance(x);
    Values left(n, 1);
    std::vector<Values> features;
    while (length(features) < most_features) {
        const Index pivot = std::ranges::max_element(left) - left.begin();
        if (left[pivot] < tolerance) break;
        context.checkpoint();
        Values feature(n);
        for (Index i = 0; i < n; ++i) feature[i] = -0.5 * std::pow((x[i] - x[pivot]) * scale, 2);
        simd::basic_kernels().float64.exp(feature.data(), n);
        for (const Values& earlier : features) add_scaled(earlier.data(), -earlier[pivot], feature.data(), n);
        const double factor = 1 / std::sqrt(left[pivot]);
        for (Index i = 0; i < n; ++i) {
            feature[i] *= factor;
            left[i] -= feature[i] * feature[i];
        }
        features.push_back(std::move(feature));
    }
    for (Values& feature : features) center(feature);
    return features;
}

double squared_covariances(const std::vector<Values>& a, const std::vector<Values>& b, Context& context) {
    double total = 0;
    for (const Values& first : a) {
        context.checkpoint();
        for (const Values& second : b) total += std::pow(dot(first.data(), second.data(), length(first)), 2);
    }
    return total;
}

ColumnScore hsic_score(Column y, Context& context) {
    const auto of_y = rbf_features(y, context);
    return [of_y, y_square = squared_covariances(of_y, of_y, context), &context](Column x) {
        const auto of_x = rbf_features(x, context);
        return squared_covariances(of_x, of_y, context) /
               std::sqrt(squared_covariances(of_x, of_x, context) * y_square);
    };
}

}  // namespace

ColumnScore column_score(Column y, const ScreeningOptions& options, Context& context) {
    switch (options.score) {
        case Score::spline:
            return [y, df = options.spline_df](Column x) { return spline_score(x, y, df); };
        case Score::sirs:
            return [y](Column x) { return sirs_score(x, y); };
        case Score::dcor:
            return dcor_score(y, context);
        case Score::hsic:
            return hsic_score(y, context);
        default:
            return [y](Column x) {
                return std::abs(dot(x.data(), y.data(), length(x))) / static_cast<double>(x.size());
            };
    }
}

}  // namespace statblitz::smoothing
