// Minimises |w|^2 / 2 + sum_i c_i loss(y_i, w.x_i + b) through its dual, in which w = sum_i a_i x_i.
// An unpenalised b is the multiplier of the constraint sum_i a_i = 0, kept by an augmented Lagrangian.
// A slot with large values is barely penalised, which would stall the descent. So each epoch adds a proximal
// term around its last weight, as strong as the penalty would be if its values were about 1: w = anchor +
// gain * sum_i a_i x_i. With more than two classes, w, b and each a_i have an entry for each class.
#include <numeric>
#include <utility>

#include "statblitz/core/error.hpp"
#include "statblitz/core/random.hpp"
#include "statblitz/hashing/dual_losses.hpp"

namespace statblitz::hashing {
namespace {

constexpr const char* overflow = "The squares of the terms overflow. Scale the numeric columns of X.";

/// The weighted mean of value(i), exact if they are all equal.
template <class Value>
double weighted_mean(const Examples& examples, std::span<const Index> order, Value&& value) {
    const double first = value(order[0]);
    double sum = 0, total = 0;
    for (const Index i : order) {
        sum += examples.weight(i) * (value(i) - first);
        total += examples.weight(i);
    }
    return first + sum / total;
}

/// One row with the means of the columns whose offset the intercept can absorb: those that are in no pair
/// and have the same token in every row.
Rows absorbable_means(const Layout& layout, const Examples& examples, std::span<const Index> order,
                      std::span<const Index> numeric, Context& context) {
    const Rows& rows = examples.rows;
    const Index width = rows.n_cells;
    Rows means{{0, width}, std::vector<std::uint32_t>(width), std::vector<double>(width), {}};
    for (const Index j : numeric) {
        context.checkpoint();
        const std::uint32_t code = means.codes[j] = rows.codes[rows.starts[order[0]] + j];
        const auto same_token = [&](Index i) { return rows.codes[rows.starts[i] + j] == code; };
        if (layout.has_partners(j) || !std::ranges::all_of(order, same_token)) continue;
        means.values[j] =
            weighted_mean(examples, order, [&](Index i) { return rows.values[rows.starts[i] + j]; });
    }
    return means;
}

/// Factors of at most 1 for the rows of each class, after which as much flows into a class as out of it.
/// They are the stationary law of the chain with these rates, found by eliminating one state after another.
std::vector<double> balancing_factors(MatrixView<double> flows, std::span<const double> costs,
                                      Context& context) {
    const Index n = flows.rows;
    std::vector<double> factors(n), exits(n);
    const Index first = std::ranges::find_if(costs, [](double cost) { return cost > 0; }) - costs.begin();
    for (Index last = n - 1; last > first; --last) {
        context.checkpoint();
        exits[last] = std::accumulate(flows.row(last), flows.row(last) + last, 0.0);
        for (Index from = 0; exits[last] > 0 && from < last; ++from) {
            for (Index to = 0; to < last; ++to)
                flows(from, to) += flows(from, last) / exits[last] * flows(last, to);
        }
    }
    factors[first] = 1;
    for (Index to = first + 1; to < n; ++to) {
        for (Index from = 0; exits[to] > 0 && from < to; ++from)
            factors[to] += factors[from] * flows(from, to) / exits[to];
    }
    const double largest = std::ranges::max(factors);
    for (double& factor : factors) factor /= largest;
    return factors;
}

template <bool many_classes>
class DualSolver {
public:
    DualSolver(const Layout& layout, const Examples& examples, const DualOptions& options,
               std::span<double> table, Context& context)
        : layout_(layout),
          examples_(examples),
          options_(options),
          coef_(table.first(layout.size() * stride())),
          intercepts_(table.subspan(coef_.size(), n_scores())),
          context_(context),
          order_(examples.active()),
          dual_(examples.rows.size() * n_scores()),
          norms_(examples.rows.size()),
          imbalances_(n_scores()),
          class_costs_(examples.n_classes),
          scores_(n_scores() + simd::term_padding),
          change_(scores_.size()),
          scratch_(2 * n_scores()) {}

    /// `offsets` is a row that was taken from each of the examples.
    DualResult solve(const Rows* offsets) {
        start();
        RandomStream random(options_.seed);
        DualResult result{};
        for (Index epoch = 1;; ++epoch) {
            random.shuffle<Index>(order_);
            const bool promising = descend(), last = epoch == options_.max_iter;
            context_.advance(examples_.rows.size());
            if (!promising && !last) continue;
            result = certify();
            result.n_iter = epoch;
            if (last || result.gap <= options_.tol * result.objective) break;
        }
        intercepts_[0] += target_mean_;
        if (offsets) {
            Terms terms(layout_);
            terms.expand(*offsets, 0);
            multiply(terms);
            for (Index k = 0; k < n_scores(); ++k) intercepts_[k] -= scores_[k];
        }
        return result;
    }

private:
    Index n_scores() const { return many_classes ? examples_.n_classes : 1; }
    Index stride() const { return many_classes ? examples_.n_classes + 1 : 1; }
    double cost(Index i) const { return options_.cost * examples_.weight(i); }
    Index class_of(Index i) const { return static_cast<Index>(examples_.targets[i]); }

    auto loss(Index i) {
        if constexpr (many_classes) {
            return SoftmaxLoss{n_scores(), class_of(i), cost(i), &scratch_[0], &scratch_[n_scores()]};
        } else {
            const double y = examples_.targets[i];
            return ScalarLoss{examples_.logistic(), examples_.logistic() ? 2 * y - 1 : y - target_mean_,
                              cost(i)};
        }
    }

    template <class Body>
    void each_row(Body&& body) {
        const auto expand = [&](Terms& terms, Index i) { terms.expand(examples_.rows, i); };
        sweep(layout_, examples_.rows, order_, context_, expand,
              [&](Index i, const Terms& terms, const Terms& next) {
                  next.prefetch(coef_.data(), stride());
                  next_ = &next;
                  body(i, terms);
              });
    }

    /// Sets the scores to the row's products with the weights.
    void multiply(const Terms& terms) {
        if constexpr (many_classes) {
            simd::hashing_kernels().sum_slots(coef_.data(), n_scores(), terms.slots(), terms.values(),
                                              terms.size(), 0, scores_.data());
        } else {
            scores_[0] = terms.dot(coef_.data());
        }
    }

    void add_scalar(const Terms& terms, double factor, double* table, bool with_gains) {
        with_gains && !gains_.empty() ? terms.add_to(table, factor, gains_.data())
                                      : terms.add_to(table, factor);
    }

    /// Adds the row times the change.
    void add(const Terms& terms, double* table, bool with_gains) {
        if constexpr (many_classes) {
            const double* values = terms.values();
            if (with_gains && !gains_.empty()) {
                gained_.resize(terms.size());
                for (Index j = 0; j < terms.size(); ++j) gained_[j] = values[j] * gains_[terms.slots()[j]];
                values = gained_.data();
            }
            simd::hashing_kernels().add_to_slots(table, n_scores(), terms.slots(), values, terms.size(),
                                                 change_.data(), next_->slots(), next_->size());
        } else {
            add_scalar(terms, change_[0], table, with_gains);
        }
    }

    // This and `start` borrow a number for each slot from the front of the table.
    void find_gains() {
        const double cost = std::min(1.0, options_.cost);
        if (std::ranges::all_of(examples_.rows.values, [](double x) { return std::abs(x) <= 2; })) return;
        // A word that is frequent in a few rows does not stall the descent, but its anchor would. So among
        // tokens, or in a sparse matrix, a slot goes by its mean square over all rows.
        const Rows& rows = examples_.rows;
        const bool is_dense = length(rows.values) == rows.size() * rows.n_cells;
        const double share = 1 / static_cast<double>(order_.size());
        each_row([&](Index, const Terms& terms) {
            for (Index j = 0; j < terms.size(); ++j) {
                double &size = coef_[terms.slots()[j]], square = terms.values()[j] * terms.values()[j];
                size = is_dense ? std::max(size, square) : size + share * square;
            }
        });
        for (Index slot = 0; slot < layout_.size(); ++slot) {
            const double stiffness = cost * std::exchange(coef_[slot], 0) / 2;
            require(std::isfinite(stiffness), overflow);
            if (stiffness <= 8) continue;
            gains_.resize(layout_.size(), 1);
            gains_[slot] = 1 / stiffness;
            for (Index k = 0; k < n_scores(); ++k) anchors_.push_back({slot * stride() + k, gains_[slot], 0});
        }
    }

    void start() {
        find_gains();
        double squares = 0, n_terms = 0, total_cost = 0;
        each_row([&](Index i, const Terms& terms) {
            // Through the table, since terms of one row may share a slot.
            add_scalar(terms, 1, coef_.data(), true);
            squares += norms_[i] = terms.dot(coef_.data());
            for (Index j = 0; j < terms.size(); ++j) coef_[terms.slots()[j]] = 0;
            n_terms += static_cast<double>(terms.size());
            total_cost += cost(i);
            if (examples_.logistic()) class_costs_[class_of(i)] += cost(i);
        });
        require(std::isfinite(squares), overflow);
        if (!options_.fit_intercept) return;
        require(std::ranges::count(class_costs_, 0) + 1 != length(class_costs_),
                "Only one class has rows with a non-zero sample_weight.");
        const double mean = weighted_mean(examples_, order_, [&](Index i) { return examples_.targets[i]; });
        double curvature = 1;
        if (many_classes) {
            // A class without weight has no finite optimum. This is low enough for its chance to be 0.
            constexpr double absent = -1e4;
            for (Index k = 0; k < n_scores(); ++k) {
                const double share = class_costs_[k] / total_cost;
                intercepts_[k] = share > 0 ? std::log(share) : absent;
                curvature -= share * share;
            }
            curvature /= static_cast<double>(n_scores() - std::ranges::count(class_costs_, 0));
        } else if (examples_.logistic()) {
            require(mean > 0 && mean < 1, "Only one class has rows with a non-zero sample_weight.");
            intercepts_[0] = std::log(mean / (1 - mean));
            curvature = mean * (1 - mean);
        } else {
            target_mean_ = mean;
        }
        // As strong as one more term, and strong enough to move the intercept under a heavy penalty.
        augmentation_ = squares / std::max(1.0, n_terms) + 4 / (total_cost * curvature);
    }

    /// One epoch. Returns whether the gaps met on the way suggest convergence.
    bool descend() {
        for (Index k = 0; k < n_scores(); ++k) intercepts_[k] += augmentation_ * imbalances_[k];
        for (auto& [place, gain, anchor] : anchors_) {
            const double moved = (1 - gain) * coef_[place];
            coef_[place] += moved - std::exchange(anchor, moved);
        }
        double gap = 0, objective = 0;
        each_row([&](Index i, const Terms& terms) {
            const auto row = loss(i);
            double *dual = &dual_[i * n_scores()], penalty = 0;
            multiply(terms);
            for (Index k = 0; k < n_scores(); ++k) {
                penalty += dual[k] * scores_[k] / 2;
                scores_[k] += intercepts_[k];
            }
            gap += row.gap(scores_.data(), dual);
            objective += row.value(scores_.data()) + penalty;
            row.best(scores_.data(), dual, norms_[i] + augmentation_, change_.data());
            for (Index k = 0; k < n_scores(); ++k) {
                const double best = change_[k];
                change_[k] = best - std::exchange(dual[k], best);
                imbalances_[k] += change_[k];
                intercepts_[k] += augmentation_ * change_[k];
            }
            add(terms, coef_.data(), true);
        });
        require(std::isfinite(objective), "The objective overflows. Scale y and the numeric columns of X.");
        return gap <= options_.tol * std::abs(objective);
    }

    /// Rows are scaled down in groups to meet the constraint: by class, or by the sign of their dual.
    Index group_of(Index i) const { return many_classes ? class_of(i) : dual_[i] > 0; }

    std::vector<double> feasible_factors() const {
        if (!options_.fit_intercept) return std::vector<double>(std::max<Index>(2, n_scores()), 1);
        if constexpr (many_classes) {
            Buffer<double> flows(n_scores() * n_scores(), 0.0);
            for (const Index i : order_) {
                for (Index k = 0; k < n_scores(); ++k) {
                    if (class_costs_[k] > 0) flows[class_of(i) * n_scores() + k] -= dual_[i * n_scores() + k];
                }
            }
            return balancing_factors(flows.matrix(n_scores(), n_scores()), class_costs_, context_);
        } else {
            double sums[2] = {};
            for (const Index i : order_) sums[group_of(i)] += std::abs(dual_[i]);
            return {std::min(1.0, sums[1] / sums[0]), std::min(1.0, sums[0] / sums[1])};
        }
    }

    /// The gap to a dual point near the present one that meets the constraint.
    DualResult certify() {
        const std::vector<double> factors = feasible_factors();
        std::vector<double> feasible(n_scores());
        double gap = 0, objective = 0;
        Buffer<double> difference(length(coef_) + simd::term_padding, 0.0);
        each_row([&](Index i, const Terms& terms) {
            const double *dual = &dual_[i * n_scores()], factor = factors[group_of(i)];
            multiply(terms);
            for (Index k = 0; k < n_scores(); ++k) {
                scores_[k] += intercepts_[k];
                feasible[k] = dual[k] * factor;
                change_[k] = feasible[k] - dual[k];
            }
            gap += loss(i).gap(scores_.data(), feasible.data());
            objective += loss(i).value(scores_.data());
            if (factor != 1) add(terms, difference.data(), false);
        });
        // Beyond values of about 100, a slot's part of the gap is measured as if they were that large, or
        // rounding would dominate it. The loss curves far more along such a slot than the penalty does.
        for (const auto& [place, gain, anchor] : anchors_) {
            difference[place] += (coef_[place] - anchor) / gain - coef_[place];
            difference[place] *= std::min(1.0, 100 * std::sqrt(gain));
        }
        const auto half_square = [](const auto& x) {
            return std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / 2;
        };
        return {gap + half_square(difference), objective + half_square(coef_), 0};
    }

    /// Of a weight whose slot has a gain below 1.
    struct Anchor {
        Index place;
        double gain, value;
    };

    const Layout& layout_;
    const Examples& examples_;
    const DualOptions& options_;
    std::span<double> coef_, intercepts_;
    Context& context_;
    std::vector<Index> order_;
    std::vector<double> dual_, norms_, imbalances_, class_costs_;
    std::vector<double> scores_, change_, scratch_, gained_;  // of the present row
    const Terms* next_ = nullptr;
    std::vector<double> gains_;  // empty if all are 1
    std::vector<Anchor> anchors_;
    double target_mean_ = 0, augmentation_ = 0;
};

}  // namespace

DualResult solve_dual(const Layout& layout, const Examples& examples, const DualOptions& options,
                      std::span<const Index> numeric, const Scaling& scaling, std::span<double> table,
                      Context& context) {
    const std::vector<Index> order = examples.active();
    require(!order.empty(), "no row has a non-zero weight");
    const auto solve = [&](const Examples& given, const Rows* offsets = nullptr) {
        return given.n_classes > 2 ? DualSolver<true>(layout, given, options, table, context).solve(offsets)
                                   : DualSolver<false>(layout, given, options, table, context).solve(offsets);
    };
    if (numeric.empty()) return solve(examples);

    scale_minimally(layout, examples.rows, order, numeric, options.fit_intercept, scaling, context);
    Rows centered = examples.rows;
    const Examples shifted{centered, examples.targets, examples.weights, examples.n_classes};
    const auto change_numbers = [&](auto change) {
        for (const Index i : order) {
            double* values = &centered.values[centered.starts[i]];
            for (const Index j : numeric) values[j] = change(values[j], j);
        }
    };
    change_numbers([&](double value, Index j) { return scaling.apply(value, j); });
    if (!options.fit_intercept || layout.all_pairs) return solve(shifted);

    // A large offset would stall the descent.
    const Rows means = absorbable_means(layout, shifted, order, numeric, context);
    change_numbers([&](double value, Index j) { return value - means.values[j]; });
    return solve(shifted, &means);
}

}  // namespace statblitz::hashing
