#include "statblitz/hashing/tokenizer.hpp"

#include "statblitz/core/error.hpp"
#include "statblitz/hashing/functions.hpp"

namespace statblitz::hashing {
namespace {

/// Bytes of a document that are read between two checks of the room.
constexpr Index stretch = 1 << 10;
/// Bytes that are handled as one vector, and as the bits of one word.
constexpr Index piece = 16, block = 64;

using Piece = std::uint8_t __attribute__((vector_size(piece)));

/// Copies a piece, with spaces for what is no part of a word. Returns false, unless it is all ASCII.
bool blank_out_ascii(const char* source, bool lowercase, char* target) {
    std::uint64_t halves[2];
    std::memcpy(halves, source, piece);
    if ((halves[0] | halves[1]) & 0x8080808080808080) return false;
    Piece bytes;
    std::memcpy(&bytes, source, piece);
    const auto is_letter = Piece((bytes | 32) - 'a') < 26;
    if (lowercase) bytes |= Piece(is_letter) & 32;
    bytes = (is_letter | (Piece(bytes - '0') < 10) | (bytes == '_')) ? bytes : ' ';
    std::memcpy(target, &bytes, piece);
    return true;
}

/// A bit for each byte of a block that is not a space.
std::uint64_t filled_bytes(const char* source) {
    std::uint64_t bits = 0, halves[2];
    for (Index k = 0; k < block; k += piece) {
        Piece bytes;
        std::memcpy(&bytes, source + k, piece);
        bytes = Piece(bytes != ' ') & 1;
        std::memcpy(halves, &bytes, piece);
        // The product gathers the lowest bit of each byte in its top byte.
        for (int half = 0; half < 2; ++half)
            bits |= halves[half] * 0x0102040810204080 >> 56 << (k + 8 * half);
    }
    return bits;
}

/// Writes UTF-8, and returns its length.
inline int encode(char32_t character, char* bytes) {
    if (character < 0x80) {
        bytes[0] = static_cast<char>(character);
        return 1;
    }
    if (character < 0x800) {
        bytes[0] = static_cast<char>(0xc0 | character >> 6);
        bytes[1] = static_cast<char>(0x80 | (character & 0x3f));
        return 2;
    }
    const int size = 3 + (character >= 0x10000);
    for (int k = size - 1; k > 0; --k, character >>= 6)
        bytes[k] = static_cast<char>(0x80 | (character & 0x3f));
    bytes[0] = static_cast<char>(0xff00 >> size | character);
    return size;
}

template <class T>
void grow(Buffer<T>& buffer, Index kept, Index needed) {
    if (needed <= buffer.size()) return;
    Buffer<T> larger(needed + needed / 2);
    std::copy_n(buffer.data(), std::min(kept, buffer.size()), larger.data());
    buffer = std::move(larger);
}

}  // namespace

WordSet::WordSet(const std::vector<std::string>& words) {
    if (!words.empty()) entries_.resize(std::bit_ceil(4 * words.size()));
    for (const std::string& word : words) {
        entries_[locate(word)] = word;
        longest_ = std::max(longest_, word.size());
    }
}

std::size_t WordSet::locate(std::string_view word) const {
    const std::size_t mask = entries_.size() - 1;
    std::size_t place = murmur3_32(word) & mask;
    while (!entries_[place].empty() && entries_[place] != word) place = (place + 1) & mask;
    return place;
}

bool WordSet::contains(std::string_view word) const {
    return word.size() <= longest_ && !entries_[locate(word)].empty();
}

Tokenizer::Tokenizer(const Analyzer& analyzer, const Documents& documents, Context& context)
    : analyzer_(analyzer), documents_(documents), context_(context) {
    for (char32_t character = 0; character < Page::size; ++character) {
        const auto letters = analyzer.alphabet.letters(character);
        require(letters.size() == 1 && (letters[0] & Page::code_point) < 0x80, "ASCII must stay ASCII");
        ascii_[character] = letters[0];
    }
}

void Tokenizer::make_room(Index size, Index n_units, Index n_letters) {
    grow(text_, size, size + 4 * n_letters + padding);
    grow(starts_, n_units + 1, n_units + 2 * n_letters + 4);
}

inline std::span<const std::uint32_t> Tokenizer::next_letters(std::string_view document, Index& place) const {
    constexpr char32_t capital_sigma = 0x3a3, final_sigma = 0x3c2;
    const Index begin = place;
    const char32_t character = next_character(document, place);
    const Alphabet& alphabet = analyzer_.alphabet;
    const bool is_final =
        character == capital_sigma && analyzer_.lowercase && alphabet.is_final_sigma(document, begin, place);
    return alphabet.letters(is_final ? final_sigma : character);
}

Index Tokenizer::blank_out(std::string_view document) {
    Index size = 0;
    for (Index place = 0; place < length(document);) {
        const Index stop = std::min(place + stretch, length(document));
        count_work(stop - place);
        grow(blanked_, size, size + 4 * stretch + 2 * block);
        while (place < stop) {
            if (place + piece <= stop &&
                blank_out_ascii(&document[place], analyzer_.lowercase, &blanked_[size])) {
                place += piece;
                size += piece;
                continue;
            }
            for (const Index end = std::min(stop, place + piece); place < end;) {
                if (const std::uint8_t byte = document[place]; byte < 0x80) {
                    blanked_[size++] = ascii_[byte] & Page::word ? static_cast<char>(ascii_[byte]) : ' ';
                    ++place;
                    continue;
                }
                const auto letters = next_letters(document, place);
                if (letters.size() > 1)
                    grow(blanked_, size, size + 4 * (stretch + length(letters)) + 2 * block);
                for (const std::uint32_t letter : letters)
                    size += encode(letter & Page::word ? letter & Page::code_point : ' ', &blanked_[size]);
            }
        }
    }
    return size;
}

void Tokenizer::find_words(std::string_view document) {
    const Index size = blank_out(document);
    n_units_ = 0;
    if (!size) return;
    char* blanked = blanked_.data();
    std::memset(blanked + size, ' ', block + piece);
    grow(text_, 0, size + 1 + padding);
    const bool short_words = analyzer_.short_words, has_stops = !analyzer_.stop_words.empty();
    char* text = text_.data();
    Index edges[stretch + 2];  // where words start and end, in turn
    Index n_edges = 0, n = 0, written = 0;
    std::uint64_t carry = 0;
    for (Index base = 0; base <= size;) {
        for (const Index stop = std::min(base + stretch, size + 1); base < stop; base += block) {
            const std::uint64_t filled = filled_bytes(blanked + base);
            for (std::uint64_t changes = filled ^ (filled << 1 | carry); changes; changes &= changes - 1)
                edges[n_edges++] = base + std::countr_zero(changes);
            carry = filled >> 63;
        }
        count_work(n_edges);
        grow(starts_, n + 1, n + n_edges + 2);
        Index* starts = starts_.data();
        // A word that is left out is overwritten by the next.
        for (Index k = 0; k + 1 < n_edges; k += 2) {
            const char* word = blanked + edges[k];
            const Index bytes = edges[k + 1] - edges[k];
            bool keep = short_words | (bytes > sequence_length(*word));
            if (has_stops) keep &= !analyzer_.stop_words.contains({word, word + bytes});
            std::memcpy(text + written, word, piece);
            if (bytes >= piece) std::memcpy(text + written, word, bytes + 1);
            starts[n] = written;
            n += keep;
            written += (bytes + 1) & -Index{keep};
        }
        if (n_edges % 2) edges[0] = edges[n_edges - 1];
        n_edges %= 2;
    }
    starts_[n_units_ = n] = written;
}

void Tokenizer::find_characters(std::string_view document, Index row) {
    const bool padded = analyzer_.unit == Unit::padded_character;
    Index size = 0, n = 0;
    const auto write = [&](char32_t character) {
        starts_[n++] = size;
        size += encode(character, &text_[size]);
    };
    bool after_space = padded;
    const auto add = [&](std::uint32_t letter) {
        const bool is_space = letter & Page::space;
        if (padded) {
            if (is_space != after_space) write(' ');
            if (!is_space) write(letter & Page::code_point);
        } else {
            // A single white space stays as it is, and a run of them becomes one plain space.
            if (is_space && after_space) size = starts_[--n];
            write(is_space && after_space ? ' ' : letter & Page::code_point);
        }
        after_space = is_space;
    };
    make_room(0, 0, 0);
    for (Index place = 0; place < length(document);) {
        const Index stop = std::min(place + stretch, length(document));
        count_work(stop - place);
        make_room(size, n, 2 * stretch);
        while (place < stop) {
            if (const std::uint8_t byte = document[place]; byte < 0x80) {
                add(ascii_[byte]);
                ++place;
                continue;
            }
            const auto letters = next_letters(document, place);
            if (letters.size() > 1) make_room(size, n, 2 * (stretch + length(letters)));
            for (const std::uint32_t letter : letters) {
                if (is_surrogate(letter & Page::code_point)) {
                    fail(documents_.label, " has a lone surrogate in row ", documents_.first_row + row,
                         ", which has no UTF-8 form to hash.");
                }
                add(letter);
            }
        }
    }
    if (padded && !after_space) write(' ');
    starts_[n_units_ = n] = size;
}

}  // namespace statblitz::hashing
