#include <pybind11/native_enum.h>

#include "bindings/hashing_samples.hpp"
#include "bindings/hashing_text.hpp"
#include "bindings/named_tuple.hpp"
#include "statblitz/hashing/models.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

using namespace hashing;
using simd::OnlineRule;
using Weights = std::optional<Array<double>>;

NamedTuple dictionary_state("ExactState", "tokens", "pair_keys");
NamedTuple hashed_rows("TableRows", "rows", "contents");
NamedTuple csr_arrays("CsrArrays", "values", "indices", "starts");
NamedTuple dual_result("DualResult", "gap", "objective", "n_iter");

constexpr const char* damaged = "The model is damaged: its fitted arrays do not match its layout.";

Layout make_layout(Scheme scheme, std::uint32_t size, bool alternate_sign, bool all_pairs,
                   const std::vector<std::pair<std::int32_t, std::int32_t>>& named_pairs,
                   const std::vector<std::string>& tokens,
                   const std::optional<Array<std::uint64_t>>& pair_keys) {
    require(size > 0, damaged);
    Layout layout{scheme, size, alternate_sign, all_pairs, {}, {}, {}};
    for (const auto& [a, b] : named_pairs) {
        require(a >= 0 && b >= 0, damaged);
        layout.partners.resize(std::max<Index>(length(layout.partners), Index{std::max(a, b)} + 1));
        layout.partners[a].push_back(b);
        layout.partners[b].push_back(a);
    }
    for (auto& fields : layout.partners) {
        std::ranges::sort(fields);
        fields.erase(std::unique(fields.begin(), fields.end()), fields.end());
    }
    for (const std::string& token : tokens) layout.number(token, true);
    for (const std::uint64_t key : view(pair_keys)) layout.pairs.add(key);
    return layout;
}

py::tuple exact_state(const Layout& layout) {
    py::list tokens(layout.vocabulary.size());
    for (const auto& [token, number] : layout.vocabulary) tokens[number] = py::bytes(token);
    return dictionary_state(tokens, to_numpy(std::vector(layout.pairs.keys())));
}

py::tuple table_rows(Layout& layout, const std::vector<const Column*>& columns,
                     const std::vector<std::string>& names, const std::vector<bool>& categorical,
                     const std::map<Index, const TextOptions*>& texts, bool grow, Context& context) {
    require(columns.size() == names.size() && names.size() == categorical.size(), damaged);
    std::vector<Field> fields;
    for (Index j = 0; j < length(names); ++j)
        fields.push_back({columns[j], names[j], categorical[j], texts.contains(j) ? texts.at(j) : nullptr});
    HashedRows table = without_gil([&] { return read_table(fields, layout, grow, context); });
    return hashed_rows(std::move(table.rows), table.contents);
}

Rows sparse_rows(const Layout& layout, const py::object& matrix) {
    require(!layout.exact(), damaged);
    return with_precision(matrix, [&]<Real T>(T) {
        const SparseArrays<T> arrays(matrix);
        return without_gil([&] { return read_sparse(arrays.view(), layout); });
    });
}

Rows sample_rows(const Layout& layout, const py::object& samples, const std::string& input_type,
                 const std::vector<std::string>& field_names, Context& context) {
    RowBuilder builder(layout, field_names);
    if (py::isinstance<Column>(samples)) {
        const auto& lists = samples.cast<const Column&>();
        without_gil([&] { builder.add_lists(lists, context); });
    } else if (input_type == "string" && field_names.empty() && PyList_CheckExact(samples.ptr())) {
        SampleReader(builder).read_lists(samples, layout, context.n_threads());
        SampleReader(builder).read(samples[py::slice(builder.rows.size(), {}, {})], input_type);
    } else {
        SampleReader(builder).read(samples, input_type);
    }
    return std::move(builder.rows);
}

/// Runs write(reserve), whose argument calls the Python function.
template <class Write>
py::tuple csr_of(const py::function& reserve, Write&& write) {
    const Reserve locked_reserve = [&](Index entries, Index longest) {
        py::gil_scoped_acquire lock;
        reserve(entries, longest);
    };
    HashedMatrix result = without_gil([&] { return write(locked_reserve); });
    return csr_arrays(to_numpy(std::move(result.values)), to_numpy(std::move(result.indices)),
                      to_numpy(std::move(result.starts)));
}

/// The rows cannot be used again.
py::tuple matrix(const Layout& layout, Rows& rows, const py::function& reserve, Context& context) {
    return csr_of(reserve, [&](const Reserve& locked) {
        const bool are_counts = rows.values.empty() && !layout.has_pairs() && !layout.exact();
        return are_counts ? write_counts(layout, {&rows, 1}, locked, context)
                          : write_matrix(layout, rows, locked, context);
    });
}

py::tuple document_matrix(const Layout& layout, const Column& column, const std::string& label,
                          Index first_row, const TextOptions& options, const py::function& reserve,
                          Context& context) {
    return csr_of(reserve, [&](const Reserve& locked) {
        std::vector<Rows> parts = hash_documents({column, label, first_row}, options.analyzer, context);
        return write_counts(layout, parts, locked, context);
    });
}

bool is_text(const Column& column, Context& context) {
    return without_gil([&] { return looks_like_text(column, context); });
}

Examples examples_of(const Rows& rows, const Array<double>& targets, const Weights& weights,
                     Index n_classes) {
    require(targets.size() == rows.size() && (!weights || weights->size() == rows.size()),
            "expected a target and a weight for each row");
    const auto is_class = [&](double target) { return target >= 0 && target < n_classes; };
    require(n_classes == 0 || (n_classes > 1 && std::ranges::all_of(view(targets), is_class)), damaged);
    return {rows, view(targets), view(weights), n_classes};
}

/// `width` is that of a table with one score.
void require_shape(const Layout& layout, const Array<double>& table, Index n_classes, Index width) {
    const MatrixView<const double> slots = matrix_view(table);
    const bool many = n_classes > 2;
    require(slots.rows == layout.size() + 1 + many && slots.cols == (many ? n_classes + 1 : width), damaged);
}

/// Centres, scales and bounds.
using ScalingArrays = std::tuple<Array<double>, Array<double>, Array<double>>;

Scaling scaling_of(const Rows& rows, ScalingArrays& arrays, bool writes,
                   const std::vector<Index>& numeric = {}) {
    auto& [centers, scales, bounds] = arrays;
    const Index width = rows.n_cells;
    require(scales.size() == rows.n_columns && centers.size() == width && bounds.size() == 2 * width &&
                std::ranges::all_of(numeric, [&](Index j) { return j >= 0 && j < width; }),
            damaged);
    const auto span = [&](Array<double>& array) {
        return writes ? mutable_view(array) : std::span(const_cast<double*>(array.data()), array.size());
    };
    return {span(centers), span(scales), span(bounds)};
}

constexpr Index summary_size = sizeof(ColumnSummary) / sizeof(double);

void learn(const Layout& layout, const Rows& rows, const Array<double>& targets, const Weights& weights,
           Index n_classes, const OnlineRule& rule, double feature_boost, bool fit_intercept,
           std::optional<std::uint64_t> seed, Array<double> table, std::optional<Array<double>> stages,
           Array<double> moments, const std::vector<Index>& numeric, Array<double> summaries,
           ScalingArrays arrays, Context& context) {
    require_shape(layout, table, n_classes, 2);
    const Scaling scaling = scaling_of(rows, arrays, true, numeric);
    require(moments.size() == 3 && summaries.size() == summary_size * rows.n_cells &&
                (!stages || stages->nbytes() == n_stages * sizeof(Stage)),
            damaged);
    const Examples examples = examples_of(rows, targets, weights, n_classes);
    const OnlineState state{
        mutable_view(table),
        stages ? std::span(reinterpret_cast<Stage*>(stages->mutable_data()), n_stages) : std::span<Stage>(),
        mutable_view(moments),
        numeric,
        {reinterpret_cast<ColumnSummary*>(summaries.mutable_data()), scaling.centers.size()},
        scaling};
    without_gil(
        [&] { learn_online(layout, examples, rule, feature_boost, fit_intercept, seed, state, context); });
}

py::tuple dual(const Layout& layout, const Rows& rows, const Array<double>& targets, const Weights& weights,
               Index n_classes, double cost, bool fit_intercept, double tol, Index max_iter,
               std::uint64_t seed, const std::vector<Index>& numeric, ScalingArrays arrays,
               Array<double> table, Context& context) {
    const Scaling scaling = scaling_of(rows, arrays, true, numeric);
    require_shape(layout, table, n_classes, 1);
    const Examples examples = examples_of(rows, targets, weights, n_classes);
    const std::span<double> output = mutable_view(table);
    const DualResult result = without_gil([&] {
        return solve_dual(layout, examples, {cost, fit_intercept, tol, max_iter, seed}, numeric, scaling,
                          output, context);
    });
    return dual_result(result.gap, result.objective, result.n_iter);
}

Array<double> score(const Layout& layout, const Rows& rows, const Array<double>& table, Index n_classes,
                    const OnlineRule& rule, ScalingArrays arrays, Context& context) {
    const MatrixView<const double> slots = matrix_view(table);
    require_shape(layout, table, n_classes, slots.cols == 1 && !rule.ftrl ? 1 : 2);
    const Scaling scaling = scaling_of(rows, arrays, false);
    return to_numpy(without_gil([&] { return scores(layout, rows, slots, rule, scaling, context); }));
}

Array<std::uint64_t> digests(const Column& column, Digest digest, std::uint32_t seed, Context& context) {
    return to_numpy(without_gil([&] { return hash_cells(column, digest, seed, context); }));
}

Array<std::uint32_t> pair_codes(simd::PairHash scheme, const Array<std::uint32_t>& first,
                                const Array<std::uint32_t>& second) {
    require(first.size() == second.size(), "expected as many first codes as second ones");
    std::vector<std::uint32_t> codes(first.size() + simd::term_padding);
    std::uint32_t partner[1 + simd::term_padding] = {};
    double unused[1 + simd::term_padding] = {};
    for (Index k = 0; k < first.size(); ++k) {
        partner[0] = second.data()[k];
        simd::hashing_kernels().cross(scheme, first.data()[k], 0, partner, unused, 1, &codes[k], unused);
    }
    codes.resize(first.size());
    return to_numpy(std::move(codes));
}

const Submodule registration("hashing", [](py::module_& module) {
    py::native_enum<Digest>(module, "Digest", "enum.Enum")
        .value("murmur3_32", Digest::murmur3_32)
        .value("fnv1a_32", Digest::fnv1a_32)
        .value("fnv1a_64", Digest::fnv1a_64)
        .finalize();
    py::native_enum<simd::PairHash>(module, "PairHash", "enum.Enum")
        .value("murmur3", simd::PairHash::murmur3)
        .value("fnv1a", simd::PairHash::fnv1a)
        .value("cantor", simd::PairHash::cantor)
        .finalize();
    py::native_enum<Scheme>(module, "Scheme", "enum.Enum")
        .value("murmur3", Scheme::murmur3)
        .value("fnv1a", Scheme::fnv1a)
        .value("cantor", Scheme::cantor)
        .value("direct", Scheme::direct)
        .value("dictionary", Scheme::dictionary)
        .finalize();
    py::native_enum<Unit>(module, "Unit", "enum.Enum")
        .value("word", Unit::word)
        .value("char", Unit::character)
        .value("char_wb", Unit::padded_character)
        .finalize();
    py::native_enum<Norm>(module, "Norm", "enum.Enum").value("l1", Norm::l1).value("l2", Norm::l2).finalize();
    py::class_<Page, std::shared_ptr<Page>>(module, "Page").def(py::init(&make_page));
    module.attr("PAGE_SIZE") = Page::size;
    module.attr("WORD") = Page::word;
    module.attr("SPACE") = Page::space;
    py::class_<TextOptions>(module, "TextOptions")
        .def(py::init(&make_text_options), "pages"_a, py::kw_only(), "unit"_a, "ngram_range"_a,
             "short_words"_a, "lowercase"_a, "stop_words"_a, "binary"_a, "most_tokens"_a);
    py::class_<OnlineRule>(module, "OnlineRule")
        .def(py::init<bool, double, double, double, double>(), "ftrl"_a, "rate"_a, "beta"_a, "l1"_a, "l2"_a);
    add_types(module, dictionary_state, hashed_rows, csr_arrays, dual_result);
    py::class_<Column>(module, "Column")
        .def("__len__", &Column::size)
        .def_property_readonly("holds_lists", &Column::holds_lists)
        .def("survey", &survey)
        .def("looks_like_text", &is_text);
    module.def("column_of_documents", &column_of_documents);
    module.def("normalize_rows", &bindings::normalize_rows);
    module.attr("LARGEST_SPARSE_VALUE") = largest_sparse_value;
    module.attr("N_STAGES") = n_stages;
    module.def("column_of_objects", &column_of_objects);
    module.def("column_of_numbers", &column_of_numbers);
    module.def("column_of_arrow", &column_of_arrow);
    module.attr("SUMMARY_SIZE") = summary_size;
    module.def("digests", &digests);
    module.def("pair_codes", &pair_codes);
    py::class_<Rows>(module, "Rows")
        .def("__len__", &Rows::size)
        .def("take", [](const Rows& rows, const Array<Index>& places) { return rows.take(view(places)); });
    py::class_<Layout>(module, "Layout")
        .def(py::init(&make_layout))
        .def_property_readonly("size", &Layout::size)
        .def("exact_state", &exact_state)
        .def("table_rows", &table_rows)
        .def("sparse_rows", &sparse_rows)
        .def("document_matrix", &document_matrix)
        .def("sample_rows", &sample_rows)
        .def("matrix", &matrix)
        .def("learn", &learn, "rows"_a, "targets"_a, "weights"_a, "n_classes"_a, "rule"_a, "feature_boost"_a,
             "fit_intercept"_a, "seed"_a, "table"_a.noconvert(), "stages"_a.noconvert(),
             "moments"_a.noconvert(), "numeric"_a, "summaries"_a.noconvert(), "scaling"_a.noconvert(),
             "context"_a)
        .def("solve_dual", &dual, "rows"_a, "targets"_a, "weights"_a, py::kw_only(), "n_classes"_a, "cost"_a,
             "fit_intercept"_a, "tol"_a, "max_iter"_a, "seed"_a, "numeric"_a, "scaling"_a,
             "table"_a.noconvert(), "context"_a)
        .def("score", &score);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
