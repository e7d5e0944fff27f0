#include <pybind11/native_enum.h>

#include "bindings/hashing_input.hpp"
#include "bindings/named_tuple.hpp"
#include "statblitz/hashing/matrix.hpp"
#include "statblitz/hashing/models.hpp"

namespace statblitz::bindings {
namespace {

using namespace hashing;
using simd::OnlineRule;
using Weights = std::optional<Array<double>>;

NamedTuple dictionary_state("ExactState", "tokens", "pair_keys");
NamedTuple hashed_rows("TableRows", "rows", "contents");
NamedTuple csr_arrays("CsrArrays", "values", "indices", "starts");
NamedTuple dual_result("DualResult", "intercept", "gap", "objective", "n_iter");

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
                     const std::vector<std::string>& names, const std::vector<bool>& categorical, bool grow,
                     Context& context) {
    require(columns.size() == names.size() && names.size() == categorical.size(), damaged);
    std::vector<Field> fields;
    for (Index j = 0; j < length(names); ++j) fields.push_back({columns[j], names[j], categorical[j]});
    HashedRows table = without_gil([&] { return read_table(fields, layout, grow, context); });
    return hashed_rows(std::move(table.rows), table.contents);
}

Rows sample_rows(const Layout& layout, const py::object& samples, const std::string& input_type,
                 const std::vector<std::string>& field_names, Context& context) {
    RowBuilder builder(layout, field_names);
    if (py::isinstance<Column>(samples)) {
        const auto& lists = samples.cast<const Column&>();
        without_gil([&] { builder.add_lists(lists, context); });
    } else {
        SampleReader(builder).read(samples, input_type);
    }
    return std::move(builder.rows);
}

py::tuple matrix(const Layout& layout, const Rows& rows, const py::function& reserve, Context& context) {
    const auto locked_reserve = [&](Index entries, Index longest) {
        py::gil_scoped_acquire lock;
        reserve(entries, longest);
    };
    HashedMatrix result = without_gil([&] { return write_matrix(layout, rows, locked_reserve, context); });
    return csr_arrays(to_numpy(std::move(result.values)), to_numpy(std::move(result.indices)),
                      to_numpy(std::move(result.starts)));
}

Examples examples_of(const Rows& rows, const Array<double>& targets, const Weights& weights, bool logistic) {
    require(targets.size() == rows.size() && (!weights || weights->size() == rows.size()),
            "expected a target and a weight for each row");
    return {rows, view(targets), view(weights), logistic};
}

/// Writable centres, scales and bounds.
using ScalingArrays = std::tuple<Array<double>, Array<double>, Array<double>>;

Scaling scaling_of(const Rows& rows, ScalingArrays& arrays, const std::vector<Index>& numeric = {}) {
    auto& [centers, scales, bounds] = arrays;
    const Index width = scales.size();
    require(width * rows.size() == length(rows.values) && centers.size() == width &&
                bounds.size() == 2 * width &&
                std::ranges::all_of(numeric, [&](Index j) { return j >= 0 && j < width; }),
            damaged);
    return {mutable_view(centers), mutable_view(scales), mutable_view(bounds)};
}

constexpr Index summary_size = sizeof(ColumnSummary) / sizeof(double);

void learn(const Layout& layout, const Rows& rows, const Array<double>& targets, const Weights& weights,
           bool logistic, const OnlineRule& rule, double feature_boost, bool fit_intercept,
           std::optional<std::uint64_t> seed, Array<double> table, Array<double> moments,
           const std::vector<Index>& numeric, Array<double> summaries, ScalingArrays arrays,
           Context& context) {
    require(table.size() == 2 * (layout.size() + 1) && moments.size() == 3, damaged);
    const Scaling scaling = scaling_of(rows, arrays, numeric);
    require(summaries.size() == summary_size * length(scaling.scales), damaged);
    const Examples examples = examples_of(rows, targets, weights, logistic);
    const OnlineState state{
        mutable_view(table),
        mutable_view(moments),
        numeric,
        {reinterpret_cast<ColumnSummary*>(summaries.mutable_data()), scaling.scales.size()},
        scaling};
    without_gil(
        [&] { learn_online(layout, examples, rule, feature_boost, fit_intercept, seed, state, context); });
}

py::tuple dual(const Layout& layout, const Rows& rows, const Array<double>& targets, const Weights& weights,
               bool logistic, double cost, bool fit_intercept, double tol, Index max_iter, std::uint64_t seed,
               const std::vector<Index>& numeric, ScalingArrays arrays, Array<double> coef,
               Context& context) {
    const Scaling scaling = scaling_of(rows, arrays, numeric);
    require(coef.size() == layout.size(), damaged);
    const Examples examples = examples_of(rows, targets, weights, logistic);
    const std::span<double> output = mutable_view(coef);
    const DualResult result = without_gil([&] {
        return solve_dual(layout, examples, {cost, fit_intercept, tol, max_iter, seed}, numeric, scaling,
                          output, context);
    });
    return dual_result(result.intercept, result.gap, result.objective, result.n_iter);
}

Array<double> score(const Layout& layout, const Rows& rows, const Array<double>& table,
                    const OnlineRule& rule, ScalingArrays arrays, Context& context) {
    const MatrixView<const double> slots = matrix_view(table);
    require(slots.rows == layout.size() + 1 && (slots.cols == 2 || (slots.cols == 1 && !rule.ftrl)), damaged);
    const Scaling scaling = scaling_of(rows, arrays);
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
    py::class_<OnlineRule>(module, "OnlineRule")
        .def(py::init<bool, double, double, double, double>(), "ftrl"_a, "rate"_a, "beta"_a, "l1"_a, "l2"_a);
    add_types(module, dictionary_state, hashed_rows, csr_arrays, dual_result);
    py::class_<Column>(module, "Column")
        .def("__len__", &Column::size)
        .def_property_readonly("holds_lists", &Column::holds_lists);
    module.def("column_of_objects", &column_of_objects);
    module.def("column_of_numbers", &column_of_numbers);
    module.def("column_of_arrow", &column_of_arrow);
    module.attr("SUMMARY_SIZE") = summary_size;
    module.def("digests", &digests);
    module.def("pair_codes", &pair_codes);
    py::class_<Rows>(module, "Rows").def("__len__", &Rows::size);
    py::class_<Layout>(module, "Layout")
        .def(py::init(&make_layout))
        .def_property_readonly("size", &Layout::size)
        .def("exact_state", &exact_state)
        .def("table_rows", &table_rows)
        .def("sample_rows", &sample_rows)
        .def("matrix", &matrix)
        .def("learn", &learn, "rows"_a, "targets"_a, "weights"_a, "logistic"_a, "rule"_a, "feature_boost"_a,
             "fit_intercept"_a, "seed"_a, "table"_a.noconvert(), "moments"_a.noconvert(), "numeric"_a,
             "summaries"_a.noconvert(), "scaling"_a.noconvert(), "context"_a)
        .def("solve_dual", &dual, "rows"_a, "targets"_a, "weights"_a, py::kw_only(), "logistic"_a, "cost"_a,
             "fit_intercept"_a, "tol"_a, "max_iter"_a, "seed"_a, "numeric"_a, "scaling"_a, "coef"_a,
             "context"_a)
        .def("score", &score);
});

}  // namespace
}  // namespace statblitz::bindings
