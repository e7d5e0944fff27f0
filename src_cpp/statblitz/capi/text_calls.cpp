// The C interface to hashing text.
#include "statblitz/capi/calls.hpp"
#include "statblitz/hashing/counts.hpp"

namespace statblitz::capi {

static std::shared_ptr<hashing::Page> page_of(Index number, int (*is_word)(uint32_t)) {
    require(number == 0 || is_word, "the text is not ASCII, so it needs is_word");
    auto page = std::make_shared<hashing::Page>();
    for (int k = 0; k < page->size; ++k) {
        auto letter = static_cast<uint32_t>(number * page->size + k);
        if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
        const bool in_word =
            number ? is_word(letter) : (letter >= 'a' && letter <= 'z') || (k >= '0' && k <= '9') || k == '_';
        page->letters.push_back(letter | (in_word ? page->word : 0));
        page->starts[k + 1] = static_cast<std::uint16_t>(k + 1);
    }
    return page;
}

int hash_text(const statblitz_hashing* options, const char* const* texts, const int64_t* sizes, int64_t n,
              int n_threads, int64_t capacity, int64_t* starts, int32_t* indices, double* values) {
    return guarded(n_threads, [&](Context& context) {
        require(options && sizes && indices && values, "options, sizes, indices or values is null");
        require(options->n_features >= 1 && options->min_n >= 1 && options->max_n >= options->min_n,
                "n_features and min_n must be at least 1, and max_n at least min_n");
        std::vector<hashing::Cell> cells;
        for (const char* text : vector(texts, n, "texts")) {
            const int64_t size = sizes[cells.size()];
            require(text && size >= 0, "text ", cells.size(), " is null, or its size is negative");
            cells.emplace_back(std::string_view(text, size));
        }
        hashing::Chunk chunk;
        std::tie(chunk.format, chunk.size, chunk.data) = std::tuple(chunk.cells, n, cells.data());
        hashing::Column column;
        column.append(chunk);
        const hashing::Documents documents{column, "texts"};
        hashing::Analyzer analyzer;
        std::tie(analyzer.min_n, analyzer.max_n) = std::tie(options->min_n, options->max_n);
        analyzer.alphabet.add(0, page_of(0, nullptr));
        for (const Index page : documents.survey(false, context))
            analyzer.alphabet.add(page, page_of(page, options->is_word));
        hashing::Layout layout;
        layout.hashed_size = options->n_features;
        layout.alternate_sign = options->alternate_sign;
        std::vector<hashing::Rows> parts = hashing::hash_documents(documents, analyzer, context);
        hashing::HashedMatrix counts = hashing::write_counts(layout, parts, [](Index, Index) {}, context);
        const Index size = counts.starts.back();
        std::ranges::copy(counts.starts, vector(starts, n + 1, "starts").begin());
        require(size <= capacity, "the capacity must be at least ", size);
        std::copy_n(counts.indices.data(), size, indices);
        std::copy_n(counts.values.data(), size, values);
        if (options->normalize)
            hashing::normalize_rows<double>({values, values + size}, counts.starts, hashing::Norm::l2,
                                            context);
    });
}

}  // namespace statblitz::capi
