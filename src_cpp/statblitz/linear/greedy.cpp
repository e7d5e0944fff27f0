#include "statblitz/linear/sparse_methods.hpp"

namespace statblitz::linear {

void take_fit(SparseSolution& solution, SubsetFit& fit, Context& context) {
    solution.support.assign(fit.support().begin(), fit.support().end());
    solution.coefs = fit.refined_coefs(context);
    solution.rss = fit.rss();
}

SparseSolution solution_of(SubsetFit& fit, Context& context) {
    SparseSolution solution;
    take_fit(solution, fit, context);
    solution.iterations = fit.size();
    return solution;
}

SparseSolution greedy_selection(const Regression& regression, SubsetFit::Score score, Index max_size,
                                double target_rss, Context& context) {
    SubsetFit fit(regression);
    context.plan(max_size);
    while (fit.size() < max_size && fit.rss() > target_rss && fit.add_best(score)) context.advance();
    return solution_of(fit, context);
}

}  // namespace statblitz::linear
