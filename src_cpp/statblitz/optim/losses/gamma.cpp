// y / mean - 1 - log(y / mean), with a log link.
#include "statblitz/optim/losses/families.hpp"

namespace statblitz::optim {
namespace {

class Gamma final : public RowLoss {
public:
    explicit Gamma(const Observations& data)
        : RowLoss(1, data.y.cols, data.weights, data.offsets),
          y_(data.y.row_span(0)),
          logs_(logs_of_positive(y_)) {}

    void compute(Block& block) const override {
        const double* logs = &logs_[block.first];
        for (Index i = 0; i < block.size; ++i) block.curvatures[i] = logs[i] - block.scores[i];
        exp_in_place(block.curvatures, block.size);
        for (Index i = 0; i < block.size; ++i) {
            block.values[i] = exp_remainder(logs[i] - block.scores[i], block.curvatures[i]);
            block.slopes[i] = 1 - block.curvatures[i];
        }
    }

    std::vector<double> initial_intercepts() const override { return {log_mean(y_)}; }

private:
    std::span<const double> y_;
    std::vector<double> logs_;
};

}  // namespace

std::unique_ptr<Loss> gamma(const Observations& data) {
    return std::make_unique<Gamma>(data);
}

}  // namespace statblitz::optim
