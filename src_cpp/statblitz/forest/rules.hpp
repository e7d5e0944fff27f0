// The three interchangeable parts of the grower. Each thread has its own instances.
#pragma once

#include "statblitz/core/random.hpp"
#include "statblitz/forest/data_matrix.hpp"
#include "statblitz/forest/trees.hpp"
#include "statblitz/simd/forest.hpp"

namespace statblitz::forest {

/// The training rows in a node, in increasing order.
struct Node {
    std::span<const Row> rows;
    const double* weights;        // positive
    const double* targets;        // what Relabeller::target gave for each row
    simd::TargetSummary summary;  // of `targets`

    Index size() const { return length(rows); }
};

/// What a split should separate. Each row brings `per_row` amounts, each to one of `totals.size()` slots:
/// either its weight to the slots of its classes, or weight * (response - centre) * scale to every slot.
struct Labels {
    Index per_row = 1;
    const std::int32_t* classes = nullptr;  // node size x per_row, or null
    const double* responses = nullptr;      // node size x per_row, if there are no classes
    std::vector<double> centers;
    double scale = 1;
    double low = 0, high = 1;  // bounds on the responses, less their centres
    std::vector<double> totals;
    Index min_rows = 1;  // that each side needs, if that is more than the split rule's own limit

    Index width() const { return length(totals); }

    /// Calls add(slot, amount) for the amounts of the node's i-th row.
    template <class Add>
    void for_amounts(Index i, double weight, Add&& add) const {
        if (classes) {
            for (Index k = 0; k < per_row; ++k) add(classes[i * per_row + k], weight);
        } else {
            for (Index k = 0; k < per_row; ++k)
                add(k, weight * ((responses[i * per_row + k] - centers[k]) * scale));
        }
    }
};

class Relabeller {
public:
    virtual ~Relabeller() = default;
    /// A number that travels with each row, in Node::targets, to spare the rules a scattered read.
    virtual double target(Row row) const = 0;
    /// Fills `labels`, valid until the next call. Returns false if there is nothing to separate.
    virtual bool relabel(const Node& node, Labels& labels) = 0;
};

struct Split {
    enum class Missing : std::uint8_t { unseen, left, right };

    std::int32_t feature = -1;  // negative if there is no split
    double gain = 0;            // the fall in weight x impurity
    int bin = -1;               // if not negative, the last bin on the left; it replaces `threshold`
    double threshold = 0;
    Missing missing = Missing::unseen;
    std::vector<std::int32_t> levels;  // of a categorical feature, those on the left, increasing
    Index n_levels = 2;                // of a categorical feature, all those in the node
    Index n_drawn = 1;                 // the features that were searched
};

class SplitRule {
public:
    virtual ~SplitRule() = default;
    /// Called with the root of each tree. Its splits must not depend on the trees grown before.
    virtual void start_tree(const Node& root, std::uint64_t seed) = 0;
    /// How many features it searches at a node.
    virtual Index max_features() const = 0;
    /// A split that leaves rows on both sides, or none.
    virtual Split find(const Node& node, const Labels& labels) = 0;
};

class LeafRule {
public:
    virtual ~LeafRule() = default;
    /// Appends one leaf to the arrays of `tree` that it uses. `number` is the tree's place in its forest.
    virtual void add_leaf(const Node& node, Index number, Trees& tree) = 0;
};

struct Rules {
    std::unique_ptr<Relabeller> relabeller;
    std::unique_ptr<SplitRule> splitter;
    std::unique_ptr<LeafRule> leaves;
};

}  // namespace statblitz::forest
