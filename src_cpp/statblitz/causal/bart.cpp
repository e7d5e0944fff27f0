#include "statblitz/causal/bart.hpp"

#include <array>
#include <numeric>

#include "statblitz/core/normal.hpp"
#include "statblitz/forest/features.hpp"
#include "statblitz/simd/bart.hpp"
#include "statblitz/simd/forest.hpp"

namespace statblitz::causal {
namespace {

using namespace forest;

constexpr int most_bins = 128;
constexpr std::uint8_t padding = 255;
constexpr double grow_share = 0.3;  // pruning has as much, and changing a rule the rest

struct Column {
    std::int32_t feature;
    bool has_missing = false;
    std::vector<double> thresholds;  // after each bin; with missing values, the last cut sets those apart
    Buffer<std::uint8_t> codes;
};

std::vector<Column> bin_columns(const DataMatrix& table, Context& context) {
    std::vector<Row> rows(table.rows);
    std::iota(rows.begin(), rows.end(), 0);
    const Features features(table, {}, rows, most_bins, context);
    std::vector<Column> columns(features.varying().size());
    context.parallel_for(length(columns), [&](Index j, int) {
        Column& column = columns[j];
        column.feature = features.varying()[j];
        column.codes = Buffer<std::uint8_t>(round_up(table.rows, simd::bart_block), 0);
        for (Index row = 0; row < table.rows; ++row) {
            const std::uint8_t code = features.codes(column.feature)[row * features.row_stride()];
            column.codes[simd::bart_byte(row)] = code;
            column.has_missing |= code == simd::missing_bin;
        }
        const auto& ranges = features.bins(column.feature).ranges;
        for (Index bin = 1; bin < length(ranges); ++bin)
            column.thresholds.push_back(between(ranges[bin - 1].high, ranges[bin].low));
        if (column.has_missing) column.thresholds.push_back(std::numeric_limits<double>::infinity());
    });
    std::erase_if(columns, [](const Column& column) { return column.thresholds.empty(); });
    return columns;
}

class Variates : public RandomStream {
public:
    using RandomStream::RandomStream;

    double normal() {
        if (used_ == length(normals_)) {
            fill_normal(*this, normals_);
            used_ = 0;
        }
        return normals_[used_++];
    }

    /// A standard normal number above `bound`. The tail takes Robert's exponential proposal.
    double normal_above(double bound) {
        while (bound < 0.5) {
            if (const double z = bound > 0 ? std::abs(normal()) : normal(); z > bound) return z;
        }
        const double rate = (bound + std::sqrt(bound * bound + 4)) / 2;
        for (;;) {
            const double z = bound - std::log1p(-uniform()) / rate;
            if (uniform() < std::exp(-(z - rate) * (z - rate) / 2)) return z;
        }
    }

    /// By Marsaglia and Tsang's method, for df of at least 2.
    double chi_squared(double df) {
        const double d = df / 2 - 1.0 / 3;
        for (;;) {
            const double z = normal(), root = 1 + z / std::sqrt(9 * d), v = root * root * root;
            if (v > 0 && std::log(uniform()) < z * z / 2 + d - d * v + d * std::log(v)) return 2 * d * v;
        }
    }

private:
    std::array<double, 256> normals_;
    Index used_ = 256;
};

struct Rule {
    std::int32_t column = 0, bin = 0;
    bool missing_left = false;
};

/// A node's place in its tree is also the leaf number of its rows. Siblings are adjacent.
struct TreeNode {
    int left = 0;    // 0 for a leaf
    int depth = -1;  // negative if the place is free
    Rule rule = {};
    Index rows = 0;
    double weight = 0;  // of those rows
    float value = 0;    // what the residuals of a leaf's rows have had subtracted
    double sum = 0;     // of those rows' residuals without this tree
};
using Tree = std::vector<TreeNode>;

/// The backfitting sampler: each tree in turn gets a Metropolis move with its leaves integrated out, and then
/// new leaf values.
class Chain {
public:
    Chain(const std::vector<Column>& columns, std::span<const double> y, std::span<const double> weights,
          const BartOptions& options, Index number, Context& context)
        : columns_(columns),
          y_(y),
          options_(options),
          context_(context),
          random_(options.seed, number),
          padded_(round_up(length(y), simd::bart_block)),
          residuals_(padded_, 0),
          weights_(weights.empty() ? 0 : padded_, 0),
          total_weight_(weights.empty() ? length(y) : std::reduce(weights.begin(), weights.end())),
          targets_(y.begin(), y.end()),
          leaf_numbers_(options.n_trees * padded_, padding),
          trees_(options.n_trees, Tree{{.depth = 0, .rows = length(y), .weight = total_weight_}}) {
        std::ranges::copy(weights, weights_.begin());
        std::ranges::copy(y, residuals_.begin());
        for (Index t = 0; t < options.n_trees; ++t) {
            for (Index row = 0; row < length(y); ++row) leaf_numbers_[t * padded_ + simd::bart_byte(row)] = 0;
        }
        const auto splits = [&](int depth) { return options.base / std::pow(1 + depth, options.power); };
        for (int depth = 0; depth < simd::bart_max_leaves; ++depth)
            split_odds_[depth] = splits(depth) * std::pow(1 - splits(depth + 1), 2) / (1 - splits(depth));
    }

    void sweep() {
        options_.probit ? draw_latents() : draw_noise();
        for (Index t = 0; t < options_.n_trees; ++t) {
            if ((work_ += padded_ + 1024) > 1 << 22) {
                context_.checkpoint();
                work_ = 0;
            }
            rows_ = {padded_, &leaf_numbers_[t * padded_], residuals_.data(),
                     is_weighted() ? weights_.data() : nullptr};
            update(trees_[t]);
        }
        if (options_.leaf_df > 0) draw_leaf_variance();
    }

    double noise_sd() const { return std::sqrt(variance_); }

    void record(Trees& out) const {
        for (const Tree& tree : trees_) {
            record(tree, 0, out);
            out.tree_starts.push_back(length(out.features));
        }
    }

private:
    bool is_weighted() const { return length(weights_) > 0; }

    void draw_noise() {
        double squares = options_.noise_df * options_.noise_scale;
        for (Index row = 0; row < length(y_); ++row)
            squares += double{residuals_[row]} * residuals_[row] * (is_weighted() ? weights_[row] : 1);
        variance_ = squares / random_.chi_squared(options_.noise_df + total_weight_);
    }

    void draw_leaf_variance() {
        double df = options_.leaf_df, squares = df * options_.leaf_sd * options_.leaf_sd;
        for (const Tree& tree : trees_) {
            for (const TreeNode& node : tree) {
                if (!is_leaf(node)) continue;
                squares += double{node.value} * node.value;
                ++df;
            }
        }
        leaf_variance_ = squares / random_.chi_squared(df);
    }

    void draw_latents() {
        for (Index row = 0; row < length(y_); ++row) {
            const double fit = targets_[row] - residuals_[row], sign = y_[row] > 0 ? 1 : -1;
            residuals_[row] =
                static_cast<float>(sign * random_.normal_above(-sign * (options_.offset + fit)));
            targets_[row] = fit + residuals_[row];
        }
    }

    /// The precision of a leaf's value, times the noise variance.
    double precision(double weight) const { return weight + variance_ / leaf_variance_; }

    /// The marginal likelihood of a node split in two, over that of the node whole.
    struct Evidence {
        double factor, exponent;
    };
    Evidence evidence(simd::BartSums left, simd::BartSums both) const {
        const double a = precision(left.weight), b = precision(std::max(both.weight - left.weight, 0.0)),
                     c = precision(both.weight);
        const double right = both.residuals - left.residuals;
        return {
            std::sqrt(c * precision(0) / (a * b)),
            (left.residuals * left.residuals / a + right * right / b - both.residuals * both.residuals / c) /
                (2 * variance_)};
    }

    bool accept(double factor, double exponent) {
        return random_.uniform() < factor * std::exp(std::clamp(exponent, -100.0, 100.0));
    }

    bool fits(Index left, Index both) const { return std::min(left, both - left) >= options_.min_leaf_rows; }

    Rule draw_rule() {
        const Index j = random_.below(length(columns_));
        return {static_cast<std::int32_t>(j),
                static_cast<std::int32_t>(random_.below(length(columns_[j].thresholds))),
                columns_[j].has_missing && random_.below(2)};
    }

    simd::BartCut cut_of(const Rule& rule, int left, int right) const {
        using Byte = std::uint8_t;
        return {columns_[rule.column].codes.data(), Byte(left), Byte(right), Byte(rule.missing_left),
                Byte(rule.bin + rule.missing_left)};
    }

    static bool is_leaf(const TreeNode& node) { return node.depth >= 0 && node.left == 0; }
    static simd::BartSums sums_of(const TreeNode& node) { return {node.sum, node.rows, node.weight}; }
    static simd::BartSums children_sums(const Tree& tree, const TreeNode& node) {
        return {tree[node.left].sum + tree[node.left + 1].sum, node.rows, node.weight};
    }

    /// Gives a leaf a new value, and keeps the residuals in step.
    void set_value(Tree& tree, int leaf, float value) {
        if (value != tree[leaf].value) kernels_.shift_leaf(rows_, leaf, tree[leaf].value - value);
        tree[leaf].value = value;
    }

    void update(Tree& tree) {
        leaves_.clear();
        twigs_.clear();
        for (int k = 0; k < length(tree); ++k) {
            TreeNode& node = tree[k];
            if (is_leaf(node)) {
                leaves_.push_back(k);
                node.sum = kernels_.sum_leaf(rows_, k) + node.weight * node.value;
            } else if (node.depth >= 0 && is_leaf(tree[node.left]) && is_leaf(tree[node.left + 1])) {
                twigs_.push_back(k);
            }
        }
        const double move = random_.uniform();
        if (!twigs_.empty() && move >= grow_share) {
            const int twig = twigs_[random_.below(length(twigs_))];
            move < 2 * grow_share ? prune(tree, twig) : change(tree, twig);
        } else if (!columns_.empty() && length(leaves_) < simd::bart_max_leaves) {
            grow(tree, leaves_[random_.below(length(leaves_))]);
        }
        for (int k = 0; k < length(tree); ++k) {
            if (!is_leaf(tree[k])) continue;
            const double share = 1 / precision(tree[k].weight);
            set_value(
                tree, k,
                static_cast<float>(tree[k].sum * share + std::sqrt(variance_ * share) * random_.normal()));
        }
    }

    /// The prior and proposal terms of a growth at `depth`, from a tree of so many leaves to one of so many
    /// twigs.
    double growth_odds(int depth, Index leaves_before, Index twigs_after) const {
        return split_odds_[depth] * (depth == 0 ? grow_share : 1) * leaves_before / twigs_after;
    }

    static void share_out(Tree& tree, int left, simd::BartSums part, simd::BartSums both) {
        tree[left].rows = part.rows;
        tree[left].weight = part.weight;
        tree[left].sum = part.residuals;
        tree[left + 1].rows = both.rows - part.rows;
        tree[left + 1].weight = std::max(both.weight - part.weight, 0.0);
        tree[left + 1].sum = both.residuals - part.residuals;
    }

    void grow(Tree& tree, int leaf) {
        const TreeNode node = tree[leaf];
        const Rule rule = draw_rule();
        const auto part = kernels_.try_cut(rows_, cut_of(rule, leaf, leaf), node.value, node.value);
        if (!fits(part.rows, node.rows)) return;
        const bool parent_was_twig = leaf > 0 && is_leaf(tree[leaf % 2 ? leaf + 1 : leaf - 1]);
        const auto [factor, exponent] = evidence(part, sums_of(node));
        if (!accept(factor * growth_odds(node.depth, length(leaves_), length(twigs_) + !parent_was_twig),
                    exponent))
            return;
        int left = 1;
        while (left < length(tree) && tree[left].depth >= 0) left += 2;
        if (left == length(tree)) tree.resize(left + 2);
        tree[left] = tree[left + 1] = {.depth = node.depth + 1, .value = node.value};
        share_out(tree, left, part, sums_of(node));
        tree[leaf].left = left;
        tree[leaf].rule = rule;
        kernels_.apply_cut(rows_, cut_of(rule, left, leaf), left + 1);
    }

    void prune(Tree& tree, int twig) {
        TreeNode& node = tree[twig];
        const int left = node.left;
        const auto both = children_sums(tree, node);
        const auto [factor, exponent] = evidence(sums_of(tree[left]), both);
        if (!accept(1 / (factor * growth_odds(node.depth, length(leaves_) - 1, length(twigs_))), -exponent))
            return;
        set_value(tree, left + 1, node.value = tree[left].value);
        for (const int child : {left, left + 1}) {
            kernels_.apply_cut(rows_, cut_of(node.rule, twig, child), twig);
            tree[child] = {};
        }
        node.left = 0;
        node.sum = both.residuals;
    }

    /// Draws the rule afresh, or moves its cut a little. Both proposals cancel against the prior.
    void change(Tree& tree, int twig) {
        TreeNode& node = tree[twig];
        const int left = node.left;
        Rule rule = node.rule;
        if (random_.below(2)) {
            rule = draw_rule();
        } else {
            const Index n_cuts = length(columns_[rule.column].thresholds);
            rule.bin += static_cast<std::int32_t>((1 + random_.below(1 + n_cuts / 16)));
            if (random_.below(2)) rule.bin = 2 * node.rule.bin - rule.bin;
            if (rule.bin < 0 || rule.bin >= n_cuts) return;
        }
        const simd::BartCut cut = cut_of(rule, left, left + 1);
        const auto part = kernels_.try_cut(rows_, cut, tree[left].value, tree[left + 1].value);
        if (!fits(part.rows, node.rows)) return;
        const auto both = children_sums(tree, node);
        const Evidence before = evidence(sums_of(tree[left]), both), after = evidence(part, both);
        if (!accept(after.factor / before.factor, after.exponent - before.exponent)) return;
        set_value(tree, left + 1, tree[left].value);
        kernels_.apply_cut(rows_, cut, left + 1);
        share_out(tree, left, part, both);
        node.rule = rule;
    }

    /// Appends a subtree to the last tree of `out`, and returns the link to it.
    std::int32_t record(const Tree& tree, int place, Trees& out) const {
        const TreeNode& node = tree[place];
        if (is_leaf(node)) {
            out.leaf_sizes.push_back(static_cast<std::int32_t>(node.rows));
            out.leaf_weights.push_back(static_cast<float>(node.rows));
            out.leaf_values.push_back(node.value);
            return ~static_cast<std::int32_t>(length(out.leaf_sizes) - 1 - out.first_leaf(out.n_trees()));
        }
        const Column& column = columns_[node.rule.column];
        // Where training saw no missing value, one follows the heavier child.
        const bool missing_left =
            column.has_missing ? node.rule.missing_left : 2 * tree[node.left].rows > node.rows;
        const Index split = out.add_split(column.feature, column.thresholds[node.rule.bin],
                                          missing_left ? missing_goes_left : 0);
        for (const int side : {0, 1}) {
            const std::int32_t child = record(tree, node.left + side, out);
            out.children[2 * split + side] = child;
        }
        return static_cast<std::int32_t>(split - out.tree_starts.back());
    }

    const std::vector<Column>& columns_;
    std::span<const double> y_;
    BartOptions options_;
    Context& context_;
    const simd::BartKernels& kernels_ = simd::bart_kernels();
    Variates random_;
    Index padded_, work_ = 0;
    Buffer<float> residuals_, weights_;
    double total_weight_;
    std::vector<double> targets_;  // the latent responses of a probit model, less the offset
    Buffer<std::uint8_t> leaf_numbers_;
    std::vector<Tree> trees_;
    std::array<double, simd::bart_max_leaves> split_odds_;
    double variance_ = 1, leaf_variance_ = options_.leaf_sd * options_.leaf_sd;

    // The tree being updated. A twig is a node whose children are both leaves.
    simd::BartRows rows_ = {};
    std::vector<int> leaves_, twigs_;
};

}  // namespace

BartDraws sample_bart(const DataMatrix& table, std::span<const double> y, std::span<const double> weights,
                      const BartOptions& options, Context& context) {
    require(length(y) == table.rows && !table.sparse(), "y must match the rows of a dense table");
    require(weights.empty() || weights.size() == y.size(), "the weights must match the rows");
    require(table.rows > 0 && table.rows < forest::row_limit, "BART takes fewer than 2**30 rows");
    require(options.min_leaf_rows > 0 && options.noise_df >= 1, "the prior is out of range");
    const std::vector<Column> columns = bin_columns(table, context);
    std::vector<Trees> parts(options.n_chains);
    std::vector<double> noise_sd(options.n_chains * options.n_draws);
    context.plan(options.n_chains * (options.n_warmup + options.n_draws * options.thin));
    context.parallel_for(options.n_chains, [&](Index number, int) {
        Chain chain(columns, y, weights, options, number, context);
        const auto advance = [&](Index sweeps) {
            for (; sweeps > 0; --sweeps, context.advance()) chain.sweep();
        };
        advance(options.n_warmup);
        Trees drawn;
        for (Index draw = 0; draw < options.n_draws; ++draw) {
            advance(options.thin);
            chain.record(drawn);
            noise_sd[number * options.n_draws + draw] = chain.noise_sd();
        }
        parts[number] = std::move(drawn);
    });
    return {join(parts, context), std::move(noise_sd)};
}

}  // namespace statblitz::causal
