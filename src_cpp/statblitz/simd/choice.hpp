// One person's logit choices, averaged over draws of their tastes, with one draw in each vector lane.
#pragma once

#include "statblitz/simd/dispatch.hpp"

namespace statblitz::simd {

/// Draws are stored in multiples of this, which suits every vector width.
constexpr Index draw_group = 8;

/// Taste k is latent_k, or exp(latent_k) where `exponential`, with latent = means + factor * draw.
struct Tastes {
    Index size;
    const double* means;      // size
    const double* factor;     // size x size, lower triangular
    const bool* exponential;  // size
};

struct Panel {
    Index situations;
    const Index* starts;        // situations + 1; subtract the first to number the rows below
    const double* attributes;   // rows x tastes; the chosen alternative's are 0
    const double* utilities;    // rows: the part that is the same in all draws; the chosen alternative's is 0
    const double* draws;        // groups x tastes x draw_group
    const double* log_weights;  // groups x draw_group, or null; for importance sampling
    Index n_draws;
};

/// Means over the draws, each weighted by the probability that it gives to the person's choices.
struct PanelMeans {
    double* probabilities;  // rows
    double* tastes;         // tastes
    double* by_means;       // tastes: the derivative of the log-likelihood
    double* by_factor;      // tastes x tastes: the same, in the lower triangle
};

struct ChoiceKernels {
    /// Returns the simulated log-likelihood. Unless `conditional`, all draws weigh the same.
    /// `scratch` is aligned, with draw_group * (2 * rows + tastes * (tastes + 3)) entries.
    double (*simulate)(const Tastes& tastes, const Panel& panel, bool conditional, const PanelMeans& means,
                       double* scratch);
};

STATBLITZ_DECLARE_KERNELS(ChoiceKernels, choice_kernels)

}  // namespace statblitz::simd
