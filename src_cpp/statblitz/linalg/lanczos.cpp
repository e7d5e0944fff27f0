#include "statblitz/linalg/lanczos.hpp"

#include <cmath>

#include "statblitz/core/random.hpp"
#include "statblitz/linalg/symmetric_eigen.hpp"
#include "statblitz/linalg/vectors.hpp"
#include "statblitz/simd/design.hpp"

namespace statblitz::linalg {
namespace {

constexpr Index part_length = 4096;  // of the vectors, for one task

/// Products with a few long vectors, which are the rows of `basis`.
class Basis {
public:
    Basis(MatrixView<const double> basis, Context& context)
        : basis_(basis), zeros_(basis.rows), context_(context) {}

    /// out(k, j) = vectors[k] . basis[j]
    std::vector<double> overlaps(MatrixView<const double> vectors) const {
        const Index size = vectors.rows * basis_.rows;
        std::vector<double> sums(size * ceil_div(basis_.cols, part_length));
        each_batch(vectors.rows, [&](auto block, Index begin, Index first, int count) {
            const double* inputs[batch];
            double* outputs[batch];
            for (int k = 0; k < count; ++k) {
                inputs[k] = vectors.row(first + k) + begin;
                outputs[k] = sums.data() + begin / part_length * size + (first + k) * basis_.rows;
            }
            kernels_.correlate(block, inputs, count, outputs);
        });
        for (Index at = size; at < length(sums); at += size) add_scaled(&sums[at], 1.0, sums.data(), size);
        sums.resize(size);
        return sums;
    }

    /// out[k] += sign * sum_j shares(k, j) basis[j]
    void add(const double* shares, double sign, MatrixView<double> out) const {
        each_batch(out.rows, [&](auto block, Index begin, Index first, int count) {
            Buffer<double> sums(count * block.rows);
            const double* inputs[batch];
            double* outputs[batch];
            for (int k = 0; k < count; ++k)
                inputs[k] = shares + (first + k) * basis_.rows, outputs[k] = &sums[k * block.rows];
            kernels_.combine(block, inputs, count, outputs);
            for (int k = 0; k < count; ++k)
                add_scaled(outputs[k], sign, out.row(first + k) + begin, block.rows);
        });
    }

private:
    static constexpr int batch = simd::max_correlations;

    template <class Body>
    void each_batch(Index n_vectors, Body body) const {
        if (basis_.rows == 0) return;
        context_.parallel_chunks(basis_.cols, part_length, [&](Index begin, Index end, int) {
            const simd::DesignBlock<double> block{basis_.data + begin, end - begin, basis_.rows,
                                                  basis_.stride,       true,        zeros_.data()};
            for (Index first = 0; first < n_vectors; first += batch)
                body(block, begin, first, static_cast<int>(std::min<Index>(batch, n_vectors - first)));
        });
    }

    const simd::DesignKernels<double>& kernels_ = simd::design_kernels().float64;
    MatrixView<const double> basis_;
    std::vector<double> zeros_;
    Context& context_;
};

/// The basis holds the excluded vectors, then `used_` whose products are known, and then the next block.
class Lanczos {
public:
    Lanczos(MatrixView<const double> start, MatrixView<const double> excluded, Index count, Context& context)
        : n_(start.cols),
          width_(start.rows),
          fixed_(excluded.rows),
          room_(std::min(std::max({3 * count + 5 * width_, 8 * width_, Index{48}}), n_ - fixed_ - width_)),
          storage_((fixed_ + room_ + width_) * round_up(n_, 8)),
          basis_(storage_.data(), fixed_ + room_ + width_, n_, round_up(n_, 8)),
          entries_((room_ + width_) * (room_ + width_)),
          projected_(entries_.data(), room_ + width_, room_ + width_),
          context_(context) {
        require(
            count > 0 && width_ > 0 && room_ >= count + 2 * width_ && (fixed_ == 0 || excluded.cols == n_),
            "the matrix is too small for so many eigenvectors");
        for (Index k = 0; k < fixed_; ++k) std::copy_n(excluded.row(k), n_, basis_.row(k));
        for (Index k = 0; k < width_; ++k) std::copy_n(start.row(k), n_, basis_.row(fixed_ + k));
        for (Index k = 0; k < width_; ++k) normalize(fixed_ + k, HUGE_VAL);
    }

    LanczosResult run(const SymmetricOperator& matrix, const LanczosOptions& options) {
        LanczosResult result;
        double unchecked = 0;  // the work since the last look
        for (Index step = 1;; ++step) {
            extend(matrix);
            unchecked += matrix.cost + 0.1 * n_ * used_ * width_;
            const bool is_full = used_ + width_ > room_, is_last = step >= options.max_steps;
            const double look_cost = used_ * (0.05 * used_ * used_ + 300 + 150.0 * options.count);
            if (used_ < options.count || !(is_full || is_last || unchecked > 2 * look_cost)) continue;
            unchecked = 0;
            const Index kept =
                is_full ? std::max(options.count, (room_ + options.count - width_) * 2 / 5) : options.count;
            Buffer<double> mixtures(kept * used_);
            result.values = leading_eigenpairs(projected_.block(0, 0, used_, used_),
                                               mixtures.matrix(kept, used_), context_);
            result.converged = true;
            for (Index k = 0; k < options.count; ++k) {
                double residual = 0;
                for (Index c = 0; c < width_; ++c)
                    residual =
                        std::hypot(residual, dot(projected_.row(used_ + c), &mixtures[k * used_], used_));
                result.converged &= residual <= options.tol * std::abs(result.values[k] + options.offset) +
                                                    1e-14 * size_ + options.floor;
            }
            if (result.converged || is_last) {
                result.values.resize(options.count);
                result.vectors = mix(mixtures, options.count);
                return result;
            }
            if (is_full) restart(mixtures, result.values);
        }
    }

private:
    MatrixView<double> rows(Index first, Index count) const { return basis_.block(first, 0, count, n_); }
    double norm(Index row) const { return std::sqrt(dot(basis_.row(row), basis_.row(row), n_)); }
    void scale(Index row, double factor) {
        for (double& value : basis_.row_span(row)) value *= factor;
    }

    /// Takes the parts along `known` out of `block`, and returns them.
    std::vector<double> orthogonalize(MatrixView<double> block, MatrixView<const double> known) const {
        const Basis basis(known, context_);
        const std::vector<double> overlaps = basis.overlaps(block);
        basis.add(overlaps.data(), -1, block);
        return overlaps;
    }

    /// Gives a row length 1, and returns the length that it had. If it has shrunk much from `before`,
    /// rounding has left parts along the earlier rows. If nothing else is left, any new direction takes its
    /// place.
    double normalize(Index row, double before) {
        double total = 1;
        for (int round = 0;; ++round) {
            double after = norm(row);
            if (!(after > 1e-140) || round == 3) {
                std::generate_n(basis_.row(row), n_, [&] { return random_.uniform() - 0.5; });
                total = 0, before = HUGE_VAL, after = norm(row);
            }
            total *= after;
            scale(row, 1 / after);
            if (after > 0.3 * before || round > 6) return total;
            orthogonalize(rows(row, 1), rows(0, row));
            before = 1;
        }
    }

    void extend(const SymmetricOperator& matrix) {
        const Index first = fixed_ + used_, next = first + width_;
        const MatrixView<double> image = rows(next, width_);
        matrix.apply(rows(first, width_), image);
        // Lengths are taken in the unit of the first image, so that no square overflows or vanishes.
        for (Index c = 0; c < width_ && used_ == 0; ++c) {
            for (const double value : image.row_span(c)) unit_ = std::max(unit_, std::abs(value));
        }
        for (Index c = 0; c < width_; ++c) {
            scale(next + c, 1 / unit_);
            const double size = norm(next + c) * unit_;
            require(std::isfinite(size), "The matrix's products overflow. Rescale the data.");
            size_ = std::max(size_, size);
            std::fill_n(projected_.row(used_ + c), used_ + width_, 0.0);
            std::fill_n(projected_.row(used_ + width_ + c), used_ + width_, 0.0);
        }
        const auto subtract = [&](Index from) {
            const std::vector<double> overlaps = orthogonalize(image, rows(from, next - from));
            const Index known = std::max(from, fixed_);
            for (Index c = 0; c < width_; ++c) {
                add_scaled(&overlaps[c * (next - from) + known - from], unit_,
                           projected_.row(used_ + c) + known - fixed_, next - known);
            }
        };
        // The large parts go first. Unless after a restart, they lie along the last two blocks.
        const Index recent = used_ == restarted_at_ ? 0 : first - width_;
        if (recent > 0) orthogonalize(image, rows(0, fixed_));
        subtract(recent);
        std::vector<double> before(width_);
        for (Index c = 0; c < width_; ++c) before[c] = norm(next + c);
        subtract(0);
        for (Index c = 0; c < width_; ++c) {
            const std::vector<double> overlaps = orthogonalize(rows(next + c, 1), rows(next, c));
            for (Index b = 0; b < c; ++b) projected_(used_ + width_ + b, used_ + c) = overlaps[b] * unit_;
            projected_(used_ + width_ + c, used_ + c) = normalize(next + c, before[c]) * unit_;
        }
        used_ += width_;
    }

    Buffer<double> mix(const Buffer<double>& mixtures, Index count) const {
        Buffer<double> vectors(count * n_, 0);
        Basis(rows(fixed_, used_), context_).add(mixtures.data(), 1, vectors.matrix(count, n_));
        return vectors;
    }

    /// Keeps the leading Ritz vectors, on which the projected matrix is diagonal, and the next block.
    void restart(const Buffer<double>& mixtures, std::span<const double> values) {
        const Index kept = length(values);
        const Buffer<double> vectors = mix(mixtures, kept);
        std::ranges::fill(entries_, 0.0);
        for (Index k = 0; k < kept; ++k) {
            std::copy_n(&vectors[k * n_], n_, basis_.row(fixed_ + k));
            projected_(k, k) = values[k];
        }
        for (Index c = 0; c < width_; ++c)
            std::copy_n(basis_.row(fixed_ + used_ + c), n_, basis_.row(fixed_ + kept + c));
        used_ = restarted_at_ = kept;
    }

    Index n_, width_, fixed_, room_, used_ = 0, restarted_at_ = 0;
    Buffer<double> storage_;
    MatrixView<double> basis_;
    std::vector<double> entries_;
    MatrixView<double> projected_;  // its lower triangle, with the next block's rows below it
    double unit_ = 1e-300, size_ = 0;
    RandomStream random_{0};
    Context& context_;
};

}  // namespace

LanczosResult lanczos(const SymmetricOperator& matrix, MatrixView<const double> start,
                      MatrixView<const double> excluded, const LanczosOptions& options, Context& context) {
    return Lanczos(start, excluded, options.count, context).run(matrix, options);
}

}  // namespace statblitz::linalg
