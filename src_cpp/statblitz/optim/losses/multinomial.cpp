// The log loss of a softmax over the outputs.
#include <cmath>
#include <numeric>

#include "statblitz/optim/losses/families.hpp"

namespace statblitz::optim {
namespace {

class Multinomial final : public Loss {
public:
    Multinomial(const Observations& data, Index n_classes)
        : Loss(n_classes, data.y.cols), data_(data), n_(data.y.cols), shares_(slopes), totals_(n_classes) {
        for (Index i = 0; i < n_; ++i) {
            require(data.y.data[i] >= 0 && data.y.data[i] < n_classes, "a label is out of range");
            totals_[label(i)] += weight(i);
        }
    }

    double evaluate(const Scores& scores, double step, const Scores& direction, Context& context) override {
        std::vector<double> sums(ceil_div(n_, block_rows));
        context.parallel_chunks(n_, block_rows, [&](Index begin, Index end, int) {
            for (Index k = 0; k < length(scores); ++k) {
                double* moved = std::copy(&scores[k].values[begin], scores[k].values.data() + end,
                                          &shares_[k].values[begin]) -
                                (end - begin);
                if (step != 0) linalg::add_scaled(&direction[k].values[begin], step, moved, end - begin);
                if (!data_.offsets.empty())
                    linalg::add_scaled(&data_.offsets[k * n_ + begin], 1.0, moved, end - begin);
            }
            sums[begin / block_rows] = softmax(begin, end - begin);
        });
        const double total = std::reduce(sums.begin(), sums.end());
        return std::isnan(total) ? HUGE_VAL : total;
    }

    // The Hessian of a row is diag(p) - p p'.
    void multiply_by_hessian(Scores& change) const override {
        for (Index first = 0; first < n_; first += 2 * block_rows) {
            const Index size = std::min(2 * block_rows, n_ - first);
            double means[2 * block_rows] = {}, weights[2 * block_rows];
            for (Index i = 0; i < size; ++i) weights[i] = weight(first + i);
            for (Index k = 0; k < length(change); ++k) {
                const double *shares = &shares_[k].values[first], *moved = &change[k].values[first];
                for (Index i = 0; i < size; ++i) means[i] += shares[i] * moved[i];
            }
            for (Index k = 0; k < length(change); ++k) {
                const double* shares = &shares_[k].values[first];
                double* __restrict moved = &change[k].values[first];
                for (Index i = 0; i < size; ++i) moved[i] = weights[i] * shares[i] * (moved[i] - means[i]);
            }
        }
    }

    std::vector<double> initial_intercepts() const override {
        std::vector<double> logs;
        for (const double total : totals_) logs.push_back(std::log(total + 1e-300));
        return logs;
    }
    bool is_diagonal() const override { return false; }
    bool ignores_common_shift() const override { return true; }
    bool has_log_link() const override { return true; }
    bool can_separate() const override { return true; }

private:
    static constexpr Index block_rows = 256;

    Index label(Index i) const { return static_cast<Index>(data_.y.data[i]); }
    double weight(Index i) const { return data_.weights.empty() ? 1 : data_.weights[i]; }

    /// Turns a block of scores in shares_ into probabilities, and returns its loss.
    double softmax(Index first, Index size) {
        // The other classes are summed apart from the top one's 1, so that 1 - p keeps its digits.
        double highest[block_rows], tops[block_rows] = {}, others[block_rows] = {}, factors[block_rows];
        std::fill_n(highest, size, -HUGE_VAL);
        for (Index k = 0; k < length(shares_); ++k) {
            const double* scores = &shares_[k].values[first];
            for (Index i = 0; i < size; ++i) {
                tops[i] = scores[i] > highest[i] ? k : tops[i];
                highest[i] = std::max(highest[i], scores[i]);
            }
        }
        double sum = 0;
        for (Index i = 0; i < size; ++i) {
            if (weight(first + i) > 0)
                sum += weight(first + i) * (highest[i] - shares_[label(first + i)].values[first + i]);
            shares_[static_cast<Index>(tops[i])].values[first + i] = -HUGE_VAL;
        }
        for (Index k = 0; k < length(shares_); ++k) {
            double* shares = &shares_[k].values[first];
            for (Index i = 0; i < size; ++i) shares[i] -= highest[i];
            exp_in_place(shares, size);
            linalg::add_scaled(shares, 1.0, others, size);
        }
        double weights[block_rows];
        for (Index i = 0; i < size; ++i) factors[i] = 1 / (1 + others[i]), weights[i] = weight(first + i);
        for (Index k = 0; k < length(shares_); ++k) {
            double *__restrict shares = &shares_[k].values[first], *__restrict slope = &slopes[k].values[first],
                               *__restrict curvature = &curvatures[k].values[first];
            for (Index i = 0; i < size; ++i) {
                shares[i] *= factors[i];
                slope[i] = weights[i] * shares[i];
                curvature[i] = slope[i] * (1 - shares[i]);
            }
        }
        for (Index i = 0, row = first; i < size; ++i, ++row) {
            const Index top = static_cast<Index>(tops[i]), own = label(row);
            const double rest = others[i] * factors[i];
            shares_[top].values[row] = factors[i];
            slopes[top].values[row] = weights[i] * factors[i];
            curvatures[top].values[row] = weights[i] * factors[i] * rest;
            slopes[own].values[row] = -weights[i] * (own == top ? rest : 1 - shares_[own].values[row]);
        }
        simd::basic_kernels().float64.log1p(others, size);
        return sum + linalg::dot(weights, others, size);
    }

    Observations data_;
    Index n_;
    Scores shares_;  // the probabilities
    std::vector<double> totals_;
};

}  // namespace

std::unique_ptr<Loss> multinomial(const Observations& data) {
    require(data.parameter >= 2, "there must be at least two classes");
    return std::make_unique<Multinomial>(data, static_cast<Index>(data.parameter));
}

}  // namespace statblitz::optim
