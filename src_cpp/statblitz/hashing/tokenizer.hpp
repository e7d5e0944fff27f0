// Splits documents into the n-grams of scikit-learn's analyzers. A document is first written out in its
// normal form, with single spaces between its words, so that every n-gram is a substring of it.
#pragma once

#include "statblitz/hashing/alphabet.hpp"
#include "statblitz/hashing/functions.hpp"

namespace statblitz::hashing {

/// A set of words, by open addressing.
class WordSet {
public:
    explicit WordSet(const std::vector<std::string>& words = {});
    bool empty() const { return entries_.empty(); }
    bool contains(std::string_view word) const;

private:
    std::size_t locate(std::string_view word) const;

    std::vector<std::string> entries_;
    std::size_t longest_ = 0;
};

/// What the n-grams are made of: words, characters, or the characters of each word between two spaces.
enum class Unit { word, character, padded_character };

struct Analyzer {
    Unit unit = Unit::word;
    Index min_n = 1, max_n = 1;
    bool short_words = false;  // whether one character makes a word
    bool lowercase = true;     // as the alphabet does
    Alphabet alphabet;
    WordSet stop_words;
};

class Tokenizer {
public:
    /// This many bytes can be read past the end of any token.
    static constexpr Index padding = 32;

    Tokenizer(const Analyzer& analyzer, const Documents& documents, Context& context);

    /// Calls emit(token) for each n-gram of a cell that `Documents::survey` has passed.
    template <class Emit>
    void split(const Cell& cell, Index row, Emit&& emit) {
        const auto* document = std::get_if<std::string_view>(&cell);
        if (!document) return;
        if (analyzer_.unit == Unit::word) {
            find_words(*document);
            return emit_grams(0, n_units_, analyzer_.min_n, 1, emit);
        }
        find_characters(*document, row);
        if (analyzer_.unit == Unit::character) return emit_grams(0, n_units_, analyzer_.min_n, 0, emit);
        for (Index begin = 0, end; begin < n_units_; begin = end) {
            for (end = begin + 2; text_[starts_[end - 1]] != ' ';) ++end;
            // A word too short for any n-gram counts once, whole.
            emit_grams(begin, end, std::min(analyzer_.min_n, end - begin), 0, emit);
        }
    }

private:
    /// `gap` is the length of what separates two units.
    template <class Emit>
    void emit_grams(Index begin, Index end, Index min_n, Index gap, Emit&& emit) {
        constexpr Index slice = 1 << 12;
        const char* text = text_.data();
        const Index* starts = starts_.data();
        for (Index n = min_n; n <= std::min(analyzer_.max_n, end - begin); ++n) {
            for (Index i = begin; i <= end - n;) {
                const Index stop = std::min(i + slice, end - n + 1);
                count_work((stop - i) * n);
                for (; i < stop; ++i) emit(std::string_view(text + starts[i], text + starts[i + n] - gap));
            }
        }
    }

    void count_work(Index amount) {
        if ((work_ += amount) < 1 << 18) return;
        work_ = 0;
        context_.checkpoint();
    }

    /// Writes the letters of words, and spaces for all else. Returns their length.
    Index blank_out(std::string_view document);
    void find_words(std::string_view document);
    void find_characters(std::string_view document, Index row);
    std::span<const std::uint32_t> next_letters(std::string_view document, Index& place) const;
    /// Leaves room for this many more letters after `size` bytes and `n_units` units.
    void make_room(Index size, Index n_units, Index n_letters);

    const Analyzer& analyzer_;
    const Documents& documents_;
    Context& context_;
    std::uint32_t ascii_[Page::size];  // the letter of each
    Buffer<char> blanked_, text_;
    Buffer<Index> starts_;  // of the units in `text_`, and then its length
    Index n_units_ = 0, work_ = 0;
};

/// MurmurHash3 of a fixed prefix and a tokenizer's token. The lengths of words cannot be predicted, so a
/// short token takes no branch on its own.
class PrefixedMurmur {
public:
    explicit PrefixedMurmur(std::string_view prefix = "") : size_(prefix.size()), left_over_(size_ % 4) {
        for (std::size_t i = 0; i + 4 <= size_; i += 4) state_ = murmur3_step(state_, word_at(&prefix[i]));
        for (std::size_t i = size_; i > size_ - left_over_; --i)
            head_ = head_ << 8 | std::uint8_t(prefix[i - 1]);
    }

    std::uint32_t operator()(std::string_view token) const {
        std::size_t left = left_over_ + token.size();
        const char* next = token.data() + 4 - left_over_;
        std::uint32_t states[4] = {state_}, words[4] = {head_ | word_at(token.data()) << 8 * left_over_};
        for (;; left -= 16) {
            for (int k = 1; k < 4; ++k, next += 4) {
                states[k] = murmur3_step(states[k - 1], words[k - 1]);
                words[k] = word_at(next);
            }
            if (left < 16) break;
            states[0] = murmur3_step(states[3], words[3]);
            words[0] = word_at(next);
            next += 4;
        }
        const std::uint32_t tail = words[left / 4] & ((1u << 8 * (left % 4)) - 1);
        return murmur3_finish(states[left / 4], tail, size_ + token.size());
    }

private:
    std::size_t size_, left_over_;
    std::uint32_t state_ = 0, head_ = 0;  // after the prefix's whole words, and its other bytes
};

}  // namespace statblitz::hashing
