// The treatment effect subset scan (McFowland, Somanchi and Neill 2018).
#pragma once

#include "statblitz/core/context.hpp"

namespace statblitz::causal {

/// The rows are sorted by cell, and within a cell by outcome. A cell is one profile of covariates.
struct ScanData {
    MatrixView<const std::int32_t> profiles;  // cells x covariates; values are numbered from 0
    std::span<const Index> starts;            // (cells + 1) offsets into the rows
    std::span<const double> outcomes;
    std::span<const double> weights;  // positive; a row counts as so many
    std::span<const std::uint8_t> treated;
};

struct ScanOptions {
    std::span<const double> alphas;
    double lower_share = 0.5;  // of each alpha, in the lower tail; the rest is in the upper one
    Index n_restarts = 1, n_permutations = 0;
    std::uint64_t seed = 0;
};

struct ScanResult {
    std::vector<double> scores;        // of the data, and then of each permutation within cells
    std::vector<std::uint8_t> chosen;  // for each value of each covariate in turn
    double alpha = 0, extreme = 0;     // the best level, and how many of the subgroup's treated reach it
};

/// Maximises the Berk-Jones statistic over the levels and over products of subsets of the covariates' values.
ScanResult scan_subsets(const ScanData& data, const ScanOptions& options, Context& context);

}  // namespace statblitz::causal
