#include "statblitz/optim/suboptimality.hpp"

namespace statblitz::optim {

void Suboptimality::add(const GroupPenalty& term, const double* norms, const double* b,
                        const double* correlations) {
    const Index size = term.size();
    if (term.weight == 0 && term.stiffness.empty()) {
        for (Index a = 0; a < size; ++a) add(term.parts[a], norms[a], b[a], correlations[a]);
        return;
    }
    std::vector<double> storage(2 * size);
    double *first = storage.data(), *second = first + size;
    if (curvature_ > 0) {
        const double least = term.stiffness.empty() ? 0 : *std::max_element(norms, norms + size);
        for (Index a = 0; a < size; ++a) {
            second[a] = curvature_ * std::pow(std::max(norms[a], least), 2);
            first[a] = correlations[a] + second[a] * b[a];
        }
        term.minimize(first, second);
        // The first is a lower bound that keeps its digits. The second counts in full a step that a limit
        // cuts short.
        double least_gain = 0, gain = (1 - 1e-14) * term.value(b) - term.value(first);
        for (Index a = 0; a < size; ++a) {
            const double step = first[a] - b[a];
            least_gain += (second[a] + term.parts[a].l2) * step * step / 2;
            gain += (correlations[a] - second[a] * step / 2) * step;
        }
        estimate_ += std::max(least_gain, gain);
        return;
    }
    double ridge = 0, gain = 0, spread = 0, least_l2 = HUGE_VAL;
    for (Index a = 0; a < size; ++a) {
        const double l2 = term.parts[a].l2;
        first[a] = correlations[a];
        second[a] = correlations[a] - l2 * b[a];
        ridge += l2 * b[a] * b[a];
        gain += b[a] * correlations[a];
        spread += std::pow(norms[a] / term.scales[a], 2);
        least_l2 = std::min(least_l2, l2 / term.scales[a] / term.scales[a]);
    }
    add_primal(term.value(b), ridge, gain);
    // The dual norm here is a distance to a convex set that holds 0, so it shrinks at least as fast as r.
    add_dual(term.weight, least_l2, term.dual_norm(first),
             term.dual_norm(second) - rounding_ * std::sqrt(spread));
}

}  // namespace statblitz::optim
