#include "statblitz/hashing/text_field.hpp"

#include <numeric>
#include <utility>

namespace statblitz::hashing {
namespace {

/// Counts the codes of one row after another, in the order in which they first come.
class Tally {
public:
    void add(std::uint32_t code) {
        waiting_[n_waiting_++] = code;
        if (n_waiting_ == std::size(waiting_)) count();
    }

    void end_row(Rows& rows) {
        count();
        rows.codes.insert(rows.codes.end(), codes_.begin() + 1, codes_.begin() + 1 + size_);
        rows.values.insert(rows.values.end(), counts_.begin() + 1, counts_.begin() + 1 + size_);
        rows.starts.push_back(length(rows.codes));
        std::fill_n(counts_.begin() + 1, std::exchange(size_, 0), 0);
        places_.clear();
    }

private:
    /// The place that holds the code's position, or else is empty. Position 0 stands in for the code, so that
    /// only a collision branches.
    std::uint32_t& locate(std::uint32_t code) {
        codes_[0] = code;
        // The codes of an exact layout are consecutive, so they are mixed.
        std::size_t place = std::uint64_t{code * 0x9e3779b1} * places_.size() >> 32;
        while (codes_[places_[place]] != code) place = (place + 1) & (places_.size() - 1);
        return places_[place];
    }

    void count() {
        const std::size_t most = size_ + n_waiting_;
        if (codes_.size() <= most) {
            codes_.resize(2 * most);
            counts_.resize(2 * most);
        }
        if (places_.size() < 2 * most) {
            places_.assign(std::bit_ceil((most < 1 << 12 ? 8 : 3) * most), 0);
            for (std::uint32_t k = 1; k <= size_; ++k) locate(codes_[k]) = k;
        }
        std::uint32_t size = size_;
        for (const std::uint32_t code : std::span(waiting_, std::exchange(n_waiting_, 0))) {
            std::uint32_t& place = locate(code);
            const std::uint32_t is_new = place == 0, position = place | ((size += is_new) & -is_new);
            codes_[place = position] = code;
            ++counts_[position];
        }
        size_ = size;
    }

    std::uint32_t waiting_[512], size_ = 0;
    std::size_t n_waiting_ = 0;
    std::vector<std::uint32_t> places_, codes_ = {0};
    std::vector<double> counts_ = {0};
};

void damp(std::span<double> counts, double most_tokens) {
    const double share = std::min(1.0, most_tokens / std::reduce(counts.begin(), counts.end(), 0.0));
    for (double& count : counts) count = std::sqrt(count * share);
}

/// Calls body(text) for at most `most` evenly spaced cells, if they hold text that is no level of a factor.
template <class Body>
void sample_text(const Column& column, Index most, Body&& body) {
    const Index step = ceil_div(column.size(), most);
    for (Index row = 0; row < column.size(); row += step) {
        column.visit(row, row + 1, [&](Index, const Chunk& chunk, Index i) {
            const Cell cell = chunk.inner ? Cell() : chunk[i];
            if (const auto* text = std::get_if<std::string_view>(&cell); text && !text->empty()) body(*text);
        });
    }
}

}  // namespace

TextReader::TextReader(const Column& column, const std::string& name, const TextOptions& options,
                       Context& context)
    : options_(options),
      prefix_(name + '='),
      documents_{column, "Column '" + name + "'"},
      tokenizer_(options.analyzer, documents_, context) {}

Rows TextReader::read(Index begin, Index end, Layout& layout, bool grow) {
    Rows rows;
    Tally tally;
    const auto read_with = [&](auto code_of) {
        documents_.column.visit(begin, end, [&](Index row, const Chunk& chunk, Index i) {
            tokenizer_.split(chunk[i], row, [&](std::string_view token) { tally.add(code_of(token)); });
            tally.end_row(rows);
            const auto counts = std::span(rows.values).subspan(rows.starts[row - begin]);
            if (options_.binary) std::ranges::fill(counts, 1);
            if (options_.most_tokens > 0) damp(counts, options_.most_tokens);
        });
    };
    if (layout.exact()) {
        // Unknown tokens count towards the total, each by its hash, and are dropped afterwards.
        constexpr std::uint32_t unknown = 1u << 31;
        read_with([&](std::string_view token) {
            return layout.number(std::string(prefix_).append(token), grow)
                .value_or(murmur3_32(token) | unknown);
        });
        for (Index k = 0; k < length(rows.codes); ++k) {
            if (rows.codes[k] & unknown) rows.values[k] = rows.codes[k] = 0;
        }
    } else if (layout.scheme == Scheme::fnv1a) {
        read_with([start = fnv1a_32(prefix_)](std::string_view token) { return fnv1a_32(token, start); });
    } else {
        read_with(PrefixedMurmur(prefix_));
    }
    return rows;
}

bool looks_like_text(const Column& column, Context& context) {
    constexpr Index fewest_cells = 20, long_words = 4, long_bytes = 40;
    constexpr double unique_share = 0.7;
    if (column.size() < fewest_cells || column.holds_lists()) return false;
    Index cells = 0, bytes = 0, words = 0;
    sample_text(column, 500, [&](std::string_view text) {
        text = text.substr(0, 200);
        ++cells;
        bytes += length(text);
        for (Index k = 0; k < length(text); ++k) words += text[k] != ' ' && (k == 0 || text[k - 1] == ' ');
    });
    if (words < long_words * cells && bytes <= long_bytes * cells) return false;
    // A small sample of a factor with many levels would look unique too.
    KeyNumbers distinct;
    cells = 0;
    sample_text(column, 100'000, [&](std::string_view text) {
        if (++cells % 256 == 0) context.checkpoint();
        distinct.add(murmur3_32(text));
    });
    return cells >= fewest_cells && length(distinct.keys()) > unique_share * cells;
}

}  // namespace statblitz::hashing
