// Turns columns into rows of features.
#pragma once

#include "statblitz/core/sparse.hpp"
#include "statblitz/hashing/text_field.hpp"

namespace statblitz::hashing {

struct Field {
    const Column* column;
    std::string name;
    bool categorical;         // numbers are levels, not values
    const TextOptions* text;  // null unless its cells are split into tokens
};

/// Flags of what a column was seen to hold.
enum Content { levels = 1, numbers = 2 };

struct HashedRows {
    /// A feature for each cell, of value 0 if it is missing (see is_present) or text; then the text's tokens.
    Rows rows;
    std::vector<int> contents;  // for each column
};

/// A level is the token `name=level` with the value 1, a number the token `name` with its own value.
/// With `grow`, an exact layout takes in the new tokens and pairs; without it, they are dropped.
HashedRows read_table(std::span<const Field> fields, Layout& layout, bool grow, Context& context);

/// A feature's code is its column, so that a matrix which fits in the table has no collisions.
template <Real T>
Rows read_sparse(const SparseView<T>& matrix, const Layout& layout);

/// Builds rows from tokens that come one by one.
class RowBuilder {
public:
    /// A token's field is its place in `field_names`, if `layout` has named pairs.
    RowBuilder(const Layout& layout, const std::vector<std::string>& field_names);

    /// A token of value 1 whose field is its text before the first '='. Not to be mixed with the other form.
    void add(std::string_view token) {
        rows.codes.push_back(layout_.hash(token));
        if (!field_numbers_.empty()) add_field(token.substr(0, token.find('=')));
    }
    void add(std::string_view field, std::string_view token, double value);
    void add_lists(const Column& lists, Context& context);
    void end_row() { rows.starts.push_back(length(rows.codes)); }

    Rows rows;

private:
    void add_field(std::string_view field);

    const Layout& layout_;
    std::unordered_map<std::string, std::int32_t> field_numbers_;
};

enum class Digest { murmur3_32, fnv1a_32, fnv1a_64 };

/// The hash of each cell's text. A missing cell is an error.
Buffer<std::uint64_t> hash_cells(const Column& column, Digest digest, std::uint32_t seed, Context& context);

}  // namespace statblitz::hashing
