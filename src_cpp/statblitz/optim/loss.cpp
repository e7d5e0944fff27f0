#include "statblitz/optim/loss.hpp"

#include <cmath>
#include <numeric>

namespace statblitz::optim {

double RowLoss::evaluate(const Scores& scores, double step, const Scores& direction, Context& context) {
    constexpr Index task_rows = 6 * block_rows;
    std::vector<double> sums(ceil_div(n_rows_, task_rows));
    context.parallel_chunks(n_rows_, task_rows, [&](Index begin, Index end, int) {
        Block block;
        double sum = 0;
        for (Index k = 0; k < length(scores); ++k) {
            for (Index row = begin; row < end; row += block_rows) {
                const Index size = block.size = std::min(block_rows, end - row);
                block.first = k * n_rows_ + row;
                std::copy_n(&scores[k].values[row], size, block.scores);
                if (step != 0) linalg::add_scaled(&direction[k].values[row], step, block.scores, size);
                if (!offsets_.empty()) linalg::add_scaled(&offsets_[block.first], 1.0, block.scores, size);
                compute(block);
                const auto weigh = [&](const double* values, double* out) {
                    if (weights_.empty()) return void(std::copy_n(values, size, out));
                    const double* weights = &weights_[row];
                    for (Index i = 0; i < size; ++i) {
                        const double product = weights[i] * values[i];
                        out[i] = weights[i] > 0 ? product : 0;
                    }
                };
                weigh(block.slopes, &slopes[k].values[row]);
                weigh(block.curvatures, &curvatures[k].values[row]);
                weigh(block.values, block.scores);
                sum += std::reduce(block.scores, block.scores + size);
            }
        }
        sums[begin / task_rows] = sum;
    });
    const double total = std::reduce(sums.begin(), sums.end());
    return std::isnan(total) ? HUGE_VAL : total;
}

double RowLoss::log_mean(std::span<const double> y) const {
    double largest = -HUGE_VAL;
    mean([&](Index, double offset) { return largest = std::max(largest, offset); });
    const double exposure =
        offsets_.empty() ? 1 : mean([&](Index, double offset) { return std::exp(offset - largest); });
    return std::log(std::max(mean([&](Index i, double) { return y[i]; }), 1e-300) / exposure) - largest;
}

std::vector<double> logs_of_positive(std::span<const double> y) {
    std::vector<double> logs(y.size());
    std::ranges::transform(y, logs.begin(), [](double value) { return value > 0 ? std::log(value) : 0; });
    return logs;
}

}  // namespace statblitz::optim
