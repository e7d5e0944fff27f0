#include "statblitz/causal/gradients.hpp"

#include <cmath>

namespace statblitz::causal {
namespace {

using namespace forest;

class GradientRelabeller : public Relabeller {
public:
    GradientRelabeller(const CentredSample& sample, Index min_arm_rows)
        : sample_(sample), min_arm_rows_(min_arm_rows), gradients_(length(sample.y) * sample.w.cols) {}

    double target(Row row) const final { return sample_.y[row]; }

protected:
    double weight(Row row) const { return sample_.weights.empty() ? 1 : sample_.weights[row]; }

    /// Hands over `width` gradients for each of `n` rows, of which `rarest` are in the rarest arm.
    bool publish(Labels& labels, Index n, Index width, Index rarest, double low, double high) const {
        labels.per_row = width;
        labels.responses = gradients_.data();
        labels.centers.assign(width, 0);
        labels.totals.assign(width, 0);
        labels.low = low;
        labels.high = high;
        // Noise favours cuts near a column's ends. A least child size that grows as the root of the node size
        // prevents them, and still lets a large sample single out a rare subgroup.
        labels.min_rows = std::max(min_arm_rows_ * n / rarest, static_cast<Index>(std::sqrt(n) / 2));
        return high - low > 1e-10;  // y has unit scale
    }

    CentredSample sample_;
    Index min_arm_rows_;
    Buffer<double> gradients_;
};

/// One slope, cov(z, y) / cov(z, w). Without an instrument, z is w.
class OneSlope : public GradientRelabeller {
public:
    using GradientRelabeller::GradientRelabeller;

    bool relabel(const Node& node, Labels& labels) override {
        const Index n = node.size();
        const double *ws = sample_.w.row(0), *zs = sample_.z.empty() ? ws : sample_.z.data();
        Index n_treated = 0;
        double total = 0, sum_w = 0, sum_z = 0, sum_y = 0, sum_zw = 0, sum_zy = 0;
        for (Index i = 0; i < n; ++i) {
            const Row row = node.rows[i];
            const double s = weight(row), w = ws[row], z = s * zs[row],
                         y = node.targets[i] - node.summary.mean;
            n_treated += sample_.arms[row];
            total += s;
            sum_w += s * w;
            sum_z += z;
            sum_y += s * y;
            sum_zw += z * w;
            sum_zy += z * y;
        }
        const Index rarer = std::min(n_treated, n - n_treated);
        const double mean_w = sum_w / total, mean_z = sum_z / total, spread = sum_zw - sum_z * mean_w;
        if (rarer / 2 < min_arm_rows_ || std::abs(spread) <= 1e-12 * std::abs(sum_zw)) return false;
        const double slope = (sum_zy - mean_z * sum_y) / spread, mean_y = node.summary.mean + sum_y / total;
        double low = 0, high = 0;
        for (Index i = 0; i < n; ++i) {
            const Row row = node.rows[i];
            gradients_[i] =
                weight(row) * (zs[row] - mean_z) * (node.targets[i] - mean_y - slope * (ws[row] - mean_w));
            low = std::min(low, gradients_[i]);
            high = std::max(high, gradients_[i]);
        }
        return publish(labels, n, 1, rarer, low, high);
    }
};

/// A slope for each arm but the control. The columns of w are made orthonormal within the node, so the gain
/// is the score statistic for equal slopes: it depends on no choice of control, and a rare arm does not drown
/// it.
class SeveralSlopes : public GradientRelabeller {
public:
    SeveralSlopes(const CentredSample& sample, Index min_arm_rows)
        : GradientRelabeller(sample, min_arm_rows),
          columns_(length(sample.y) * (sample.w.cols + 2)),
          counts_(sample.w.cols + 1) {}

    bool relabel(const Node& node, Labels& labels) override {
        const Index n = node.size(), width = sample_.w.cols;
        std::ranges::fill(counts_, 0);
        for (const Row row : node.rows) ++counts_[sample_.arms[row]];
        const Index rarest = std::ranges::min(counts_);
        if (rarest / 2 < min_arm_rows_ || !orthonormalise(node)) return false;

        const double *basis = &columns_[n], *residuals = &columns_[(width + 1) * n];
        const double unit = std::sqrt(n);
        // All labels pay only in the top two levels or so. A deeper node
        // separates one random contrast, by a search that is several times faster.
        const Index n_labels = 14 * n < length(sample_.y) ? 1 : width;
        if (n_labels == width) {
            for (Index i = 0; i < n; ++i) {
                for (Index k = 0; k < width; ++k)
                    gradients_[i * width + k] = unit * basis[k * n + i] * residuals[i];
            }
        } else {
            RandomStream random(node.rows[0], node.rows[n / 2] + (static_cast<std::uint64_t>(n) << 32));
            std::fill_n(gradients_.begin(), n, 0);
            for (Index k = 0; k < width; ++k) {
                const double share = unit * (random.uniform() - random.uniform());
                for (Index i = 0; i < n; ++i) gradients_[i] += share * basis[k * n + i] * residuals[i];
            }
        }
        const auto [low, high] = std::ranges::minmax(std::span(gradients_.data(), n * n_labels));
        return publish(labels, n, n_labels, rarest, low, high);
    }

private:
    /// Gram-Schmidt on the columns 1, w and y, each times the roots of the weights. It leaves y's residuals.
    bool orthonormalise(const Node& node) {
        const Index n = node.size(), width = sample_.w.cols;
        for (Index i = 0; i < n; ++i) {
            const Row row = node.rows[i];
            const double root = columns_[i] = sample_.weights.empty() ? 1 : std::sqrt(sample_.weights[row]);
            for (Index k = 0; k < width; ++k) columns_[(k + 1) * n + i] = root * sample_.w(row, k);
            columns_[(width + 1) * n + i] = root * node.targets[i];
        }
        for (Index k = 0; k <= width; ++k) {
            double* own = &columns_[k * n];
            const double squares = dot(own, own, n), scale = 1 / std::sqrt(squares);
            if (!(squares > 1e-12)) return false;
            for (Index i = 0; i < n; ++i) own[i] *= scale;
            for (double* later = own + n; later < &columns_[0] + (width + 2) * n; later += n) {
                const double overlap = dot(own, later, n);
                for (Index i = 0; i < n; ++i) later[i] -= overlap * own[i];
            }
        }
        return true;
    }

    static double dot(const double* a, const double* b, Index n) {
        double sums[4] = {};
        Index i = 0;
        for (; i + 4 <= n; i += 4) {
            for (int k = 0; k < 4; ++k) sums[k] += a[i + k] * b[i + k];
        }
        for (; i < n; ++i) sums[0] += a[i] * b[i];
        return (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }

    Buffer<double> columns_;
    std::vector<Index> counts_;
};

}  // namespace

std::unique_ptr<Relabeller> make_gradient_relabeller(const CentredSample& sample, Index min_arm_rows) {
    if (sample.w.cols == 1) return std::make_unique<OneSlope>(sample, min_arm_rows);
    return std::make_unique<SeveralSlopes>(sample, min_arm_rows);
}

}  // namespace statblitz::causal
