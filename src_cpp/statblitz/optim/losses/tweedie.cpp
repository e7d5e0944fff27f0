// The integral of (m - y) / m^power over m, from y to the mean.
#include "statblitz/optim/losses/families.hpp"

namespace statblitz::optim {
namespace {

class Tweedie final : public RowLoss {
public:
    Tweedie(const Observations& data, bool log_link)
        : RowLoss(1, data.y.cols, data.weights, data.offsets),
          y_(data.y.row_span(0)),
          log_link_(log_link),
          a_(2 - data.parameter),
          b_(1 - data.parameter),
          logs_(logs_of_positive(y_)),
          powers_(logs_) {
        for (double& power : powers_) power = std::exp(a_ * power);
    }

    // With u = log(mean / y), the integral is y^a ((exp(a u) - 1) / a - (exp(b u) - 1) / b).
    void compute(Block& block) const override {
        const double *y = &y_[block.first], *logs = &logs_[block.first], *powers = &powers_[block.first];
        const bool is_convex = log_link_ && a_ >= 0 && b_ <= 0;
        double u[block_rows], first[block_rows], second[block_rows];
        for (Index i = 0; i < block.size; ++i) {
            u[i] = (log_link_ ? block.scores[i] : std::log(block.scores[i])) - logs[i];
            first[i] = a_ * u[i], second[i] = b_ * u[i];
        }
        exp_in_place(first, block.size);
        exp_in_place(second, block.size);
        const auto integral = [](double rate, double u, double exponential) {
            return rate == 0 ? 0 : exp_remainder(rate * u, exponential) / rate;
        };
        for (Index i = 0; i < block.size; ++i) {
            // mean^a and y mean^b
            const double own = powers[i] * first[i],
                         mixed = y[i] == 0 ? 0 : (y[i] > 0 ? powers[i] : y[i]) * second[i];
            block.values[i] = y[i] > 0
                                  ? powers[i] * (integral(a_, u[i], first[i]) - integral(b_, u[i], second[i]))
                                  : own / a_ - (y[i] == 0 ? 0 : mixed / b_) + (a_ == 2) * y[i] * y[i] / 2;
            // Where the loss need not be convex, the curvature is at least a tenth of its expectation.
            const double unit = log_link_ ? 1 : block.scores[i];
            const double observed = log_link_ ? a_ * own - b_ * mixed : b_ * own + (1 - b_) * mixed;
            block.slopes[i] = (own - mixed) / unit;
            block.curvatures[i] = std::max(observed, is_convex ? 0 : 0.1 * own) / unit / unit;
        }
    }

    std::vector<double> initial_intercepts() const override {
        return {log_link_ ? log_mean(y_) : mean([&](Index i, double offset) { return y_[i] - offset; })};
    }
    bool has_log_link() const override { return log_link_ && a_ > 0; }

private:
    std::span<const double> y_;
    bool log_link_;
    double a_, b_;
    std::vector<double> logs_, powers_;
};

}  // namespace

std::unique_ptr<Loss> tweedie(const Observations& data) {
    return std::make_unique<Tweedie>(data, true);
}

std::unique_ptr<Loss> identity_tweedie(const Observations& data) {
    return data.parameter == 0 ? gaussian(data) : std::make_unique<Tweedie>(data, false);
}

}  // namespace statblitz::optim
