#include "statblitz/linear/sandwich.hpp"

#include <cmath>
#include <numeric>

#include "statblitz/linalg/blas.hpp"

namespace statblitz::linear {
namespace {

using linalg::gemm;
using linalg::Op;

constexpr Index block_rows = 128;

/// A block of rows, without their weights, times the products.
class Block {
public:
    explicit Block(const SandwichProblem& problem)
        : problem_(problem),
          p_(length(problem.centres)),
          rows_(block_rows * (p_ + 1)),
          products_(block_rows * problem.products.cols),
          factors_((problem.residuals.rows + 3) * block_rows),
          moves_(problem.with_covariance * block_rows * problem.n_terms) {}

    void add(Index first, Index size, MatrixView<double> sums) {
        std::visit([&](const auto& X) { multiply(X, first, size); }, problem_.X);
        const Index n_targets = problem_.residuals.rows, n_terms = problem_.n_terms;
        const auto products = products_.matrix(size, problem_.products.cols);
        const auto factors = factors_.matrix(n_targets + 3, size);
        for (Index i = 0; i < size; ++i) {
            const double weight = problem_.weights[first + i];
            const double copies = problem_.counts.empty() || weight == 0 ? 1 : problem_.counts[first + i];
            double* a = products.row(i);
            if (weight == 0) std::fill_n(a, products.cols, 0);
            const double leverage = weight == 0 ? 0 : weight / copies * squared_length(i, a);
            const bool alone = leverage > problem_.highest_leverage;
            const double inflation = alone ? 0 : 1 / (1 - leverage);
            for (Index t = 0; t < n_targets; ++t) {
                const double residual = problem_.residuals(t, first + i) * inflation;
                factors(t, i) = residual * residual / copies;
            }
            factors(n_targets, i) = inflation;
            factors(n_targets + 1, i) = alone;
            factors(n_targets + 2, i) = inflation * inflation * inflation / copies;
            if (problem_.with_covariance) {
                const double size = std::sqrt(weight * factors(0, i));
                for (Index j = 0; j < n_terms; ++j) moves_[i * n_terms + j] = a[j] * size;
            } else if (weight > 0 && !alone) {
                const double share = std::max(leverage - weight / copies * problem_.products(p_, p_), 0.0);
                for (Index t = 0; t < problem_.n_fits; ++t) {
                    const double noise = factors(t, i) * (1 - leverage), fit = a[n_terms + t];
                    const double square = weight * fit * fit;
                    const double parts[SandwichProblem::sums_per_fit] = {
                        copies * share * noise,
                        copies * share * noise * noise,
                        copies * share,
                        copies * share * share * inflation,
                        weight,
                        weight * fit,
                        square,
                        square * factors(t, i),
                        square * inflation,
                        square * square * factors(n_targets + 2, i)};
                    double* total = sums.row(n_targets + 3) + t * SandwichProblem::sums_per_fit;
                    for (const double part : parts) *total++ += part;
                }
            }
            for (Index j = 0; j < n_terms; ++j) a[j] *= a[j] * weight;
        }
        if (problem_.with_covariance) {
            linalg::syrk<double>(Op::transpose, 1, moves_.matrix(size, n_terms), 1,
                                 sums.block(n_targets + 3, 0, n_terms, n_terms));
        }
        const auto squares = products.block(0, 0, size, n_terms);
        gemm<double>(Op::none, Op::none, 1, factors.block(0, 0, n_targets + 2, size), squares, 1,
                     sums.block(0, 0, n_targets + 2, n_terms));
        double* fourth_powers = sums.row(n_targets + 2);
        for (Index i = 0; i < size; ++i) {
            const double *a = squares.row(i), factor = factors(n_targets + 2, i);
            for (Index j = 0; j < n_terms; ++j) fourth_powers[j] += factor * a[j] * a[j];
        }
    }

private:
    double squared_length(Index i, const double* a) const {
        const Index first = problem_.n_terms + problem_.n_fits, width = problem_.products.cols;
        return width > first ? std::transform_reduce(a + first, a + width, a + first, 0.0)
                             : std::transform_reduce(a, a + p_ + 1, &rows_[i * (p_ + 1)], 0.0);
    }

    template <Real T>
    void multiply(const StridedRows<T>& X, Index first, Index size) {
        const auto rows = rows_.matrix(size, p_ + 1);
        const double *centres = problem_.centres.data(), *scales = problem_.scales.data();
        const bool by_columns = X.column_stride != 1;
        const Index ahead = std::min(size, problem_.residuals.cols - first - size);
        for (Index j = 0; j < p_ && by_columns; ++j) {
            const T* x = X.data + first + j * X.column_stride;
            // There are too many columns for the processor to follow each by itself.
            for (Index i = 0; i < ahead; i += 64 / sizeof(T)) __builtin_prefetch(x + size + i, 0, 2);
            for (Index i = 0; i < size; ++i) rows(i, j) = (x[i] - centres[j]) * scales[j];
        }
        for (Index i = 0; i < size; ++i) {
            const T* x = X.data + (first + i) * X.row_stride;
            double* z = rows.row(i);
            for (Index j = 0; j < p_ && !by_columns; ++j) z[j] = (x[j] - centres[j]) * scales[j];
            z[p_] = 1;
        }
        gemm<double>(Op::none, Op::none, 1, rows, problem_.products, 0,
                     products_.matrix(size, problem_.products.cols));
    }

    /// Each row starts as the row of zeros, and only its stored values cost a product.
    void multiply(const SparseView<double>& X, Index first, Index size) {
        const Index width = problem_.products.cols;
        const auto add_product = [&](double* a, Index j, double factor) {
            const double* row = problem_.products.row(j);
            for (Index k = 0; k < width; ++k) a[k] += factor * row[k];
        };
        if (zero_row_.empty()) {
            zero_row_.assign(p_ + 1, 1);
            zero_product_.assign(width, 0);
            for (Index j = 0; j < p_; ++j) zero_row_[j] = -problem_.centres[j] * problem_.scales[j];
            for (Index j = 0; j <= p_; ++j) add_product(zero_product_.data(), j, zero_row_[j]);
        }
        for (Index i = 0; i < size; ++i) {
            double *z = &rows_[i * (p_ + 1)], *a = &products_[i * width];
            std::ranges::copy(zero_row_, z);
            std::ranges::copy(zero_product_, a);
            for (Index k = X.starts[first + i]; k < X.starts[first + i + 1]; ++k) {
                const double value = X.values[k] * problem_.scales[X.indices[k]];
                z[X.indices[k]] += value;
                add_product(a, X.indices[k], value);
            }
        }
    }

    const SandwichProblem& problem_;
    Index p_;
    Buffer<double> rows_, products_, factors_, moves_;
    std::vector<double> zero_row_, zero_product_;
};

}  // namespace

std::vector<double> sandwich_sums(const SandwichProblem& problem, Context& context) {
    const Index n = problem.residuals.cols, p = length(problem.centres);
    require(length(problem.scales) == p && length(problem.weights) == n &&
                (problem.counts.empty() || length(problem.counts) == n) && problem.products.rows == p + 1 &&
                problem.n_terms > std::max<Index>(p, 1) && problem.n_fits >= 0 &&
                problem.n_fits <= problem.residuals.rows &&
                problem.n_terms + problem.n_fits <= problem.products.cols,
            "the parts of the sandwich do not match");
    const Index height = problem.n_sums(), size = height * problem.n_terms;
    const Index most_tasks = std::clamp<Index>((Index{1} << 22) / size, 1, 128);
    const Index chunk = round_up(std::max(ceil_div(n, most_tasks), chunk_size(p * p, 1 << 20)), block_rows);
    std::vector<double> sums(std::max<Index>(1, ceil_div(n, chunk)) * size);
    context.parallel_chunks(n, chunk, [&](Index first, Index last, int) {
        Block block(problem);
        for (Index start = first; start < last; start += block_rows) {
            context.checkpoint();
            block.add(start, std::min(block_rows, last - start),
                      {&sums[first / chunk * size], height, problem.n_terms});
        }
    });
    for (Index k = size; k < length(sums); ++k) sums[k % size] += sums[k];
    sums.resize(size);
    return sums;
}

}  // namespace statblitz::linear
