#include "statblitz/simd/choice.hpp"

#include "statblitz/simd/kernels/exp.hpp"
#include "statblitz/simd/kernels/long_product.hpp"

namespace statblitz::simd {
namespace {

using Lanes = Vec<double>;
constexpr int width = lanes<double>;

/// exp(x) for x <= 0. What is below 1e-130 counts as that, so that no product becomes subnormal and slow.
inline Lanes share(Lanes x) {
    return exp_in_range<double>(max(x, broadcast(-300.0)));
}

/// values[row] = utilities[row] + attributes[row] . tastes, for ROWS rows.
template <int ROWS>
inline void add_tastes(const Panel& panel, Index row, Index size, const Lanes* tastes, Lanes* values) {
    Lanes sums[ROWS];
    for (int i = 0; i < ROWS; ++i) sums[i] = broadcast(panel.utilities[row + i]);
    for (Index k = 0; k < size; ++k) {
        for (int i = 0; i < ROWS; ++i) sums[i] += panel.attributes[(row + i) * size + k] * tastes[k];
    }
    for (int i = 0; i < ROWS; ++i) values[row + i] = sums[i];
}

/// The sum over the rows of values[row] * column[row * stride].
inline Lanes weighted_sum(const Lanes* values, const double* column, Index stride, Index rows) {
    Lanes sums[4] = {};
    Index row = 0;
    for (; row + 4 <= rows; row += 4) {
        for (int i = 0; i < 4; ++i) sums[i] += values[row + i] * column[(row + i) * stride];
    }
    for (; row < rows; ++row) sums[0] += values[row] * column[row * stride];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/// The probability of the choices is exp(log_part) * factor.
struct Likelihood {
    Lanes log_part, factor;
};

/// Turns utilities into probabilities. Each step is a loop of its own, so that the rows overlap in time.
Likelihood softmax(const Panel& panel, Lanes* values) {
    const auto start = [&](Index situation) { return panel.starts[situation] - panel.starts[0]; };
    Lanes peaks = {};
    for (Index s = 0; s < panel.situations; ++s) {
        Lanes peak = values[start(s)];
        for (Index row = start(s) + 1; row < start(s + 1); ++row) peak = max(peak, values[row]);
        for (Index row = start(s); row < start(s + 1); ++row) values[row] -= peak;
        peaks += peak;
    }
    for (Index row = 0, rows = start(panel.situations); row < rows; ++row) values[row] = share(values[row]);
    LongProduct totals = {};
    for (Index s = 0; s < panel.situations; ++s) {
        Lanes total = {};
        for (Index row = start(s); row < start(s + 1); ++row) total += values[row];
        totals.multiply(total);
        const Lanes inverse = 1 / total;
        for (Index row = start(s); row < start(s + 1); ++row) values[row] *= inverse;
    }
    return {-peaks - totals.log_scale(), 1 / totals.mantissa()};
}

double simulate(const Tastes& model, const Panel& panel, bool conditional, const PanelMeans& means,
                double* scratch) {
    const Index size = model.size, rows = panel.starts[panel.situations] - panel.starts[0];
    Lanes* const values = reinterpret_cast<Lanes*>(scratch);
    Lanes* const tastes = values + rows;
    // Weighted sums, in units of exp(level), where the level is the largest log-likelihood so far.
    Lanes* const of_rows = tastes + size;
    Lanes *const of_tastes = of_rows + rows, *const by_means = of_tastes + size,
                 *const by_factor = by_means + size;
    for (Lanes* sum = of_rows; sum < by_factor + size * size; ++sum) *sum = Lanes{};
    Lanes total = {}, level = broadcast(-1e300), index;
    for (int lane = 0; lane < width; ++lane) index[lane] = lane;

    for (Index first = 0; first < panel.n_draws; first += width, index += width) {
        const double* draws = panel.draws + first / draw_group * draw_group * size + first % draw_group;
        for (Index k = 0; k < size; ++k) {
            Lanes latent = broadcast(model.means[k]);
            for (Index l = 0; l <= k; ++l)
                latent += model.factor[k * size + l] * load(draws + l * draw_group);
            tastes[k] = model.exponential[k] ? exp<double>(min(latent, broadcast(200.0))) : latent;
        }
        Index row = 0;
        for (; row + 4 <= rows; row += 4) add_tastes<4>(panel, row, size, tastes, values);
        for (; row < rows; ++row) add_tastes<1>(panel, row, size, tastes, values);
        Likelihood likelihood = softmax(panel, values);
        if (!conditional) likelihood = {Lanes{}, broadcast(1.0)};
        if (panel.log_weights) likelihood.log_part += load(panel.log_weights + first);

        const auto real = index < double(panel.n_draws);
        const Lanes higher = real ? max(level, likelihood.log_part) : level, kept = share(level - higher);
        const Lanes weight = real ? share(likelihood.log_part - higher) * likelihood.factor : Lanes{};
        level = higher;
        total = kept * total + weight;
        for (row = 0; row < rows; ++row) of_rows[row] = kept * of_rows[row] + weight * values[row];
        for (Index k = 0; k < size; ++k) {
            Lanes slope = -weight * weighted_sum(values, panel.attributes + k, size, rows);
            if (model.exponential[k]) slope *= tastes[k];
            of_tastes[k] = kept * of_tastes[k] + weight * tastes[k];
            by_means[k] = kept * by_means[k] + slope;
            for (Index l = 0; l <= k; ++l) {
                by_factor[k * size + l] =
                    kept * by_factor[k * size + l] + slope * load(draws + l * draw_group);
            }
        }
    }

    double top = level[0];
    for (int lane = 1; lane < width; ++lane) top = max(top, level[lane]);
    const Lanes scale = share(level - top);
    const double sum = sum_lanes<double>(scale * total);
    const auto average = [&, weights = scale / sum](const Lanes* sums, Index count, double* out) {
        for (Index i = 0; i < count; ++i) out[i] = sum_lanes<double>(weights * sums[i]);
    };
    average(of_rows, rows, means.probabilities);
    average(of_tastes, size, means.tastes);
    average(by_means, size, means.by_means);
    average(by_factor, size * size, means.by_factor);
    return top + __builtin_log(sum / double(panel.n_draws));
}

}  // namespace

STATBLITZ_DEFINE_KERNELS(ChoiceKernels, choice_kernels) = {simulate};

}  // namespace statblitz::simd
