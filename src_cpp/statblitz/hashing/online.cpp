#include "statblitz/core/error.hpp"
#include "statblitz/core/random.hpp"
#include "statblitz/hashing/models.hpp"

namespace statblitz::hashing {
namespace {

/// Of an intercept.
constexpr double prior_precision = 0.25;

class Scratch {
public:
    simd::OnlineRow row(const Terms& terms) {
        const Index n = terms.size(), room = round_up(n + simd::term_padding, simd::term_padding);
        if (numbers_.size() < 3 * room) numbers_ = Buffer<double>(3 * room);
        return {terms.slots(),   terms.values(),         n,
                numbers_.data(), numbers_.data() + room, numbers_.data() + 2 * room};
    }

private:
    Buffer<double> numbers_;
};

/// The intercept takes Newton steps, whatever the rate. It must find the base rate within a few rows, or the
/// features of those rows take it up as effects of their own; and then it must hold still.
/// It is stored like a slot with no penalty, but with the loss's curvature so far for the squared gradients.
class Intercept {
public:
    Intercept(double* slot, const simd::OnlineRule& rule) : slot_(slot), rule_(rule) {}

    double value() const { return slot_[0] * unit(); }
    double step() const { return 1 / (prior_precision + slot_[1]); }
    void update(double gradient, double curvature) {
        const double moved = value() - step() * gradient;
        slot_[1] += curvature;
        slot_[0] = moved / unit();
    }

private:
    double unit() const { return rule_.ftrl ? -rule_.rate / (rule_.beta + std::sqrt(slot_[1])) : 1; }

    double* slot_;
    const simd::OnlineRule& rule_;
};

/// Adds a target to the running moments, and returns it in their standard units. The mean stays at zero
/// unless `centre`.
double standardize(double target, double weight, bool center, std::span<double> moments) {
    double &total = moments[0], &mean = moments[1], &squares = moments[2];
    const double deviation = target - mean;
    total += weight;
    if (center) mean += deviation * (weight / total);
    squares += weight * deviation * (target - mean);
    return squares > 0 ? (target - mean) / std::sqrt(squares / total) : 0;
}

/// What the learners share. Each learns from a row and returns its loss before that.
struct Learner {
    const Examples& examples;
    const simd::OnlineRule& rule;
    double feature_boost;
    bool fit_intercept;
    OnlineState& state;
};

class ScalarLearner : Learner {
public:
    explicit ScalarLearner(const Learner& shared)
        : Learner(shared), intercept_(&state.table[state.table.size() - 2], rule) {}

    double learn(Index i, const Terms& terms, const Terms& next) {
        simd::OnlineRow row = scratch_.row(terms);
        row.n_boosted = terms.n_features();
        row.boost = feature_boost;
        const bool logistic = examples.logistic();
        const simd::Forecast own = kernels_.forecast(rule, state.table.data(), row);
        const double score = own.score + intercept_.value(), weight = examples.weight(i),
                     target = examples.targets[i];
        const double loss = logistic ? softplus(target ? -score : score) : squared_error(score, target);
        const double fitted = logistic ? sigmoid(score) : score;
        const double error =
            fitted - (logistic ? target : standardize(target, weight, fit_intercept, state.moments));
        // The implicit step on a quadratic bound of the loss: no rate or weight can make it overshoot.
        const double movement = own.movement + (fit_intercept ? intercept_.step() : 0);
        const double influence = state.numeric.empty() || logistic ? weight : weight * leverage_weight(terms);
        const double shrunk_weight = 1 / (1 / influence + (logistic ? 0.25 : 1) * movement);
        const double gradient = shrunk_weight * error, curvature = logistic ? fitted * (1 - fitted) : 1;
        kernels_.update(rule, state.table.data(), row, gradient, next.slots(), next.size());
        if (fit_intercept) intercept_.update(gradient, shrunk_weight * curvature);
        return loss;
    }

private:
    /// In the target's own units.
    double squared_error(double score, double target) const {
        const double total = state.moments[0], spread = total > 0 ? std::sqrt(state.moments[2] / total) : 1;
        const double error = state.moments[1] + spread * score - target;
        return error * error;
    }

    const simd::HashingKernels& kernels_ = simd::hashing_kernels();
    Scratch scratch_;
    Intercept intercept_;
};

/// FTRL needs the row's steps first.
void class_scores(const simd::OnlineRule& rule, const double* table, Index n_classes,
                  const simd::OnlineRow& row, double* scores) {
    simd::hashing_kernels().sum_slots(table, n_classes, row.slots, rule.ftrl ? row.weights : row.values,
                                      row.n, rule.ftrl ? rule.l1 : 0, scores);
}

class SoftmaxLearner : Learner {
public:
    explicit SoftmaxLearner(const Learner& shared)
        : Learner(shared),
          n_(examples.n_classes),
          scores_(n_ + simd::term_padding),
          chances_(n_),
          gradient_(n_ + simd::term_padding),
          intercepts_(&state.table[state.table.size() - 2 * (n_ + 1)]),
          curvatures_(intercepts_ + n_ + 1) {}

    double learn(Index i, const Terms& terms, const Terms& next) {
        const auto y = static_cast<Index>(examples.targets[i]);
        simd::OnlineRow row = scratch_.row(terms);
        row.n_boosted = terms.n_features();
        row.boost = feature_boost;
        double* scores = scores_.data();
        double movement = simd::hashing_kernels().class_steps(rule, state.table.data(), n_, row);
        class_scores(rule, state.table.data(), n_, row, scores);
        for (Index k = 0; k < n_; ++k) scores[k] += intercepts_[k];
        const double loss = softmax(scores, n_, chances_.data()) - scores[y];

        double squares = 0, moved = 0;
        for (Index k = 0; k < n_; ++k) {
            const double error = gradient_[k] = chances_[k] - (k == y);
            squares += error * error;
            moved += error * error * intercept_step(k);
        }
        if (fit_intercept && squares > 0) movement += moved / squares;
        // The loss curves by at most a half in any direction, so a step below 4 / movement cannot raise it.
        // That is twice the implicit step on the bound, which is far too careful while many classes are
        // likely.
        const double shrunk_weight = 1 / (1 / examples.weight(i) + movement / 4);
        for (Index k = 0; k < n_; ++k) gradient_[k] *= shrunk_weight;
        update(row, next, squares * shrunk_weight * shrunk_weight);
        for (Index k = 0; fit_intercept && k < n_; ++k) {
            intercepts_[k] -= intercept_step(k) * gradient_[k];
            curvatures_[k] += shrunk_weight * chances_[k] * (1 - chances_[k]);
        }
        return loss;
    }

private:
    double intercept_step(Index k) const { return 1 / (prior_precision + curvatures_[k]); }

    void update(const simd::OnlineRow& row, const Terms& next, double squares) {
        double* table = state.table.data();
        for (Index j = 0; rule.ftrl && j < row.n; ++j) {
            // The proximal term that the new gradient adds is centred on the present weight.
            double* slot = table + (n_ + 1) * row.slots[j];
            const double after = slot[n_] + squares * row.values[j] * row.values[j];
            const double pull = (std::sqrt(after) - std::sqrt(slot[n_])) / rule.rate * row.steps[j];
            for (Index k = 0; k < n_; ++k)
                slot[k] += pull * (slot[k] - std::clamp(slot[k], -rule.l1, rule.l1));
        }
        simd::hashing_kernels().add_to_slots(table, n_, row.slots, rule.ftrl ? row.values : row.weights,
                                             row.n, gradient_.data(), next.slots(), next.size());
        for (Index j = 0; j < row.n; ++j)
            table[(n_ + 1) * row.slots[j] + n_] += squares * row.values[j] * row.values[j];
    }

    Index n_;
    Scratch scratch_;
    std::vector<double> scores_, chances_, gradient_;
    double *intercepts_, *curvatures_;
};

template <class Model>
void learn_rows(Model model, const Layout& layout, const Learner& shared, std::span<const Index> order,
                Context& context) {
    const Examples& examples = shared.examples;
    const Rows& rows = examples.rows;
    OnlineState& state = shared.state;
    const bool is_sparse = state.scaling.is_sparse();
    // Log odds are seldom linear far into a tail, so a classifier clips it. A regression discounts it.
    const auto expand = [&](Terms& terms, Index i) {
        const double* values = rows.values.data() + rows.starts[i];
        for (const Index j : state.numeric) {
            ColumnSummary& summary = state.summaries[j];
            if (is_present(values[j]) && summary.add(values[j]))
                summary.write(shared.fit_intercept, !examples.logistic(), j, state.scaling);
        }
        for (Index k = rows.starts[i]; is_sparse && k < rows.starts[i + 1]; ++k) {
            double& scale = state.scaling.scales[rows.codes[k]];
            scale = std::max(scale, std::abs(rows.values[k]) / largest_sparse_value);
        }
        terms.expand(rows, i, state.numeric.empty() && !is_sparse ? Scaling() : state.scaling);
    };
    double seen = 0;
    for (const Stage& stage : state.stages) seen += stage.rows;
    require(seen >= 0 && seen < 0x1p62, "The model is damaged: its count of rows is out of range.");
    auto count = static_cast<std::uint64_t>(seen);
    sweep(layout, rows, order, context, expand, [&](Index i, const Terms& terms, const Terms& next) {
        const double loss = model.learn(i, terms, next), weight = examples.weight(i);
        if (state.stages.empty()) return;
        Stage& stage = state.stages[std::bit_width(count++)];
        stage = {stage.rows + 1, stage.weight + weight, stage.loss + weight * loss};
    });
}

}  // namespace

void learn_online(const Layout& layout, const Examples& examples, const simd::OnlineRule& rule,
                  double feature_boost, bool fit_intercept, std::optional<std::uint64_t> seed,
                  OnlineState state, Context& context) {
    std::vector<Index> order = examples.active();
    if (seed) RandomStream(*seed).shuffle<Index>(order);
    const Learner shared{examples, rule, feature_boost, fit_intercept, state};
    if (examples.n_classes > 2) {
        learn_rows(SoftmaxLearner(shared), layout, shared, order, context);
    } else {
        learn_rows(ScalarLearner(shared), layout, shared, order, context);
    }
    context.advance(examples.rows.size());
}

Buffer<double> scores(const Layout& layout, const Rows& rows, MatrixView<const double> table,
                      const simd::OnlineRule& rule, const Scaling& scaling, Context& context) {
    const Index n_scores = std::max<Index>(1, table.cols - 1);
    Buffer<double> result(rows.size() * n_scores);
    context.parallel_chunks(rows.size(), rows_per_task(layout, rows), [&](Index begin, Index end, int) {
        Terms terms(layout);
        Scratch scratch;
        std::vector<double> sums(n_scores + simd::term_padding);
        for (Index i = begin; i < end; ++i) {
            terms.expand(rows, i, scaling);
            if (n_scores > 1) {
                const simd::OnlineRow row = scratch.row(terms);
                if (rule.ftrl) simd::hashing_kernels().class_steps(rule, table.data, n_scores, row);
                class_scores(rule, table.data, n_scores, row, sums.data());
                std::copy_n(sums.begin(), n_scores, &result[i * n_scores]);
            } else if (rule.ftrl) {
                result[i] = simd::hashing_kernels().forecast(rule, table.data, scratch.row(terms)).score;
            } else {
                result[i] = terms.dot(table.data, table.cols);
            }
        }
    });
    return result;
}

}  // namespace statblitz::hashing
