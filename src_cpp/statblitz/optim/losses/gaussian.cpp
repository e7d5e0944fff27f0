// (score - y)^2 / 2. Under a convex penalty without finite limits, LeastSquares stands in for it.
#include "statblitz/optim/losses/families.hpp"

namespace statblitz::optim {
namespace {

class Gaussian final : public RowLoss {
public:
    explicit Gaussian(const Observations& data)
        : RowLoss(data.y.rows, data.y.cols, data.weights, data.offsets), y_(data.y.data) {}

    void compute(Block& block) const override {
        for (Index i = 0; i < block.size; ++i) {
            const double error = block.slopes[i] = block.scores[i] - y_[block.first + i];
            block.values[i] = error * error / 2;
            block.curvatures[i] = 1;
        }
    }

    std::vector<double> initial_intercepts() const override {
        std::vector<double> means;
        for (Index k = 0; k < length(slopes); ++k)
            means.push_back(mean([&](Index i, double offset) { return y_[i] - offset; }, k));
        return means;
    }
    bool is_of_residuals() const override { return true; }

private:
    const double* y_;
};

}  // namespace

std::unique_ptr<Loss> gaussian(const Observations& data) {
    return std::make_unique<Gaussian>(data);
}

}  // namespace statblitz::optim
