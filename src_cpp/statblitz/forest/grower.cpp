#include "statblitz/forest/grower.hpp"

#include <cmath>

namespace statblitz::forest {

Grower::Grower(const Features& features, Rules rules, const GrowthLimits& limits, Context& context,
               std::span<const Index> groups)
    : features_(features),
      rules_(std::move(rules)),
      limits_(limits),
      context_(context),
      kernels_(simd::forest_kernels()),
      capacity_(features.table().rows),
      rows_(2 * capacity_),
      weights_(2 * capacity_),
      targets_(2 * capacity_),
      values_(capacity_),
      goes_left_(capacity_),
      tests_(features, groups, rules_.splitter->max_features()) {}

simd::RowArrays Grower::arrays(Index depth, Index first) {
    const Index offset = depth % 2 * capacity_ + first;
    return {&rows_[offset], &weights_[offset], &targets_[offset]};
}

Node Grower::node_of(const Pending& pending) {
    const auto [rows, weights, targets] = arrays(pending.depth, pending.first);
    return {{rows, static_cast<std::size_t>(pending.size)}, weights, targets, pending.summary};
}

void Grower::examine(Pending& pending) {
    Node node = node_of(pending);
    node.summary = pending.summary = kernels_.summarise(node.weights, node.targets, node.size());
    if (pending.depth >= limits_.max_depth || node.size() < limits_.min_split_rows) return;
    if (!rules_.relabeller->relabel(node, labels_)) return;
    pending.split = rules_.splitter->find(node, labels_);
    if (pending.split.gain < min_gain_) pending.split.feature = -1;
}

/// Marks the rows that go left and counts them. A cut between bins gets its threshold here, halfway between
/// the nearest bins that the node fills.
Index Grower::flag_rows(const Node& node, Split& split) {
    const bool missing_left = split.missing == Split::Missing::left;
    const Index n = node.size();
    std::uint8_t* flags = goes_left_.data();
    Index n_left = 0;
    if (split.bin < 0) {
        features_.gather(split.feature, node.rows, values_.data());
        const bool by_level = features_.levels(split.feature) > 0;
        for (Index i = 0; i < n; ++i) {
            const double value = values_[i];
            flags[i] = std::isnan(value) ? missing_left
                       : by_level        ? contains(split.levels, value)
                                         : value <= split.threshold;
            n_left += flags[i];
        }
        return n_left;
    }
    features_.gather_bins(split.feature, node.rows, flags);
    const auto last = static_cast<std::uint8_t>(split.bin);
    const std::uint8_t shift = missing_left;  // adding one takes the missing bin round to the front
    std::uint8_t gap = 255;
    std::uint32_t count = 0;
    for (Index i = 0; i < n; ++i) {
        gap = std::min(gap, static_cast<std::uint8_t>(flags[i] - last - 1));
        flags[i] = static_cast<std::uint8_t>(flags[i] + shift) <= static_cast<std::uint8_t>(last + shift);
        count += flags[i];
    }
    const auto& ranges = features_.bins(split.feature).ranges;
    const int next = last + 1 + gap;
    split.threshold = next == simd::missing_bin ? std::numeric_limits<double>::infinity()
                                                : between(ranges[last].high, ranges[next].low);
    return count;
}

/// Records the split and partitions its rows. Returns the number on the left.
Index Grower::add_split(Pending& pending) {
    Split& split = pending.split;
    Trees& tree = grown_.tree;
    const Index n_left = flag_rows(node_of(pending), split);
    require(n_left > 0 && n_left < pending.size,
            "a split left one side empty: was X changed during the fit?");
    // Best first, other nodes have been labelled since this one.
    if (limits_.max_leaves > 0 && tests_.tests(pending.size))
        rules_.relabeller->relabel(node_of(pending), labels_);
    tests_.add(node_of(pending), labels_, split, goes_left_.data());
    kernels_.partition(arrays(pending.depth, pending.first), goes_left_.data(), pending.size, n_left,
                       arrays(pending.depth + 1, pending.first));
    std::uint8_t flags = split.missing == Split::Missing::left ? missing_goes_left : 0;
    if (features_.levels(split.feature) > 0) {
        flags |= categorical;
        split.threshold = static_cast<double>(tree.set_starts.size() - 1);
        tree.set_levels.insert(tree.set_levels.end(), split.levels.begin(), split.levels.end());
        tree.set_starts.push_back(length(tree.set_levels));
    }
    link(pending, tree.add_split(split.feature, split.threshold, flags));
    left_excess_.push_back(split.missing == Split::Missing::unseen ? 0 : std::nan(""));
    return n_left;
}

void Grower::link(const Pending& pending, std::int32_t child) {
    if (pending.link < 0) return;
    grown_.tree.children[pending.link] = child;
    left_excess_[pending.link / 2] += pending.link % 2 ? -pending.summary.weight : pending.summary.weight;
}

GrownTree Grower::grow(std::span<const double> weights, std::uint64_t seed, Index number) {
    Pending root{0, 0, 0, -1};
    for (Index row = 0; row < capacity_; ++row) {
        rows_[root.size] = static_cast<Row>(row);
        weights_[root.size] = weights[row];
        root.size += weights[row] > 0;
    }
    require(root.size > 0, "a tree drew no row of positive weight");
    for (Index i = 0; i < root.size; ++i) targets_[i] = rules_.relabeller->target(rows_[i]);
    root.summary = kernels_.summarise(weights_.data(), targets_.data(), root.size);
    min_gain_ = limits_.min_gain * root.summary.weight;
    rules_.splitter->start_tree(node_of(root), seed);
    tests_.start_tree(root.size, number);

    Trees& tree = grown_.tree;
    for_each_array([](const char*, auto& array) { array.clear(); }, tree);
    tree.set_starts = tree.class_starts = {0};
    left_excess_.clear();

    // Depth first, a node is examined when it is taken, while its rows are in the cache. Best first, its gain
    // is needed as soon as it is queued.
    const bool best_first = limits_.max_leaves > 0;
    const auto gains_less = [](const Pending& a, const Pending& b) {
        return a.split.gain != b.split.gain ? a.split.gain < b.split.gain : a.first > b.first;
    };
    std::vector<Pending> open;
    const auto enqueue = [&](Pending pending) {
        open.push_back(std::move(pending));
        if (!best_first) return;
        examine(open.back());
        std::ranges::push_heap(open, gains_less);
    };
    enqueue(std::move(root));
    for (Index work = 0; !open.empty();) {
        if (best_first) std::ranges::pop_heap(open, gains_less);
        Pending pending = std::move(open.back());
        open.pop_back();
        if ((work += pending.size) > 1 << 16) {
            context_.checkpoint();
            work = 0;
        }
        if (!best_first) examine(pending);
        if (pending.split.feature < 0 || length(tree.features) + 1 == limits_.max_leaves) {
            link(pending, ~static_cast<std::int32_t>(tree.leaf_sizes.size()));
            tree.leaf_sizes.push_back(static_cast<std::int32_t>(pending.size));
            rules_.leaves->add_leaf(node_of(pending), number, tree);
            continue;
        }
        const Index n_left = add_split(pending), links = length(tree.children);
        enqueue({pending.first + n_left, pending.size - n_left, pending.depth + 1, links - 1});
        enqueue({pending.first, n_left, pending.depth + 1, links - 2});
    }
    // Where training saw no missing value, one follows the heavier child.
    for (Index split = 0; split < length(tree.flags); ++split) {
        tree.flags[split] |= left_excess_[split] > 0 ? missing_goes_left : 0;
    }
    tree.tree_starts = {0, length(tree.features)};
    grown_.evidence = tests_.finish_tree();
    return grown_;  // a copy, which has no spare capacity
}

}  // namespace statblitz::forest
