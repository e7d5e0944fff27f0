#pragma once

#include "statblitz/linalg/design.hpp"
#include "statblitz/linalg/vectors.hpp"

namespace statblitz::optim {

/// Least squares on a growing set of columns, whose members are numbered in the order they joined.
///
/// While the set is small it keeps its Gram matrix and every member's correlation with the residual, so a
/// step costs O(members). Beyond that it keeps the residual, and a step costs O(rows).
class WorkingSet {
public:
    /// Everything that a step changes.
    struct State {
        std::vector<double> coefs;
        std::vector<double> correlations;  // with a Gram matrix
        linalg::Residual residual;         // without one
    };

    /// More `expected_solves` justify a larger Gram matrix. If `may_round`, that can be a rounded_gram().
    WorkingSet(linalg::Design& design, Index expected_solves, Context& context, bool may_round = false);

    /// Starts a new problem from zero. The members stay only if they are all the columns.
    void set_response(const linalg::Response& response);
    /// Adds columns with coefficient 0. Call set_coefs() before the next step.
    void add(std::span<const Index> columns);
    /// Shorter input is padded with zeros.
    void set_coefs(std::span<const double> coefs);

    const linalg::Design& design() const { return design_; }
    const linalg::Response& response() const { return *response_; }
    /// Of every column of the design with the response.
    std::span<const double> response_correlations() const { return response_correlations_; }
    Index size() const { return length(columns_); }
    Index column(Index member) const { return columns_[member]; }
    /// -1 for a column outside the set.
    Index member(Index column) const { return members_[column]; }
    bool is_complete() const { return size() == n_varying_; }
    bool has_gram() const { return has_gram_; }
    bool would_keep_gram(Index n_members, Index n_loaded) const;
    double squared_norm(Index member) const { return squared_norms_[member]; }
    double coef(Index member) const { return state.coefs[member]; }

    double correlation(Index member) const {
        return has_gram_ ? state.correlations[member] : design_.dot(columns_[member], state.residual);
    }
    void prefetch(Index member) const {
        if (!has_gram_) design_.prefetch(columns_[member]);
    }
    void move_to(Index member, double coef) {
        const double step = coef - state.coefs[member];
        if (step == 0) return;
        state.coefs[member] = coef;
        if (has_gram_) {
            add_scaled_(gram_.row(member), -step, state.correlations.data(), size());
        } else {
            design_.add(columns_[member], -step, state.residual);
        }
    }
    /// The multiplications in a step.
    double step_cost() const {
        return has_gram_ ? size() : (design_.is_sparse() ? 16 : 2) * design_.column_cost();
    }

    /// Sets out[member] for every member.
    void correlations(std::vector<double>& out) const;
    double squared_residual() const;
    /// The residual itself, for a set that is not complete.
    linalg::Residual residual() const;
    /// As Design::gram, but for members.
    void gram(std::span<const Index> left, std::span<const Index> right, MatrixView<double> out) const;

    State state;

private:
    void extend_gram(Index old_size);

    linalg::Design& design_;
    Context& context_;
    Index expected_solves_, n_varying_;
    const linalg::Response* response_ = nullptr;
    std::vector<double> response_correlations_, squared_norms_;
    std::vector<Index> columns_, members_;
    bool may_round_, has_gram_ = false;
    Buffer<double> gram_storage_;
    MatrixView<double> gram_;
    decltype(simd::BasicKernels<double>::add_scaled) add_scaled_ = simd::basic_kernels().float64.add_scaled;
};

}  // namespace statblitz::optim
