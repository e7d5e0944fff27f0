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
        if (squares == 0 && l2[j] == 0) squares = total_ * whole.squared_norms()[j] / whole.total_weight();
        if (weighted) shifts_[a] = weighted->means()[j] - whole.means()[j];
        diagonal[a] = std::max(squares + l2[j], 1e-300);
    }
    if (!factored) {
        diagonal_ = std::move(diagonal);
        return;
    }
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

void CurvatureModel::solve(const double* gradient, double* out, const double* own_sums) const {
    const double intercept_gradient = intercept_ ? gradient[n_cols_] : 0,
                 total = own_sums ? own_sums[n_cols_] : total_;
    std::vector<double> step(columns_.size()), own_shifts(own_sums ? step.size() : 0);
    for (Index a = 0; a < length(own_shifts); ++a) own_shifts[a] = own_sums[columns_[a]] / total;
    const std::vector<double>& shifts = own_sums ? own_shifts : shifts_;
    for (Index a = 0; a < length(step); ++a) step[a] = gradient[columns_[a]] - shifts[a] * intercept_gradient;
    for (Index a = 0; a < length(diagonal_); ++a) step[a] /= diagonal_[a];
    if (!is_diagonal()) factor_.solve(step);
    std::fill_n(out, n_cols_, 0.0);
    for (Index a = 0; a < length(step); ++a) out[columns_[a]] = step[a];
    out[n_cols_] = intercept_gradient / total - linalg::dot(shifts.data(), step.data(), length(step));
}

}  // namespace statblitz::optim
