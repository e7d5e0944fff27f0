// The simulated log-likelihood of a mixed logit, and its gradient, for each person.
#pragma once

#include "statblitz/core/context.hpp"

namespace statblitz::choice {

/// Rows are sorted by person and situation, and hold differences from the situation's chosen alternative.
struct Choices {
    MatrixView<const double> fixed;           // rows x attributes whose taste is common
    MatrixView<const double> random;          // rows x attributes whose taste varies
    std::span<const Index> situation_starts;  // situations + 1, into the rows
    std::span<const Index> person_starts;     // people + 1, into the situations
};

/// See simd::Tastes.
struct Population {
    std::span<const double> fixed, means, factor;
    std::span<const bool> exponential;
};

/// Person i uses set i modulo their number. A set is groups x tastes x simd::draw_group.
struct Draws {
    MatrixView<const double> sets;
    /// Empty, or for each set the log of the standard law over that of its draws, padded like them.
    std::span<const double> log_weights;
    Index count;
};

/// Probabilities and tastes are means over the draws, given the person's choices if `conditional`.
struct Simulation {
    Buffer<double> log_likelihoods;  // people
    Buffer<double> scores;           // people x (fixed + means + the factor's square)
    Buffer<double> tastes;           // people x means
    Buffer<double> probabilities;    // rows
};

Simulation simulate(const Choices& choices, const Population& population, const Draws& draws,
                    bool conditional, Context& context);

}  // namespace statblitz::choice
