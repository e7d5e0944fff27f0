// The ziggurat of Marsaglia and Tsang (2000): layers of equal area cover the density, and nearly every point
// of a layer lies under it, so a draw is usually one multiplication and one comparison.
#include "statblitz/core/normal.hpp"

#include <algorithm>
#include <array>
#include <numbers>

namespace statblitz {
namespace {

constexpr int n_layers = 256;
constexpr double tail_start = 3.6541528853610088;  // makes the top layer end at the mode

double density(double x) {
    return std::exp(-x * x / 2);
}

/// The layers' half-widths from the bottom up. The first is a box with the area of the base and the tail.
const std::array<double, n_layers + 1> widths = [] {
    const double tail = std::sqrt(std::numbers::pi / 2) * std::erfc(tail_start / std::numbers::sqrt2);
    const double area = tail_start * density(tail_start) + tail;
    std::array<double, n_layers + 1> result = {area / density(tail_start), tail_start};
    for (int i = 2; i < n_layers; ++i)
        result[i] = std::sqrt(-2 * std::log(area / result[i - 1] + density(result[i - 1])));
    return result;
}();

const std::array<double, n_layers + 1> heights = [] {
    std::array<double, n_layers + 1> result;
    std::ranges::transform(widths, result.begin(), density);
    return result;
}();

double beyond_tail_start(RandomStream& random) {
    while (true) {
        const double x = -std::log1p(-random.uniform()) / tail_start;
        if (-2 * std::log1p(-random.uniform()) > x * x) return tail_start + x;
    }
}

double normal(RandomStream& random) {
    while (true) {
        const std::uint64_t bits = random.bits();
        const int layer = bits % n_layers;
        const double x =
            static_cast<double>(static_cast<std::int64_t>(bits) >> 11 | 1) * 0x1p-52 * widths[layer];
        if (std::abs(x) < widths[layer + 1]) [[likely]]
            return x;
        if (layer == 0) return std::copysign(beyond_tail_start(random), x);
        const double low = heights[layer], high = heights[layer + 1];
        if (low + random.uniform() * (high - low) < density(x)) return x;
    }
}

}  // namespace

void fill_normal(RandomStream& random, std::span<double> out) {
    RandomStream local = random;  // stays in registers
    for (double& value : out) value = normal(local);
    random = local;
}

}  // namespace statblitz
