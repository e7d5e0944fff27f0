#include "statblitz/simd/hashing.hpp"

#include "statblitz/simd/kernels/vector.hpp"

namespace statblitz::simd {
namespace {

using Word = std::uint32_t;
using Words = Vec<Word>;
using Integers = Vec<std::int32_t>;
using Slot = VectorOf<double, 2>::Unaligned;
constexpr int width = lanes<double>;

/// Murmur and FNV hash the eight little-endian bytes of (a, b).
template <PairHash hash>
Words combine(Words a, Words b) {
    const Words words[] = {a, b};
    if constexpr (hash == PairHash::cantor) {
        // s (s + 1) / 2 = (s | 1) ceil(s / 2), and the half is found without the 33rd bit of s = a + b.
        return ((a + b) | 1) * ((a | b) - ((a ^ b) >> 1)) + b;
    } else if constexpr (hash == PairHash::fnv1a) {
        Words h = broadcast<Word>(0x811c9dc5);
        for (const Words word : words) {
            for (int shift = 0; shift < 32; shift += 8) h = (h ^ (word >> shift & 255)) * 0x01000193;
        }
        return h;
    } else {
        Words h = {};
        for (const Words word : words)
            h = rotate(h ^ rotate(word * 0xcc9e2d51, 15) * 0x1b873593, 13) * 5 + 0xe6546b64;
        h ^= 8;
        h = (h ^ h >> 16) * 0x85ebca6b;
        h = (h ^ h >> 13) * 0xc2b2ae35;
        return h ^ h >> 16;
    }
}

template <PairHash hash>
void cross_codes(Word code, const Word* codes, Index n, Word* pair_codes) {
    const Words first = broadcast(code);
    for (Index j = 0; j < n; j += lanes<Word>) {
        const Words second = load(codes + j);
        store(pair_codes + j, combine<hash>(min(first, second), max(first, second)));
    }
}

void cross(PairHash hash, Word code, double value, const Word* codes, const double* values, Index n,
           Word* pair_codes, double* products) {
    switch (hash) {
        case PairHash::murmur3:
            cross_codes<PairHash::murmur3>(code, codes, n, pair_codes);
            break;
        case PairHash::fnv1a:
            cross_codes<PairHash::fnv1a>(code, codes, n, pair_codes);
            break;
        case PairHash::cantor:
            cross_codes<PairHash::cantor>(code, codes, n, pair_codes);
            break;
    }
    for (Index j = 0; j < n; j += width) store(products + j, value * load(values + j));
}

void place(Word* codes, double* values, Index n, Word size, bool flip) {
    if (flip) {
        const Index padded = (n + term_padding - 1) / term_padding * term_padding;
        for (Index j = 0; j < padded; ++j) values[j] *= static_cast<std::int32_t>(codes[j]) >> 31 | 1;
    }
    const bool power_of_two = (size & (size - 1)) == 0;
    const Word mask = power_of_two ? size - 1 : ~Word{0};
    for (Index j = 0; j < n; j += lanes<Word>) {
        const Words code = load(codes + j);
        store(codes + j, min(code, -code) & mask);
    }
    if (power_of_two) return;
    for (Index j = 0; j < n; ++j) codes[j] %= size;
}

void rank(const Word* keys, Index n, Word* ranks) {
    Integers positions;
    for (int lane = 0; lane < lanes<Word>; ++lane) positions[lane] = lane;
    for (Index j = 0; j < n; j += lanes<Word>, positions += lanes<Word>) {
        const Integers own = Integers(load(keys + j));
        Integers smaller = {};
        // A true comparison is -1, so an earlier key counts when it is equal too.
        for (std::int32_t i = 0; i < n; ++i)
            smaller -= static_cast<std::int32_t>(keys[i]) + (i < positions) < own;
        store(ranks + j, Words(smaller));
    }
}

/// Of the terms from j on, given the roots of their squared gradients.
Vec<double> steps_at(const OnlineRule& rule, const OnlineRow& row, Index j, Vec<double> roots) {
    const Vec<double> step = rule.rate / (rule.beta + rule.rate * rule.l2 + roots);
    if (j >= row.n_boosted) return step;
    Vec<double> lane_numbers;
    for (int lane = 0; lane < width; ++lane) lane_numbers[lane] = lane;
    return lane_numbers < static_cast<double>(row.n_boosted - j) ? step * row.boost : step;
}

// Needs zeros in the padding of the values.
Forecast forecast(const OnlineRule& rule, const double* state, const OnlineRow& row) {
    const Index n = row.n;
    double *weights = row.weights, *roots = row.roots;
    for (Index j = 0; j < n; ++j) {
        const double* slot = state + 2 * Index{row.slots[j]};
        weights[j] = slot[0];
        roots[j] = slot[1];
    }
    store(weights + n, Vec<double>{});
    store(roots + n, Vec<double>{});
    Vec<double> score = {}, movement = {};
    for (Index j = 0; j < n; j += width) {
        const Vec<double> value = load(row.values + j), own_root = square_root(load(roots + j));
        const Vec<double> step = steps_at(rule, row, j, own_root);
        Vec<double> weight = load(weights + j);
        if (rule.ftrl) {
            weight = step * (max(min(weight, broadcast(rule.l1)), broadcast(-rule.l1)) - weight);
            store(weights + j, weight);
            store(roots + j, own_root);
        }
        store(row.steps + j, step);
        score += weight * value;
        movement += step * value * value;
    }
    return {sum_lanes<double>(score), sum_lanes<double>(movement)};
}

void update(const OnlineRule& rule, double* state, const OnlineRow& row, double gradient,
            const Word* next_slots, Index n_next) {
    const Index n = row.n;
    const Word* slots = row.slots;
    double *changes = row.steps, *squares = row.roots;
    for (Index j = 0; j < n; j += width) {
        const Vec<double> own = gradient * load(row.values + j);
        if (rule.ftrl) {
            const Vec<double> before = load(row.roots + j), after = square_root(before * before + own * own);
            store(changes + j, own - (after - before) * (1 / rule.rate) * load(row.weights + j));
        } else {
            store(changes + j, -own * load(row.steps + j));
        }
        store(squares + j, own * own);
    }
    for (Index j = 0; j < n; ++j) {
        // Into the second-level cache, which allows more misses at once than the first.
        if (j < n_next) __builtin_prefetch(state + 2 * Index{next_slots[j]}, 0, 2);
        *reinterpret_cast<Slot*>(state + 2 * Index{slots[j]}) += Vec<double, 2>{changes[j], squares[j]};
    }
}

double class_steps(const OnlineRule& rule, const double* table, Index n_classes, const OnlineRow& row) {
    for (Index j = 0; j < row.n; ++j) row.roots[j] = table[(n_classes + 1) * row.slots[j] + n_classes];
    store(row.roots + row.n, Vec<double>{});
    Vec<double> movement = {};
    for (Index j = 0; j < row.n; j += width) {
        const Vec<double> value = load(row.values + j),
                          step = steps_at(rule, row, j, square_root(load(row.roots + j)));
        store(row.steps + j, step);
        store(row.weights + j, -step * value);
        movement += step * value * value;
    }
    return sum_lanes<double>(movement);
}

/// For as many classes as fit in `count` vectors.
template <int count>
void sum_some_classes(const double* table, Index stride, const Word* slots, const double* factors, Index n,
                      double threshold, double* sums) {
    Vec<double> totals[count] = {};
    for (Index j = 0; j < n; ++j) {
        const double* slot = table + stride * slots[j];
        for (int k = 0; k < count; ++k) {
            Vec<double> weight = load(slot + k * width);
            if (threshold > 0) weight -= max(min(weight, broadcast(threshold)), broadcast(-threshold));
            totals[k] += factors[j] * weight;
        }
    }
    for (int k = 0; k < count; ++k) store(sums + k * width, totals[k]);
}

void sum_slots(const double* table, Index n_classes, const Word* slots, const double* factors, Index n,
               double threshold, double* sums) {
    for (Index k = 0; k < n_classes; k += 4 * width) {
        const Index left = n_classes - k;
        const auto sum = left > 3 * width   ? sum_some_classes<4>
                         : left > 2 * width ? sum_some_classes<3>
                         : left > width     ? sum_some_classes<2>
                                            : sum_some_classes<1>;
        sum(table + k, n_classes + 1, slots, factors, n, threshold, sums + k);
    }
}

void add_to_slots(double* table, Index n_classes, const Word* slots, const double* factors, Index n,
                  const double* direction, const Word* next_slots, Index n_next) {
    // The processor follows a longer slot by itself.
    constexpr Index line = 8, most_fetched = 4 * line;
    const auto prefetch = [&](Index j) {
        const double* slot = table + (n_classes + 1) * next_slots[j];
        for (Index k = 0; k < min(n_classes, most_fetched); k += line) __builtin_prefetch(slot + k, 0, 2);
        __builtin_prefetch(slot + n_classes, 0, 2);
    };
    for (Index j = 0; j < n; ++j) {
        if (j < n_next) prefetch(j);
        double* slot = table + (n_classes + 1) * slots[j];
        const double factor = factors[j];
        for (Index k = 0; k < n_classes; k += width)
            store(slot + k, load(slot + k) + factor * load(direction + k));
    }
    for (Index j = n; j < n_next; ++j) prefetch(j);
}

}  // namespace

STATBLITZ_DEFINE_KERNELS(HashingKernels, hashing_kernels) = {cross,  place,       rank,      forecast,
                                                             update, class_steps, sum_slots, add_to_slots};

}  // namespace statblitz::simd
