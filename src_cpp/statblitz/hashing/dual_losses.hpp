// One row's loss, as a function of its scores z and its dual variables a. Each has
//   value(z);
//   gap(z, a): the row's share of the duality gap, written so that nothing cancels near the optimum;
//   best(z, a, norm, result): the best a, when a unit more of it adds `norm` to the score.
#pragma once

#include "statblitz/hashing/models.hpp"

namespace statblitz::hashing {

/// A term of the divergence of `mass` + `excess` from `mass`.
inline double divergence_term(double mass, double excess) {
    const double d = excess / mass;
    return d <= -1 ? mass : (mass + excess) * std::log1p(d) - excess;
}

/// Squared or logistic, of one score.
struct ScalarLoss {
    bool logistic;
    double y;  // -1 or 1 if logistic
    double cost;

    double value(const double* scores) const {
        const double z = *scores;
        if (!logistic) return cost * (y - z) * (y - z) / 2;
        return cost * softplus(-y * z);
    }

    double gap(const double* scores, const double* duals) const {
        const double z = *scores, a = *duals;
        if (!logistic) return cost * (y - z - a / cost) * (y - z - a / cost) / 2;
        // The divergence of Bernoulli(a y / cost) from the model's chance of the wrong class.
        const double margin = y * z, bounded = std::clamp(margin, -600.0, 600.0);
        const double wrong = sigmoid(-bounded), share = a * y / cost, excess = share - wrong;
        const double beyond = (margin - bounded) * (margin > 0 ? share : share - 1);
        return cost * (divergence_term(wrong, excess) + divergence_term(sigmoid(bounded), -excess) + beyond);
    }

    void best(const double* scores, const double* duals, double norm, double* result) const {
        const double z = *scores, a = *duals;
        if (!logistic) {
            *result = a + (y - z - a / cost) / (norm + 1 / cost);
            return;
        }
        // The new share is sigmoid(u), where u + shift + slope sigmoid(u) = 0. Mirrored so that u <= 0, the
        // left side is convex, and Newton's method converges from any start.
        const double slope = norm * cost, direct = y * (z - norm * a);
        const bool mirrored = direct + slope / 2 < 0;
        const double shift = mirrored ? -direct - slope : direct;
        double u = std::min(0.0, mirrored ? y * z : -y * z);
        for (int iteration = 0; iteration < 1000; ++iteration) {
            const double p = sigmoid(u), step = (u + shift + slope * p) / (1 + slope * p * (1 - p));
            u = std::min(0.0, u - step);
            if (std::abs(step) < 1e-8 * std::max(1.0, -u)) break;
        }
        *result = y * cost * sigmoid(mirrored ? -u : u);
    }
};

/// The multinomial loss. Its dual is a = cost (indicator of y - p), for a distribution p over the classes.
struct SoftmaxLoss {
    Index n_classes, y;
    double cost;
    double *logs, *chances;  // room for n_classes each

    double value(const double* z) const { return cost * (softmax(z, n_classes, chances) - z[y]); }

    /// The divergence of p from the model's chances.
    double gap(const double* z, const double* a) const {
        const double log_total = softmax(z, n_classes, chances);
        double sum = 0, others = 0;
        const auto add = [&](Index k, double share, double excess) {
            const double beyond = log_total - z[k] - 600;
            sum += beyond > 0 ? divergence_term(std::exp(-600.0), share) + beyond * share
                              : divergence_term(chances[k], excess);
        };
        for (Index k = 0; k < n_classes; ++k) {
            if (k == y) continue;
            const double share = -a[k] / cost;
            others += share - chances[k];
            add(k, share, share - chances[k]);
        }
        add(y, std::max(0.0, 1 - a[y] / cost), -others);
        return cost * sum;
    }

    /// Newton's method on u = log p and a multiplier m, for u + slope p = z + slope (the old p) - m and
    /// sum p = 1. Both are convex in u, so the steps approach from above once u is held below 0.
    void best(const double* z, const double* a, double norm, double* result) const {
        const double slope = norm * cost;
        double multiplier = softmax(z, n_classes, chances), total = 1;
        for (Index k = 0; k < n_classes; ++k) logs[k] = z[k] - multiplier;
        for (int iteration = 0; iteration < 1000; ++iteration) {
            double pull = total - 1, stiffness = 0, largest = 0;
            for (Index k = 0; k < n_classes; ++k) {
                const double p = chances[k], response = p / (1 + slope * p);
                result[k] = logs[k] + slope * (p - (k == y)) + norm * a[k] - z[k] + multiplier;
                pull -= response * result[k];
                stiffness += response;
            }
            const double shift = pull / stiffness;
            multiplier += shift;
            total = 0;
            for (Index k = 0; k < n_classes; ++k) {
                const double step = (result[k] + shift) / (1 + slope * chances[k]);
                logs[k] = std::min(0.0, logs[k] - step);
                total += chances[k] = std::exp(std::max(logs[k], -700.0));
                largest = std::max(largest, std::abs(step) / std::max(1.0, -logs[k]));
            }
            // The next step would be about the square of this one, which shrinks with the gap.
            if (largest < 1e-3) break;
        }
        double others = 0;
        for (Index k = 0; k < n_classes; ++k) {
            result[k] = -cost * (chances[k] / total);
            others -= k == y ? 0 : result[k];
        }
        result[y] = others;
    }
};

}  // namespace statblitz::hashing
