#pragma once

#include "statblitz/linalg/design.hpp"
#include "statblitz/linalg/vectors.hpp"

namespace statblitz::optim {

/// For each output of the model, one value for each row.
using Scores = std::vector<linalg::Residual>;

/// Least squares on a growing set of coordinates, whose members are numbered in the order they joined. A
/// coordinate is output * columns + column, and each output has a design and a residual.
///
/// While the set is small it keeps its Gram matrix and every member's correlation with the residual, so a
/// step costs O(members). Beyond that it keeps the residual, and a step costs O(rows).
class WorkingSet {
public:
    /// Everything that a step changes.
    struct State {
        std::vector<double> coefs;
        std::vector<double> correlations;  // with a Gram matrix
        Scores residuals;                  // without one
    };

    /// The members of one output.
    struct Part {
        std::vector<Index> members, columns;
    };

    /// More `expected_solves` justify a larger Gram matrix. If `may_round`, that can be a rounded_gram().
    WorkingSet(std::vector<linalg::Design*> designs, Index expected_solves, Context& context,
               bool may_round = false);

    void clear();
    /// Extend `origin` to the new members, and call set_coefs(), before the next step.
    void add(std::span<const Index> coordinates);
    /// Follows a change of the designs' weights.
    void reweigh();
    /// Only if it has one, and until the next reweigh(), which must also follow any add().
    void replace_gram(MatrixView<const double> gram);
    /// Goes there from `origin`. Shorter input is padded with zeros.
    void set_coefs(std::span<const double> coefs);

    const linalg::Design& design(Index output = 0) const { return *designs_[output]; }
    Index n_outputs() const { return length(designs_); }
    const Part& part(Index output) const { return parts_[output]; }
    Index size() const { return length(coordinates_); }
    std::span<const Index> coordinates() const { return coordinates_; }
    Index coordinate(Index member) const { return coordinates_[member]; }
    Index output(Index member) const { return places_[member].output; }
    /// -1 for a coordinate outside the set.
    Index member(Index coordinate) const { return members_[coordinate]; }
    bool is_complete() const { return size() == n_varying_; }
    bool has_gram() const { return has_gram_; }
    bool would_keep_gram(Index n_members, Index n_loaded) const;
    double squared_norm(Index member) const { return squared_norms_[member]; }
    double coef(Index member) const { return state.coefs[member]; }

    double correlation(Index member) const {
        if (has_gram_) {
            double sum = state.correlations[member];
            for (int a = 0; a < n_deferred_; ++a) sum += factors_[a] * gram_(member, deferred_[a]);
            return sum;
        }
        const auto [output, column] = places_[member];
        return designs_[output]->dot(column, state.residuals[output]);
    }
    void prefetch(Index member) const {
        if (!has_gram_) return designs_[0]->prefetch(places_[member].column);
        for (Index before = 0; before <= 40 && n_deferred_ > 0; before += 8)
            __builtin_prefetch(gram_.row(member) + member - before);
    }
    /// A large Gram matrix is read for several moves at once, by all threads. Until settle(), only
    /// correlation() sees those moves.
    void move_to(Index member, double coef) {
        const double step = coef - state.coefs[member];
        if (step == 0) return;
        state.coefs[member] = coef;
        if (has_gram_ && size() > 400) {
            deferred_[n_deferred_] = member, factors_[n_deferred_] = -step;
            if (++n_deferred_ == max_deferred) settle();
        } else if (has_gram_) {
            add_scaled_(gram_.row(member), -step, state.correlations.data(), size());
        } else {
            const auto [output, column] = places_[member];
            designs_[output]->add(column, -step, state.residuals[output]);
        }
    }
    void settle();
    /// The mean number of values stored in a member's column.
    double column_cost() const { return size() > 0 ? stored_ / size() : design().column_cost(); }
    /// The multiplications in a step.
    double step_cost() const { return has_gram_ ? size() : (design().is_sparse() ? 16 : 2) * column_cost(); }

    /// Sets out[member] for every member.
    void correlations(std::vector<double>& out) const;
    double squared_residual() const;
    /// Only with a Gram matrix.
    const double* gram_row(Index member) const { return gram_.row(member); }
    /// As Design::gram, but for members.
    void gram(std::span<const Index> left, std::span<const Index> right, MatrixView<double> out) const;

    /// A state that is known exactly, and its squared residual. They define the problem.
    State origin;
    double origin_squares = 0;
    State state;

private:
    struct Place {
        std::int32_t output, column;
    };

    void measure(Index first_member);
    void extend_gram(Index old_size);
    void compute_gram(std::span<const Index> left, std::span<const Index> right,
                      MatrixView<double> out) const;

    std::vector<linalg::Design*> designs_;
    Context& context_;
    Index expected_solves_, n_varying_;
    double stored_ = 0;
    std::vector<double> squared_norms_;
    std::vector<Index> coordinates_, members_;
    std::vector<Place> places_;
    std::vector<Part> parts_;
    bool may_round_, has_gram_ = false;
    static constexpr int max_deferred = 24;
    int n_deferred_ = 0;
    Index deferred_[max_deferred];
    double factors_[max_deferred];
    Buffer<double> gram_storage_;
    MatrixView<double> gram_;
    decltype(simd::BasicKernels<double>::add_scaled) add_scaled_ = simd::basic_kernels().float64.add_scaled;
};

/// Adds to `residual` one output's columns of `design`, each times `factor` and its member's coefficient.
void add_columns(const linalg::Design& design, const WorkingSet::Part& part, std::span<const double> coefs,
                 double factor, linalg::Residual& residual, Context& context);

}  // namespace statblitz::optim
