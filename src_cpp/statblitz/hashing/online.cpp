#include "statblitz/core/random.hpp"
#include "statblitz/hashing/models.hpp"

namespace statblitz::hashing {
namespace {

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
    static constexpr double prior_precision = 0.25;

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

}  // namespace

void learn_online(const Layout& layout, const Examples& examples, const simd::OnlineRule& rule,
                  double feature_boost, bool fit_intercept, std::optional<std::uint64_t> seed,
                  OnlineState state, Context& context) {
    const simd::HashingKernels& kernels = simd::hashing_kernels();
    const Rows& rows = examples.rows;
    std::vector<Index> order = examples.active();
    if (seed) RandomStream(*seed).shuffle<Index>(order);

    Scratch scratch;
    double* table = state.table.data();
    Intercept intercept(table + 2 * layout.size(), rule);

    // Log odds are seldom linear far into a tail, so a classifier clips it. A regression discounts it.
    const auto expand = [&](Terms& terms, Index i) {
        const double* values = &rows.values[rows.starts[i]];
        for (const Index j : state.numeric) {
            ColumnSummary& summary = state.summaries[j];
            if (is_present(values[j]) && summary.add(values[j]))
                summary.write(fit_intercept, !examples.logistic, j, state.scaling);
        }
        terms.expand(rows, i, state.numeric.empty() ? Scaling() : state.scaling);
    };
    sweep(layout, rows, order, context, expand, [&](Index i, const Terms& terms, const Terms& next) {
        simd::OnlineRow row = scratch.row(terms);
        row.n_boosted = terms.n_features();
        row.boost = feature_boost;
        const simd::Forecast own = kernels.forecast(rule, table, row);
        const double score = own.score + intercept.value(), weight = examples.weight(i),
                     target = examples.targets[i];
        const double fitted = examples.logistic ? sigmoid(score) : score;
        const double error =
            fitted - (examples.logistic ? target : standardize(target, weight, fit_intercept, state.moments));
        // The implicit step on a quadratic bound of the loss: no rate or weight can make it overshoot.
        const double movement = own.movement + (fit_intercept ? intercept.step() : 0);
        const double influence =
            state.numeric.empty() || examples.logistic ? weight : weight * leverage_weight(terms);
        const double shrunk_weight = 1 / (1 / influence + (examples.logistic ? 0.25 : 1) * movement);
        const double gradient = shrunk_weight * error,
                     curvature = examples.logistic ? fitted * (1 - fitted) : 1;
        kernels.update(rule, table, row, gradient, next.slots(), next.size());
        if (fit_intercept) intercept.update(gradient, shrunk_weight * curvature);
    });
    context.advance(rows.size());
}

Buffer<double> scores(const Layout& layout, const Rows& rows, MatrixView<const double> table,
                      const simd::OnlineRule& rule, const Scaling& scaling, Context& context) {
    Buffer<double> result(rows.size());
    context.parallel_chunks(rows.size(), rows_per_task(layout, rows), [&](Index begin, Index end, int) {
        Terms terms(layout);
        Scratch scratch;
        for (Index i = begin; i < end; ++i) {
            terms.expand(rows, i, scaling);
            result[i] = rule.ftrl
                            ? simd::hashing_kernels().forecast(rule, table.data, scratch.row(terms)).score
                            : terms.dot(table.data, table.cols);
        }
    });
    return result;
}

}  // namespace statblitz::hashing
