// A regression's matrix as solvers see it: columns sqrt(w) * (x_j - mean_j) that are never stored.
//
// The penalised solvers and the subset methods read X only through a Design. Its Gram products have a kernel
// of their own rather than BLAS: it centres and widens as it packs, which saves a second copy of each block.
#pragma once

#include <variant>

#include "statblitz/core/context.hpp"
#include "statblitz/core/sparse.hpp"
#include "statblitz/linalg/rounded_rows.hpp"

namespace statblitz::linalg {

template <Real T>
struct DenseSource {
    MatrixView<const T> storage;  // X, or its transpose if column_major
    bool column_major = false;
};

/// A CSR matrix. A solver that needs only products with all columns reads it as it is.
template <Real T>
class RowSource {
public:
    explicit RowSource(SparseView<T> rows);

    SparseView<T> rows;
    /// Made at the first call, and shared by all copies.
    const SparseView<T>& columns() const;

private:
    struct Transpose;
    std::shared_ptr<Transpose> transpose_;
};

/// The user's matrix. A SparseView is compressed by columns.
using MatrixSource = std::variant<DenseSource<float>, DenseSource<double>, SparseView<float>,
                                  SparseView<double>, RowSource<float>, RowSource<double>>;

/// A combination of the response and the columns. Adding a sparse column leaves its centring pending, so that
/// it touches only the stored rows: the vector meant is `values` less its projection on sqrt(w).
struct Residual {
    std::vector<double> values;
    double pending = 0;  // sqrt(w) . values
};

struct Response {
    Residual centered;
    double mean = 0;
    double squared_norm = 0;
};

class Design {
public:
    virtual ~Design() = default;

    Index rows() const { return rows_; }
    Index cols() const { return length(means_); }
    bool is_centered() const { return center_; }
    /// The sum of the weights, which are rescaled so that the largest is 1.
    double total_weight() const { return total_weight_; }
    std::span<const double> means() const { return means_; }
    /// Exactly 0 for a constant column.
    std::span<const double> squared_norms() const { return squared_norms_; }

    /// Centres and weights `y` like a column.
    Response response(std::span<const double> y) const;
    Residual zero() const { return {std::vector<double>(rows_)}; }
    double squared_norm(const Residual& residual) const;

    /// A copy whose weights reweigh() can change. It shares the loaded columns.
    virtual std::unique_ptr<Design> clone() const = 0;
    /// Takes weights as they are, without rescaling. A column's mean and norm follow at its next measure().
    void reweigh(std::span<const double> weights);
    /// Does nothing unless the design has been reweighed.
    virtual void measure(std::span<const Index> columns, Context& context) = 0;

    /// Makes `columns` available to dot() and add().
    virtual void load(std::span<const Index> columns, Context& context) = 0;
    virtual double dot(Index column, const Residual& residual) const = 0;
    virtual void add(Index column, double factor, Residual& residual) const = 0;
    /// Announces that `column` will be read soon.
    virtual void prefetch(Index /*column*/) const {}

    /// out(k, j) = column j . residuals[k], for every column, in one pass over the matrix.
    virtual void correlate(std::span<const Residual> residuals, MatrixView<double> out,
                           Context& context) const = 0;
    /// As correlate(), but the results may be too large in size by some 1e-4 of the two norms' product. It is
    /// quicker if called often.
    virtual void overstate(std::span<const Residual> residuals, MatrixView<double> out, Context& context) {
        correlate(residuals, out, context);
    }
    /// out[k] = sum_j coefs(k, j) column j, with nothing pending. The columns need not be loaded.
    virtual void combine(MatrixView<const double> coefs, std::span<Residual> out, Context& context) const = 0;
    /// scores = X coefs + intercept, and out = X' (h * scores), in one pass over the matrix. False, with
    /// nothing done, unless that is quicker than two.
    virtual bool curve(const double* /*coefs*/, double /*intercept*/, const double* /*h*/, double* /*scores*/,
                       double* /*out*/, Context& /*context*/) const {
        return false;
    }
    /// Null unless such a copy is quicker and small.
    virtual std::unique_ptr<RoundedRows> rounded_rows(Context& /*context*/) const { return nullptr; }
    /// As dot() and add() on several columns, in parallel. They need not be loaded, and nothing more is left
    /// pending.
    virtual void correlate(std::span<const Index> columns, const Residual& residual, double* out,
                           Context& context) const = 0;
    virtual void add(std::span<const Index> columns, const double* coefs, Residual& residual,
                     Context& context) const = 0;
    /// The number of residuals that correlate() takes for little more than the cost of one.
    virtual Index batch_size() const = 0;
    /// out(a, b) = column left[a] . column right[b]. The list `right` must end with the list `left`.
    virtual void gram(std::span<const Index> left, std::span<const Index> right, MatrixView<double> out,
                      Context& context) const = 0;
    /// gram(columns, columns) from float32 products, if the matrix is float32, that is quicker, and the
    /// result is so well conditioned that their rounding hardly moves a solution. Otherwise false.
    virtual bool rounded_gram(std::span<const Index> /*columns*/, MatrixView<double> /*out*/,
                              Context& /*context*/) const {
        return false;
    }

    virtual bool is_sparse() const = 0;
    /// The mean number of values stored in a column.
    virtual double column_cost() const = 0;
    virtual double column_cost(Index /*column*/) const { return rows_; }
    /// The bytes that a solver may use for caches once it has loaded so many columns. The total then stays
    /// within one copy of the matrix, or a small constant.
    virtual double spare_bytes(Index n_loaded) const = 0;

protected:
    Design(Index rows, Index cols, std::span<const double> weights, bool center);

    const double* scale() const { return root_weights_.empty() ? nullptr : root_weights_.data(); }
    double scale_at(Index row) const { return root_weights_.empty() ? 1 : root_weights_[row]; }
    /// Sets a column's mean and norm from its weighted sums of (x - pivot) and of the square of that.
    void set_moments(Index column, double pivot, double sum, double squares);

    static constexpr double least_spare_bytes = 64e6;
    bool center_, reweighed_ = false;
    Index heaviest_row_ = 0;  // its values are the pivots, so that a constant column gives exact zeros

private:
    Index rows_;
    double total_weight_;
    std::vector<double> root_weights_, means_, squared_norms_;
};

/// `weights` is empty for equal weights. The design reads `source` for as long as it lives.
std::unique_ptr<Design> make_design(const MatrixSource& source, std::span<const double> weights, bool center,
                                    Context& context);

template <Real T>
std::unique_ptr<Design> make_design(const DenseSource<T>& source, std::span<const double> weights,
                                    bool center, Context& context);
template <Real T>
std::unique_ptr<Design> make_design(const SparseView<T>& source, std::span<const double> weights, bool center,
                                    Context& context);
template <Real T>
std::unique_ptr<Design> make_design(const RowSource<T>& source, std::span<const double> weights, bool center,
                                    Context& context);

}  // namespace statblitz::linalg
