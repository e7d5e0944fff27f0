// The evidence from which a forest's importances come: its gains, and how many of them chance would give.
#pragma once

#include "statblitz/forest/features.hpp"
#include "statblitz/forest/rules.hpp"

namespace statblitz::forest {

struct SplitGain {
    double gain;  // as a share of the tree's gains
    std::int32_t feature;
    std::uint8_t octave;  // k, if the node holds from 2^-(k+1) to 2^-k of the tree's rows
    bool is_tested, is_significant;
};

/// Tests the splits of some trees against the best that a useless feature would have offered.
class GainTests {
public:
    /// `groups` numbers related rows from 0, or is empty.
    GainTests(const Features& features, std::span<const Index> groups, Index max_features);

    void start_tree(Index n_rows, Index number);
    /// Whether `add` reads the labels of such a node.
    bool tests(Index n_rows) const { return is_tested_ && n_rows >= fewest_rows_; }
    void add(const Node& node, const Labels& labels, const Split& split, const std::uint8_t* goes_left);
    std::vector<SplitGain> finish_tree();

private:
    /// The squared difference of the sides' means in units of its variance, as a chi-squared variable.
    struct Statistic {
        double value, dof;
    };

    Statistic compare_responses(const Node& node, const Labels& labels, const std::uint8_t* goes_left) const;
    Statistic compare_slots(const Node& node, const Labels& labels, const std::uint8_t* goes_left);
    double design_effect(const Node& node, const Labels& labels, const std::uint8_t* goes_left);
    void average_sides(const Node& node, const Labels& labels, const std::uint8_t* goes_left);
    bool is_significant(Statistic statistic, const Split& split, Index n_rows) const;

    /// The rows of one group in a node, on the right and on the left.
    struct GroupSums {
        double weights[2] = {}, scores[2] = {};
    };

    const Features& features_;
    std::span<const Index> groups_;
    Index trees_per_test_, root_rows_ = 0, fewest_rows_ = 0;
    bool is_tested_ = false;
    double total_gain_ = 0;
    std::vector<SplitGain> gains_;

    double side_weights_[2] = {};
    std::vector<double> side_means_, side_squares_;  // slots x 2
    std::vector<double> means_;
    std::vector<GroupSums> group_sums_;
    std::vector<Index> present_;
};

/// Sums the trees' splits for Python's `importance_shares`. Each feature and octave that has any gives four
/// numbers in a row: 32 x feature + octave, the gain, the significant splits, and how many of those the same
/// nodes would give to any one useless feature by chance.
std::vector<double> pool_gains(std::span<const std::vector<SplitGain>> trees, const Features& features);

}  // namespace statblitz::forest
