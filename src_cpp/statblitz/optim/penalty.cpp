#include "statblitz/optim/penalty.hpp"

#include <limits>

namespace statblitz::optim {
namespace {

double value_or(std::span<const double> values, Index j, double absent) {
    return values.empty() ? absent : values[j];
}

}  // namespace

Penalty::Penalty(const PenaltyOptions& options, const linalg::Design& design, Index n_outputs)
    : options_(options), n_cols_(design.cols()), total_weight_(design.total_weight()) {
    for (const Index size :
         {length(options.factors), length(options.lower), length(options.upper), length(options.groups),
          length(options.group_weights), length(options.stiffness)}) {
        require(size == 0 || size == n_cols_, "expected one value for each column");
    }
    const bool has_limits = !options.lower.empty() || !options.upper.empty(),
               has_groups = !options.groups.empty() || options.across_outputs;
    is_uniform_ = options.factors.empty() && !options.standardize && !has_groups;
    std::vector<Index> usable;
    l1_weights_.resize(n_cols_);
    l2_weights_.resize(n_cols_, HUGE_VAL);
    scales_.resize(has_groups || !is_convex() ? n_cols_ : 0);
    for (Index j = 0; j < n_cols_; ++j) {
        const double factor = value_or(options.factors, j, 1), lower = value_or(options.lower, j, -HUGE_VAL),
                     upper = value_or(options.upper, j, HUGE_VAL);
        if (has_limits) {
            require(lower <= 0 && upper >= 0, "the limits of column ", j, " must have 0 between them");
            lower_.push_back(lower);
            upper_.push_back(upper);
        }
        if (design.squared_norms()[j] == 0 || std::isinf(factor) || lower == upper) continue;
        const double variance = options.standardize ? design.squared_norms()[j] / total_weight_ : 1;
        l1_weights_[j] = factor * std::sqrt(variance);
        l2_weights_[j] = factor * variance;
        if (!scales_.empty()) scales_[j] = std::sqrt(variance);
        usable.push_back(j);
    }
    for (std::vector<double>* values : {&l1_weights_, &l2_weights_, &scales_, &lower_, &upper_}) {
        const Index size = length(*values);
        values->resize(n_outputs * size);
        for (Index k = 1; k < n_outputs; ++k) std::copy_n(values->data(), size, values->data() + k * size);
    }
    if (has_groups) find_groups(usable, n_outputs);
    for (Index k = 0; k < n_outputs; ++k) {
        for (const Index j : usable) {
            if (group_of(k * n_cols_ + j) < 0) singles_.push_back(k * n_cols_ + j);
        }
    }
    if (!is_convex()) slopes_.assign(n_outputs * n_cols_ + n_groups(), 1);
}

void Penalty::find_groups(std::span<const Index> usable, Index n_outputs) {
    const auto label = [&](Index j) { return options_.groups.empty() ? j : options_.groups[j]; };
    // A constant column counts towards its group's weight, so that every fold has the same penalty.
    std::vector<double> squares(n_cols_);
    for (Index j = 0; j < n_cols_; ++j) {
        require(label(j) >= 0 && label(j) < n_cols_, "a group's label is out of range");
        const double factor = value_or(options_.factors, j, 1);
        if (std::isfinite(factor)) squares[label(j)] += factor * factor;
    }
    std::vector<Index> columns;
    std::ranges::copy_if(usable, std::back_inserter(columns),
                         [&](Index j) { return l1_weights_[j] > 0 || !options_.group_weights.empty(); });
    std::ranges::stable_sort(columns, {}, label);
    group_of_.assign(n_outputs * n_cols_, -1);
    const Index together = options_.across_outputs ? n_outputs : 1;
    const double sparse_ratio = options_.sparse_ratio;
    for (Index begin = 0, end = 0; begin < length(columns); begin = end) {
        while (end < length(columns) && label(columns[end]) == label(columns[begin])) ++end;
        const double weight = value_or(options_.group_weights, label(columns[begin]),
                                       (1 - sparse_ratio) * std::sqrt(squares[label(columns[begin])]));
        // The norm of one coefficient is an L1 term.
        const bool is_single = weight == 0 || ((end - begin) * together == 1 && options_.stiffness.empty());
        for (Index k = 0; k < n_outputs; ++k) {
            for (Index a = begin; a < end; ++a) {
                const Index coordinate = k * n_cols_ + columns[a];
                l1_weights_[coordinate] *= sparse_ratio;
                if (is_single) {
                    l1_weights_[coordinate] += weight * scales_[coordinate];
                } else {
                    group_of_[coordinate] = n_groups();
                    grouped_.push_back(coordinate);
                }
            }
            if (is_single || (k + 1) % together != 0) continue;
            group_starts_.push_back(length(grouped_));
            group_weights_.push_back(weight);
        }
    }
}

void Penalty::set_strength(double alpha, double l1_ratio, double unit) {
    const double strength = std::min(alpha * total_weight_ / unit, std::numeric_limits<double>::max());
    alpha_ = alpha, l1_ratio_ = l1_ratio, unit_ = unit;
    l1_ = strength * l1_ratio;
    l2_ = strength * (1 - l1_ratio);
}

const GroupPenalty& Penalty::group_term(Index g, GroupPenalty& out) const {
    const std::span<const Index> coordinates = group(g);
    out.weight = group_weight(g);
    out.parts.resize(coordinates.size());
    out.scales.resize(coordinates.size());
    out.stiffness.resize(options_.stiffness.empty() ? 0 : coordinates.size());
    for (Index a = 0; a < length(coordinates); ++a) {
        out.parts[a] = (*this)[coordinates[a]];
        out.scales[a] = scales_[coordinates[a]];
        if (!out.stiffness.empty()) out.stiffness[a] = l1_ * options_.stiffness[coordinates[a] % n_cols_];
    }
    return out;
}

double Penalty::tangent_value(std::span<const Index> coordinates, const double* coefs) const {
    double sum = 0;
    GroupPenalty term;
    for_terms(
        coordinates, [&](Index a) { sum += coefs[a] == 0 ? 0 : (*this)[coordinates[a]].value(coefs[a]); },
        [&](Index a, Index g) {
            if (std::any_of(coefs + a, coefs + a + length(group(g)), [](double coef) { return coef != 0; }))
                sum += group_term(g, term).value(coefs + a);
        });
    return sum;
}

template <class Visit>
void Penalty::for_norms(std::span<const Index> coordinates, const double* coefs, Visit visit) const {
    const auto add = [&](Index index, double weight, double size) {
        if (const double lambda = alpha_ * l1_ratio_ * weight; lambda > 0)
            visit(index, lambda, size / lambda);
    };
    for (Index a = 0; a < length(coordinates); ++a) {
        const Index c = coordinates[a];
        add(c, l1_weights_[c] / scales_[c], scales_[c] * std::abs(coefs[a]));
    }
    GroupPenalty term;
    for_terms(
        coordinates, [](Index) {},
        [&](Index a, Index g) {
            add(length(l1_weights_) + g, group_weights_[g], group_term(g, term).norm(coefs + a));
        });
}

double Penalty::value(std::span<const Index> coordinates, const double* coefs) const {
    double sum = tangent_value(coordinates, coefs);
    if (is_convex()) return sum;
    for_norms(coordinates, coefs, [&](Index index, double lambda, double u) {
        const double below = options_.concavity.value(u, options_.gamma) - slopes_[index] * u;
        if (u > 0) sum += total_weight_ / unit_ * lambda * lambda * below;
    });
    return sum;
}

void Penalty::linearize(std::span<const Index> coordinates, const double* coefs) {
    if (is_convex()) return;
    for_norms(coordinates, coefs, [&](Index index, double, double u) {
        slopes_[index] = options_.concavity.slope(u, options_.gamma);
    });
}

}  // namespace statblitz::optim
