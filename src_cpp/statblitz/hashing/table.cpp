#include "statblitz/hashing/table.hpp"

#include <cmath>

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

}  // namespace

HashedRows read_table(std::span<const Field> fields, Layout& layout, bool grow, Context& context) {
    require(!fields.empty(), "the table has no columns");
    const Index n = fields[0].column->size(), width = length(fields);
    for (const Field& field : fields) {
        require(field.column->size() == n, "Column '", field.name, "' differs in length from the first.");
    }
    HashedRows table;
    Rows& rows = table.rows;
    rows.starts.resize(n + 1);
    for (Index i = 0; i <= n; ++i) rows.starts[i] = i * width;
    fill_with_zeros(rows.codes, n * width);
    fill_with_zeros(rows.values, n * width);

    std::vector<std::atomic<int>> contents(width);
    const Index block = std::max<Index>(16, chunk_size(width, 1 << 13));
    const auto read_block = [&](Index begin, Index end, int) {
        for (Index j = 0; j < width; ++j)
            contents[j] |= read_cells(fields[j], j, begin, end, layout, grow, rows);
    };
    if (grow && layout.exact()) {
        Terms terms(layout);
        for (Index begin = 0; begin < n; begin += block) {
            const Index end = std::min(n, begin + block);
            read_block(begin, end, 0);
            for (Index i = begin; i < end; ++i) {
                context.checkpoint();
                if (layout.scheme == Scheme::dictionary) terms.collect_pairs(rows, i, layout.pairs);
            }
        }
    } else {
        context.parallel_chunks(n, block, read_block);
    }
    table.contents.assign(contents.begin(), contents.end());
    return table;
}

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
