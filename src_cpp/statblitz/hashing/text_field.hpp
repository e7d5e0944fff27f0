// Columns of a table that hold text to be split, and how to tell them from columns of categories.
#pragma once

#include "statblitz/hashing/layout.hpp"
#include "statblitz/hashing/tokenizer.hpp"

namespace statblitz::hashing {

struct TextOptions {
    Analyzer analyzer;
    bool binary = false;  // a token's value is 1, not its count
    /// If positive, a value is the root of the count, and a cell with more tokens than this weighs as this
    /// many.
    double most_tokens = 0;
};

/// A feature `name=token` for each different token of a cell. A row is empty if its cell is missing.
class TextReader {
public:
    TextReader(const Column& column, const std::string& name, const TextOptions& options, Context& context);

    /// With `grow`, an exact layout takes in the new tokens.
    Rows read(Index begin, Index end, Layout& layout, bool grow);

private:
    const TextOptions& options_;
    std::string prefix_;
    Documents documents_;
    Tokenizer tokenizer_;
};

/// Whether the cells are long strings that seldom repeat, from which nothing could be learnt as categories.
bool looks_like_text(const Column& column, Context& context);

}  // namespace statblitz::hashing
