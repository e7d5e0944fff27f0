#include "statblitz/hashing/table.hpp"

#include <cmath>
#include <numeric>
#include <utility>

#include "statblitz/core/error.hpp"

namespace statblitz::hashing {
namespace {

double as_number(const Cell& cell) {
    if (const auto* integer = std::get_if<std::int64_t>(&cell)) return static_cast<double>(*integer);
    if (const auto* natural = std::get_if<std::uint64_t>(&cell)) return static_cast<double>(*natural);
    return std::get<double>(cell);
}

/// Fills place `j` of some rows, and returns the Content flags of their cells.
int read_cells(const Field& field, Index j, Index begin, Index end, Layout& layout, bool grow, Rows& rows) {
    const std::size_t prefix = field.name.size() + 1;
    std::string token = field.name + '=';
    std::optional<std::uint32_t> name_code;
    int content = 0;
    field.column->visit(begin, end, [&](Index row, const Chunk& chunk, Index i) {
        const Cell cell = chunk[i];
        if (std::holds_alternative<std::monostate>(cell)) return;
        std::optional<std::uint32_t> code;
        double value = 1;
        if (field.categorical || chunk.inner || std::holds_alternative<std::string_view>(cell)) {
            char room[longest_number];
            const std::string_view level = spell(cell, room);
            if (level.empty()) return;
            content |= levels;
            if (layout.exact() || token.size() < prefix + level.size()) token.resize(prefix + level.size());
            std::memcpy(token.data() + prefix, level.data(), level.size());
            code = layout.exact() ? layout.number(token, grow)
                                  : layout.hash({token.data(), prefix + level.size()});
        } else {
            value = as_number(cell);
            if (value == 0) value = -0.0;
            if (std::isinf(value)) {
                fail("Input X contains infinity at row ", row, ", column ", j, " ('", field.name,
                     "'). Drop or replace such values first.");
            }
            if (!(content & numbers)) {
                name_code = layout.exact() ? layout.number(field.name, grow) : layout.hash(field.name);
            }
            content |= numbers;
            code = name_code;
        }
        if (!code) return;
        rows.codes[rows.starts[row] + j] = *code;
        rows.values[rows.starts[row] + j] = value;
    });
    return content;
}

template <class T>
void fill_with_zeros(std::vector<T>& values, Index size) {
    values.reserve(size);
    advise_huge_pages(values.data(), size * sizeof(T));
    values.resize(size);
}

/// Copies the tokens of each column of text behind the `width` cells of the rows from `begin` on.
void append_tokens(const std::vector<Rows>& tokens, std::span<const Index> texts, Index width, Index begin,
                   Rows& rows) {
    const bool has_fields = !rows.fields.empty();
    for (Index i = 0; i < tokens[0].size(); ++i) {
        Index place = rows.starts[begin + i];
        if (has_fields) std::iota(rows.fields.begin() + place, rows.fields.begin() + place + width, 0);
        place += width;
        for (Index t = 0; t < length(texts); ++t) {
            const Index start = tokens[t].starts[i], count = tokens[t].starts[i + 1] - start;
            std::copy_n(tokens[t].codes.begin() + start, count, rows.codes.begin() + place);
            std::copy_n(tokens[t].values.begin() + start, count, rows.values.begin() + place);
            if (has_fields) std::fill_n(rows.fields.begin() + place, count, texts[t]);
            place += count;
        }
    }
}

}  // namespace

HashedRows read_table(std::span<const Field> fields, Layout& layout, bool grow, Context& context) {
    require(!fields.empty(), "the table has no columns");
    const Index n = fields[0].column->size(), width = length(fields);
    std::vector<Index> texts;
    Index block = std::max<Index>(16, chunk_size(width, 1 << 13));
    for (Index j = 0; j < width; ++j) {
        const Field& field = fields[j];
        require(field.column->size() == n, "Column '", field.name, "' differs in length from the first.");
        if (!field.text) continue;
        texts.push_back(j);
        block = std::min(block, 1 + n / length(Documents{*field.column, ""}.blocks()));
    }
    // A vocabulary grows on one thread.
    const bool is_serial = grow && layout.exact();
    const auto for_each_block = [&](auto&& body) {
        if (!is_serial) return context.parallel_chunks(n, block, body);
        for (Index begin = 0; begin < n; begin += block) {
            context.checkpoint();
            body(begin, std::min(n, begin + block), 0);
        }
    };

    HashedRows table;
    Rows& rows = table.rows;
    rows.n_columns = rows.n_cells = width;
    rows.starts.assign(n + 1, width);
    rows.starts[0] = 0;
    std::vector<std::vector<Rows>> tokens(ceil_div(n, block));  // by block, and then by column of text
    if (!texts.empty()) {
        for_each_block([&](Index begin, Index end, int) {
            for (const Index j : texts) {
                TextReader reader(*fields[j].column, fields[j].name, *fields[j].text, context);
                const Rows& part = tokens[begin / block].emplace_back(reader.read(begin, end, layout, grow));
                for (Index i = 0; i < part.size(); ++i)
                    rows.starts[begin + i + 1] += part.starts[i + 1] - part.starts[i];
            }
        });
    }
    std::partial_sum(rows.starts.begin(), rows.starts.end(), rows.starts.begin());
    fill_with_zeros(rows.codes, rows.starts[n]);
    fill_with_zeros(rows.values, rows.starts[n]);
    if (!texts.empty() && layout.has_pairs()) fill_with_zeros(rows.fields, rows.starts[n]);

    std::vector<std::atomic<int>> contents(width);
    for_each_block([&](Index begin, Index end, int) {
        for (Index j = 0; j < width; ++j)
            contents[j] |= fields[j].text ? 0 : read_cells(fields[j], j, begin, end, layout, grow, rows);
        if (!texts.empty())
            append_tokens(std::exchange(tokens[begin / block], {}), texts, width, begin, rows);
    });
    if (is_serial && layout.scheme == Scheme::dictionary) {
        Terms terms(layout);
        for (Index i = 0; i < n; ++i) {
            context.checkpoint();
            terms.collect_pairs(rows, i, layout.pairs);
        }
    }
    table.contents.assign(contents.begin(), contents.end());
    return table;
}

template <Real T>
Rows read_sparse(const SparseView<T>& matrix, const Layout& layout) {
    const auto copy = [size = matrix.starts.back()](auto source, auto& target) {
        target.reserve(size);
        advise_huge_pages(target.data(), size * sizeof(target[0]));
        target.assign(source.begin(), source.begin() + size);
    };
    Rows rows;
    rows.n_columns = matrix.line_length;
    rows.starts.assign(matrix.starts.begin(), matrix.starts.end());
    copy(matrix.indices, rows.codes);
    copy(matrix.values, rows.values);
    if (!layout.partners.empty()) copy(matrix.indices, rows.fields);
    return rows;
}

template Rows read_sparse(const SparseView<float>&, const Layout&);
template Rows read_sparse(const SparseView<double>&, const Layout&);

RowBuilder::RowBuilder(const Layout& layout, const std::vector<std::string>& field_names) : layout_(layout) {
    for (const std::string& name : field_names) field_numbers_.emplace(name, field_numbers_.size());
}

void RowBuilder::add_field(std::string_view field) {
    const auto found = field_numbers_.find(std::string(field));
    rows.fields.push_back(found == field_numbers_.end() ? -1 : found->second);
}

void RowBuilder::add(std::string_view field, std::string_view token, double value) {
    rows.codes.push_back(layout_.hash(token));
    rows.values.push_back(value);
    if (!field_numbers_.empty()) add_field(field);
}

void RowBuilder::add_lists(const Column& lists, Context& context) {
    require(lists.holds_lists(), "expected a column of lists");
    lists.visit(0, lists.size(), [&](Index row, const Chunk& chunk, Index i) {
        if (row % 64 == 0) context.checkpoint();
        const auto [begin, end] = chunk.items(i);
        for (Index k = begin; k < end; ++k) {
            const Cell cell = (*chunk.inner)[k];
            if (std::holds_alternative<std::monostate>(cell)) continue;
            require(std::holds_alternative<std::string_view>(cell),
                    "feature names must be strings, but sample ", row, " holds a number.");
            add(std::get<std::string_view>(cell));
        }
        end_row();
    });
}

Buffer<std::uint64_t> hash_cells(const Column& column, Digest digest, std::uint32_t seed, Context& context) {
    require(!column.holds_lists(), "keys must be strings, bytes or numbers, not lists.");
    Buffer<std::uint64_t> hashes(column.size());
    context.parallel_chunks(column.size(), 1 << 13, [&](Index begin, Index end, int) {
        column.visit(begin, end, [&](Index row, const Chunk& chunk, Index i) {
            const Cell cell = chunk[i];
            require(!std::holds_alternative<std::monostate>(cell), "keys has a missing value at position ",
                    row, ". Drop or fill it first.");
            char room[longest_number];
            const std::string_view text = spell(cell, room);
            hashes[row] = digest == Digest::murmur3_32 ? murmur3_32(text, seed)
                          : digest == Digest::fnv1a_32 ? fnv1a_32(text)
                                                       : fnv1a_64(text);
        });
    });
    return hashes;
}

}  // namespace statblitz::hashing
