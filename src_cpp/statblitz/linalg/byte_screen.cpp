#include "statblitz/linalg/byte_screen.hpp"

#include <bit>
#include <numeric>

namespace statblitz::linalg {
namespace {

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

template <Real T>
ByteRows round_rows(MatrixView<const T> rows, const Standardization<T>& scaling, int range, int offset,
                    Context& context) {
    const Index words = ceil_div(rows.cols, 4);
    ByteRows result{words, Buffer<std::int32_t>(rows.rows * words), Buffer<simd::Rounding>(rows.rows)};
    const auto to_bytes = simd::screen_kernels().rounding.of<T>().to_bytes;
    context.parallel_chunks(rows.rows, chunk_size(rows.cols), [&](Index begin, Index end, int) {
        Buffer<float> scratch(rows.cols);
        std::fill(&result.codes[begin * words], result.codes.data() + end * words, 0);
        for (Index i = begin; i < end; ++i) {
            result.roundings[i] =
                to_bytes(rows.row(i), rows.cols, scaling.origin.data(), scaling.scale, range, offset,
                         scratch.data(), reinterpret_cast<std::uint8_t*>(&result.codes[i * words]));
        }
    });
    return result;
}

}  // namespace

bool screening_pays(Index d, Index k) {
    constexpr Index longest = 1 << 15;  // beyond it, sums of byte products could overflow
    return simd::screen_kernels().seven_bits && d >= (has_eight_bits() ? 40 : 64) && d <= longest && k >= 32;
}

template <Real T>
ByteRows round_points(MatrixView<const T> points, const Standardization<T>& scaling, Context& context) {
    return round_rows(points, scaling, point_offset() - 1, point_offset(), context);
}

template <Real T>
ByteScreen<T>::ByteScreen(MatrixView<const T> points, const ByteRows& rounded, MatrixView<const T> centers,
                          const Standardization<T>& scaling, Context& context)
    : points_(points),
      centers_(centers),
      rounded_points_(rounded),
      scale_(scaling.scale),
      rounded_centers_(round_rows(centers, scaling, 127, 0, context)),
      scratch_(context.n_threads()) {
    for (Index j = 0; j < centers.rows; ++j) {
        const simd::Rounding& center = rounded_centers_.roundings[j];
        const auto* bytes = reinterpret_cast<const std::int8_t*>(&rounded_centers_.codes[j * rounded.words]);
        starts_.push_back(-point_offset() * std::accumulate(bytes, bytes + centers.cols, 0));
        steps_.push_back(center.step);
        squared_norms_.push_back(center.squared_norm);
        norms_.push_back(std::sqrt(center.squared_norm) + 1e-18f);  // the square may have underflowed
        in_range_ &= std::isfinite(center.squared_norm);
        relative_error_ = std::max(relative_error_, center.error / norms_.back());
    }
}

template <Real T>
bool ByteScreen<T>::search(std::span<const Index> rows, std::int32_t* labels, float* margins, int worker) {
    const Index width = simd::screen_kernels().width, k = centers_.rows;
    Scratch& scratch = scratch_[worker];
    if (scratch.panel.size() == 0) {
        scratch = {Buffer<std::int32_t>(rounded_points_.words * width), Buffer<float>(k * width),
                   Buffer<std::uint32_t>(k)};
    }
    for (Index p = 0; in_range_ && p < length(rows); p += width) {
        const auto part = rows.subspan(p, std::min(width, length(rows) - p));
        if (!search_panel(part, labels + p, margins + p, scratch)) return false;
    }
    return in_range_;
}

template <Real T>
bool ByteScreen<T>::search_panel(std::span<const Index> rows, std::int32_t* labels, float* margins,
                                 Scratch& scratch) const {
    const auto& kernels = simd::screen_kernels();
    const Index k = centers_.rows, d = centers_.cols, words = rounded_points_.words;
    const std::int32_t* codes[simd::max_panel_width];
    simd::Rounding roundings[simd::max_panel_width];
    for (Index p = 0; p < kernels.width; ++p) {
        const Index i = rows[std::min(p, length(rows) - 1)];
        codes[p] = &rounded_points_.codes[i * words];
        roundings[p] = rounded_points_.roundings[i];
        if (!std::isfinite(roundings[p].squared_norm)) return false;
    }
    const simd::ByteCenters centers{k,
                                    words,
                                    rounded_centers_.codes.data(),
                                    starts_.data(),
                                    steps_.data(),
                                    norms_.data(),
                                    squared_norms_.data(),
                                    relative_error_};
    (has_eight_bits() ? kernels.eight_bits : kernels.seven_bits)(codes, roundings, centers,
                                                                 scratch.panel.data(), scratch.scores.data(),
                                                                 labels, margins, scratch.candidates.data());

    double least[simd::max_panel_width];
    for (Index p = 0; p < length(rows); ++p) {
        if (margins[p] > 0) continue;
        least[p] = std::numeric_limits<double>::infinity();
        for (Index c = 0; c < std::min<Index>(d, 256); c += 64 / sizeof(T))
            __builtin_prefetch(&points_(rows[p], c));
    }
    const std::uint32_t in_use = ~0u >> (32 - length(rows));
    const auto squared_distance = simd::pairwise_kernels().of<T>().squared_distance;
    Index allowance = kernels.width * (1 + k / 16);
    for (Index j = 0; j < k; ++j) {
        for (std::uint32_t bits = scratch.candidates[j] & in_use; bits; bits &= bits - 1) {
            if (--allowance < 0) return false;
            const int p = std::countr_zero(bits);
            const double distance = squared_distance(points_.row(rows[p]), centers_.row(j), d, scale_);
            if (distance < least[p]) {
                least[p] = distance;
                labels[p] = static_cast<std::int32_t>(j);
            }
        }
    }
    return true;
}

template ByteRows round_points(MatrixView<const float>, const Standardization<float>&, Context&);
template ByteRows round_points(MatrixView<const double>, const Standardization<double>&, Context&);
template class ByteScreen<float>;
template class ByteScreen<double>;

}  // namespace statblitz::linalg
