#pragma once

#include "statblitz/graphical/site_sampler.hpp"

namespace statblitz::graphical {

struct GibbsOptions {
    Index n_chains = 1, n_warmup = 0, n_draws = 0, thin = 1;
    bool sequential = false;  // visit the variables in order, not colour by colour
    bool metropolis = false;
    bool block = false;  // redraw strongly coupled variables jointly before each sweep
    std::uint64_t seed = 0;
    MatrixView<const State> initial;  // no rows, or one for each chain
};

struct GibbsResult {
    std::vector<std::int32_t> counts;  // chain x half of the draws x state of a variable
    std::vector<double> log_weights;   // chain x draw
    std::vector<double> acceptance;    // for each chain: the share of proposals to change that were accepted
    std::vector<double> trapping;      // as in Blocks
};

/// Draws go to `draws` (chain * draw x variable), unless that has no rows.
template <class Code>
GibbsResult gibbs(const FactorGraph& graph, std::span<const State> evidence, const GibbsOptions& options,
                  MatrixView<Code> draws, Context& context);

}  // namespace statblitz::graphical
