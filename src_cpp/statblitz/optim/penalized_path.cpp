// A pass over X is the dear step, and checking several residuals in it costs little more than checking one.
// So a window of alphas is solved on the working set and then checked at once. Those that pass are final; the
// others show which columns to add, and are solved again in the next window.
#include "statblitz/optim/penalized_path.hpp"

#include "statblitz/optim/coordinate_descent.hpp"

namespace statblitz::optim {
namespace {

/// The present solution for one alpha.
struct Attempt {
    std::vector<double> coefs;  // by member
    DualityGap gap;
    Index iterations = 0;
    double slack = 0;  // a gap that will do while the set still lacks many columns
};

class PathSolver {
public:
    PathSolver(WorkingSet& set, const PenaltyGrid& grid, const PathOptions& options, Context& context)
        : set_(set),
          design_(set.design()),
          options_(options),
          context_(context),
          descent_(set, context),
          l1_ratio_(grid.l1_ratio),
          tolerance_(gap_tolerance(options.tol, set.response().squared_norm)),
          attempts_(grid.alphas.size()),
          l1_weights_(design_.cols()),
          l2_weights_(design_.cols()),
          violations_(design_.cols(), unlisted) {
        path_.alphas = grid.alphas;
        for (Index j = 0; j < design_.cols(); ++j) {
            const double factor = options.penalty_factors.empty() ? 1 : options.penalty_factors[j];
            const double variance =
                options.standardize ? design_.squared_norms()[j] / design_.total_weight() : 1;
            if (design_.squared_norms()[j] == 0 || std::isinf(factor)) continue;
            l1_weights_[j] = factor * std::sqrt(variance);
            l2_weights_[j] = factor * variance;
            usable_.push_back(j);
        }
    }

    Path run(bool relative, std::span<const double> initial) {
        if (relative) scale_alphas();
        start(initial);
        while (n_done() < length(attempts_)) solve_window();
        return std::move(path_);
    }

private:
    static constexpr double unlisted = -std::numeric_limits<double>::infinity();

    Index n_done() const { return length(path_.gaps); }
    bool holds_all() const { return set_.size() == length(usable_); }
    Index window_end() const {
        const Index width = holds_all() ? 1 : design_.batch_size();
        return std::min(length(attempts_), n_done() + width);
    }

    Penalty penalty_at(double alpha) const {
        const double strength = std::min(alpha * design_.total_weight(), std::numeric_limits<double>::max());
        return {strength * l1_ratio_, strength * (1 - l1_ratio_), l1_weights_, l2_weights_,
                options_.positive};
    }

    template <class Condition>
    void add_columns_if(Condition condition) {
        std::vector<Index> columns;
        std::ranges::copy_if(usable_, std::back_inserter(columns),
                             [&](Index j) { return set_.member(j) < 0 && condition(j); });
        set_.add(columns);
    }

    /// Of every column with the residual of the set's coefficients.
    std::vector<double> current_correlations() {
        std::vector<double> result(set_.response_correlations().begin(), set_.response_correlations().end());
        if (std::ranges::any_of(set_.state.coefs, [](double coef) { return coef != 0; })) {
            const linalg::Residual residual = set_.residual();
            design_.correlate({&residual, 1}, {result.data(), 1, design_.cols()}, context_);
        }
        return result;
    }

    void scale_alphas() {
        require(set_.size() == 0 && l1_ratio_ > 0, "a relative grid needs a new working set and an L1 term");
        add_columns_if([&](Index j) { return l1_weights_[j] == 0; });
        double largest = 0;
        const Penalty unit = penalty_at(1);
        if (!holds_all()) {
            set_.set_coefs({});
            descent_.solve(unit, gap_tolerance(0, set_.response().squared_norm), options_.max_iter);
            const std::vector<double> correlations = current_correlations();
            for (const Index j : usable_) {
                if (unit[j].l1 > 0)
                    largest = std::max(largest, unit[j].dual_norm(correlations[j]) / unit[j].l1);
            }
        }
        // The margin keeps rounding from admitting a column at the first alpha. If no column can enter, any
        // alpha will do.
        for (double& alpha : path_.alphas) alpha = largest > 0 ? alpha * largest * (1 + 1e-14) : 1e-15;
    }

    void start(std::span<const double> initial) {
        const Index n_usable = length(usable_);
        const bool take_all = n_usable <= 64 + 8 * length(attempts_) && set_.would_keep_gram(n_usable, 0);
        add_columns_if([&](Index j) {
            return take_all || l1_weights_[j] == 0 || (!initial.empty() && initial[j] != 0);
        });
        initial_.resize(set_.size());
        for (Index k = 0; k < set_.size() && !initial.empty(); ++k) {
            initial_[k] =
                options_.positive ? std::max(initial[set_.column(k)], 0.0) : initial[set_.column(k)];
        }
        if (holds_all() || attempts_.empty()) return;
        set_.set_coefs(initial_);
        DualityGap gap(set_.response().squared_norm, std::sqrt(set_.response().squared_norm), 0);
        list_candidates(window_end() - 1, current_correlations(), gap);
        attempts_[0].slack = admit_candidates() ? 0.1 * gap.value() : 0;
    }

    /// The alpha's own last solution, or else the line through the two before it: the Lasso's path is
    /// piecewise linear.
    std::vector<double> starting_point(Index t) const {
        if (attempts_[t].iterations > 0) return attempts_[t].coefs;
        if (t == 0) return initial_;
        std::vector<double> coefs = attempts_[t - 1].coefs;
        const std::vector<double>& alphas = path_.alphas;
        if (t == 1 || alphas[t - 2] <= alphas[t - 1]) return coefs;
        const double ratio = std::min(1.0, (alphas[t - 1] - alphas[t]) / (alphas[t - 2] - alphas[t - 1]));
        const std::vector<double>& older = attempts_[t - 2].coefs;
        for (Index k = 0; k < length(coefs); ++k) {
            const double coef = coefs[k] + ratio * (coefs[k] - (k < length(older) ? older[k] : 0));
            coefs[k] = coefs[k] != 0 && (coef < 0) == (coefs[k] < 0) ? coef : 0;
        }
        return coefs;
    }

    void solve_window() {
        const Index first = n_done(), end = window_end();
        std::vector<linalg::Residual> residuals;
        for (Index t = first; t < end; ++t) {
            Attempt& attempt = attempts_[t];
            if (holds_all()) attempt.slack = 0;
            set_.set_coefs(starting_point(t));
            const auto [gap, iterations] =
                descent_.solve(penalty_at(path_.alphas[t]), std::max(tolerance_, attempt.slack),
                               options_.max_iter - attempt.iterations);
            attempt.coefs = set_.state.coefs;
            attempt.gap = gap;
            attempt.iterations = std::min(options_.max_iter, attempt.iterations + iterations);
            if (!holds_all()) residuals.push_back(set_.residual());
        }
        correlations_.resize(residuals.size() * design_.cols());
        const MatrixView<double> correlations(correlations_.data(), length(residuals), design_.cols());
        if (!holds_all()) design_.correlate(residuals, correlations, context_);
        for (Index t = first; t < end; ++t) {
            Attempt& attempt = attempts_[t];
            if (!holds_all()) list_candidates(t, correlations.row_span(t - first), attempt.gap);
            const bool converged = attempt.gap.value() <= tolerance_;
            if (t == n_done() && (converged || attempt.iterations == options_.max_iter)) record(converged);
        }
        if (n_done() == length(attempts_)) return;
        const bool many_missing = admit_candidates();
        for (Index t = n_done(); t < end; ++t)
            attempts_[t].slack = many_missing ? 0.1 * attempts_[t].gap.value() : 0;
    }

    /// Adds the outside columns to `gap`, and lists those that would enter at alpha t or, by the strong rule,
    /// might at the next.
    void list_candidates(Index t, std::span<const double> correlations, DualityGap& gap) {
        const std::vector<double>& alphas = path_.alphas;
        const double decline = t + 1 < length(alphas) && alphas[t] > 0 ? alphas[t + 1] / alphas[t] : 1;
        const double nearly = std::clamp(2 * decline - 1, 0.8, 0.95);
        const Penalty penalty = penalty_at(alphas[t]);
        for (const Index j : usable_) {
            const CoordinatePenalty own = penalty[j];
            const double dual_norm = own.dual_norm(correlations[j]);
            if (dual_norm <= nearly * own.l1 || set_.member(j) >= 0) continue;
            const double norm = std::sqrt(design_.squared_norms()[j]);
            gap.add(own, norm, 0, correlations[j]);
            if (violations_[j] == unlisted) candidates_.push_back(j);
            violations_[j] = std::max(violations_[j], (dual_norm - own.l1) / norm);
        }
    }

    /// Admits the candidates that violate the KKT conditions most. Returns whether it had to leave out some
    /// that would enter.
    bool admit_candidates() {
        const Index support = std::ranges::count_if(set_.state.coefs, [](double coef) { return coef != 0; });
        const Index room =
            std::min(length(candidates_), std::max<Index>(design_.is_sparse() ? 512 : 64, support));
        std::ranges::nth_element(candidates_, candidates_.begin() + room, std::greater(),
                                 [&](Index j) { return std::pair(violations_[j], -j); });
        const bool overflow = room < length(candidates_) && violations_[candidates_[room]] > 0;
        for (const Index j : candidates_) violations_[j] = unlisted;
        candidates_.resize(room);
        std::ranges::sort(candidates_);
        // Past half of the columns, taking the rest costs less than the passes that it saves.
        if (2 * (set_.size() + room) > length(usable_) &&
            set_.would_keep_gram(length(usable_), set_.size())) {
            add_columns_if([](Index) { return true; });
        } else {
            set_.add(candidates_);
        }
        candidates_.clear();
        return overflow;
    }

    void record(bool converged) {
        const Index t = n_done();
        const Attempt& attempt = attempts_[t];
        for (Index k = 0; k < length(attempt.coefs); ++k) {
            if (attempt.coefs[k] == 0) continue;
            path_.columns.push_back(set_.column(k));
            path_.coefs.push_back(attempt.coefs[k]);
        }
        path_.starts.push_back(length(path_.coefs));
        path_.gaps.push_back(attempt.gap.value() / design_.total_weight());
        path_.iterations.push_back(attempt.iterations);
        path_.converged.push_back(converged);
        if (t >= 2) attempts_[t - 2] = {};
        context_.advance();
    }

    WorkingSet& set_;
    const linalg::Design& design_;
    const PathOptions& options_;
    Context& context_;
    CoordinateDescent descent_;
    double l1_ratio_, tolerance_;
    std::vector<Attempt> attempts_;
    std::vector<double> l1_weights_, l2_weights_, violations_, initial_, correlations_;
    std::vector<Index> usable_, candidates_;
    Path path_;
};

}  // namespace

Path solve_path(WorkingSet& set, const linalg::Response& response, const PenaltyGrid& grid,
                const PathOptions& options, std::span<const double> initial, Context& context) {
    for (const auto& per_column : {options.penalty_factors, initial}) {
        require(per_column.empty() || length(per_column) == set.design().cols(),
                "expected one value for each column");
    }
    set.set_response(response);
    return PathSolver(set, grid, options, context).run(grid.relative, initial);
}

}  // namespace statblitz::optim
