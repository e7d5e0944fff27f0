#include "statblitz/hashing/alphabet.hpp"

#include <cstring>

#include "statblitz/core/error.hpp"

namespace statblitz::hashing {
namespace {

constexpr Index n_pages = 0x110000 / Page::size;

bool continues(char byte) {
    return (byte & 0xc0) == 0x80;
}

Index skip_ascii(std::string_view text, Index place) {
    const Index size = length(text);
    for (std::uint64_t words[4]; place + 32 <= size; place += 32) {
        std::memcpy(words, text.data() + place, 32);
        if ((words[0] | words[1] | words[2] | words[3]) & 0x8080808080808080) break;
    }
    while (place < size && !(text[place] & 0x80)) ++place;
    return place;
}

/// Marks the pages of the text. Returns the position of its first invalid byte, or -1.
Index mark_pages(std::string_view text, bool surrogates, char* used, Context& context) {
    constexpr char32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    Index count = 0;
    for (Index place = 0; place < length(text);) {
        if (!(text[place] & 0x80)) {
            // A space or a comma between words of another script is not worth a search.
            if (++place < length(text) && !(text[place] & 0x80)) place = skip_ascii(text, place);
            continue;
        }
        const Index start = place;
        const std::uint8_t lead = text[place];
        if (++count % (1 << 20) == 0) context.checkpoint();
        // Two bytes spell most alphabets.
        if (lead >= 0xc2 && lead < 0xe0 && place + 1 < length(text) && continues(text[place + 1])) {
            used[((lead & 0x1f) << 6) / Page::size] = true;
            place += 2;
            continue;
        }
        const int size = sequence_length(lead);
        if (size == 1 || lead >= 0xf8 || place + size > length(text)) return start;
        for (int k = 1; k < size; ++k) {
            if (!continues(text[place + k])) return start;
        }
        const char32_t character = next_character(text, place);
        if (character < least[size] || character >= 0x110000 || (is_surrogate(character) && !surrogates))
            return start;
        used[character / Page::size] = true;
    }
    return -1;
}

}  // namespace

void Alphabet::add(Index number, std::shared_ptr<const Page> page) {
    require(number >= 0 && number < n_pages, "Unicode has no such page");
    pages_.resize(std::max(length(pages_), number + 1));
    pages_[number] = std::move(page);
}

// A sigma is cased itself, so neither search passes one, and a text takes linear time.
bool Alphabet::is_final_sigma(std::string_view text, Index begin, Index end) const {
    const auto casing_at = [&](Index& place) {
        const char32_t character = next_character(text, place);
        return page_of(character).casings[character % Page::size];
    };
    std::uint8_t before = Page::ignorable, after = Page::ignorable;
    while (begin > 0 && before == Page::ignorable) {
        while (continues(text[--begin])) {
        }
        Index place = begin;
        before = casing_at(place);
    }
    while (end < length(text) && after == Page::ignorable) after = casing_at(end);
    return before == Page::cased && after != Page::cased;
}

std::vector<Index> Documents::blocks() const {
    constexpr Index block_bytes = 1 << 16, row_bytes = 16;
    std::vector<Index> bounds = {0};
    Index bytes = 0;
    column.visit(0, column.size(), [&](Index row, const Chunk& chunk, Index i) {
        const Cell cell = chunk[i];
        const auto* text = std::get_if<std::string_view>(&cell);
        bytes += row_bytes + (text ? length(*text) : 0);
        if (bytes < block_bytes && row + 1 < column.size()) return;
        bounds.push_back(row + 1);
        bytes = 0;
    });
    return bounds;
}

std::vector<Index> Documents::survey(bool may_be_missing, Context& context) const {
    require(!column.holds_lists(), label, " holds lists, not text. Join each with spaces.");
    const std::vector<Index> bounds = blocks();
    std::vector<std::vector<char>> used(context.n_threads());
    // The first bad row is reported, whichever thread meets it.
    std::vector<std::string> problems(bounds.size());
    context.parallel_for(length(bounds) - 1, [&](Index block, int worker) {
        used[worker].resize(n_pages);
        try {
            column.visit(bounds[block], bounds[block + 1], [&](Index row, const Chunk& chunk, Index i) {
                const Cell cell = chunk[i];
                if (const auto* text = std::get_if<std::string_view>(&cell)) {
                    const Index bad =
                        mark_pages(*text, chunk.format == Chunk::cells, used[worker].data(), context);
                    require(bad < 0, label, " is not valid UTF-8 in row ", first_row + row, ", at byte ", bad,
                            ". Decode it first.");
                } else if (std::holds_alternative<std::monostate>(cell)) {
                    require(may_be_missing, label, " has a missing document in row ", first_row + row,
                            ". Drop it, or fill it with an empty string.");
                } else {
                    fail(label, " holds a number in row ", first_row + row, ". Read the column as text.");
                }
            });
        } catch (const std::invalid_argument& error) {
            problems[block] = error.what();
        }
    });
    for (const std::string& problem : problems) require(problem.empty(), problem);
    std::vector<Index> pages = {0};
    for (const auto& marks : used) {
        for (auto mark = std::ranges::find(marks, true); mark != marks.end();
             mark = std::find(mark + 1, marks.end(), true)) {
            pages.push_back(mark - marks.begin());
        }
    }
    return pages;
}

}  // namespace statblitz::hashing
