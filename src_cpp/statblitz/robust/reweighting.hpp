// M-estimation by iteratively reweighted least squares.
#pragma once

#include <numbers>

#include "statblitz/robust/sample.hpp"

namespace statblitz::robust {

enum class Psi { huber, tukey, andrews };

/// psi(u) / u, for the tuning constant 1.
inline double psi_weight(Psi psi, double u) {
    u = std::abs(u);
    if (psi == Psi::huber) return 1 / std::max(u, 1.0);
    if (psi == Psi::andrews) return u == 0 ? 1 : u < std::numbers::pi ? std::sin(u) / u : 0;
    const double room = std::max(0.0, 1 - u * u);
    return room * room;
}

/// Solves sum_i factor_i w(r_i / (scale * reach_i)) r_i x_i = 0, with w the psi_weight.
struct ReweightingOptions {
    Psi psi = Psi::huber;
    std::span<const double> factors, reaches;
    double scale = 0;    // 0 to take median |r| / 0.6745 at each step
    double tol = 1e-10;  // on the residuals' root mean square change, relative to the scale
    Index max_iter = 500;
    std::span<const double> counts;  // that weight the median; empty if all are 1
};

struct Reweighted {
    Vector coefs;
    double scale = 0;
    Index iterations = 0;
    bool converged = false;
};

Reweighted reweight(const Sample& sample, Vector start, const ReweightingOptions& options, Context& context);

}  // namespace statblitz::robust
