// The penalty of a whole model, as terms on single coefficients and on groups.
//
// A coordinate is one coefficient, numbered output * columns + column. A list of coordinates holds whole
// groups, each in one run and in increasing order.
#pragma once

#include "statblitz/linalg/design.hpp"
#include "statblitz/optim/penalties/concavity.hpp"
#include "statblitz/optim/penalties/group.hpp"

namespace statblitz::optim {

/// With t_j = s_j b_j, a column outside any group costs f_j (l1 |t_j| + l2 t_j^2 / 2). In a group, the L1
/// term keeps the share `sparse_ratio`, and the rest goes to |f| |t|, the product of the group's two norms.
///
/// The spans are empty, or have a value for each column.
struct PenaltyOptions {
    std::span<const double> factors = {};  // f; infinity excludes a column, and 0 takes it out of its group
    bool standardize = false;              // whether s_j is the root mean square of column j, or 1
    std::span<const double> lower = {}, upper = {};
    std::span<const Index> groups = {};  // labels below the number of columns
    bool across_outputs = false;         // whether a column's coefficients for all outputs are in one group
    double sparse_ratio = 0;
    /// By label, in place of (1 - sparse_ratio) |f|. A column with the factor 0 then stays in its group.
    std::span<const double> group_weights = {};
    std::span<const double> stiffness = {};  // adds l1 |stiffness * b| to each group
    Concavity concavity = {};
    double gamma = 3;

    /// Whether any limit is other than 0 or infinite.
    bool has_finite_limits() const {
        const auto is_finite = [](double limit) { return limit != 0 && std::isfinite(limit); };
        return std::ranges::any_of(lower, is_finite) || std::ranges::any_of(upper, is_finite);
    }
};

class Penalty {
public:
    /// The design supplies the columns' scales, and the constant columns, which are never used.
    Penalty(const PenaltyOptions& options, const linalg::Design& design, Index n_outputs);

    /// Sets l1 and l2, for a loss that is a sum over the design's weights and has been divided by `unit`.
    void set_strength(double alpha, double l1_ratio, double unit = 1);
    void set_unit(double unit) { set_strength(alpha_, l1_ratio_, unit); }

    std::span<const Index> singles() const { return singles_; }
    Index n_groups() const { return length(group_starts_) - 1; }
    std::span<const Index> group(Index g) const {
        return std::span(grouped_).subspan(group_starts_[g], group_starts_[g + 1] - group_starts_[g]);
    }
    /// -1 for a single.
    Index group_of(Index coordinate) const { return group_of_.empty() ? -1 : group_of_[coordinate]; }
    Index n_usable() const { return length(singles_) + length(grouped_); }
    bool has_limits() const { return !lower_.empty(); }
    bool is_convex() const { return !options_.concavity.value; }
    /// Whether no L1 term acts on the coordinate at any strength.
    bool is_unpenalized(Index coordinate) const {
        return l1_weights_[coordinate] == 0 && group_of(coordinate) < 0;
    }
    /// Whether no term acts on the coordinate now, limits apart.
    bool is_free(Index coordinate) const {
        return (*this)[coordinate].is_free() &&
               (group_of(coordinate) < 0 || group_weight(group_of(coordinate)) == 0);
    }
    /// Of the term at 0.
    double l1(Index coordinate) const { return is_uniform_ ? l1_ : l1_ * l1_weights_[coordinate]; }
    double l2() const { return l2_; }
    /// Of l2, for each coordinate; infinite for one that is not used.
    std::span<const double> l2_weights() const { return l2_weights_; }

    /// The terms are convex. Those of a concave penalty are its tangents from the last linearize(), or at 0.
    ElasticNet operator[](Index coordinate) const {
        ElasticNet term{l1(coordinate), is_uniform_ ? l2_ : l2_ * l2_weights_[coordinate]};
        if (!lower_.empty()) term.lower = lower_[coordinate], term.upper = upper_[coordinate];
        if (!slopes_.empty()) term.l1 *= slopes_[coordinate];
        return term;
    }
    double group_weight(Index g) const {
        return l1_ * group_weights_[g] * (slopes_.empty() ? 1 : slopes_[length(l1_weights_) + g]);
    }
    /// No less than the group's dual norm, and quick. `correlations` has a value for each coordinate.
    double dual_bound(Index g, const double* correlations) const {
        double sum = 0;
        for (const Index c : group(g)) sum += std::pow(correlations[c] / scales_[c], 2);
        return std::sqrt(sum);
    }
    /// Fills `out`, whose storage it reuses.
    const GroupPenalty& group_term(Index g, GroupPenalty& out) const;

    /// Calls single(place) or group(first place, g) for each term of a list of coordinates.
    template <class Single, class Group>
    void for_terms(std::span<const Index> coordinates, Single single, Group group) const {
        for (Index a = 0; a < length(coordinates);) {
            const Index g = group_of(coordinates[a]);
            g < 0 ? single(a) : group(a, g);
            a += g < 0 ? 1 : group_starts_[g + 1] - group_starts_[g];
        }
    }

    /// The sum of the terms.
    double tangent_value(std::span<const Index> coordinates, const double* coefs) const;
    double value(std::span<const Index> coordinates, const double* coefs) const;
    void linearize(std::span<const Index> coordinates, const double* coefs);

private:
    void find_groups(std::span<const Index> usable, Index n_outputs);
    /// Calls visit(index in slopes_, lambda, size / lambda) for each L1 term and group norm.
    template <class Visit>
    void for_norms(std::span<const Index> coordinates, const double* coefs, Visit visit) const;

    PenaltyOptions options_;
    Index n_cols_;
    bool is_uniform_;  // whether all weights are 1, which spares the sweeps two misses of the cache
    double total_weight_, alpha_ = 0, l1_ratio_ = 0, unit_ = 1, l1_ = 0, l2_ = 0;
    std::vector<double> l1_weights_, l2_weights_, scales_, lower_, upper_;  // by coordinate
    std::vector<double> slopes_;  // of the concavity, by coordinate and then by group
    std::vector<double> group_weights_;
    std::vector<Index> singles_, grouped_, group_starts_ = {0}, group_of_;
};

}  // namespace statblitz::optim
