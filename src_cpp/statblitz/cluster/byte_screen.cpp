#include "statblitz/cluster/byte_screen.hpp"

#include <bit>
#include <numeric>
#include <utility>

namespace statblitz::cluster {
namespace {

// A group of panels meets the centres a block at a time, so that both stay in the cache.
constexpr Index group_panels = 8, block_centers = 256;

bool has_eight_bits() {
#if defined(__x86_64__)
    return simd::screen_kernels().eight_bits && __builtin_cpu_supports("avx512vnni");
#else
    return false;
#endif
}

/// What is added to the points' codes to make them unsigned.
int point_offset() {
    return has_eight_bits() ? 128 : 64;
}

/// The candidates that a panel may have among k centres. More would take longer than products in floats.
Index allowance(Index k) {
    return simd::screen_kernels().width * (3 + k / 16);
}

template <Real T>
simd::Rounding round_row(const T* row, const linalg::Standardization<T>& scaling, int offset, float* scratch,
                         std::int32_t* codes) {
    const Index d = length(scaling.origin);
    codes[(d - 1) / 4] = 0;
    return simd::screen_kernels().rounding.of<T>().to_bytes(row, d, scaling.origin.data(), scaling.scale,
                                                            offset ? offset - 1 : 127, offset, scratch,
                                                            reinterpret_cast<std::uint8_t*>(codes));
}

template <Real T>
ByteRows round_rows(const DenseRows<T>& rows, const linalg::Standardization<T>& scaling, int offset,
                    Context& context) {
    const Index words = ceil_div(rows.cols, 4);
    ByteRows result{words, Buffer<std::int32_t>(rows.rows * words), Buffer<simd::Rounding>(rows.rows)};
    context.parallel_chunks(rows.rows, chunk_size(rows.cols), [&](Index begin, Index end, int) {
        Buffer<float> coordinates(rows.cols);
        Buffer<T> converted = rows.scratch(1);
        for (Index i = begin; i < end; ++i) {
            rows.prefetch(std::min(i + 2, end - 1));
            result.roundings[i] = round_row(rows.read(i, converted.data()), scaling, offset,
                                            coordinates.data(), &result.codes[i * words]);
        }
    });
    return result;
}

/// From a bound on |x - c|^2 - |x|^2 to one on |x - c|.
float distance_above(float score, float own) {
    return std::sqrt(std::max(score + own * (1 + simd::screen_epsilon) + 1e-30f, 0.f)) * (1 + 1e-6f);
}
float distance_below(float score, float own) {
    return std::sqrt(std::max(score + own * (1 - simd::screen_epsilon) - 1e-30f, 0.f)) * (1 - 1e-6f);
}

}  // namespace

bool screening_pays(Index d) {
    return simd::screen_kernels().seven_bits && d >= (has_eight_bits() ? 40 : 64) &&
           d <= simd::longest_byte_row;
}

template <Real T>
ByteRows round_points(const DenseRows<T>& points, const linalg::Standardization<T>& scaling,
                      Context& context) {
    return round_rows(points, scaling, point_offset(), context);
}

template <Real T>
ByteScreen<T>::ByteScreen(const DenseRows<T>& points, const ByteRows& rounded, MatrixView<const T> centers,
                          const linalg::Standardization<T>& scaling, Context& context)
    : points_(points),
      rounded_points_(rounded),
      centers_(centers),
      scaling_(scaling),
      context_(context),
      rounded_centers_(round_rows(DenseRows<T>(centers), scaling, 0, context)),
      scratch_(context.n_threads()) {
    for (Index j = 0; j < centers.rows && in_range_; ++j) {
        const auto [step, squared_norm, error] = rounded_centers_.roundings[j];
        if (!(in_range_ = std::isfinite(squared_norm))) break;
        const auto* bytes =
            reinterpret_cast<const std::int8_t*>(&rounded_centers_.codes[j * rounded_centers_.words]);
        summaries_.push_back({-point_offset() * std::accumulate(bytes, bytes + centers.cols, 0), step,
                              squared_norm, std::sqrt(squared_norm) + 1e-16f, error});
    }
}

template <Real T>
auto ByteScreen<T>::scratch_of(int worker) -> Scratch& {
    const Index width = simd::screen_kernels().width, words = rounded_centers_.words;
    const Index block = std::min(block_centers, centers_.rows);
    if (scratch_[worker].packed.size() == 0) {
        scratch_[worker] = {Buffer<std::int32_t>(group_panels * width * words),
                            Buffer<std::int32_t>(width * words),
                            Buffer<std::int32_t>(block * words),
                            Buffer<std::int32_t>(allowance(centers_.rows)),
                            Buffer<simd::ByteCenter>(block),
                            Buffer<simd::Candidate>(group_panels * allowance(centers_.rows)),
                            Buffer<float>(block * width),
                            Buffer<float>(points_.cols),
                            points_.scratch(1)};
    }
    return scratch_[worker];
}

template <Real T>
void ByteScreen<T>::load(std::span<const Index> rows, const double* limits, Panel& panel,
                         std::int32_t* packed, Scratch& scratch) const {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    const Index width = simd::screen_kernels().width, words = rounded_centers_.words;
    const std::int32_t* codes[simd::max_panel_width];
    simd::ScreenedPanel& state = panel.state;
    for (Index p = 0; p < width; ++p) {
        simd::Rounding x{};
        const Index at = panel.first + p, ahead = std::min(at + 4, length(rows) - 1);
        if (p >= panel.count) {
            codes[p] = codes[0];
        } else if (rounded_points_.words) {
            x = rounded_points_.roundings[rows[at]];
            codes[p] = &rounded_points_.codes[rows[at] * words];
            for (Index w = 0; w < words; w += 16) __builtin_prefetch(codes[p] + w);
        } else {
            points_.prefetch(rows[ahead]);
            codes[p] = &scratch.point_codes[p * words];
            x = round_row(points_.read(rows[at], scratch.row.data()), scaling_, point_offset(),
                          scratch.coordinates.data(), &scratch.point_codes[p * words]);
        }
        panel.failed |= !std::isfinite(x.squared_norm);
        panel.squared_norms[p] = x.squared_norm;
        state.steps[p] = x.step;
        state.errors[p] = x.error;
        state.norms[p] = std::sqrt(x.squared_norm);
        state.least[p] = state.second[p] = 1e37f;
        state.leaders[p] = 0;
        state.cutoffs[p] = p < panel.count ? infinity : -infinity;
        if (limits && p < panel.count) {
            state.cutoffs[p] = static_cast<float>(std::min(limits[at], 1e37) * (1 + 1e-6) + 1e-30 -
                                                  x.squared_norm * (1 - simd::screen_epsilon));
        }
    }
    if (!panel.failed) simd::screen_kernels().pack(codes, words, packed);
}

template <Real T>
simd::ByteCenters ByteScreen<T>::block_of(std::span<const Label> among, Index first, Index count,
                                          Scratch& scratch) const {
    const Index words = rounded_centers_.words;
    if (among.empty())
        return {first, count, words, &rounded_centers_.codes[first * words], &summaries_[first]};
    for (Index j = 0; j < count; ++j) {
        std::copy_n(&rounded_centers_.codes[among[first + j] * words], words,
                    &scratch.center_codes[j * words]);
        scratch.centers[j] = summaries_[among[first + j]];
    }
    return {first, count, words, scratch.center_codes.data(), scratch.centers.data()};
}

template <Real T>
template <class Finish>
std::vector<Index> ByteScreen<T>::screen(std::span<const Index> rows, std::span<const Label> among,
                                         const double* limits, bool wants_nearest, Scratch& scratch,
                                         Finish finish) const {
    const auto& kernels = simd::screen_kernels();
    const auto kernel = has_eight_bits() ? kernels.eight_bits : kernels.seven_bits;
    const Index width = kernels.width, panel_words = width * rounded_centers_.words, n = length(rows);
    const Index k = among.empty() ? centers_.rows : length(among), room = allowance(k);
    std::vector<Index> left;
    Index first = 0;
    while (in_range_ && first < n && length(left) <= first / 2) {
        Panel panels[group_panels];
        Index count = 0;
        for (; count < group_panels && first < n; ++count, first += width) {
            Panel& panel = panels[count];
            panel.first = first;
            panel.count = std::min(width, n - first);
            panel.candidates = {&scratch.candidates[count * room], 0};
            panel.failed = false;
            load(rows, limits, panel, &scratch.packed[count * panel_words], scratch);
        }
        for (Index start = 0; start < k; start += block_centers) {
            context_.checkpoint();
            const simd::ByteCenters block =
                block_of(among, start, std::min(block_centers, k - start), scratch);
            const auto rule = !wants_nearest             ? simd::Cutoffs::fixed
                              : start + block.count == k ? simd::Cutoffs::final
                                                         : simd::Cutoffs::falling;
            for (Index q = 0; q < count; ++q) {
                Panel& panel = panels[q];
                if (panel.failed) continue;
                const Index held = length(panel.candidates);
                const Index added =
                    kernel(&scratch.packed[q * panel_words], block, rule, panel.state, scratch.scores.data(),
                           panel.candidates.data() + held, room - held);
                panel.failed = added < 0;
                if (added > 0)
                    panel.candidates = {panel.candidates.data(), static_cast<std::size_t>(held + added)};
            }
        }
        for (const Panel& panel : std::span(panels, count)) {
            if (!panel.failed) finish(panel);
            for (Index p = 0; panel.failed && p < panel.count; ++p) left.push_back(panel.first + p);
        }
    }
    for (; first < n; ++first) left.push_back(first);
    return left;
}

template <Real T>
template <class See>
void ByteScreen<T>::measure(const Panel& panel, std::span<const Index> rows, std::span<const Label> among,
                            std::uint32_t lanes, Scratch& scratch, See see) const {
    const auto squared_distance = simd::pairwise_kernels().of<T>().squared_distance;
    // Each lane's candidates are chained, so that a row is fetched once, while the one before is measured.
    std::int32_t heads[simd::max_panel_width], *next = scratch.links.data();
    std::uint32_t waiting = 0;
    std::ranges::fill(heads, -1);
    for (std::int32_t e = 0; e < length(panel.candidates); ++e) {
        const simd::Candidate& candidate = panel.candidates[e];
        if (candidate.score > panel.state.cutoffs[candidate.lane]) continue;
        next[e] = std::exchange(heads[candidate.lane], e);
        waiting |= 1u << candidate.lane;
    }
    waiting &= lanes;
    std::uint32_t ahead = waiting;
    const auto fetch = [&] {
        if (ahead) points_.prefetch(rows[panel.first + std::countr_zero(ahead)]);
        ahead &= ahead - 1;
    };
    fetch();
    for (fetch(); waiting; waiting &= waiting - 1) {
        fetch();
        const int p = std::countr_zero(waiting);
        const T* point = points_.read(rows[panel.first + p], scratch.row.data());
        for (std::int32_t e = heads[p]; e >= 0; e = next[e]) {
            const Label number = panel.candidates[e].center, j = among.empty() ? number : among[number];
            see(p, j, squared_distance(point, centers_.row(j), points_.cols, scaling_.scale));
        }
    }
}

template <Real T>
std::vector<Index> ByteScreen<T>::nearest(std::span<const Index> rows, std::span<const Label> among,
                                          const double* limits, Nearest* found, int worker) {
    Scratch& scratch = scratch_of(worker);
    return screen(rows, among, limits, true, scratch, [&](const Panel& panel) {
        const simd::ScreenedPanel& state = panel.state;
        std::uint32_t undecided = 0;
        for (Index p = 0; p < panel.count; ++p) {
            const float own = panel.squared_norms[p];
            if (state.least[p] > state.cutoffs[p]) {
                found[panel.first + p] = {-1, 0, distance_below(state.least[p], own)};
                continue;
            }
            undecided |= std::uint32_t{!(state.second[p] > state.cutoffs[p])} << p;
            found[panel.first + p] = {among.empty() ? state.leaders[p] : among[state.leaders[p]],
                                      distance_above(state.cutoffs[p], own),
                                      distance_below(std::max(state.second[p], state.cutoffs[p]), own)};
        }
        Measured measured[simd::max_panel_width];
        measure(panel, rows, among, undecided, scratch,
                [&](int p, Label j, double squared) { measured[p].see(j, squared); });
        for (; undecided; undecided &= undecided - 1) {
            const int p = std::countr_zero(undecided);
            Nearest& result = found[panel.first + p];
            const Nearest exact = measured[p].bounds();
            result = {exact.label, exact.upper, std::min(exact.lower, result.lower)};
        }
    });
}

template <Real T>
std::vector<Index> ByteScreen<T>::within(std::span<const Index> rows, const double* limits,
                                         std::vector<NearPair>& pairs, int worker) {
    Scratch& scratch = scratch_of(worker);
    return screen(rows, {}, limits, false, scratch, [&](const Panel& panel) {
        measure(panel, rows, {}, ~0u, scratch, [&](int p, Label j, double squared) {
            const auto position = static_cast<std::int32_t>(panel.first + p);
            if (squared < limits[position]) pairs.push_back({position, j, squared});
        });
    });
}

template ByteRows round_points(const DenseRows<float>&, const linalg::Standardization<float>&, Context&);
template ByteRows round_points(const DenseRows<double>&, const linalg::Standardization<double>&, Context&);
template class ByteScreen<float>;
template class ByteScreen<double>;

}  // namespace statblitz::cluster
