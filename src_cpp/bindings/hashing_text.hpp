// Documents, and the description of how they are split, for the hashing family.
#pragma once

#include <map>

#include "bindings/hashing_input.hpp"
#include "statblitz/hashing/counts.hpp"

namespace statblitz::bindings {

/// `decode(object, row)` turns what is not a string into one, or into None if it is missing.
inline hashing::Column column_of_documents(const py::tuple& objects, const py::function& decode) {
    const auto cells = std::make_shared<std::vector<hashing::Cell>>(objects.size());
    py::list made;
    for (Index row = 0; row < length(*cells); ++row) {
        check_signals(row);
        py::handle object = PyTuple_GET_ITEM(objects.ptr(), row);
        if (!PyUnicode_Check(object.ptr())) {
            const py::object decoded = decode(object, row);
            if (!PyUnicode_Check(decoded.ptr())) continue;
            made.append(object = decoded);
        }
        if (!PyUnicode_IS_COMPACT_ASCII(object.ptr())) {
            // A copy of our own: Python would keep its UTF-8 for as long as the caller's string lives.
            const auto bytes = py::reinterpret_steal<py::object>(
                PyUnicode_AsEncodedString(object.ptr(), "utf-8", "surrogatepass"));
            if (!bytes) throw py::error_already_set();
            made.append(object = bytes);
        }
        (*cells)[row] = *text_of(object.ptr());
    }
    return column_of_cells(cells, py::make_tuple(objects, made));
}

/// Takes, for each character of a page, its letters and its casing.
inline std::shared_ptr<hashing::Page> make_page(
    const std::vector<std::vector<std::uint32_t>>& letters,
    const std::array<std::uint8_t, hashing::Page::size>& casings) {
    require(letters.size() == casings.size(), "expected the letters of each character of a page");
    const auto page = std::make_shared<hashing::Page>();
    page->casings = casings;
    for (Index k = 0; k < length(letters); ++k) {
        page->letters.insert(page->letters.end(), letters[k].begin(), letters[k].end());
        page->starts[k + 1] = static_cast<std::uint16_t>(page->letters.size());
    }
    return page;
}

inline hashing::TextOptions make_text_options(const std::map<Index, std::shared_ptr<hashing::Page>>& pages,
                                              hashing::Unit unit, std::pair<Index, Index> ngram_range,
                                              bool short_words, bool lowercase,
                                              const std::vector<std::string>& stop_words, bool binary,
                                              double most_tokens) {
    const auto [min_n, max_n] = ngram_range;
    require(min_n >= 1, "an n-gram needs at least one unit");
    hashing::Alphabet alphabet;
    for (const auto& [number, page] : pages) alphabet.add(number, page);
    return {{unit, min_n, max_n, short_words, lowercase, std::move(alphabet), hashing::WordSet(stop_words)},
            binary,
            most_tokens};
}

inline std::vector<Index> survey(const hashing::Column& column, const std::string& label, Index first_row,
                                 bool may_be_missing, Context& context) {
    return without_gil(
        [&] { return hashing::Documents{column, label, first_row}.survey(may_be_missing, context); });
}

inline void normalize_rows(const py::array& values, const Array<Index>& starts, hashing::Norm norm,
                           Context& context) {
    with_precision(values, [&]<Real T>(T) {
        Array<T> typed(values);
        require(typed.data() == values.data(), "expected contiguous values");
        const std::span<T> span = mutable_view(typed);
        without_gil([&] { hashing::normalize_rows(span, view(starts), norm, context); });
    });
}

}  // namespace statblitz::bindings
