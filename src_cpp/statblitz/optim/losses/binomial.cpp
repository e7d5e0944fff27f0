// The log loss of counts of successes and failures, at log odds. A negative binomial count is the number of
// successes beside a fixed number of failures, with odds of mean / that number.
#include <cmath>

#include "statblitz/optim/losses/families.hpp"

namespace statblitz::optim {
namespace {

class Binomial final : public RowLoss {
public:
    /// `failures` is 0 if y is a share of one trial.
    Binomial(const Observations& data, double failures)
        : RowLoss(1, data.y.cols, data.weights, data.offsets),
          y_(data.y.row_span(0)),
          failures_(failures),
          shift_(failures > 0 ? std::log(failures) : 0),
          least_(y_.size()) {
        for (Index i = 0; i < length(y_); ++i) {
            const double s = y_[i], f = failures > 0 ? failures : 1 - s;
            if (s > 0 && f > 0) least_[i] = s * std::log1p(f / s) + f * std::log1p(s / f);
        }
    }

    void compute(Block& block) const override {
        const double *y = &y_[block.first], *least = &least_[block.first];
        double odds[block_rows], logs[block_rows];  // of the less likely outcome
        for (Index i = 0; i < block.size; ++i) odds[i] = -std::abs(block.scores[i] - shift_);
        exp_in_place(odds, block.size);
        std::copy_n(odds, block.size, logs);
        simd::basic_kernels().float64.log1p(logs, block.size);
        const double fixed = failures_ > 0 ? failures_ : 1, lost = failures_ > 0 ? 0 : 1, shift = shift_;
        for (Index i = 0; i < block.size; ++i) {
            const double z = block.scores[i] - shift, s = y[i], f = fixed - lost * s;
            const double sign = std::copysign(1.0, z), up = (1 + sign) / 2;
            const double likely = up * s + (1 - up) * f, unlikely = up * f + (1 - up) * s;
            const double larger = 1 / (1 + odds[i]), smaller = odds[i] * larger;
            block.values[i] = (s + f) * logs[i] + unlikely * std::abs(z) - least[i];
            block.slopes[i] = sign * (unlikely * larger - likely * smaller);
            block.curvatures[i] = (s + f) * smaller * larger;
        }
    }

    std::vector<double> initial_intercepts() const override {
        if (failures_ > 0) return {log_mean(y_)};
        const double successes = mean([&](Index i, double) { return y_[i]; }),
                     failures = mean([&](Index i, double) { return 1 - y_[i]; });
        return {std::log((successes + 1e-300) / (failures + 1e-300)) -
                mean([](Index, double offset) { return offset; })};
    }
    bool has_log_link() const override { return true; }
    bool can_separate() const override {
        return failures_ == 0 && std::ranges::count(least_, 0.0) == length(least_);
    }

private:
    std::span<const double> y_;
    double failures_, shift_;
    std::vector<double> least_;
};

}  // namespace

std::unique_ptr<Loss> binomial(const Observations& data) {
    return std::make_unique<Binomial>(data, 0);
}

std::unique_ptr<Loss> negative_binomial(const Observations& data) {
    require(data.parameter > 0, "theta must be positive");
    return std::make_unique<Binomial>(data, data.parameter);
}

}  // namespace statblitz::optim
