#include "statblitz/optim/subproblem.hpp"

namespace statblitz::optim {

Point mix(std::span<const Point* const> points, std::span<const double> weights, const WorkingSet& set,
          const Penalty& penalty) {
    const auto add = [](const std::vector<double>& term, double weight, std::vector<double>& sum) {
        sum.resize(std::max(sum.size(), term.size()));
        linalg::add_scaled(term.data(), weight, sum.data(), length(term));
    };
    const Point& last = *points.back();
    Point sum;
    sum.scores.resize(last.scores.size());
    for (Index a = 0; a < length(points); ++a) {
        add(points[a]->coefs, weights[a], sum.coefs);
        add(points[a]->intercepts, weights[a], sum.intercepts);
        add(points[a]->scored, weights[a], sum.scored);
        for (Index k = 0; k < length(sum.scores); ++k)
            add(points[a]->scores[k].values, weights[a], sum.scores[k].values);
    }
    for (Index m = 0; m < length(sum.coefs); ++m)
        sum.coefs[m] =
            penalty[set.coordinate(m)].reachable(m < length(last.coefs) ? last.coefs[m] : 0, sum.coefs[m]);
    return sum;
}

}  // namespace statblitz::optim
