// A pass over X is the dear step, and checking several residuals in it costs little more than checking one.
// So a window of alphas is solved on the working set and then checked at once. Those that pass are final; the
// others show which columns to add, and are solved again in the next window.
#include "statblitz/optim/path_driver.hpp"

#include <cmath>

namespace statblitz::optim {
namespace {

/// A term of the penalty goes by its first coordinate.
class PathDriver {
public:
    PathDriver(Subproblem& problem, Penalty& penalty, linalg::Design& design, const linalg::Design& weighted,
               const Grid& grid, const PathOptions& options, Context& context)
        : problem_(problem),
          set_(problem.set()),
          penalty_(penalty),
          design_(design),
          weighted_(weighted),
          options_(options),
          context_(context),
          l1_ratio_(grid.l1_ratio),
          n_coordinates_(set_.n_outputs() * design.cols()),
          alphas_(grid.alphas),
          attempts_(alphas_.size()),
          violations_(n_coordinates_, unlisted) {
        path_.null_loss = problem.null_loss() / weighted.total_weight();
    }

    Path run(bool relative, MatrixView<const double> initial) {
        start_ = problem_.null_point();
        if (relative) scale_alphas();
        if (!is_done()) start(initial);
        while (!is_done()) solve_window();
        return std::move(path_);
    }

private:
    static constexpr double unlisted = -HUGE_VAL;

    Index n_done() const { return length(path_.gaps); }
    bool is_done() const { return has_saturated_ || n_done() == length(alphas_); }
    bool holds_all() const { return set_.size() == penalty_.n_usable(); }
    Index window_end() const {
        return std::min(length(alphas_), n_done() + (holds_all() ? 1 : problem_.window()));
    }
    double norm(Index coordinate) const {
        return std::sqrt(weighted_.squared_norms()[coordinate % design_.cols()]);
    }

    /// Appends the coordinates of the term that starts at `first`.
    void append_term(Index first, std::vector<Index>& coordinates) const {
        const Index g = penalty_.group_of(first);
        std::ranges::copy(g < 0 ? std::span<const Index>(&first, 1) : penalty_.group(g),
                          std::back_inserter(coordinates));
    }

    /// Adds the terms that have a coordinate which meets the condition.
    template <class Condition>
    void add_terms_if(Condition condition) {
        std::vector<Index> coordinates;
        std::ranges::copy_if(penalty_.singles(), std::back_inserter(coordinates),
                             [&](Index c) { return set_.member(c) < 0 && condition(c); });
        for (Index g = 0; g < penalty_.n_groups(); ++g) {
            const std::span<const Index> group = penalty_.group(g);
            if (set_.member(group[0]) < 0 && std::ranges::any_of(group, condition))
                append_term(group[0], coordinates);
        }
        problem_.add(coordinates);
    }

    /// Leaves the group's term in term_.
    double dual_norm(Index g, const double* correlations) {
        gathered_.clear();
        for (const Index c : penalty_.group(g)) gathered_.push_back(correlations[c]);
        return penalty_.group_term(g, term_).dual_norm((scratch_ = gathered_).data());
    }

    /// The least alpha at which every outside term may stay 0.
    double largest_alpha() {
        double largest = 0;
        penalty_.set_strength(1, l1_ratio_);
        for (const Index c : penalty_.singles()) {
            if (penalty_[c].l1 > 0)
                largest = std::max(largest, penalty_[c].dual_norm(correlations_[c]) / penalty_[c].l1);
        }
        for (Index g = 0; g < penalty_.n_groups(); ++g) {
            const auto enters = [&](double alpha) {
                penalty_.set_strength(alpha, l1_ratio_);
                return dual_norm(g, correlations_.data()) > term_.weight;
            };
            penalty_.set_strength(1, l1_ratio_);
            double high = penalty_.dual_bound(g, correlations_.data()) / penalty_.group_weight(g);
            if (high <= largest || !enters(std::max(largest, 1e-100 * high))) continue;
            for (double low = largest; high - low > 1e-15 * high;)
                (enters((low + high) / 2) ? low : high) = (low + high) / 2;
            largest = high;
        }
        return largest;
    }

    void scale_alphas() {
        require(set_.size() == 0 && l1_ratio_ > 0, "a relative grid needs a new working set and an L1 term");
        add_terms_if([&](Index c) { return penalty_.is_unpenalized(c); });
        penalty_.set_strength(1, l1_ratio_);
        Attempt unpenalized;
        unpenalized.point = start_;
        problem_.solve(unpenalized, 0, options_.max_iter);
        start_ = unpenalized.point;
        correlations_.resize(n_coordinates_);
        problem_.correlate(start_, correlations_);
        const double largest = largest_alpha();
        const bool starts_at_top = !alphas_.empty() && alphas_[0] == 1;
        // The margin keeps rounding from admitting a column at the first alpha. If no column can enter, any
        // alpha will do.
        for (double& alpha : alphas_) alpha = largest > 0 ? alpha * largest * (1 + 1e-14) : 1e-15;
        if (starts_at_top) {
            attempts_[0] = std::move(unpenalized);
            record(attempts_[0].iterations < options_.max_iter ||
                   attempts_[0].gap.value() <= attempts_[0].tolerance);
        }
    }

    void start(MatrixView<const double> initial) {
        const Index n_usable = penalty_.n_usable(), n_cols = design_.cols();
        const bool take_all = n_usable <= 64 + 8 * length(alphas_) && problem_.prefers_all_columns() &&
                              set_.would_keep_gram(n_usable, 0);
        const auto given = [&](Index c) { return initial.rows > 0 ? initial(c / n_cols, c % n_cols) : 0; };
        add_terms_if([&](Index c) { return take_all || penalty_.is_unpenalized(c) || given(c) != 0; });
        start_.coefs.resize(set_.size());
        for (Index m = 0; m < set_.size() && initial.rows > 0; ++m) {
            const ElasticNet term = penalty_[set_.coordinate(m)];
            start_.coefs[m] = std::clamp(given(set_.coordinate(m)), term.lower, term.upper);
        }
        for (Index k = 0; k < initial.rows && design_.is_centered() && !start_.scores.empty(); ++k) {
            for (double& score : start_.scores[k].values) score += initial(k, n_cols) - start_.intercepts[k];
            start_.intercepts[k] = initial(k, n_cols);
        }
        if (holds_all()) return;
        // A relative grid has left the correlations at the start, and needs no rough first solution.
        const bool is_known = !correlations_.empty() && initial.rows == 0;
        correlations_.resize(n_coordinates_);
        Suboptimality gap = is_known ? Suboptimality::gains() : problem_.correlate(start_, correlations_);
        list_candidates(window_end() - 1, correlations_.data(), gap);
        attempts_[n_done()].slack = admit_candidates() && !is_known ? 0.1 * gap.value() : 0;
    }

    /// The line through the two solutions before alpha t: the Lasso's path is piecewise linear, and others
    /// nearly.
    Point starting_point(Index t) const {
        if (t == 0) return start_;
        if (t == 1 || alphas_[t - 2] <= alphas_[t - 1] || !penalty_.is_convex())
            return attempts_[t - 1].point;
        const double ratio = std::min(1.0, (alphas_[t - 1] - alphas_[t]) / (alphas_[t - 2] - alphas_[t - 1]));
        const Point* points[] = {&attempts_[t - 2].point, &attempts_[t - 1].point};
        const double weights[] = {-ratio, 1 + ratio};
        return mix(points, weights, set_, penalty_);
    }

    void solve_window() {
        // A concave penalty's solution depends on where it starts, so each alpha waits for the last to be
        // final.
        const Index first = n_done(), end = penalty_.is_convex() ? window_end() : first + 1;
        Scores residuals;
        for (Index t = first; t < end; ++t) {
            Attempt& attempt = attempts_[t];
            if (holds_all()) attempt.slack = 0;
            penalty_.set_strength(alphas_[t], l1_ratio_);
            if (attempt.iterations == 0) attempt.point = starting_point(t);
            attempt.diverges = false;
            problem_.solve(attempt, options_.tol, options_.max_iter);
            if (!holds_all()) problem_.append_residuals(residuals);
        }
        correlations_.resize(residuals.size() * design_.cols());
        if (!holds_all()) check(residuals, end);
        for (Index t = first; t < end && !is_done(); ++t) {
            Attempt& attempt = attempts_[t];
            if (!holds_all()) list_candidates(t, &correlations_[(t - first) * n_coordinates_], attempt.gap);
            const bool converged = attempt.gap.value() <= attempt.tolerance,
                       is_over = attempt.iterations >= options_.max_iter ||
                                 (attempt.diverges && options_.saturation > 0);
            if (t == n_done() && (converged || is_over)) record(converged);
        }
        if (is_done()) return;
        if (!holds_all() && penalty_.is_convex()) look_ahead(first, end - 1);
        const bool many_missing = admit_candidates();
        for (Index t = n_done(); t < end; ++t)
            attempts_[t].slack = many_missing ? 0.1 * attempts_[t].gap.value() : 0;
    }

    /// An overstated correlation can only admit a column that was close to entering anyway. Limits make the
    /// sign matter, and a rough copy pays only over several passes.
    void check(const Scores& residuals, Index end) {
        const MatrixView<double> out(correlations_.data(), length(residuals), design_.cols());
        const bool is_far_from_zero = l1_ratio_ > 0.01 && alphas_[end - 1] > 1e-3 * alphas_[0];
        if (length(alphas_) >= 24 && is_far_from_zero && !penalty_.has_limits()) {
            design_.overstate(residuals, out, context_);
        } else {
            design_.correlate(residuals, out, context_);
        }
    }

    /// Lists the terms that would enter by the end of the next window, if the correlations kept their course.
    void look_ahead(Index first, Index last) {
        const Index horizon = window_end() - 1;
        if (horizon <= last + 1 || alphas_[first] <= alphas_[last]) return;
        const double ratio =
            std::min(2.0, (alphas_[last] - alphas_[horizon]) / (alphas_[first] - alphas_[last]));
        double* early = correlations_.data();
        const double* late = early + (last - first) * n_coordinates_;
        for (Index c = 0; c < n_coordinates_; ++c) early[c] = late[c] + ratio * (late[c] - early[c]);
        Suboptimality unused = Suboptimality::gains();
        const Index n_due = length(candidates_);
        list_candidates(horizon, early, unused, 1);
        for (const Index c : std::span(candidates_).subspan(n_due))
            violations_[c] = -1e300 / (1 + std::max(violations_[c], 0.0));
    }

    /// Adds the outside terms to `gap`, and lists those that would enter at alpha t or, by the strong rule,
    /// might at the next. A given `nearly` replaces that rule's share of the threshold.
    void list_candidates(Index t, const double* correlations, Suboptimality& gap, double nearly = 0) {
        const double decline = t + 1 < length(alphas_) && alphas_[t] > 0 ? alphas_[t + 1] / alphas_[t] : 1;
        if (nearly == 0) nearly = std::clamp(2 * decline - 1, 0.8, 0.95);
        const auto list = [&](Index first, double violation) {
            if (violations_[first] == unlisted) candidates_.push_back(first);
            violations_[first] = std::max(violations_[first], violation);
        };
        penalty_.set_strength(alphas_[t], l1_ratio_);
        for (const Index c : penalty_.singles()) {
            if (std::abs(correlations[c]) <= nearly * penalty_.l1(c) || set_.member(c) >= 0) continue;
            const ElasticNet own = penalty_[c];
            const double dual_norm = own.dual_norm(correlations[c]);
            if (dual_norm <= nearly * own.l1) continue;
            gap.add(own, norm(c), 0, correlations[c]);
            list(c, (dual_norm - own.l1) / norm(c));
        }
        for (Index g = 0; g < penalty_.n_groups(); ++g) {
            const std::span<const Index> group = penalty_.group(g);
            const double weight = penalty_.group_weight(g);
            if (penalty_.dual_bound(g, correlations) <= nearly * weight || set_.member(group[0]) >= 0)
                continue;
            const double size = dual_norm(g, correlations);
            if (size <= nearly * weight) continue;
            double largest = 0;
            for (Index a = 0; a < length(group); ++a)
                largest = std::max(largest, (scratch_[a] = norm(group[a])) / term_.scales[a]);
            if (size > weight)
                gap.add(term_, scratch_.data(), std::vector<double>(group.size()).data(), gathered_.data());
            list(group[0], (size - weight) / largest);
        }
    }

    /// Admits the candidates that violate the KKT conditions most. Returns whether it had to leave out some
    /// that would enter.
    bool admit_candidates() {
        const Index support = std::ranges::count_if(set_.state.coefs, [](double coef) { return coef != 0; });
        const Index room =
            std::max<Index>((design_.is_sparse() ? 512 : 64) * std::min<Index>(4, set_.n_outputs()), support);
        const auto rank = [&](Index c) { return std::pair(violations_[c], -c); };
        const Index ranked = std::min(length(candidates_), room + 1);
        std::ranges::nth_element(candidates_, candidates_.begin() + ranked, std::greater(), rank);
        std::ranges::sort(std::span(candidates_).first(ranked), std::greater(), rank);
        Index taken = 0, size = 0;
        for (; taken < length(candidates_) && size < room; ++taken) {
            const Index g = penalty_.group_of(candidates_[taken]);
            size += g < 0 ? 1 : length(penalty_.group(g));
        }
        const bool overflow = taken < length(candidates_) && violations_[candidates_[taken]] > 0;
        for (const Index c : candidates_) violations_[c] = unlisted;
        candidates_.resize(taken);
        std::ranges::sort(candidates_);
        // Past half of the columns, taking the rest costs less than the passes that it saves.
        if (2 * (set_.size() + size) > penalty_.n_usable() && problem_.prefers_all_columns() &&
            set_.would_keep_gram(penalty_.n_usable(), set_.size())) {
            add_terms_if([](Index) { return true; });
        } else {
            std::vector<Index> coordinates;
            for (const Index first : candidates_) append_term(first, coordinates);
            problem_.add(coordinates);
        }
        candidates_.clear();
        return overflow;
    }

    void record(bool converged) {
        const Index t = n_done();
        const Attempt& attempt = attempts_[t];
        for (Index m = 0; m < length(attempt.point.coefs); ++m) {
            if (attempt.point.coefs[m] == 0) continue;
            path_.columns.push_back(set_.coordinate(m));
            path_.coefs.push_back(attempt.point.coefs[m]);
        }
        const bool interpolates = attempt.loss < options_.saturation * problem_.null_loss() &&
                                  2 * (length(path_.coefs) - path_.starts.back()) >= design_.rows();
        has_saturated_ = options_.saturation > 0 && (attempt.diverges || interpolates);
        path_.starts.push_back(length(path_.coefs));
        std::ranges::copy(attempt.point.intercepts, std::back_inserter(path_.intercepts));
        path_.alphas.push_back(alphas_[t]);
        path_.gaps.push_back(attempt.gap.value() / weighted_.total_weight());
        path_.losses.push_back(attempt.loss / weighted_.total_weight());
        path_.iterations.push_back(attempt.iterations);
        path_.converged.push_back(converged);
        path_.diverged.push_back(attempt.diverges);
        if (t >= 2) attempts_[t - 2] = {};
        context_.advance(has_saturated_ ? length(alphas_) - t : 1);
    }

    Subproblem& problem_;
    const WorkingSet& set_;
    Penalty& penalty_;
    linalg::Design& design_;
    const linalg::Design& weighted_;
    const PathOptions& options_;
    Context& context_;
    double l1_ratio_;
    Index n_coordinates_;
    std::vector<double> alphas_;
    std::vector<Attempt> attempts_;
    Point start_;
    bool has_saturated_ = false;
    std::vector<double> violations_, correlations_, gathered_, scratch_;
    std::vector<Index> candidates_;
    GroupPenalty term_;
    Path path_;
};

}  // namespace

Path follow_path(Subproblem& problem, Penalty& penalty, linalg::Design& design,
                 const linalg::Design& weighted, const Grid& grid, const PathOptions& options,
                 MatrixView<const double> initial, Context& context) {
    return PathDriver(problem, penalty, design, weighted, grid, options, context).run(grid.relative, initial);
}

}  // namespace statblitz::optim
