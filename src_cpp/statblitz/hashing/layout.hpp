// How features, and pairs of them, find their slots in a table.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <unordered_map>

#include "statblitz/core/context.hpp"
#include "statblitz/core/error.hpp"
#include "statblitz/hashing/functions.hpp"

namespace statblitz::hashing {

/// The last two are exact: they number the tokens, and give each pair a slot of its own.
enum class Scheme { murmur3, fnv1a, cantor, direct, dictionary };

/// Rows of features, each a code and a value. A value of zero stands for no feature.
struct Rows {
    std::vector<Index> starts = {0};
    std::vector<std::uint32_t> codes;
    std::vector<double> values;        // empty if all are 1
    std::vector<std::int32_t> fields;  // -1 for none; empty if a feature's field is its position in the row
    Index n_columns = 0;               // of the table or sparse matrix that they came from
    Index n_cells = 0;                 // the features at the start of each row that are a table's cells

    Index size() const { return length(starts) - 1; }

    Rows take(std::span<const Index> rows) const {
        Rows part{{0}, {}, {}, {}, n_columns, n_cells};
        for (const Index row : rows) {
            require(row >= 0 && row < size(), "a row is out of range");
            const auto copy = [&](const auto& from, auto& to) {
                if (!from.empty())
                    to.insert(to.end(), from.begin() + starts[row], from.begin() + starts[row + 1]);
            };
            copy(codes, part.codes), copy(values, part.values), copy(fields, part.fields);
            part.starts.push_back(length(part.codes));
        }
        return part;
    }
};

/// A table's rows hold the number 0 as -0, to tell it from a blank.
inline bool is_present(double value) {
    return value != 0 || std::signbit(value);
}

/// What a table's numbers go through: each column's are clipped to its bounds, centred and divided by its
/// scale. A scale of zero drops the feature. Empty spans change nothing, and tokens of text never change.
struct Scaling {
    std::span<double> centers, scales;
    std::span<double> bounds;  // low and high, for each column

    /// A sparse matrix has scales alone, and a feature's code is its column.
    bool is_sparse() const { return centers.empty() && !scales.empty(); }

    double apply(double value, Index column) const {
        if (!is_present(value) || !(scales[column] > 0)) return 0;
        const double clipped = std::min(std::max(value, bounds[2 * column]), bounds[2 * column + 1]);
        return (clipped - centers[column]) / scales[column];
    }
};

/// Numbers 64-bit keys in the order of their arrival, by open addressing.
class KeyNumbers {
public:
    /// -1 for an unknown key.
    Index find(std::uint64_t key) const { return entries_[locate(key)].number; }
    void add(std::uint64_t key);
    const std::vector<std::uint64_t>& keys() const { return keys_; }

private:
    struct Entry {
        std::uint64_t key = 0;
        Index number = -1;
    };
    std::size_t locate(std::uint64_t key) const;

    std::vector<Entry> entries_ = std::vector<Entry>(16);
    std::vector<std::uint64_t> keys_;
};

struct Layout {
    Scheme scheme = Scheme::murmur3;
    std::uint32_t hashed_size = 1;
    bool alternate_sign = false;
    bool all_pairs = false;  // of features in different fields
    std::vector<std::vector<std::int32_t>>
        partners;  // for each field, the sorted fields that it is paired with

    // The exact schemes alone.
    std::unordered_map<std::string, std::uint32_t> vocabulary;
    KeyNumbers pairs;

    bool exact() const { return scheme >= Scheme::direct; }
    bool has_pairs() const { return all_pairs || !partners.empty(); }
    bool has_partners(Index field) const {
        return field >= 0 && field < length(partners) && !partners[field].empty();
    }
    /// The number of slots.
    Index size() const;

    std::uint32_t hash(std::string_view token) const {
        return scheme == Scheme::fnv1a ? fnv1a_32(token) : murmur3_32(token);
    }
    /// The token's number in the vocabulary, which it joins if `grow`.
    std::optional<std::uint32_t> number(const std::string& token, bool grow);
};

/// Expands one row at a time into its terms: the features, then their pairs.
class Terms {
public:
    explicit Terms(const Layout& layout) : layout_(layout) {}

    void expand(const Rows& rows, Index row, const Scaling& scaling = {});
    /// At least the number of terms that `expand` gives.
    Index count(const Rows& rows, Index row);
    /// Adds the row's pairs to `pairs`.
    void collect_pairs(const Rows& rows, Index row, KeyNumbers& pairs);

    Index size() const { return size_; }
    /// The terms that come before the pairs.
    Index n_features() const { return n_features_; }
    const std::uint32_t* slots() const { return slots_.data(); }
    /// Followed by simd::term_padding zeros.
    const double* values() const { return values_.data(); }

    double dot(const double* table, Index stride = 1) const;
    void add_to(double* table, double factor) const;
    /// The same, times each slot's gain.
    void add_to(double* table, double factor, const double* gains) const;
    void prefetch(const double* table, Index stride = 1) const;

private:
    void gather(const Rows& rows, Index row, const Scaling& scaling);
    void make_room(Index n_terms);
    template <class Body>
    void for_each_crossing(Body&& body);

    const Layout& layout_;
    Index size_ = 0, n_features_ = 0;
    std::vector<std::uint32_t> slots_, partner_codes_;
    std::vector<double> values_, partner_values_;
    std::vector<std::int32_t> fields_;
    std::vector<std::pair<std::int32_t, Index>> by_field_;
};

/// Rows to a task, from the length of a mean row.
Index rows_per_task(const Layout& layout, const Rows& rows);

/// Calls body(row, its terms, the next row's terms) in the given order, having filled the terms by
/// expand(terms, row). Looking ahead lets the body prefetch.
template <class Expand, class Body>
void sweep(const Layout& layout, const Rows& rows, std::span<const Index> order, Context& context,
           Expand&& expand, Body&& body) {
    Terms both[] = {Terms(layout), Terms(layout)};
    const Index n = length(order), interval = rows_per_task(layout, rows);
    if (n) expand(both[0], order[0]);
    for (Index k = 0; k < n; ++k) {
        if (k % interval == 0) context.checkpoint();
        if (k + 3 < n) __builtin_prefetch(&rows.starts[order[k + 3]]);
        if (k + 2 < n) {
            const Index begin = rows.starts[order[k + 2]], end = rows.starts[order[k + 2] + 1];
            for (Index j = begin; j < end; j += 8) {
                __builtin_prefetch(rows.codes.data() + j);
                if (!rows.values.empty()) __builtin_prefetch(rows.values.data() + j);
            }
        }
        if (k + 1 < n) expand(both[(k + 1) % 2], order[k + 1]);
        body(order[k], both[k % 2], both[(k + 1) % 2]);
    }
}

}  // namespace statblitz::hashing
