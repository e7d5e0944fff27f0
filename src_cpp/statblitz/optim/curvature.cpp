#include "statblitz/optim/curvature.hpp"

#include <numeric>

#include "statblitz/core/random.hpp"
#include "statblitz/linalg/largest.hpp"
#include "statblitz/linalg/vectors.hpp"

namespace statblitz::optim {
namespace {

/// Keeps about `size` rows, with chances in proportion to h, and reweights them so that sums stay unbiased.
std::vector<double> sample_rows(std::span<const double> h, double total, Index size) {
    std::vector<double> kept(h.size());
    RandomStream random(0);
    const double unit = total / size;
    // The light rows share a line, with one random point in each stretch of length `unit`.
    double passed = 0, stretch = 0, next = unit * random.uniform();
    for (Index i = 0; i < length(h); ++i) {
        if (h[i] >= unit) {
            kept[i] = h[i];
            continue;
        }
        for (passed += h[i]; next < passed; next = unit * (++stretch + random.uniform())) kept[i] += unit;
    }
    return kept;
}

}  // namespace

CenteredData::CenteredData(const linalg::MatrixSource& source, std::span<const double> weights,
                           bool intercept, Context& context)
    : source(source), weights(weights), intercept(intercept) {
    std::vector<double> mask;
    if (std::ranges::count(weights, 0.0) > 0) {
        for (const double weight : weights) mask.push_back(weight > 0);
    }
    design = linalg::make_design(source, mask, intercept, context);
    require(weights.empty() || length(weights) == design->rows(), "there must be one weight for each row");
    total_weight = weights.empty() ? design->rows() : std::reduce(weights.begin(), weights.end());
}

CurvatureModel::CurvatureModel(const CenteredData& data, std::span<const double> h,
                               std::vector<Index> columns, std::span<const double> l2, double least_total,
                               bool factored, Context& context)
    : columns_(std::move(columns)),
      n_cols_(data.design->cols()),
      intercept_(data.intercept),
      shifts_(columns_.size()) {
    const linalg::Design& whole = *data.design;
    const Index q = length(columns_), n_sampled = sample_size(q);
    const Index n_curved = std::ranges::count_if(h, [](double value) { return value > 0; });
    std::unique_ptr<linalg::Design> own;
    const linalg::Design* weighted = nullptr;
    double unit = 0;
    const auto weigh = [&](std::span<const double> weights) {
        const bool is_even = whole.total_weight() == whole.rows() &&
                             std::ranges::adjacent_find(weights, std::not_equal_to()) == weights.end();
        unit = is_even ? weights[0] : linalg::largest(weights);
        own = unit > 0 && !is_even ? linalg::make_design(data.source, weights, intercept_, context) : nullptr;
        weighted = unit > 0 && is_even ? &whole : own.get();
    };
    if (factored && !whole.is_sparse() && n_curved > 2 * n_sampled) {
        weigh(sample_rows(h, std::reduce(h.begin(), h.end()), n_sampled));
        // A sample that misses a rare level altogether would hide that direction from the solver.
        sampled_ = weighted &&
                   std::ranges::all_of(columns_, [&](Index j) { return weighted->squared_norms()[j] > 0; });
    }
    if (!sampled_) weigh(h);
    total_ = std::max(weighted ? unit * weighted->total_weight() : 0, least_total);
    std::vector<double> diagonal(q);
    for (Index a = 0; a < q; ++a) {
        const Index j = columns_[a];
        double squares = weighted ? unit * weighted->squared_norms()[j] : 0;
        // Far below that of even weights, a curvature would only magnify the rounding of the gradient.
        const double even = total_ * whole.squared_norms()[j] / whole.total_weight();
        if (l2[j] == 0) squares = squares == 0 ? even : std::max(squares, 1e-28 * even);
        if (weighted) shifts_[a] = weighted->means()[j] - whole.means()[j];
        diagonal[a] = std::max(squares + l2[j], 1e-300);
    }
    if (!factored) {
        // With few rows many eigenvalues equal the penalty. Scaling columns that are alike only scatters
        // them.
        if (n_curved < 2 * q && std::ranges::max(diagonal) < 16 * std::ranges::min(diagonal))
            std::ranges::fill(diagonal, std::reduce(diagonal.begin(), diagonal.end()) / q);
        diagonal_ = std::move(diagonal);
        return;
    }
    diagonal_ = diagonal;
    Buffer<double> storage(q * q, 0);
    const MatrixView<double> gram = storage.matrix(q, q);
    if (weighted && q > 0) weighted->gram(columns_, columns_, gram, context);
    constexpr double damping = 1e-12;  // for dependent columns
    for (Index a = 0; a < q; ++a) {
        for (Index b = 0; b < a; ++b) gram(a, b) *= unit;
        gram(a, a) = diagonal[a] * (1 + damping);
        diagonal[a] *= damping;
    }
    factor_.append(gram, diagonal, context);
}

void CurvatureModel::solve(MatrixView<const double> gradient, MatrixView<double> out,
                           std::span<const Index> outputs, MatrixView<const double> own_sums) const {
    const Index q = length(columns_), count = length(outputs);
    const bool has_own = own_sums.rows > 0, together = !is_diagonal() && count > 1;
    // An output's step is a column of `steps` if all are solved together, and otherwise a row.
    const Index across = together ? round_up(count, 8) : 1, between = together ? 1 : q;
    Buffer<double> steps(q * (together ? across : count), 0);
    const auto total_of = [&](Index k) { return has_own ? own_sums(k, n_cols_) : total_; };
    const auto intercept_gradient = [&](Index k) { return intercept_ ? gradient(k, n_cols_) : 0; };
    const auto shift = [&](Index k, Index a, double inverse_total) {
        return has_own ? own_sums(k, columns_[a]) * inverse_total : shifts_[a];
    };
    for (Index b = 0; b < count; ++b) {
        const Index k = outputs[b];
        const double inverse_total = 1 / total_of(k), slope = intercept_gradient(k);
        double* step = steps.data() + b * between;
        for (Index a = 0; a < q; ++a)
            step[a * across] = gradient(k, columns_[a]) - shift(k, a, inverse_total) * slope;
        for (Index a = 0, n = is_diagonal() ? q : 0; a < n; ++a) step[a] /= diagonal_[a];
        if (!is_diagonal() && !together) factor_.solve({step, step + q});
    }
    if (together) factor_.solve(steps.matrix(q, across));
    for (Index b = 0; b < count; ++b) {
        const Index k = outputs[b];
        const double inverse_total = 1 / total_of(k), *step = steps.data() + b * between;
        std::fill_n(out.row(k), n_cols_, 0.0);
        double moved = 0;
        for (Index a = 0; a < q; ++a) {
            out(k, columns_[a]) = step[a * across];
            moved += shift(k, a, inverse_total) * step[a * across];
        }
        out(k, n_cols_) = intercept_gradient(k) / total_of(k) - moved;
    }
}

}  // namespace statblitz::optim
