// The search of fast S, fast LTS and fast MCD: two steps from each of many random starts on a subsample, more
// steps for the best of those, and convergence on all rows for the very best.
//
// The high-breakdown search. It minimises a Criterion (S scale, trimmed squares, a quantile or the covariance
// determinant) from random elemental starts, on a subsample and then on all rows. Python whitens the columns
// first, with long rows shortened so that leverage points do not decide the coordinates.
#pragma once

#include "statblitz/robust/criteria.hpp"

namespace statblitz::robust {

struct SearchOptions {
    Index n_starts = 1000, n_finalists = 2;
    double tol = 1e-10;  // on the change in the residuals, relative to the objective
    Index max_iter = 500;
    std::uint64_t seed = 0;
    std::span<const double> guesses = {};  // p coefficients for each; they join the promising starts
};

/// The finalists, best first. There are none if no start has a finite objective.
std::vector<Candidate> search(const Sample& sample, const Criterion& criterion, const SearchOptions& options,
                              Context& context);

}  // namespace statblitz::robust
