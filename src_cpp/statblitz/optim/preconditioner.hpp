// The curvature models of one Newton step, as rich as their cost allows.
//
// A richer model saves steps of conjugate gradients, but how many depends on the data. So the richest is
// built whose cost is within that of the steps which an earlier direction needed.
#pragma once

#include <optional>

#include "statblitz/optim/curvature.hpp"

namespace statblitz::optim {

class Preconditioner {
public:
    /// `curvatures` has an entry for each output. `allowance` is in steps.
    Preconditioner(const CenteredData& data, std::span<const linalg::Residual> curvatures,
                   const std::vector<Index>& columns, std::span<const double> l2, double least_total,
                   double allowance, Context& context);

    /// Whether each output has a factor of its own Hessian, or of that of a sample of the rows.
    bool is_close() const { return is_close_; }
    bool is_exact() const { return model_of_.size() == 1 && models_[0]->is_exact(); }
    /// The allowance that would buy a richer model; infinite if there is none.
    double next_cost() const { return next_cost_; }

    /// For each column in use, over the outputs.
    std::vector<double> largest_diagonal() const;

    /// Whether no row's curvature has changed much, and the allowance buys no richer model.
    bool still_suits(std::span<const linalg::Residual> curvatures, double allowance) const;

    /// Both have a row for each output, laid out as in CurvatureModel::solve.
    void solve(MatrixView<const double> gradient, MatrixView<double> out, Context& context) const;

private:
    std::vector<std::optional<CurvatureModel>> models_;
    std::vector<Index> model_of_;              // by output
    std::vector<std::vector<Index>> batches_;  // of outputs that one model solves together
    std::vector<linalg::Residual> curvatures_;
    std::vector<double> own_sums_;  // by output, if outputs share models
    bool is_close_ = false;
    double next_cost_, solve_cost_;
};

}  // namespace statblitz::optim
