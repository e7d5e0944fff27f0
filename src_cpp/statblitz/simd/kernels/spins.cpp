#include "statblitz/simd/spins.hpp"

#include "statblitz/simd/kernels/exp.hpp"

namespace statblitz::simd {
namespace {

using Floats = Vec<float>;
using Words = Vec<std::uint32_t>;
using Ints = Vec<std::int32_t>;
constexpr int width = lanes<float>;

/// Uniform on (0, 1), at the midpoints of 2^23 cells.
inline Floats next_uniform(Words (&state)[4]) {
    const Words result = rotate(state[0] + state[3], 7) + state[0], shifted = state[1] << 9;
    state[2] ^= state[0];
    state[3] ^= state[1];
    state[1] ^= state[2];
    state[0] ^= state[3];
    state[2] ^= shifted;
    state[3] = rotate(state[3], 11);
    return __builtin_convertvector(Ints(result >> 8 | 1), Floats) * 0x1p-24f;
}

double update(SpinLayout layout, Index begin, Index end, float* spins, std::int32_t* ups,
              LaneRandom* random) {
    double log_weight = 0;
    for (int lane = 0; lane < spin_group; lane += width) {
        Words state[4];
        for (int w = 0; w < 4; ++w) state[w] = load(random->words[w] + lane);
        Vec<double> sums = {};
        for (Index group = begin; group < end; ++group) {
            const Index at = group * spin_group + lane;
            Floats field = load(layout.fields + at), earlier = field;
            for (Index s = layout.slot_starts[group]; s < layout.slot_starts[group + 1]; ++s) {
                const std::int32_t* neighbors = layout.slots[s].neighbors + lane;
                Floats values;
                if (layout.in_a_row[s]) {
                    values = load(spins + neighbors[0]);
                } else {
                    for (int i = 0; i < width; ++i) values[i] = spins[neighbors[i]];
                }
                const Floats terms = load(layout.slots[s].couplings + lane) * values;
                field += terms;
                earlier += load(neighbors) < std::int32_t(at) ? terms : Floats{};
            }
            // P(+1) = 1 / (1 + exp(-2 field))
            const Floats odds = exp_in_range<float>(-2 * field);
            const Ints up = next_uniform(state) * (1 + odds) < 1;
            store(spins + at, up ? broadcast(1.0f) : broadcast(-1.0f));
            store(ups + at, load(ups + at) - up);
            float terms[width];
            store(terms, up ? earlier : -earlier);
            sums += load_widened(terms) + load_widened(terms + width / 2);
        }
        for (int w = 0; w < 4; ++w) store(random->words[w] + lane, state[w]);
        log_weight += sum_lanes<double>(sums);
    }
    return log_weight;
}

}  // namespace

STATBLITZ_DEFINE_KERNELS(SpinKernels, spin_kernels) = {update};

}  // namespace statblitz::simd
