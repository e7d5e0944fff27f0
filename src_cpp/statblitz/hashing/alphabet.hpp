// What becomes of each character before text is split. The core knows no Unicode: its host describes the
// pages that a column uses, so case, accents and classes are the host's.
#pragma once

#include <array>

#include "statblitz/core/context.hpp"
#include "statblitz/core/error.hpp"
#include "statblitz/hashing/column.hpp"

namespace statblitz::hashing {

/// Consecutive code points. The first page is ASCII.
struct Page {
    static constexpr int size = 128;
    /// The flags of a letter, above its code point.
    static constexpr std::uint32_t word = 1 << 24, space = 1 << 25, code_point = word - 1;
    /// What a character means to a capital sigma beside it, whose lower case depends on its place in a word.
    enum Casing : std::uint8_t { uncased, cased, ignorable };

    std::array<std::uint16_t, size + 1> starts;  // of each character's letters
    std::vector<std::uint32_t> letters;          // none, one or several replace a character
    std::array<std::uint8_t, size> casings;
};

class Alphabet {
public:
    void add(Index number, std::shared_ptr<const Page> page);

    std::span<const std::uint32_t> letters(char32_t character) const {
        const Page& page = page_of(character);
        const int k = character % Page::size;
        return {page.letters.data() + page.starts[k], page.letters.data() + page.starts[k + 1]};
    }
    /// Whether the capital sigma from `begin` to `end` of the text ends a word.
    bool is_final_sigma(std::string_view text, Index begin, Index end) const;

private:
    const Page& page_of(char32_t character) const {
        const Index number = character / Page::size;
        require(number < length(pages_) && pages_[number], "the text changed while it was read");
        return *pages_[number];
    }

    std::vector<std::shared_ptr<const Page>> pages_;
};

/// The bytes of the UTF-8 sequence that starts with this one.
inline int sequence_length(std::uint8_t lead) {
    return 1 + (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0);
}

/// Reads a character of valid UTF-8, and moves past it.
inline char32_t next_character(std::string_view text, Index& place) {
    const std::uint8_t lead = text[place++];
    if (lead < 0x80) return lead;
    if (lead < 0xe0) return (lead & 0x1f) << 6 | (text[place++] & 0x3f);
    const int size = sequence_length(lead);
    char32_t character = lead & 0x7f >> size;
    for (int k = 1; k < size; ++k) character = character << 6 | (text[place++] & 0x3f);
    return character;
}

inline bool is_surrogate(char32_t character) {
    return character >> 11 == 0xd800 >> 11;
}

/// A column whose cells are documents. Errors call it `label`, and count its rows from `first_row`.
struct Documents {
    const Column& column;
    std::string label;
    Index first_row = 0;

    /// The bounds of ranges of rows that hold about the same amount of text.
    std::vector<Index> blocks() const;
    /// The numbers of the pages that the text uses. Throws unless each cell is valid UTF-8, or is missing
    /// and may be. Prepared cells may hold surrogates, as Python's strings do.
    std::vector<Index> survey(bool may_be_missing, Context& context) const;
};

}  // namespace statblitz::hashing
