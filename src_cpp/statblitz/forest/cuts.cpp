#include "statblitz/forest/cuts.hpp"

#include <limits>
#include <numeric>

namespace statblitz::forest {
namespace {

using Missing = Split::Missing;
constexpr double none = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

}  // namespace

CutSearch::CutSearch(const Features& features, Sweep& sweep)
    : features_(features),
      sweep_(sweep),
      bins_(features.table().rows),
      values_(features.table().rows),
      entries_(features.table().rows),
      scratch_(features.table().rows),
      position_of_row_(features.table().sparse() ? features.table().rows : 0) {}

void CutSearch::start_node(const Node& node, const Labels& labels, double tolerance) {
    node_ = &node;
    labels_ = &labels;
    tolerance_ = tolerance;
    if (!features_.table().sparse()) return;
    for (Index i = 0; i < node.size(); ++i) position_of_row_[node.rows[i]] = static_cast<std::uint32_t>(i);
}

bool CutSearch::improves(Cut& cut) const {
    const double gain = sweep_.gain();
    if (!(gain >= 0) || (cut.gain >= 0 && gain <= cut.gain + tolerance_)) return false;
    cut.gain = gain;
    return true;
}

std::span<const std::uint8_t> CutSearch::filled_bins(Index feature, const BinTotals& totals) {
    std::size_t size = 0;
    for (Index bin = 0, n_bins = length(features_.bins(feature).ranges); bin < n_bins; ++bin) {
        filled_[size] = static_cast<std::uint8_t>(bin);
        size += totals.rows[bin] > 0;
    }
    if (totals.rows[simd::missing_bin]) filled_[size++] = simd::missing_bin;
    return {filled_.data(), size};
}

Cut CutSearch::sweep_bins(std::span<const std::uint8_t> filled, const BinTotals& totals) {
    const Index width = labels_->width();
    const auto move = [&](Index bin) {
        sweep_.move_group(&totals.sums[bin * width], totals.weights[bin], totals.rows[bin]);
    };
    Cut cut;
    const auto sweep = [&](Missing missing) {
        sweep_.reset(false);
        if (missing == Missing::left) move(simd::missing_bin);
        for (const int bin : filled.first(filled.size() - 1)) {
            move(bin);
            if (improves(cut)) cut = {cut.gain, bin, 0, missing};
        }
    };
    sweep(filled.back() == simd::missing_bin ? Missing::right : Missing::unseen);
    if (filled.back() == simd::missing_bin) sweep(Missing::left);
    return cut;
}

Cut CutSearch::between_bins(Index feature, const BinTotals& totals) {
    return sweep_bins(filled_bins(feature, totals), totals);
}

Cut CutSearch::between_bins(Index feature) {
    const Labels& labels = *labels_;
    const Index width = labels.width(), n = node_->size();
    if (length(totals_.sums) < simd::bin_count * width) totals_.sums.resize(simd::bin_count * width);
    features_.gather_bins(feature, node_->rows, bins_.data());
    const std::uint8_t* bins = bins_.data();
    const double* weights = node_->weights;
    double* sums = totals_.sums.data();
    const bool one_class_each = labels.classes && labels.per_row == 1;
    if (one_class_each) {
        for (Index i = 0; i < n; ++i) {
            const Index bin = bins[i];
            ++totals_.rows[bin];
            sums[bin * width + labels.classes[i]] += weights[i];
        }
    } else {
        for (Index i = 0; i < n; ++i) {
            const Index bin = bins[i];
            ++totals_.rows[bin];
            totals_.weights[bin] += weights[i];
            labels.for_amounts(i, weights[i],
                               [&](Index slot, double amount) { sums[bin * width + slot] += amount; });
        }
    }
    std::span<const std::uint8_t> filled;
    if (2 * n < length(features_.bins(feature)
                           .ranges)) {  // with few rows, listing their bins is quicker than scanning all bins
        std::uint64_t masks[simd::bin_count / 64] = {};
        for (Index i = 0; i < n; ++i) masks[bins[i] / 64] |= std::uint64_t{1} << bins[i] % 64;
        std::size_t size = 0;
        for (int word = 0; word < simd::bin_count / 64; ++word) {
            for (std::uint64_t mask = masks[word]; mask; mask &= mask - 1) {
                filled_[size++] = static_cast<std::uint8_t>(64 * word + std::countr_zero(mask));
            }
        }
        filled = {filled_.data(), size};
    } else {
        filled = filled_bins(feature, totals_);
    }
    if (one_class_each) {
        for (const Index bin : filled)
            totals_.weights[bin] = std::accumulate(sums + bin * width, sums + (bin + 1) * width, 0.0);
    }
    const Cut cut = sweep_bins(filled, totals_);
    for (const Index bin : filled) {
        std::fill_n(sums + bin * width, width, 0);
        totals_.weights[bin] = totals_.rows[bin] = 0;
    }
    return cut;
}

void CutSearch::sweep_entries(std::span<const Entry> entries, double next, Missing missing, Cut& cut) {
    for (Index k = 0; k < length(entries); ++k) {
        sweep_.move_row(entries[k].position);
        const double value = entries[k].value, above = k + 1 < length(entries) ? entries[k + 1].value : next;
        if (value < above && improves(cut)) {
            cut = {cut.gain, -1, above == infinity ? infinity : between(value, above), missing};
        }
    }
}

Cut CutSearch::between_values(Index feature) {
    const Index n = node_->size();
    features_.gather(feature, node_->rows, values_.data());
    Index present = 0, first_missing = n;
    for (Index i = 0; i < n; ++i) {
        entries_[std::isnan(values_[i]) ? --first_missing : present++] = {values_[i],
                                                                          static_cast<std::uint32_t>(i)};
    }
    const std::span entries(entries_.data(), present);
    sort_entries(entries, scratch_.data());
    Cut cut;
    sweep_.reset(true);
    if (present == n) {
        if (entries.front().value < entries.back().value) sweep_entries(entries, none, Missing::unseen, cut);
        return cut;
    }
    sweep_entries(entries, infinity, Missing::right, cut);
    sweep_.reset(true);
    for (Index k = present; k < n; ++k) sweep_.move_row(entries_[k].position);
    sweep_entries(entries, none, Missing::left, cut);
    return cut;
}

Cut CutSearch::between_sparse_values(Index feature) {
    const SparseData& cells = *features_.table().sparse();
    const Index n = node_->size();
    Index stored = 0;
    const auto keep = [&](double value, Index i) {
        if (value != 0) entries_[stored++] = {value, static_cast<std::uint32_t>(i)};
    };
    if (cells.count(feature) > 16 * n) {
        for (Index i = 0; i < n; ++i) keep(cells(feature, node_->rows[i]), i);
    } else {
        for (Index k = cells.starts[feature]; k < cells.starts[feature + 1]; ++k) {
            const Index i = position_of_row_[cells.indices[k]];
            if (node_->rows[std::min(i, n - 1)] == Row(cells.indices[k]) && stored < n) {
                keep(cells.values[k], std::min(i, n - 1));
            }
        }
    }
    Cut cut;
    if (stored == 0) return cut;
    const std::span entries(entries_.data(), stored);
    sort_entries(entries, scratch_.data());
    sweep_.reset(true);
    if (stored == n) {
        sweep_entries(entries, none, Missing::unseen, cut);
        return cut;
    }
    const auto n_negative =
        std::ranges::count_if(entries, [](const Entry& entry) { return entry.value < 0; });
    const auto positive = entries.subspan(n_negative);
    sweep_entries(entries.first(n_negative), 0, Missing::unseen, cut);
    if (positive.empty()) return cut;
    // The zeros are never listed: they are what is left when the positive values have gone right.
    sweep_.move_all();
    for (const Entry& entry : positive) sweep_.move_row(entry.position, -1);
    if (improves(cut)) cut.threshold = between(0, positive.front().value);
    sweep_entries(positive, none, Missing::unseen, cut);
    return cut;
}

}  // namespace statblitz::forest
