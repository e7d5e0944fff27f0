#include "statblitz/linalg/rounded_rows.hpp"

#include <cmath>

#include "statblitz/linalg/vectors.hpp"
#include "statblitz/simd/coarse.hpp"

namespace statblitz::linalg {

RoundedRows::RoundedRows(Index n_rows, std::vector<Index> kept, std::span<const double> squared_norms,
                         const ReadRow& read, Context& context)
    : n_rows_(n_rows),
      stride_(round_up(length(squared_norms), simd::coarse_width)),
      height_(round_up(length(kept), simd::rounded_group)),
      kept_(std::move(kept)),
      values_(height_ * stride_) {
    std::vector<double> factors;
    for (const double square : squared_norms) {
        norms_.push_back(std::sqrt(square));
        factors.push_back(square > 0 ? 1 / norms_.back() : 0);
    }
    context.parallel_chunks(height_, chunk_size(stride_), [&](Index begin, Index end, int) {
        for (Index a = begin; a < end; ++a) {
            float* row = &values_[a * stride_];
            if (a < length(kept_)) read(kept_[a], factors.data(), row);
            std::fill(row + (a < length(kept_) ? length(norms_) : 0), row + stride_, 0.0f);
        }
    });
}

void RoundedRows::curve(const double* coefs, double intercept, const double* h, double* scores, double* out,
                        Context& context) const {
    // Both factors are scaled to at most 1, and lose what would underflow in a product.
    const auto rounded = [](double value) { return std::abs(value) < 1e-15 ? 0 : static_cast<float>(value); };
    const Index n_cols = length(norms_);
    double unit = std::max(std::abs(intercept), 1e-300), heaviest = 1e-300;
    for (Index j = 0; j < n_cols; ++j) unit = std::max(unit, std::abs(coefs[j] * norms_[j]));
    for (const Index i : kept_) heaviest = std::max(heaviest, h[i]);
    const double per_unit = 1 / unit, per_heaviest = 1 / heaviest;
    Buffer<float> small_coefs(stride_, 0), small_h(height_, 0), small_scores(height_);
    for (Index j = 0; j < n_cols; ++j) small_coefs[j] = rounded(coefs[j] * norms_[j] * per_unit);
    for (Index a = 0; a < length(kept_); ++a) small_h[a] = rounded(h[kept_[a]] * per_heaviest);

    const Index band = std::clamp<Index>(round_up((1 << 18) / stride_, simd::rounded_group), 128, 1024);
    Buffer<float> sums(ceil_div(height_, band) * stride_, 0);
    context.parallel_chunks(height_, band, [&](Index begin, Index end, int) {
        simd::coarse_kernels().curve(&values_[begin * stride_], end - begin, stride_, small_coefs.data(),
                                     rounded(intercept * per_unit), &small_h[begin], &small_scores[begin],
                                     &sums[begin / band * stride_]);
    });
    std::fill_n(scores, n_rows_, intercept);
    for (Index a = 0; a < length(kept_); ++a) scores[kept_[a]] = small_scores[a] * unit;
    std::fill_n(out, n_cols, 0.0);
    for (Index first = 0; first < sums.size(); first += stride_) add_scaled(&sums[first], unit, out, n_cols);
    for (Index j = 0; j < n_cols; ++j) out[j] *= heaviest * norms_[j];
}

}  // namespace statblitz::linalg
