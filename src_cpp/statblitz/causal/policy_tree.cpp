#include "statblitz/causal/policy_tree.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

namespace statblitz::causal {
namespace {

using Row = std::int32_t;
/// The rows of a node, in the order of each column.
using Orders = std::vector<std::vector<Row>>;
constexpr double infinity = std::numeric_limits<double>::infinity();

/// The greatest and least sums up to a rank, over the cuts that leave enough rows on both sides.
class PrefixExtremes {
public:
    struct Node {
        double sum = 0, most = -infinity, least = infinity;
    };

    void start(Index n_ranks, Index min_rows) {
        size_ = static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(n_ranks)));
        nodes_.assign(2 * size_, {});
        min_rows_ = min_rows;
        lowest_.clear();
        highest_.clear();
        first_ = last_ = 0;
    }

    /// Adds rows, given their ranks and amounts.
    void add(const Row* ranks, const double* amounts, Index n) {
        const bool is_many = n * (1 + std::countr_zero(static_cast<std::size_t>(size_))) > size_;
        for (Index i = 0; i < n; ++i) {
            keep(lowest_, ranks[i]);
            keep(highest_, -ranks[i]);
            Index place = size_ + ranks[i];
            nodes_[place].sum += amounts[i];
            if (is_many) continue;
            set_leaf(ranks[i]);
            for (place /= 2; place > 0; place /= 2) join(place);
        }
        // Rows only come, so the range of allowed cuts only grows.
        const Index first = first_, last = last_;
        if (length(lowest_) == min_rows_ && lowest_[0] < -highest_[0]) {
            first_ = lowest_[0];
            last_ = -highest_[0];
        }
        if (is_many) return rebuild(0, size_);
        if (first == last) return rebuild(first_, last_);
        rebuild(first_, first);
        rebuild(last, last_);
    }

    const Node& all() const { return nodes_[1]; }

private:
    /// `heap` holds the `min_rows_` smallest values so far.
    void keep(std::vector<Row>& heap, Row value) const {
        if (length(heap) == min_rows_) {
            if (value >= heap[0]) return;
            std::ranges::pop_heap(heap);
            heap.pop_back();
        }
        heap.push_back(value);
        std::ranges::push_heap(heap);
    }

    void set_leaf(Index rank) {
        if (Node& leaf = nodes_[size_ + rank]; first_ <= rank && rank < last_)
            leaf.most = leaf.least = leaf.sum;
    }

    void join(Index place) {
        const Node &left = nodes_[2 * place], &right = nodes_[2 * place + 1];
        nodes_[place] = {left.sum + right.sum, std::max(left.most, left.sum + right.most),
                         std::min(left.least, left.sum + right.least)};
    }

    void rebuild(Index first, Index last) {
        if (first >= last) return;
        for (Index rank = first; rank < last; ++rank) set_leaf(rank);
        for (first = (size_ + first) / 2, last = (size_ + last - 1) / 2; first > 0; first /= 2, last /= 2) {
            for (Index place = first; place <= last; ++place) join(place);
        }
    }

    std::vector<Node> nodes_;
    std::vector<Row> lowest_, highest_;  // the second holds negated ranks
    Index size_ = 0, min_rows_ = 1;
    Index first_ = 0, last_ = 0;  // a cut may follow the ranks in [first_, last_)
};

struct Choice {
    double reward = -infinity;
    Index column = -1;
    Index place = 0;  // the rows on the left; or without a column, the action
};

class Search {
public:
    Search(const PolicyData& data, Index min_rows, Context& context)
        : data_(data), min_rows_(min_rows), context_(context), n_actions_(data.rewards.cols) {
        for (Index row = 0; row < data.rewards.rows; ++row) {
            for (Index a = 0; a < n_actions_; ++a) tolerance_ += 1e-13 * std::abs(data.rewards(row, a));
        }
        require(tolerance_ < 1e290, "the scores or the costs are too large to add up; rescale them");
        for (Index j = 0; j < data.ranks.rows; ++j) {
            const auto [least, most] = std::ranges::minmax(std::span(data.ranks.row(j), data.ranks.cols));
            require(least >= 0 && most < data.ranks.cols, "a rank is out of range");
            n_ranks_.push_back(most + 1);
        }
    }

    Orders all_rows() const {
        Orders orders(data_.ranks.rows, std::vector<Row>(data_.ranks.cols));
        context_.parallel_for(length(orders), [&](Index j, int) {
            std::vector<Index> starts(n_ranks_[j] + 1);
            for (Row row = 0; row < data_.ranks.cols; ++row) ++starts[data_.ranks(j, row) + 1];
            std::partial_sum(starts.begin(), starts.end(), starts.begin());
            for (Row row = 0; row < data_.ranks.cols; ++row) orders[j][starts[data_.ranks(j, row)]++] = row;
        });
        return orders;
    }

    /// A deeper tree must beat every shallower one.
    void write(const Orders& orders, Index depth, std::vector<Index>& nodes) const {
        Choice best = choose(orders, 0);
        Index needed = 0;
        for (Index levels = 1; levels <= depth; ++levels) {
            const Choice deeper = choose(orders, levels);
            if (deeper.column < 0 || deeper.reward <= best.reward + tolerance_) continue;
            best = deeper;
            needed = levels;
        }
        nodes.push_back(best.column);
        nodes.push_back(needed ? last_rank(orders, best) : best.place);
        if (!needed) return;
        for (const bool left : {true, false}) write(side(orders, best, left), needed - 1, nodes);
    }

private:
    Row last_rank(const Orders& orders, const Choice& cut) const {
        return data_.ranks(cut.column, orders[cut.column][cut.place - 1]);
    }

    Orders side(const Orders& orders, const Choice& cut, bool left) const {
        const Row last = last_rank(orders, cut), *ranks = data_.ranks.row(cut.column);
        Orders part(orders.size());
        for (Index j = 0; j < length(orders); ++j) {
            part[j].resize(orders[j].size());
            Index size = 0;
            for (const Row row : orders[j]) {
                part[j][size] = row;
                size += (ranks[row] <= last) == left;
            }
            part[j].resize(size);
        }
        return part;
    }

    /// How many rows each allowed cut of a column has on its left.
    std::vector<Index> places(const Orders& orders, Index j) const {
        std::vector<Index> found;
        for (Index i = min_rows_; i <= length(orders[j]) - min_rows_; ++i) {
            if (data_.ranks(j, orders[j][i - 1]) < data_.ranks(j, orders[j][i])) found.push_back(i);
        }
        return found;
    }

    /// The greatest reward of at most one cut, for each number `ends` of the first of `rows`.
    std::vector<double> prefix_rewards(std::span<const Row> rows, std::span<const Index> ends,
                                       bool may_cut) const {
        std::vector<double> best(ends.size(), -infinity), totals(ends.size() * n_actions_);
        for (Index a = 0; a < n_actions_; ++a) {
            double sum = 0;
            for (Index c = 0, i = 0; c < length(ends); ++c) {
                for (; i < ends[c]; ++i) sum += data_.rewards(rows[i], a);
                best[c] = std::max(best[c], totals[c * n_actions_ + a] = sum);
            }
        }
        if (!may_cut || ends.empty()) return best;
        PrefixExtremes prefixes;
        std::vector<Row> ranks(rows.size());
        std::vector<double> differences(rows.size());
        for (Index a = 0; a < n_actions_; ++a) {
            for (Index b = 0; b < a; ++b) {
                for (Index i = 0; i < length(rows); ++i)
                    differences[i] = data_.rewards(rows[i], a) - data_.rewards(rows[i], b);
                for (Index k = 0; k < data_.ranks.rows; ++k) {
                    context_.checkpoint();
                    for (Index i = 0; i < length(rows); ++i) ranks[i] = data_.ranks(k, rows[i]);
                    prefixes.start(n_ranks_[k], min_rows_);
                    for (Index c = 0, first = 0; c < length(ends); first = ends[c++]) {
                        if (c % 65536 == 65535) context_.checkpoint();
                        prefixes.add(&ranks[first], &differences[first], ends[c] - first);
                        best[c] = std::max({best[c], totals[c * n_actions_ + b] + prefixes.all().most,
                                            totals[c * n_actions_ + a] - prefixes.all().least});
                    }
                }
            }
        }
        return best;
    }

    /// The best reward on one side of each of a column's cuts, with one level below the cut or none.
    std::vector<double> side_rewards(std::vector<Row> rows, std::vector<Index> ends, bool left,
                                     bool may_cut) const {
        if (left) return prefix_rewards(rows, ends, may_cut);
        std::ranges::reverse(rows);
        std::ranges::reverse(ends);
        for (Index& end : ends) end = length(rows) - end;
        std::vector<double> rewards = prefix_rewards(rows, ends, may_cut);
        std::ranges::reverse(rewards);
        return rewards;
    }

    /// The root of the best tree of at most this depth.
    Choice choose(const Orders& orders, Index depth) const {
        Choice best;
        for (Index a = 0; a < n_actions_; ++a) {
            double reward = 0;
            for (const Row row : orders[0]) reward += data_.rewards(row, a);
            if (reward > best.reward + tolerance_) best = {reward, -1, a};
        }
        if (depth == 0) return best;
        const Index n_columns = length(orders);
        std::vector<std::vector<Index>> cuts(n_columns);
        std::vector<std::vector<double>> rewards(2 * n_columns);
        for (Index j = 0; j < n_columns; ++j) cuts[j] = places(orders, j);
        context_.parallel_for(2 * n_columns, [&](Index task, int) {
            const Index j = task / 2;
            if (depth < 3) {
                rewards[task] = side_rewards(orders[j], cuts[j], task % 2, depth == 2);
                return;
            }
            for (const Index place : cuts[j])
                rewards[task].push_back(choose(side(orders, {0, j, place}, task % 2), depth - 1).reward);
        });
        for (Index j = 0; j < n_columns; ++j) {
            for (Index c = 0; c < length(cuts[j]); ++c) {
                const double reward = rewards[2 * j][c] + rewards[2 * j + 1][c];
                if (reward > best.reward + tolerance_) best = {reward, j, cuts[j][c]};
            }
        }
        return best;
    }

    const PolicyData& data_;
    Index min_rows_;
    Context& context_;
    Index n_actions_;
    std::vector<Index> n_ranks_;
    double tolerance_ = 0;  // of a sum of rewards
};

}  // namespace

std::vector<Index> best_policy_tree(const PolicyData& data, Index depth, Index min_leaf_rows,
                                    Context& context) {
    const Index n = data.rewards.rows;
    require(
        n > 0 && n < Index{1} << 30 && data.ranks.cols == n && data.ranks.rows > 0 && data.rewards.cols > 0,
        "the rewards do not match the rows");
    require(depth >= 0 && depth <= 3 && min_leaf_rows > 0, "the limits of the tree are out of range");
    const Search search(data, min_leaf_rows, context);
    std::vector<Index> nodes;
    search.write(search.all_rows(), depth, nodes);
    return nodes;
}

}  // namespace statblitz::causal
