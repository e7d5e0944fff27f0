#include "statblitz/forest/cart.hpp"

#include "statblitz/forest/categories.hpp"
#include "statblitz/forest/histogram_search.hpp"

namespace statblitz::forest {
namespace {

class CartRule : public SplitRule {
public:
    CartRule(const Features& features, const CartOptions& options, Context& context)
        : features_(features),
          options_(options),
          context_(context),
          sweep_(options.score),
          cuts_(features, sweep_),
          values_(features.table().rows),
          histograms_(features, context) {}

    void start_tree(const Node& root, std::uint64_t seed) override {
        random_ = RandomStream(seed, 1);
        candidates_ = features_.varying();
        min_weight_ = options_.min_leaf_share * root.summary.weight;
        histograms_.start_tree(root);
    }

    Index max_features() const override { return options_.max_features; }

    Split find(const Node& node, const Labels& labels) override {
        best_ = Split();
        min_rows_ = std::max(options_.min_leaf_rows, labels.min_rows);
        if (node.size() / 2 < min_rows_ || node.summary.weight < 2 * min_weight_) return best_;
        start_node(node, labels);
        // As in scikit-learn, the search goes past max_features until some feature offers a split.
        const Index n_candidates = length(candidates_);
        wanted_ = options_.max_features;
        for (Index drawn = 0; drawn < n_candidates && (drawn < wanted_ || best_.feature < 0);) {
            const Index remaining = std::max<Index>(1, std::min(wanted_, n_candidates) - drawn);
            const Index batch = std::min<Index>(remaining, simd::search_batch);
            for (Index k = drawn; k < drawn + batch; ++k) {
                std::swap(candidates_[k], candidates_[k + random_.below(n_candidates - k)]);
            }
            try_features(std::span(candidates_).subspan(drawn, batch));
            best_.n_drawn = drawn += batch;
        }
        return std::move(best_);
    }

private:
    void start_node(const Node& node, const Labels& labels) {
        node_ = &node;
        labels_ = &labels;
        const double weight = node.summary.weight, range = labels.high - labels.low;
        const double spread = range * labels.scale;
        tolerance_ = 1e-13 * weight * (options_.score == Score::quadratic ? spread * spread : 16 * spread);
        sweep_started_ = false;
        use_histograms_ = !options_.exact && options_.score == Score::quadratic &&
                          histograms_.start_node(node, labels, min_rows_, min_weight_);
    }

    void start_sweep() {
        if (std::exchange(sweep_started_, true)) return;
        sweep_.start_node(*node_, *labels_, min_rows_, min_weight_);
        cuts_.start_node(*node_, *labels_, tolerance_);
    }

    void try_features(std::span<const std::int32_t> batch) {
        Cut found[simd::search_batch];
        if (use_histograms_) search_histograms(batch, found);
        const Cut* next = found;
        for (const std::int32_t feature : batch) {
            if ((work_ += node_->size() + 16) > 1 << 18) {
                context_.checkpoint();
                work_ = 0;
            }
            if (features_.levels(feature) > 0) {
                try_categories(feature);
                continue;
            }
            const Cut cut = use_histograms_ ? refined(feature, *next++) : search(feature);
            if (cut.gain >= 0 && is_best(cut.gain))
                best_ = {feature, cut.gain, cut.bin, cut.threshold, cut.missing, {}};
        }
    }

    bool is_best(double merit) {
        if (best_.feature >= 0 && merit <= merit_ + tolerance_) return false;
        merit_ = merit;
        return true;
    }

    /// Writes the cuts of the batch's numeric features, in order.
    void search_histograms(std::span<const std::int32_t> batch, Cut* cuts) {
        std::int32_t storage[simd::search_batch];
        const std::span numeric(storage,
                                std::copy_if(batch.begin(), batch.end(), storage,
                                             [&](Index feature) { return features_.levels(feature) == 0; }));
        if (numeric.empty()) return;
        if (!histograms_.is_heavy()) return histograms_.find_cuts(numeric, cuts);
        start_sweep();
        const auto totals = histograms_.total_bins(numeric);
        for (Index k = 0; k < length(numeric); ++k) cuts[k] = cuts_.between_bins(numeric[k], totals[k]);
    }

    Cut search(Index feature) {
        start_sweep();
        if (!features_.is_binned(feature)) return cuts_.between_sparse_values(feature);
        const Bins& bins = features_.bins(feature);
        // With many classes, scoring a bin costs more than sorting its rows.
        const Index cells = std::min(node_->size(), length(bins.ranges)) * labels_->width();
        if ((options_.exact && bins.lossy) || cells > 24 * node_->size() * labels_->per_row) {
            return cuts_.between_values(feature);
        }
        return refined(feature, cuts_.between_bins(feature));
    }

    /// If the bins offer no cut, search the raw values.
    Cut refined(Index feature, const Cut& cut) {
        const bool only_parts_missing = cut.gain >= 0 && cut.missing == Split::Missing::right;
        if (cut.gain >= 0 && !only_parts_missing) return cut;
        const Bins& bins = features_.bins(feature);
        if (!bins.lossy) return cut;
        const std::uint8_t* codes = features_.codes(feature);
        bool hides_values = false;
        for (const Row row : node_->rows) {
            const int bin = codes[row * features_.row_stride()];
            if (bin == simd::missing_bin) continue;
            if (only_parts_missing && bin != cut.bin) return cut;
            hides_values |= bins.ranges[bin].low < bins.ranges[bin].high;
        }
        if (!hides_values) return cut;
        start_sweep();
        return cuts_.between_values(feature);
    }

    void try_categories(std::int32_t feature) {
        start_sweep();
        features_.gather(feature, node_->rows, values_.data());
        Split split =
            categories_.find(*node_, *labels_, values_.data(), features_.levels(feature), sweep_, tolerance_);
        if (split.gain < 0) return;
        const double credibility = options_.exact ? 1 : categories_.credibility(*node_, *labels_);
        // A split that chance explains is only a last resort, so another feature is drawn in its place.
        wanted_ += credibility == 0;
        if (!is_best(credibility * split.gain)) return;
        best_ = std::move(split);
        best_.feature = feature;
    }

    const Features& features_;
    CartOptions options_;
    Context& context_;
    Sweep sweep_;
    CutSearch cuts_;
    CategorySearch categories_;
    Buffer<double> values_;
    HistogramSearch histograms_;
    Index work_ = 0;  // since the last checkpoint

    // The tree.
    RandomStream random_{0};
    std::vector<std::int32_t> candidates_;
    double min_weight_ = 0;

    // The node.
    const Node* node_ = nullptr;
    const Labels* labels_ = nullptr;
    bool use_histograms_ = false, sweep_started_ = false;
    double tolerance_ = 0, merit_ = 0;
    Index wanted_ = 0, min_rows_ = 1;
    Split best_;
};

}  // namespace

std::unique_ptr<SplitRule> make_cart_rule(const Features& features, const CartOptions& options,
                                          Context& context) {
    require(options.max_features > 0 && options.min_leaf_rows > 0, "the split limits must be positive");
    return std::make_unique<CartRule>(features, options, context);
}

}  // namespace statblitz::forest
