// mean - y - y log(mean / y), with a log link.
#include "statblitz/optim/losses/families.hpp"

namespace statblitz::optim {
namespace {

class Poisson final : public RowLoss {
public:
    explicit Poisson(const Observations& data)
        : RowLoss(1, data.y.cols, data.weights, data.offsets),
          y_(data.y.row_span(0)),
          logs_(logs_of_positive(y_)) {}

    // The rounding of this form grows with the root of a count, and that of the plain one with the count.
    void compute(Block& block) const override {
        const double *y = &y_[block.first], *logs = &logs_[block.first];
        double ratios[block_rows];
        for (Index i = 0; i < block.size; ++i) ratios[i] = block.scores[i] - logs[i];
        exp_in_place(ratios, block.size);
        for (Index i = 0; i < block.size; ++i) {
            const double mean = block.curvatures[i] = (y[i] > 0 ? y[i] : 1) * ratios[i];
            const double value = y[i] * exp_remainder(block.scores[i] - logs[i], ratios[i]);
            block.values[i] = y[i] > 0 ? value : mean;
            block.slopes[i] = mean - y[i];
        }
    }

    std::vector<double> initial_intercepts() const override { return {log_mean(y_)}; }
    bool has_log_link() const override { return true; }

private:
    std::span<const double> y_;
    std::vector<double> logs_;
};

}  // namespace

std::unique_ptr<Loss> poisson(const Observations& data) {
    return std::make_unique<Poisson>(data);
}

}  // namespace statblitz::optim
