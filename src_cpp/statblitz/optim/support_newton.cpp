#include "statblitz/optim/support_newton.hpp"

#include <utility>

namespace statblitz::optim {
namespace {

// Added to the diagonal, relative to it. Along a direction in which the columns are dependent, the step is
// then long but finite, and ends where a coefficient reaches zero.
constexpr double damping = 1e-13;

}  // namespace

void SupportNewton::forget() {
    factor_.clear();
    members_.clear();
    in_factor_.clear();
}

Index SupportNewton::reusable(std::span<const Index> support) const {
    if (penalty_.l2() != l2_ || was_curved()) return 0;
    const Index kept =
        std::ranges::count_if(support, [&](Index k) { return k < length(in_factor_) && in_factor_[k]; });
    return 6 * (length(members_) - kept) > kept ? 0 : kept;
}

double SupportNewton::cost(std::span<const Index> support) const {
    const double size = length(support), kept = reusable(support);
    if (16 * size * size > set_.design().spare_bytes(set_.has_gram() ? 0 : set_.size())) return HUGE_VAL;
    const double dropped = kept > 0 ? length(members_) - kept : 0;
    // Dense Gram entries come from a tiled product, which is far faster for each multiplication than a step
    // is.
    const double entry_cost = set_.has_gram() ? 4 : set_.step_cost() / (set_.design().is_sparse() ? 2 : 24);
    return (size * size * size - kept * kept * kept) / 6 + (size * size - kept * kept) / 2 * entry_cost +
           (dropped + 1) * size * size + size * set_.step_cost();
}

void SupportNewton::drop(Index position) {
    factor_.remove(position);
    in_factor_[members_[position]] = false;
    members_.erase(members_.begin() + position);
    context_.checkpoint();
}

std::vector<double> SupportNewton::differentiate_groups(std::span<const Index> support) {
    if (was_curved()) forget();
    curvatures_.clear();
    std::vector<double> gradient(set_.size());
    GroupPenalty term;
    Index last = -1;
    for (const Index k : support) {
        const Index g = penalty_.group_of(set_.coordinate(k));
        if (g < 0 || std::exchange(last, g) == g || penalty_.group_term(g, term).weight == 0) continue;
        const Index first = set_.member(penalty_.group(g)[0]), size = term.size();
        Curvature& curvature =
            curvatures_.emplace_back(Curvature{first, size, std::vector<double>(size * size)});
        term.add_derivatives(&set_.state.coefs[first], &gradient[first],
                             {curvature.hessian.data(), size, size});
    }
    return gradient;
}

void SupportNewton::factorize(std::span<const Index> support) {
    if (reusable(support) == 0) forget();
    l2_ = penalty_.l2();
    in_factor_.resize(set_.size());
    std::vector<char> wanted(set_.size());
    for (const Index k : support) wanted[k] = true;
    for (Index position = length(members_) - 1; position >= 0; --position) {
        if (!wanted[members_[position]]) drop(position);
    }
    for (const Index k : support) {
        if (!std::exchange(in_factor_[k], true)) members_.push_back(k);
    }
    auto group = curvatures_.begin();  // if there are any, the factor is new and in the support's order
    while (factor_.size() < length(members_)) {
        const Index first = factor_.size(), count = std::min<Index>(256, length(members_) - first);
        const auto right = std::span(members_).first(first + count);
        Buffer<double> storage(count * (first + count));
        const MatrixView<double> rows = storage.matrix(count, first + count);
        set_.gram(right.last(count), right, rows);
        std::vector<double> least_pivots(count);
        for (Index a = 0; a < count; ++a) {
            const Index k = members_[first + a];
            while (group != curvatures_.end() && group->first_member + group->size <= k) ++group;
            for (Index b = first + a;
                 b >= 0 && group != curvatures_.end() && members_[b] >= group->first_member; --b) {
                rows(a, b) += group->hessian[(k - group->first_member) * group->size + members_[b] -
                                             group->first_member];
            }
            double& diagonal = rows(a, first + a);
            diagonal = (diagonal + penalty_[set_.coordinate(k)].l2) * (1 + damping);
            least_pivots[a] = damping * diagonal;
        }
        factor_.append(rows, least_pivots, context_);
        for (Index a = 0; a < count; ++a)
            independence_ = std::min(independence_, factor_.pivot(first + a) / least_pivots[a] * damping);
    }
}

std::vector<double> SupportNewton::target(std::span<const Index> support) {
    const std::vector<double> group_slopes = differentiate_groups(support);
    factorize(support);
    std::vector<double> coefs = set_.state.coefs, descent, step;
    for (const Index k : members_) {
        const ElasticNet own = penalty_[set_.coordinate(k)];
        descent.push_back(set_.correlation(k) - own.l2 * coefs[k] - std::copysign(own.l1, coefs[k]) -
                          group_slopes[k]);
    }
    const auto reachable = [&](Index a, double fraction) {
        const Index k = members_[a];
        return penalty_[set_.coordinate(k)].reachable(set_.coef(k), coefs[k] + fraction * step[a]);
    };
    for (Index blocker = 0; blocker >= 0 && !members_.empty();) {
        step = descent;
        factor_.solve(step);
        double fraction = 1, stop = 0;
        blocker = -1;
        for (Index a = 0; a < length(members_); ++a) {
            const double coef = coefs[members_[a]], end = reachable(a, fraction);
            if (end == coef + fraction * step[a] || std::isnan(end)) continue;
            fraction = std::min(fraction, (end - coef) / step[a]);
            blocker = a, stop = end;
        }
        for (Index a = 0; a < length(members_); ++a) {
            coefs[members_[a]] = a == blocker ? stop : reachable(a, fraction);
            descent[a] *= 1 - fraction;
        }
        if (blocker >= 0) {
            descent.erase(descent.begin() + blocker);
            drop(blocker);
        }
    }
    return coefs;
}

}  // namespace statblitz::optim
