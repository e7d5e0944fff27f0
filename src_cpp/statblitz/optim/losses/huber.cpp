// Half the squared residual up to a threshold, and linear beyond it.
#include "statblitz/optim/losses/families.hpp"

namespace statblitz::optim {
namespace {

class Huber final : public RowLoss {
public:
    explicit Huber(const Observations& data)
        : RowLoss(1, data.y.cols, data.weights, data.offsets), y_(data.y.data), threshold_(data.parameter) {}

    // A far row has no curvature. It is given a little, so that a model with no near rows still has a step.
    void compute(Block& block) const override {
        for (Index i = 0; i < block.size; ++i) {
            const double error = block.scores[i] - y_[block.first + i],
                         slope = block.slopes[i] = std::clamp(error, -threshold_, threshold_);
            block.values[i] = slope * (error - slope / 2);
            block.curvatures[i] = slope == error ? 1 : 0.01 * slope / error;
        }
    }

    // The median of the rows that have weight: gross outliers would carry a mean far away.
    std::vector<double> initial_intercepts() const override {
        std::vector<double> values;
        mean([&](Index i, double offset) { return values.emplace_back(y_[i] - offset); });
        std::ranges::nth_element(values, values.begin() + length(values) / 2);
        return {values[values.size() / 2]};
    }
    bool is_of_residuals() const override { return true; }

private:
    const double* y_;
    double threshold_;
};

}  // namespace

std::unique_ptr<Loss> huber(const Observations& data) {
    return std::make_unique<Huber>(data);
}

}  // namespace statblitz::optim
