#pragma once

#include "statblitz/linalg/cholesky.hpp"
#include "statblitz/linalg/design.hpp"

namespace statblitz::optim {

/// A matrix with the rows of weight 0 masked, and centred if the model has an intercept.
struct CenteredData {
    CenteredData(const linalg::MatrixSource& source, std::span<const double> weights, bool intercept,
                 Context& context);

    double weight(Index i) const { return weights.empty() ? 1 : weights[i]; }

    const linalg::MatrixSource& source;
    std::span<const double> weights;  // the largest is 1; empty if all are
    double total_weight;
    bool intercept;
    std::unique_ptr<linalg::Design> design;
};

/// Stands in for [X 1]' diag(h) [X 1] + diag(l2) on some columns: if `factored`, the matrix itself or that of
/// a sample of the rows, and otherwise its diagonal.
class CurvatureModel {
public:
    CurvatureModel(const CenteredData& data, std::span<const double> h, std::vector<Index> columns,
                   std::span<const double> l2, double least_total, bool factored, Context& context);

    /// The rows that stand for a dense matrix with more than twice as many.
    static Index sample_size(Index n_columns) { return 2000 + 50 * n_columns; }

    bool is_exact() const { return !sampled_ && !is_diagonal(); }
    bool is_diagonal() const { return factor_.size() < length(diagonal_); }
    const std::vector<double>& diagonal() const { return diagonal_; }

    /// out = inverse(model) gradient for the rows `outputs`, each with an entry for each column and then the
    /// intercept. The other columns get 0. Outputs that share the model may give their `own_sums` [X 1]' h,
    /// which centre it.
    void solve(MatrixView<const double> gradient, MatrixView<double> out, std::span<const Index> outputs,
               MatrixView<const double> own_sums) const;

private:
    std::vector<Index> columns_;
    Index n_cols_;
    bool intercept_, sampled_ = false;
    double total_ = 0;
    std::vector<double> shifts_;  // to the means under h, which decouple the intercept from the columns
    std::vector<double> diagonal_;
    linalg::UpdatableCholesky factor_;
};

}  // namespace statblitz::optim
