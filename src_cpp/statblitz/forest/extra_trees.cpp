#include "statblitz/forest/extra_trees.hpp"

#include <numeric>

#include "statblitz/forest/categories.hpp"
#include "statblitz/simd/random_cuts.hpp"

namespace statblitz::forest {
namespace {

constexpr double largest_float = std::numeric_limits<float>::max();

float round_up_to_float(double value) {
    if (value > largest_float) return std::numeric_limits<float>::infinity();
    const auto nearest = static_cast<float>(std::max(value, -largest_float));
    const auto bits = std::bit_cast<std::int32_t>(nearest);
    return std::bit_cast<float>(bits + (nearest < value) * (bits < 0 ? -1 : 1));
}

/// The kernels score many features at once in single precision. CutSearch takes the others one by one.
class ExtraRule : public FeatureSearch {
public:
    ExtraRule(const Features& features, const RoundedTable& rounded, const SearchOptions& options,
              std::unique_ptr<Criterion> criterion, Context& context)
        : FeatureSearch(features, options, std::move(criterion), options.max_features, context),
          rounded_(rounded),
          kernels_(simd::random_cut_kernels()),
          values_(features.table().rows),
          reads_whole_rows_(features.table().columns <= std::max<Index>(64, 8 * options.max_features)),
          width_(
              round_up(reads_whole_rows_ ? features.table().columns : options.max_features, simd::cut_lanes)),
          floats_(5 * width_, 0),
          left_rows_(width_),
          left_weights_(width_),
          cuts_by_lane_{&floats_[0], &floats_[width_], &floats_[2 * width_], &floats_[3 * width_],
                        rounded.has_missing ? &floats_[4 * width_] : nullptr} {
        if (rounded.stride == 0) return;
        sides_ = Buffer<std::uint16_t>(features.table().rows * width_ / simd::cut_lanes);
        for (Index j = 0; j < features.table().columns; ++j) {
            // Single precision must tell the values apart well enough, unless it holds them exactly.
            least_ranges_.push_back(features.levels(j) > 0 || direction(j) != 0 ? std::nanf("")
                                    : rounded.is_inexact[j]                     ? 0x1p-14f
                                                                                : -1);
        }
        if (reads_whole_rows_) return;
        gathered_ = Buffer<float>(features.table().rows * width_, 0);
        positions_.resize(features.table().rows);
        std::iota(positions_.begin(), positions_.end(), 0);
    }

    void start_tree(const Node& root, std::uint64_t seed) override {
        FeatureSearch::start_tree(root, seed);
        const auto [lightest, heaviest] = std::ranges::minmax(std::span(root.weights, root.size()));
        suits_tree_ = rounded_.stride > 0 && sums_ && heaviest <= 1e4 * lightest && lightest > 1e-20;
    }

    Index recall_sides(std::uint8_t* goes_left) override {
        if (best_lane_ < 0 || rounded_.has_missing) return 0;
        const Index n = node_->size();
        const std::uint16_t* sides = &sides_[best_lane_ / simd::cut_lanes * n];
        const auto bit = static_cast<std::uint16_t>(1 << best_lane_ % simd::cut_lanes);
        for (Index i = 0; i < n; ++i) goes_left[i] = (sides[i] & bit) != 0;
        return left_rows_[best_lane_];
    }

private:
    void start_node() override {
        best_lane_ = -1;
        least_lead_ = tolerance_ * (1 + 1e4 / static_cast<double>(node_->size()));
        range_ = labels_->high - labels_->low;
        uses_kernels_ =
            suits_tree_ && (labels_->classes || sums_->is_quadratic()) && std::isnormal(1 / range_);
        has_one_response_ = !labels_->classes && labels_->per_row == 1;
    }

    Index lane_of(std::span<const std::int32_t> batch, Index k) const {
        return reads_whole_rows_ ? batch[k] : k;
    }

    void try_features(std::span<const std::int32_t> batch) override {
        float* fractions = floats_.data();
        std::uint64_t bits = 0;
        for (Index k = 0; k < length(batch); ++k) {
            bits = k % 2 ? bits >> 32 : random_.bits();
            const std::int32_t odd = static_cast<std::int32_t>(bits) >> 7 | 1;
            fractions[lane_of(batch, k)] = static_cast<float>(odd) * 0x1p-24f;  // within (-1, 1), and not 0
        }
        const bool is_summed = uses_kernels_ && batch.size() > 1;
        if (is_summed) sum_lanes(batch);
        // Every split of two rows gains the same. The draws are made all the same, as for repeated rows.
        for (Index k = 0; k < length(batch) && !(node_->size() == 2 && best_.feature >= 0); ++k) {
            if (is_summed && (k = try_lanes(batch, k)) == length(batch)) break;
            count_work();
            const std::int32_t feature = batch[k];
            const float fraction = fractions[lane_of(batch, k)];
            start_criterion(feature);
            if (features_.levels(feature) > 0) {
                try_categories(feature, RandomStream(std::bit_cast<std::uint32_t>(fraction)));
            } else if (const Cut cut = cuts_.at_fraction(feature, std::abs(fraction), fraction < 0);
                       beats_best(cut.gain)) {
                best_ = {feature, cut.gain, -1, cut.threshold, cut.missing, {}};
                best_lane_ = -1;
            }
        }
        best_.is_random = true;
    }

    /// What a later feature must exceed. A smaller lead may be rounding, and the first should win a tie.
    double to_beat(double gain) const { return gain * (1 + 1e-4) + least_lead_; }
    bool beats_best(double gain) const {
        return gain >= 0 && (best_.feature < 0 || gain > to_beat(best_.gain));
    }

    void sum_lanes(std::span<const std::int32_t> batch) {
        const Index n = node_->size(), n_slots = labels_->width();
        simd::CutRows rows{rounded_.values.data(), rounded_.stride, width_,
                           node_->rows.data(),     node_->weights,  n};
        if (!reads_whole_rows_) {
            for (Index i = 0; i < n; ++i) {
                const float* from = rows.table + rows.rows[i] * rows.stride;
                for (Index k = 0; k < length(batch); ++k) gathered_[i * width_ + k] = from[batch[k]];
            }
            rows = {gathered_.data(), width_, width_, positions_.data(), node_->weights, n};
        }
        count_work(length(batch));
        kernels_.place_cuts(rows, cuts_by_lane_);
        if (length(left_sums_) < n_slots * width_) {
            left_sums_.resize(n_slots * width_);
            slot_sums_.resize(n_slots);
            scratch_ = Buffer<float>(n_slots * 2 * simd::cut_lanes);
        }
        simd::LeftSums left{left_rows_.data(), left_weights_.data(), left_sums_.data(), sides_.data()};
        if (labels_->classes) {
            return kernels_.sum_classes(rows, cuts_by_lane_, labels_->classes, labels_->per_row, n_slots,
                                        scratch_.data(), left);
        }
        for (Index slot = 0; slot < n_slots; ++slot, left.sums += width_) {
            kernels_.sum_responses(rows, cuts_by_lane_, labels_->responses + slot, n_slots,
                                   labels_->centers[slot], 1 / range_, left);
        }
    }

    /// Tries the batch from `k` on, and returns the first feature that the kernels cannot settle.
    Index try_lanes(std::span<const std::int32_t> batch, Index k) {
        double bar = best_.feature < 0 ? -0.5 : to_beat(best_.gain), best_gain = 0;
        Index best = -1;
        for (; k < length(batch); ++k) {
            const Index lane = lane_of(batch, k);
            const float low = cuts_by_lane_.lows[lane], range = cuts_by_lane_.highs[lane] - low;
            if (!(range >= least_ranges_[batch[k]] * (std::abs(low) + 1e-25f) && range < 1e38f)) break;
            const double gain = has_one_response_ ? response_gain(lane) : criterion_gain(batch[k], lane);
            const bool wins = gain > bar;
            best = wins ? k : best;
            best_gain = wins ? gain : best_gain;
            bar = wins ? to_beat(gain) : bar;
            if (node_->size() == 2 && wins) k = length(batch) - 1;
        }
        if (best < 0) return k;
        const Index lane = best_lane_ = lane_of(batch, best);
        const bool varies = cuts_by_lane_.lows[lane] < cuts_by_lane_.highs[lane];
        using enum Split::Missing;
        best_ = {batch[best],
                 best_gain,
                 -1,
                 varies ? cuts_by_lane_.thresholds[lane] : std::numeric_limits<double>::infinity(),
                 !rounded_.has_missing         ? unseen
                 : varies && floats_[lane] < 0 ? left
                                               : right,
                 {}};
        return k;
    }

    /// The criterion's formula, without its overhead.
    double response_gain(Index lane) const {
        const double total = node_->summary.weight, weight = left_weights_[lane];
        const double sum = left_sums_[lane] * range_ * labels_->scale;
        const bool is_valid =
            (std::min<Index>(left_rows_[lane], node_->size() - left_rows_[lane]) >= limits_.min_rows) &&
            (std::min(weight, total - weight) >= std::max(limits_.min_weight, 1e-14 * total));
        return is_valid ? sum * sum * total / (weight * (total - weight)) : Criterion::invalid;
    }

    double criterion_gain(Index feature, Index lane) {
        const double unit = labels_->classes ? 1 : range_ * labels_->scale;
        for (Index slot = 0; slot < labels_->width(); ++slot)
            slot_sums_[slot] = left_sums_[slot * width_ + lane] * unit;
        start_criterion(feature);
        sums_->reset(false);
        sums_->move_group(slot_sums_.data(), left_weights_[lane], left_rows_[lane]);
        return sums_->gain();
    }

    void try_categories(std::int32_t feature, RandomStream random) {
        features_.gather(feature, node_->rows, values_.data());
        Split split =
            categories_.draw(*node_, values_.data(), features_.levels(feature), *criterion_, random);
        if (!beats_best(split.gain)) return;
        best_ = std::move(split);
        best_.feature = feature;
        best_lane_ = -1;
    }

    const RoundedTable& rounded_;
    const simd::RandomCutKernels& kernels_;
    CategorySearch categories_;
    Buffer<double> values_;

    // A lane is a column of the table or, if few are drawn, of a copy of those that are.
    bool reads_whole_rows_;
    Index width_;
    Buffer<float> floats_, gathered_, scratch_;
    std::vector<Row> positions_;
    std::vector<float> least_ranges_;  // of each column, relative to its values; NaN if no lane serves it
    Buffer<std::uint16_t> sides_;
    Buffer<std::int32_t> left_rows_;
    Buffer<double> left_weights_;
    std::vector<double> left_sums_, slot_sums_;
    simd::RandomCuts cuts_by_lane_;

    bool suits_tree_ = false, uses_kernels_ = false, has_one_response_ = false;
    double least_lead_ = 0;
    Index best_lane_ = -1;  // if the best split came from one
    double range_ = 0;      // of the node's labels
};

}  // namespace

RoundedTable::RoundedTable(const DataMatrix& table, std::span<const Row> usable, Context& context) {
    if (table.sparse()) return;
    const Index p = table.columns;
    stride = p < simd::cut_lanes ? std::bit_ceil<std::size_t>(p) : round_up(p, simd::cut_lanes);
    values = Buffer<float>(table.rows * stride + simd::cut_lanes, 0);
    // For each worker, the inexact columns, and after them whether a value is missing.
    std::vector<std::vector<std::uint8_t>> marks(context.n_threads(), std::vector<std::uint8_t>(p + 1));
    context.parallel_chunks(length(usable), chunk_size(p), [&](Index first, Index last, int worker) {
        std::vector<std::uint8_t> own = marks[worker];
        const auto copy = [&](const auto cells) {
            for (const Row row : usable.subspan(first, last - first)) {
                for (Index j = 0; j < p; ++j) {
                    const double value = cells(row, j);
                    own[j] |= (values[row * stride + j] = round_up_to_float(value)) > value;
                    if (std::isnan(value)) own[p] = true;
                }
            }
        };
        std::visit(copy, table.cells);
        marks[worker] = std::move(own);
    });
    is_inexact.resize(p + 1);
    for (const auto& own : marks) std::ranges::transform(own, is_inexact, is_inexact.begin(), std::bit_or());
    has_missing = is_inexact[p];
}

std::unique_ptr<SplitRule> make_extra_rule(const Features& features, const RoundedTable& rounded,
                                           const SearchOptions& options, std::unique_ptr<Criterion> criterion,
                                           Context& context) {
    return std::make_unique<ExtraRule>(features, rounded, options, std::move(criterion), context);
}

}  // namespace statblitz::forest
