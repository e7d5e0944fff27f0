// Minimises |w|^2 / 2 + sum_i c_i loss(y_i, w.x_i + b) through its dual, in which w = sum_i a_i x_i.
// An unpenalised b is the multiplier of the constraint sum_i a_i = 0, kept by an augmented Lagrangian.
// A slot with large values is barely penalised, which would stall the descent. So each epoch adds a proximal
// term around its last weight, as strong as the penalty would be if its values were about 1: w = anchor +
// gain * sum_i a_i x_i.
#include <numeric>
#include <utility>

#include "statblitz/core/error.hpp"
#include "statblitz/core/random.hpp"
#include "statblitz/hashing/models.hpp"

namespace statblitz::hashing {
namespace {

constexpr const char* overflow = "The squares of the terms overflow. Scale the numeric columns of X.";

/// One row's loss, as a function of its score z and its dual variable a.
struct RowLoss {
    bool logistic;
    double y;  // -1 or 1 if logistic
    double cost;

    double value(double z) const {
        if (!logistic) return cost * (y - z) * (y - z) / 2;
        return cost * (std::max(0.0, -y * z) + std::log1p(std::exp(-std::abs(z))));
    }

    /// The row's share of the duality gap, written so that nothing cancels near the optimum.
    double gap(double z, double a) const {
        if (!logistic) return cost * (y - z - a / cost) * (y - z - a / cost) / 2;
        // The divergence of Bernoulli(a y / cost) from the model's chance of the wrong class.
        const auto part = [](double mass, double excess) {
            const double d = excess / mass;
            return d <= -1 ? mass : (mass + excess) * std::log1p(d) - excess;
        };
        const double margin = y * z, bounded = std::clamp(margin, -600.0, 600.0);
        const double wrong = sigmoid(-bounded), share = a * y / cost, excess = share - wrong;
        const double beyond = (margin - bounded) * (margin > 0 ? share : share - 1);
        return cost * (part(wrong, excess) + part(sigmoid(bounded), -excess) + beyond);
    }

    /// The best a, when a unit more of it adds `norm` to the score.
    double best(double z, double a, double norm) const {
        if (!logistic) return a + (y - z - a / cost) / (norm + 1 / cost);
        // The new share is sigmoid(u), where u + shift + slope sigmoid(u) = 0. Mirrored so that u <= 0, the
        // left side is convex, and Newton's method converges from any start.
        const double slope = norm * cost, direct = y * (z - norm * a);
        const bool mirrored = direct + slope / 2 < 0;
        const double shift = mirrored ? -direct - slope : direct;
        double u = std::min(0.0, mirrored ? y * z : -y * z);
        for (int iteration = 0; iteration < 1000; ++iteration) {
            const double p = sigmoid(u), step = (u + shift + slope * p) / (1 + slope * p * (1 - p));
            u = std::min(0.0, u - step);
            if (std::abs(step) < 1e-8 * std::max(1.0, -u)) break;
        }
        return y * cost * sigmoid(mirrored ? -u : u);
    }
};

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
    const Index width = rows.starts[1];
    Rows means{{0, width}, std::vector<std::uint32_t>(width), std::vector<double>(width), {}};
    for (const Index j : numeric) {
        context.checkpoint();
        const std::uint32_t code = means.codes[j] = rows.codes[order[0] * width + j];
        const auto same_token = [&](Index i) { return rows.codes[i * width + j] == code; };
        if (layout.has_partners(j) || !std::ranges::all_of(order, same_token)) continue;
        means.values[j] = weighted_mean(examples, order, [&](Index i) { return rows.values[i * width + j]; });
    }
    return means;
}

class DualSolver {
public:
    DualSolver(const Layout& layout, const Examples& examples, const DualOptions& options,
               std::span<double> coef, Context& context)
        : layout_(layout),
          examples_(examples),
          options_(options),
          coef_(coef),
          context_(context),
          order_(examples.active()),
          dual_(examples.rows.size()),
          norms_(examples.rows.size()) {}

    DualResult solve() {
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
        result.intercept += target_mean_;
        return result;
    }

private:
    RowLoss loss(Index i) const {
        const double y = examples_.targets[i];
        return {examples_.logistic, examples_.logistic ? 2 * y - 1 : y - target_mean_,
                options_.cost * examples_.weight(i)};
    }

    template <class Body>
    void each_row(Body&& body) {
        const auto expand = [&](Terms& terms, Index i) { terms.expand(examples_.rows, i); };
        sweep(layout_, examples_.rows, order_, context_, expand,
              [&](Index i, const Terms& terms, const Terms& next) {
                  next.prefetch(coef_.data());
                  body(i, terms);
              });
    }

    void add(const Terms& terms, double factor) {
        gains_.empty() ? terms.add_to(coef_.data(), factor)
                       : terms.add_to(coef_.data(), factor, gains_.data());
    }

    void find_gains() {
        const double cost = std::min(1.0, options_.cost);
        if (std::ranges::all_of(examples_.rows.values, [](double x) { return std::abs(x) <= 2; })) return;
        each_row([&](Index, const Terms& terms) {
            for (Index j = 0; j < terms.size(); ++j) {
                double& largest = coef_[terms.slots()[j]];
                largest = std::max(largest, std::abs(terms.values()[j]));
            }
        });
        for (Index slot = 0; slot < length(coef_); ++slot) {
            const double largest = std::exchange(coef_[slot], 0), stiffness = cost * largest * largest / 2;
            require(std::isfinite(stiffness), overflow);
            if (stiffness <= 8) continue;
            gains_.resize(coef_.size(), 1);
            gains_[slot] = 1 / stiffness;
            anchors_.emplace_back(slot, 0);
        }
    }

    void start() {
        find_gains();
        double squares = 0, n_terms = 0;
        each_row([&](Index i, const Terms& terms) {
            // Through the table, since terms of one row may share a slot.
            add(terms, 1);
            squares += norms_[i] = terms.dot(coef_.data());
            for (Index j = 0; j < terms.size(); ++j) coef_[terms.slots()[j]] = 0;
            n_terms += static_cast<double>(terms.size());
            total_cost_ += loss(i).cost;
        });
        require(std::isfinite(squares), overflow);
        if (!options_.fit_intercept) return;
        const double mean = weighted_mean(examples_, order_, [&](Index i) { return examples_.targets[i]; });
        double curvature = 1;
        if (examples_.logistic) {
            require(mean > 0 && mean < 1, "Only one class has rows with a non-zero sample_weight.");
            intercept_ = std::log(mean / (1 - mean));
            curvature = mean * (1 - mean);
        } else {
            target_mean_ = mean;
        }
        // As strong as one more term, and strong enough to move the intercept under a heavy penalty.
        augmentation_ = squares / std::max(1.0, n_terms) + 4 / (total_cost_ * curvature);
    }

    /// One epoch. Returns whether the gaps met on the way suggest convergence.
    bool descend() {
        intercept_ += augmentation_ * imbalance_;
        for (auto& [slot, anchor] : anchors_) {
            const double moved = (1 - gains_[slot]) * coef_[slot];
            coef_[slot] += moved - std::exchange(anchor, moved);
        }
        double gap = 0, objective = 0;
        each_row([&](Index i, const Terms& terms) {
            const RowLoss row = loss(i);
            const double product = terms.dot(coef_.data()), z = product + intercept_;
            gap += row.gap(z, dual_[i]);
            objective += row.value(z) + dual_[i] * product / 2;
            const double best = row.best(z, dual_[i], norms_[i] + augmentation_), change = best - dual_[i];
            dual_[i] = best;
            add(terms, change);
            imbalance_ += change;
            intercept_ += augmentation_ * change;
        });
        require(std::isfinite(objective), "The objective overflows. Scale y and the numeric columns of X.");
        return gap <= options_.tol * std::abs(objective);
    }

    /// The gap to a dual point near the present one that meets the constraint.
    DualResult certify() {
        double positive = 0, negative = 0, gap = 0, objective = 0;
        for (const Index i : order_) (dual_[i] > 0 ? positive : negative) += std::abs(dual_[i]);
        const auto feasible = [&](Index i) {
            if (!options_.fit_intercept || dual_[i] == 0) return dual_[i];
            return dual_[i] * std::min(1.0, dual_[i] > 0 ? negative / positive : positive / negative);
        };
        Buffer<double> difference(length(coef_), 0.0);
        each_row([&](Index i, const Terms& terms) {
            const double z = terms.dot(coef_.data()) + intercept_, a = feasible(i);
            gap += loss(i).gap(z, a);
            objective += loss(i).value(z);
            if (a != dual_[i]) terms.add_to(difference.data(), a - dual_[i]);
        });
        // Beyond values of about 100, a slot's part of the gap is measured as if they were that large, or
        // rounding would dominate it. The loss curves far more along such a slot than the penalty does.
        for (const auto& [slot, anchor] : anchors_) {
            difference[slot] += (coef_[slot] - anchor) / gains_[slot] - coef_[slot];
            difference[slot] *= std::min(1.0, 100 * std::sqrt(gains_[slot]));
        }
        const auto half_square = [](const auto& x) {
            return std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / 2;
        };
        return {intercept_, gap + half_square(difference), objective + half_square(coef_), 0};
    }

    const Layout& layout_;
    const Examples& examples_;
    const DualOptions& options_;
    std::span<double> coef_;
    Context& context_;
    std::vector<Index> order_;
    std::vector<double> dual_, norms_, gains_;       // gains_ is empty if all are 1
    std::vector<std::pair<Index, double>> anchors_;  // by slot, for those with a gain below 1
    double intercept_ = 0, target_mean_ = 0, total_cost_ = 0, augmentation_ = 0, imbalance_ = 0;
};

}  // namespace

DualResult solve_dual(const Layout& layout, const Examples& examples, const DualOptions& options,
                      std::span<const Index> numeric, const Scaling& scaling, std::span<double> coef,
                      Context& context) {
    const std::vector<Index> order = examples.active();
    require(!order.empty(), "no row has a non-zero weight");
    if (numeric.empty()) return DualSolver(layout, examples, options, coef, context).solve();

    scale_minimally(layout, examples.rows, order, numeric, options.fit_intercept, scaling, context);
    Rows centered = examples.rows;
    const Examples shifted{centered, examples.targets, examples.weights, examples.logistic};
    const auto change_numbers = [&](auto change) {
        for (const Index i : order) {
            double* values = &centered.values[centered.starts[i]];
            for (const Index j : numeric) values[j] = change(values[j], j);
        }
    };
    change_numbers([&](double value, Index j) { return scaling.apply(value, j); });
    if (!options.fit_intercept || layout.all_pairs)
        return DualSolver(layout, shifted, options, coef, context).solve();

    // A large offset would stall the descent.
    const Rows means = absorbable_means(layout, shifted, order, numeric, context);
    change_numbers([&](double value, Index j) { return value - means.values[j]; });
    DualResult result = DualSolver(layout, shifted, options, coef, context).solve();
    Terms terms(layout);
    terms.expand(means, 0);
    result.intercept -= terms.dot(coef.data());
    return result;
}

}  // namespace statblitz::hashing
