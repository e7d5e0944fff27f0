#include "statblitz/hashing/layout.hpp"

#include "statblitz/core/random.hpp"
#include "statblitz/simd/hashing.hpp"

namespace statblitz::hashing {
namespace {

std::uint64_t pair_key(std::uint32_t a, std::uint32_t b) {
    return std::uint64_t{std::max(a, b)} << 32 | std::min(a, b);
}

/// The pairs follow the tokens. -1 if the dictionary lacks this one.
Index exact_slot(const Layout& layout, std::uint32_t a, std::uint32_t b) {
    const Index low = std::min(a, b), high = std::max(a, b);
    // Two columns can spell one token; that pair has no slot in the triangle.
    if (low == high) return -1;
    const Index number =
        layout.scheme == Scheme::direct ? high * (high - 1) / 2 + low : layout.pairs.find(pair_key(a, b));
    return number < 0 ? -1 : length(layout.vocabulary) + number;
}

}  // namespace

std::size_t KeyNumbers::locate(std::uint64_t key) const {
    const std::size_t mask = entries_.size() - 1;
    std::size_t place = mix_bits(key) & mask;
    while (entries_[place].number >= 0 && entries_[place].key != key) place = (place + 1) & mask;
    return place;
}

void KeyNumbers::add(std::uint64_t key) {
    Entry& entry = entries_[locate(key)];
    if (entry.number >= 0) return;
    entry = {key, length(keys_)};
    keys_.push_back(key);
    if (2 * keys_.size() <= entries_.size()) return;
    entries_.assign(2 * entries_.size(), {});
    for (Index k = 0; k < length(keys_); ++k) entries_[locate(keys_[k])] = {keys_[k], k};
}

Index Layout::size() const {
    if (!exact()) return hashed_size;
    const Index n = length(vocabulary);
    const bool triangle = scheme == Scheme::direct && has_pairs();
    return std::max<Index>(1, n + (triangle ? n * (n - 1) / 2 : length(pairs.keys())));
}

std::optional<std::uint32_t> Layout::number(const std::string& token, bool grow) {
    if (grow) return vocabulary.try_emplace(token, vocabulary.size()).first->second;
    const auto found = vocabulary.find(token);
    return found == vocabulary.end() ? std::nullopt : std::optional(found->second);
}

void Terms::make_room(Index n_terms) {
    if (length(slots_) >= n_terms + simd::term_padding) return;
    slots_.resize(n_terms + simd::term_padding);
    values_.resize(slots_.size());
}

void Terms::gather(const Rows& rows, Index row, const Scaling& scaling) {
    const Index begin = rows.starts[row], n = rows.starts[row + 1] - begin;
    make_room(n);
    fields_.resize(n);
    const bool is_sparse = scaling.is_sparse();
    const Index n_scaled = length(scaling.centers);
    Index kept = 0;
    for (Index j = 0; j < n; ++j) {
        double value = rows.values.empty() ? 1 : rows.values[begin + j];
        if (j < n_scaled) {
            value = scaling.apply(value, j);
        } else if (is_sparse) {
            value /= scaling.scales[rows.codes[begin + j]];
        }
        slots_[kept] = rows.codes[begin + j];
        values_[kept] = value;
        fields_[kept] = rows.fields.empty() ? static_cast<std::int32_t>(j) : rows.fields[begin + j];
        kept += value != 0;
    }
    size_ = n_features_ = kept;
}

/// Calls body(i, codes, values, n) with the n partners of feature i, so that each pair occurs once.
template <class Body>
void Terms::for_each_crossing(Body&& body) {
    const Index n = n_features_;
    if (!layout_.has_pairs()) return;
    partner_codes_.resize(n + simd::term_padding);
    partner_values_.resize(n + simd::term_padding);
    if (layout_.all_pairs) {
        std::copy_n(slots_.begin(), n, partner_codes_.begin());
        std::copy_n(values_.begin(), n, partner_values_.begin());
        for (Index i = 0, next = 0; i + 1 < n; ++i) {
            while (next < n && fields_[next] == fields_[i]) ++next;
            if (next == n) return;
            body(i, &partner_codes_[next], &partner_values_[next], n - next);
        }
        return;
    }
    by_field_.clear();
    for (Index i = 0; i < n; ++i) {
        if (layout_.has_partners(fields_[i])) by_field_.emplace_back(fields_[i], i);
    }
    std::ranges::sort(by_field_);
    for (auto own = by_field_.begin(); own != by_field_.end(); ++own) {
        Index found = 0;
        for (const std::int32_t field : layout_.partners[own->first]) {
            auto other = std::lower_bound(own + 1, by_field_.end(), std::pair(field, Index{0}));
            for (; other != by_field_.end() && other->first == field; ++other, ++found) {
                partner_codes_[found] = slots_[other->second];
                partner_values_[found] = values_[other->second];
            }
        }
        body(own->second, partner_codes_.data(), partner_values_.data(), found);
    }
}

Index Terms::count(const Rows& rows, Index row) {
    if (rows.values.empty() && !layout_.has_pairs()) {
        return rows.starts[row + 1] - rows.starts[row];
    }
    gather(rows, row, {});
    Index total = n_features_;
    for_each_crossing([&](Index, const std::uint32_t*, const double*, Index n) { total += n; });
    return total;
}

void Terms::collect_pairs(const Rows& rows, Index row, KeyNumbers& pairs) {
    gather(rows, row, {});
    for_each_crossing([&](Index i, const std::uint32_t* codes, const double*, Index n) {
        for (Index j = 0; j < n; ++j) pairs.add(pair_key(slots_[i], codes[j]));
    });
}

void Terms::expand(const Rows& rows, Index row, const Scaling& scaling) {
    const simd::HashingKernels& kernels = simd::hashing_kernels();
    gather(rows, row, scaling);
    for_each_crossing([&](Index i, const std::uint32_t* codes, const double* values, Index n) {
        make_room(size_ + n);
        if (layout_.exact()) {
            for (Index j = 0; j < n; ++j) {
                const Index slot = exact_slot(layout_, slots_[i], codes[j]);
                slots_[size_] = static_cast<std::uint32_t>(slot);
                values_[size_] = values_[i] * values[j];
                size_ += slot >= 0;
            }
        } else {
            kernels.cross(static_cast<simd::PairHash>(layout_.scheme), slots_[i], values_[i], codes, values,
                          n, &slots_[size_], &values_[size_]);
            size_ += n;
        }
    });
    if (!layout_.exact()) {
        kernels.place(slots_.data(), values_.data(), size_, layout_.hashed_size, layout_.alternate_sign);
    }
    std::fill_n(&values_[size_], simd::term_padding, 0.0);
}

double Terms::dot(const double* table, Index stride) const {
    double sums[4] = {};
    Index j = 0;
    for (; j + 4 <= size_; j += 4) {
        for (int c = 0; c < 4; ++c) sums[c] += table[stride * slots_[j + c]] * values_[j + c];
    }
    for (; j < size_; ++j) sums[0] += table[stride * slots_[j]] * values_[j];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void Terms::add_to(double* table, double factor, const double* gains) const {
    for (Index j = 0; j < size_; ++j) table[slots_[j]] += factor * gains[slots_[j]] * values_[j];
}

void Terms::add_to(double* table, double factor) const {
    for (Index j = 0; j < size_; ++j) table[slots_[j]] += factor * values_[j];
}

void Terms::prefetch(const double* table, Index stride) const {
    for (Index j = 0; j < size_; ++j) __builtin_prefetch(table + stride * slots_[j], 0, 2);
}

Index rows_per_task(const Layout& layout, const Rows& rows) {
    const Index width = 1 + length(rows.codes) / std::max<Index>(1, rows.size());
    return chunk_size(layout.has_pairs() ? width * width / 2 : width, 1 << 16);
}

}  // namespace statblitz::hashing
