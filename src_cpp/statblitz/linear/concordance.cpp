#include "statblitz/linear/concordance.hpp"

#include <numeric>

namespace statblitz::linear {

// The rows are taken in order of score. A Fenwick tree over the times holds the differences of the weight,
// among the rows so far, that outlives each time.
double concordance(const optim::RiskSets& sets, std::span<const double> scores,
                   std::span<const double> weights) {
    const auto rows = sets.rows();
    const auto weight = [&](Index i) { return weights.empty() ? 1 : weights[i]; };
    std::vector<double> tree(sets.times().size() + 2);
    const auto add = [&](Index time, double change) {
        for (Index node = time + 1; node < length(tree); node += node & -node) tree[node] += change;
    };
    const auto pairs_of = [&](std::span<const Index> some) {
        double sum = 0;
        for (const Index i : some) {
            for (Index node = rows[i].end + 1; rows[i].fails && node > 0; node -= node & -node)
                sum += weight(i) * tree[node];
        }
        return sum;
    };
    std::vector<Index> order(rows.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](Index i) { return scores[i]; });
    double concordant = 0;
    for (auto begin = order.begin(), end = begin; begin != order.end(); begin = end) {
        end = std::find_if(begin, order.end(), [&](Index i) { return scores[i] != scores[*begin]; });
        const std::span<const Index> tied(begin, end);
        concordant += pairs_of(tied) / 2;
        for (const Index i : tied) {
            if (rows[i].begin < rows[i].end) add(rows[i].begin, weight(i)), add(rows[i].end, -weight(i));
        }
        concordant += pairs_of(tied) / 2;
    }
    return concordant / pairs_of(order);
}

}  // namespace statblitz::linear
