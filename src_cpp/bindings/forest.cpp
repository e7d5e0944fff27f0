#include <pybind11/native_enum.h>

#include "bindings/forest_arguments.hpp"
#include "bindings/named_tuple.hpp"
#include "statblitz/forest/centered.hpp"
#include "statblitz/forest/explain/partial_dependence.hpp"
#include "statblitz/forest/explain/shap.hpp"
#include "statblitz/forest/out_of_bag.hpp"
#include "statblitz/forest/survival.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

using namespace forest;

NamedTuple grown_forest("GrownForest", "trees", "gains", "impurities");
NamedTuple survival_forest("SurvivalForest", "trees", "gains", "hazards");
NamedTuple shap_values("Shap", "values", "means");
NamedTuple out_of_bag_predictions("OutOfBagPredictions", "means", "errors");
NamedTuple out_of_bag_margins("Margins", "margins", "deviations");
NamedTuple importances("PermutationImportances", "means", "standard_errors");

void check_trees(const py::dict& arrays, Index first, Index last) {
    Borrower borrower;
    const StoredTrees trees = borrower.trees(arrays);
    require_intact(first >= 0 && last <= trees.n_trees(), "tree_starts");
    for (Index tree = first; tree < last; ++tree) trees.check_tree(tree);
}

ForestOptions make_options(Impurity impurity, Index max_features, Index min_leaf_rows, double min_leaf_share,
                           bool exact, std::vector<std::int8_t> monotone, Index max_depth,
                           Index min_split_rows, Index max_leaves, double min_gain, double split_cost,
                           Index split_rows, int max_bins, bool random_cuts, bool balance_bags) {
    require(split_rows >= 2, "a split needs two rows");
    return {impurity,
            {max_features, min_leaf_rows, min_leaf_share, exact, std::move(monotone)},
            {max_depth, min_split_rows, max_leaves, min_gain, split_cost, split_rows},
            max_bins,
            random_cuts,
            balance_bags};
}

/// The arguments of a Bagging, with the arrays that it views.
struct Bags {
    Index n_rows, n_draws;
    std::optional<Array<double>> weights;
    std::optional<Array<Index>> groups;
    double least_out;

    Bagging bagging() const { return {n_rows, n_draws, view(weights), view(groups), least_out}; }
};

py::tuple grow(const py::object& X, const Array<std::int32_t>& levels, const Array<double>& y,
               const Array<Index>& class_offsets, const Bags& bags, const Array<std::uint64_t>& seeds,
               const std::optional<py::dict>& earlier, const ForestOptions& options, Context& context) {
    const DataArgument argument(X, "csc");
    const Targets targets{matrix_view(y), view(class_offsets)};
    Borrower borrower;
    const Bagging bagging = bags.bagging();
    Trees start;
    if (earlier) {
        const StoredTrees stored = borrower.trees(*earlier);
        check_trees(*earlier, 0, stored.n_trees());
        for_each_array([](const char*, auto& to, auto from) { to.assign(from.begin(), from.end()); }, start,
                       stored);
    }
    ForestResult result = without_gil([&] {
        return grow_forest(argument.table, view(levels), targets, bagging, view(seeds), std::move(start),
                           options, context);
    });
    return grown_forest(
        to_dict(std::move(result.trees), argument.table.columns, targets.values.cols, targets.width()),
        to_numpy(std::move(result.gains)), to_numpy(std::move(result.impurities)));
}

py::tuple grow_survival(const py::object& X, const Array<std::int32_t>& levels,
                        const Array<std::int32_t>& entries, const Array<std::int32_t>& exits,
                        const Array<std::uint8_t>& events, Index n_times, const Bags& bags,
                        const Array<std::uint64_t>& seeds, const ForestOptions& options, bool by_scores,
                        Context& context) {
    const DataArgument argument(X, "csc");
    const Lifetimes lifetimes{view(entries), view(exits), view(events), n_times};
    const Bagging bagging = bags.bagging();
    SurvivalForest result = without_gil([&] {
        return grow_survival_forest(argument.table, view(levels), lifetimes, bagging, view(seeds), options,
                                    by_scores, context);
    });
    auto& [starts, times, deaths, changes] = result.hazards;
    return survival_forest(
        to_dict(std::move(result.trees), argument.table.columns, 1, 1), to_numpy(std::move(result.gains)),
        py::dict("starts"_a = to_numpy(std::move(starts)), "times"_a = to_numpy(std::move(times)),
                 "deaths"_a = to_numpy(std::move(deaths)), "changes"_a = to_numpy(std::move(changes))));
}

Array<double> curves_of(const py::dict& arrays, const py::dict& records, const py::object& X,
                        const Array<Index>& columns, Index n_columns, bool survival, Context& context) {
    Borrower borrower;
    const StoredTrees trees = borrower.trees(arrays);
    const HazardArrays<Borrowed> hazards{
        borrower.array<Index>(records, "starts"), borrower.array<std::int32_t>(records, "times"),
        borrower.array<double>(records, "deaths"), borrower.array<double>(records, "changes")};
    const DataArgument argument(X, "csr");
    Array<double> curves({argument.table.rows, n_columns});
    const auto output = mutable_matrix_view(curves);
    without_gil(
        [&] { predict_curves(trees, hazards, argument.table, view(columns), survival, output, context); });
    return curves;
}

/// With a background, the means are empty.
py::tuple shap_of(const py::dict& arrays, const py::object& X, const py::object& background,
                  Context& context) {
    Borrower borrower;
    const StoredTrees trees = borrower.trees(arrays);
    const DataArgument argument(X, "csr"), others(background.is_none() ? X : background, "csr");
    require(argument.table.columns == trees.n_features, "X does not have the forest's number of columns");
    Array<double> values({argument.table.rows, trees.n_features, trees.width});
    const MatrixView output(values.mutable_data(), argument.table.rows, trees.n_features * trees.width);
    std::vector<double> means;
    without_gil([&, by_paths = background.is_none()] {
        if (!by_paths) return interventional_shap(trees, argument.table, others.table, output, context);
        means = path_shap(trees, argument.table, output, context);
    });
    return shap_values(values, to_numpy(std::move(means)));
}

Array<double> dependence_of(const py::dict& arrays, const Array<Index>& features, const py::array& grid,
                            const py::object& X, Context& context) {
    Borrower borrower;
    const StoredTrees trees = borrower.trees(arrays);
    const DataArgument points(grid, "csr"), rows(X.is_none() ? grid : X, "csr");
    const DataMatrix* table = X.is_none() ? nullptr : &rows.table;
    return to_numpy(
        without_gil([&] { return partial_dependence(trees, view(features), points.table, table, context); }),
        {points.table.rows, trees.width});
}

py::dict grow_centered(const py::array& X, const Array<double>& y, const Array<std::uint64_t>& seeds,
                       int depth, const Array<double>& cumulative, const Array<double>& lows,
                       const Array<double>& highs, Context& context) {
    const DataArgument argument(X, "csr");
    const CenteredOptions options{depth, view(cumulative), view(lows), view(highs)};
    Trees trees = without_gil(
        [&] { return grow_centered_forest(argument.table, view(y), view(seeds), options, context); });
    return to_dict(std::move(trees), argument.table.columns, 1, 1);
}

Array<double> predict_means(const py::dict& arrays, const py::object& X, Context& context) {
    Borrower borrower;
    const StoredTrees trees = borrower.trees(arrays);
    const DataArgument argument(X, "csr");
    Array<double> means({argument.table.rows, trees.width});
    const auto output = mutable_matrix_view(means);
    without_gil([&] { predict(trees, argument.table, output, context); });
    return means;
}

Array<Index> leaves_of(const py::dict& arrays, const py::object& X, Context& context) {
    Borrower borrower;
    const StoredTrees trees = borrower.trees(arrays);
    const DataArgument argument(X, "csr");
    Array<Index> leaves({argument.table.rows, trees.n_trees()});
    const auto output = mutable_matrix_view(leaves);
    without_gil([&] { find_leaves(trees, argument.table, output, context); });
    return leaves;
}

Array<double> bag_counts(const Bags& bags, std::uint64_t seed) {
    const Bagging bagging = bags.bagging();
    std::vector<double> counts(bagging.n_rows());
    bagging.count(seed, counts);
    return to_numpy(std::move(counts));
}

Array<Index> out_of_bag_leaves(const py::dict& arrays, const py::object& X, const Array<Index>& rows,
                               const Bags& bags, const Array<std::uint64_t>& seeds, Context& context) {
    Borrower borrower;
    const StoredTrees trees = borrower.trees(arrays);
    const DataArgument argument(X, "csr");
    const Bagging bagging = bags.bagging();
    Array<Index> leaves({length(view(seeds)), argument.table.rows});
    const auto output = mutable_matrix_view(leaves);
    without_gil([&] {
        find_out_of_bag_leaves(trees, argument.table, view(rows), Bootstrap(bagging, view(seeds)), output,
                               context);
    });
    return leaves;
}

Array<double> mean_out_of_bag(const py::dict& arrays, const py::object& X, const Bags& bags,
                              const Array<std::uint64_t>& seeds, Context& context) {
    Borrower borrower;
    const StoredTrees trees = borrower.trees(arrays);
    const DataArgument argument(X, "csr");
    const Bagging bagging = bags.bagging();
    const Bootstrap sampler(bagging, view(seeds));
    return to_numpy(without_gil([&] { return out_of_bag_means(trees, argument.table, sampler, context); }));
}

/// Binds a function of out_of_bag.hpp; each returns two vectors.
template <auto measure, const auto& result_type>
py::tuple out_of_bag(const py::dict& arrays, const py::object& X, const Array<double>& y,
                     const Array<Index>& class_offsets, const Bags& bags, const Array<std::uint64_t>& seeds,
                     const Array<double>& weights, Context& context) {
    Borrower borrower;
    const StoredTrees trees = borrower.trees(arrays);
    const DataArgument argument(X, "csr");
    const Targets targets{matrix_view(y), view(class_offsets)};
    const Bagging bagging = bags.bagging();
    const OutOfBag forest{trees, argument.table, targets, bagging, view(seeds), view(weights)};
    forest.validate();
    auto [first, second] = without_gil([&] { return measure(forest, context); });
    return result_type(to_numpy(std::move(first)), to_numpy(std::move(second)));
}

const Submodule registration("forest", [](py::module_& module) {
    py::native_enum<Impurity>(module, "Impurity", "enum.Enum")
        .value("quadratic", Impurity::quadratic)
        .value("logarithmic", Impurity::logarithmic)
        .value("absolute", Impurity::absolute)
        .finalize();
    py::class_<ForestOptions>(module, "ForestOptions")
        .def(py::init(&make_options), py::kw_only(), "impurity"_a, "max_features"_a, "min_leaf_rows"_a,
             "min_leaf_share"_a, "exact"_a, "monotone"_a, "max_depth"_a, "min_split_rows"_a, "max_leaves"_a,
             "min_gain"_a, "split_cost"_a, "split_rows"_a, "max_bins"_a, "random_cuts"_a, "balance_bags"_a);
    py::class_<Bags>(module, "Bags")
        .def(py::init<Index, Index, std::optional<Array<double>>, std::optional<Array<Index>>, double>(),
             py::kw_only(), "n_rows"_a, "n_draws"_a, "weights"_a, "groups"_a, "least_out"_a);
    add_types(module, grown_forest, survival_forest, shap_values, out_of_bag_predictions, out_of_bag_margins,
              importances);
    module.def("grow", &grow);
    module.def("grow_centered", &grow_centered);
    module.def("grow_survival", &grow_survival);
    module.def("check_trees", &check_trees);
    module.def("predict", &predict_means);
    module.def("find_leaves", &leaves_of);
    module.def("predict_curves", &curves_of);
    module.def("shap", &shap_of);
    module.def("partial_dependence", &dependence_of);
    module.def("bag_counts", &bag_counts);
    module.def("out_of_bag_leaves", &out_of_bag_leaves);
    module.def("out_of_bag_means", &mean_out_of_bag);
    module.def("predict_out_of_bag", &out_of_bag<predict_out_of_bag, out_of_bag_predictions>);
    module.def("vote_margins", &out_of_bag<vote_margins, out_of_bag_margins>);
    module.def("permutation_importances", &out_of_bag<permutation_importances, importances>);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
