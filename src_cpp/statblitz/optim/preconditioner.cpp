#include "statblitz/optim/preconditioner.hpp"

#include <cmath>
#include <map>
#include <numeric>

#include "statblitz/linalg/vectors.hpp"

namespace statblitz::optim {
namespace {

/// Costs are in the multiplications of a dense Gram product. One that waits for memory counts as so many.
constexpr double streamed = 8;
constexpr double negligible_cost = 2e7, most_factor_entries = 1 << 26;

/// Numbers the outputs so that those of one number have total curvatures within a factor of 4.
std::vector<Index> group_by_curvature(std::span<const linalg::Residual> curvatures) {
    std::vector<double> totals;
    for (const auto& h : curvatures) totals.push_back(std::reduce(h.values.begin(), h.values.end()) + 1e-300);
    const double largest = std::log2(std::ranges::max(totals));
    std::map<double, Index> numbers;
    std::vector<Index> groups;
    for (const double total : totals) {
        const double level = std::floor((largest - std::log2(total)) / 2);
        groups.push_back(numbers.try_emplace(level, length(numbers)).first->second);
    }
    return groups;
}

}  // namespace

Preconditioner::Preconditioner(const CenteredData& data, std::span<const linalg::Residual> curvatures,
                               const std::vector<Index>& columns, std::span<const double> l2,
                               double least_total, double allowance, Context& context)
    : model_of_(curvatures.size()), curvatures_(curvatures.begin(), curvatures.end()) {
    const linalg::Design& design = *data.design;
    const Index n_outputs = length(curvatures);
    const bool is_sparse = design.is_sparse();
    const double q = length(columns),
                 n_curved = std::ranges::count_if(curvatures[0].values, [](double h) { return h > 0; }),
                 stored = design.column_cost() * design.cols(),
                 in_row = q * design.column_cost() / design.rows();
    const double step_cost =
        2 * stored * (is_sparse ? streamed * n_outputs : std::max(streamed, 1.5 * n_outputs));
    const double n_sampled = CurvatureModel::sample_size(q),
                 gram_cost = is_sparse ? streamed * n_curved * in_row * (in_row + 4)
                                       : (n_curved > 2 * n_sampled ? n_sampled : n_curved) * q * q / 2;
    const auto cost_of = [&](Index n_factors) {
        const double cost = n_factors * (gram_cost + q * q * q / 3);
        if (cost < negligible_cost || (n_outputs == 1 && q <= (is_sparse ? 128 : 256))) return 0.0;
        // Each step also reads the factor twice, which must not cost much more than reading the matrix.
        const bool fits = q <= 2000 && n_factors * q * q <= most_factor_entries && q * q <= 4 * stored;
        return fits ? cost / step_cost : HUGE_VAL;
    };

    std::iota(model_of_.begin(), model_of_.end(), 0);
    const std::vector<Index> groups = n_outputs > 1 ? group_by_curvature(curvatures) : model_of_;
    const double own_cost = cost_of(n_outputs), shared_cost = cost_of(std::ranges::max(groups) + 1);
    is_close_ = own_cost <= allowance;
    const bool factored = shared_cost <= allowance;
    next_cost_ = is_close_ ? HUGE_VAL : factored ? own_cost : shared_cost;
    solve_cost_ = factored ? q * q : q;
    // A word is rare in one class and common in another, so the diagonals of sparse data are not shared.
    if (!is_close_ && (factored || !is_sparse)) model_of_ = groups;

    models_.resize(std::ranges::max(model_of_) + 1);
    // A factor solves many outputs together more quickly, but a few more quickly one by one.
    for (Index m = 0; m < length(models_); ++m) {
        const Index count = std::ranges::count(model_of_, m),
                    size = count < 16 ? 1 : ceil_div(count, ceil_div(count, 64));
        for (Index k = 0, seen = 0; k < n_outputs; ++k) {
            if (model_of_[k] != m) continue;
            if (seen++ % size == 0) batches_.emplace_back();
            batches_.back().push_back(k);
        }
    }
    context.parallel_for(length(models_), [&](Index m, int) {
        const Index first = std::ranges::find(model_of_, m) - model_of_.begin(),
                    count = std::ranges::count(model_of_, m);
        std::vector<double> mean(count > 1 ? design.rows() : 0);
        for (Index k = first; k < n_outputs && count > 1; ++k) {
            if (model_of_[k] == m)
                linalg::add_scaled(curvatures[k].values.data(), 1.0 / count, mean.data(), length(mean));
        }
        models_[m].emplace(data, count > 1 ? mean : curvatures[first].values, columns, l2, least_total,
                           factored, context);
    });
    // A class's curvature lies on the rows near it, so their mean is what most sets it apart from the others.
    if (length(models_) < n_outputs && data.intercept) {
        const Index width = design.cols() + 1;
        std::vector<linalg::Residual> weights(curvatures.begin(), curvatures.end());
        own_sums_.resize(n_outputs * width);
        for (Index k = 0; k < n_outputs; ++k) {
            weights[k].pending = std::reduce(weights[k].values.begin(), weights[k].values.end());
            own_sums_[(k + 1) * width - 1] = std::max(weights[k].pending, least_total);
        }
        design.correlate(weights, {own_sums_.data(), n_outputs, design.cols(), width}, context);
    }
}

std::vector<double> Preconditioner::largest_diagonal() const {
    std::vector<double> largest = models_[0]->diagonal();
    for (const auto& model : models_) {
        for (Index a = 0; a < length(largest); ++a) largest[a] = std::max(largest[a], model->diagonal()[a]);
    }
    return largest;
}

bool Preconditioner::still_suits(std::span<const linalg::Residual> curvatures, double allowance) const {
    // An exact model is worth renewing, since its step needs no check.
    if (is_exact() || allowance >= next_cost_) return false;
    for (Index k = 0; k < length(curvatures); ++k) {
        const std::vector<double>&now = curvatures[k].values, &then = curvatures_[k].values;
        const double reach = is_close_ ? 1.5 : 3;
        for (Index i = 0; i < length(now); ++i) {
            if (now[i] > reach * then[i] || then[i] > reach * now[i]) return false;
        }
    }
    return true;
}

void Preconditioner::solve(MatrixView<const double> gradient, MatrixView<double> out,
                           Context& context) const {
    const MatrixView<const double> own_sums(own_sums_.data(), own_sums_.empty() ? 0 : out.rows, out.cols);
    const Index cost = static_cast<Index>(solve_cost_) * length(batches_[0]) + 1;
    context.parallel_chunks(length(batches_), chunk_size(cost, 1 << 16), [&](Index begin, Index end, int) {
        for (Index b = begin; b < end; ++b)
            models_[model_of_[batches_[b][0]]]->solve(gradient, out, batches_[b], own_sums);
    });
}

}  // namespace statblitz::optim
