#include "statblitz/linear/logistic.hpp"

#include <cmath>
#include <numeric>

#include "statblitz/optim/newton.hpp"

namespace statblitz::linear {
namespace {

using optim::Scores;

/// With one output, class 0 has the score 0 and class 1 the output's.
class LogLoss final : public optim::ScoreLoss {
public:
    LogLoss(Index n_outputs, std::span<const Index> labels, std::span<const double> weights)
        : ScoreLoss(n_outputs, length(labels)),
          labels_(labels),
          weights_(weights),
          shares_(n_outputs > 1 ? slopes : Scores()) {}

    double evaluate(const Scores& scores, double step, const Scores& direction, Context& context) override {
        const Index chunk = chunk_size(length(scores), 4096);
        std::vector<double> sums(ceil_div(length(labels_), chunk));
        context.parallel_chunks(length(labels_), chunk, [&](Index begin, Index end, int) {
            double sum = 0;
            for (Index i = begin; i < end; ++i) {
                if (weight(i) == 0) continue;
                const auto score = [&](Index k) {
                    return scores[k].values[i] + step * direction[k].values[i];
                };
                sum += weight(i) * (shares_.empty() ? binary_row(i, score(0)) : softmax_row(i, score));
            }
            sums[begin / chunk] = sum;
        });
        return std::reduce(sums.begin(), sums.end());
    }

    // The Hessian of a row is diag(p) - p p'.
    void multiply_by_hessian(Scores& change) const override {
        if (shares_.empty()) return ScoreLoss::multiply_by_hessian(change);
        const Index n = length(labels_);
        std::vector<double> means(n);
        for (Index k = 0; k < length(change); ++k) {
            for (Index i = 0; i < n; ++i) means[i] += shares_[k].values[i] * change[k].values[i];
        }
        for (Index k = 0; k < length(change); ++k) {
            for (Index i = 0; i < n; ++i)
                change[k].values[i] = weight(i) * shares_[k].values[i] * (change[k].values[i] - means[i]);
        }
    }

    double weight(Index i) const { return weights_.empty() ? 1 : weights_[i]; }

    /// The least and the greatest margin of a row's own class over another.
    std::pair<double, double> lead_range(const Scores& scores) const {
        double least = HUGE_VAL, greatest = -HUGE_VAL;
        for (Index i = 0; i < length(labels_); ++i) {
            for (Index k = 0; k < length(scores) && weight(i) > 0; ++k) {
                if (!shares_.empty() && k == labels_[i]) continue;
                const double score = scores[k].values[i];
                const double lead =
                    shares_.empty() ? (labels_[i] ? score : -score) : scores[labels_[i]].values[i] - score;
                least = std::min(least, lead);
                greatest = std::max(greatest, lead);
            }
        }
        return {least, greatest};
    }

private:
    double binary_row(Index i, double score) {
        const double sign = 2.0 * labels_[i] - 1, lead = sign * score;
        const double odds = std::exp(-std::abs(lead)), larger = 1 / (1 + odds), smaller = odds * larger;
        slopes[0].values[i] = -sign * weight(i) * (lead > 0 ? smaller : larger);
        curvatures[0].values[i] = weight(i) * smaller * larger;
        return std::log1p(odds) + std::max(-lead, 0.0);
    }

    template <class Score>
    double softmax_row(Index i, Score score) {
        Index top = 0;
        for (Index k = 1; k < length(shares_); ++k) top = score(k) > score(top) ? k : top;
        const double highest = score(top);
        double others = 0;  // kept apart from the top class's 1, so that 1 - p keeps its digits
        for (Index k = 0; k < length(shares_); ++k) {
            shares_[k].values[i] = std::exp(score(k) - highest);
            if (k != top) others += shares_[k].values[i];
        }
        const double inverse = 1 / (1 + others);
        for (Index k = 0; k < length(shares_); ++k) {
            const double share = shares_[k].values[i] *= inverse,
                         rest = k == top ? others * inverse : 1 - share;
            slopes[k].values[i] = weight(i) * (k == labels_[i] ? -rest : share);
            curvatures[k].values[i] = weight(i) * share * rest;
        }
        return std::log1p(others) + (highest - score(labels_[i]));
    }

    std::span<const Index> labels_;
    std::span<const double> weights_;
    Scores shares_;  // the probabilities, if there are several outputs
};

/// There is no optimum if the fit classifies every row, or if its last step was still a long one that helped
/// some rows and hurt none.
bool is_separated(const LogLoss& loss, const optim::NewtonSolver& solver) {
    const auto [harm, help] = loss.lead_range(solver.last_direction());
    return loss.lead_range(solver.scores()).first > 0 || (help > 0.3 && harm > -0.01 * help);
}

}  // namespace

LogisticPath logistic_path(const linalg::MatrixSource& x, std::span<const Index> labels,
                           std::span<const double> weights, std::span<const LogisticPenalty> penalties,
                           std::span<const double> initial, const LogisticOptions& options,
                           Context& context) {
    require(options.n_classes >= 2, "there must be at least two classes");
    const optim::CenteredData data(x, weights, options.fit_intercept, context);
    const Index n_outputs = options.n_classes == 2 ? 1 : options.n_classes, width = data.design->cols() + 1;
    LogLoss loss(n_outputs, labels, weights);
    optim::NewtonSolver solver(data, loss, context);
    std::vector<double> totals(options.n_classes), null_model(n_outputs * width);
    for (Index i = 0; i < length(labels); ++i) {
        require(labels[i] >= 0 && labels[i] < options.n_classes, "a label is out of range");
        totals[labels[i]] += loss.weight(i);
    }
    const double lightest = std::ranges::min(totals);
    require(lightest > 0, "every class must have some weight");
    for (Index k = 0; k < n_outputs; ++k)
        null_model[(k + 1) * width - 1] = std::log(totals[n_outputs == 1 ? 1 : k] / totals[0]);
    solver.set_coefs(initial.empty() ? null_model : initial);
    LogisticPath path;
    for (const auto [l1, l2] : penalties) {
        const auto outcome =
            solver.minimize(l1, l2, options.tol * options.tol, 1e-4 * lightest, options.max_iter);
        std::ranges::copy(solver.coefs(), std::back_inserter(path.coefs));
        path.iterations.push_back(outcome.iterations);
        path.converged.push_back(outcome.converged);
        if (l1 == 0 && l2 == 0) path.separated = is_separated(loss, solver);
        context.advance();
    }
    return path;
}

}  // namespace statblitz::linear
