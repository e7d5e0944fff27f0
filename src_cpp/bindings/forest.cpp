#include "bindings/forest_arguments.hpp"
#include "statblitz/forest/centered.hpp"
#include "statblitz/forest/out_of_bag.hpp"
#include "statblitz/forest/random_forest.hpp"

namespace statblitz::bindings {
namespace {

using namespace forest;

void check_trees(const py::dict& arrays, Index first, Index last) {
    Borrower borrower;
    const StoredTrees trees = borrower.trees(arrays);
    require_intact(first >= 0 && last <= trees.n_trees(), "tree_starts");
    for (Index tree = first; tree < last; ++tree) trees.check_tree(tree);
}

ForestOptions read_options(const py::dict& settings) {
    ForestOptions options;
    options.cart = {settings["logarithmic"].cast<bool>() ? Score::logarithmic : Score::quadratic,
                    settings["max_features"].cast<Index>(), settings["min_leaf_rows"].cast<Index>(),
                    settings["min_leaf_share"].cast<double>(), settings["exact"].cast<bool>()};
    options.limits = {settings["max_depth"].cast<Index>(), settings["min_split_rows"].cast<Index>(),
                      settings["max_leaves"].cast<Index>(), settings["min_gain"].cast<double>()};
    options.max_bins = settings["max_bins"].cast<int>();
    options.balance_bags = settings["balance_bags"].cast<bool>();
    return options;
}

py::tuple grow(const py::object& X, const Array<std::int32_t>& levels, const Array<double>& y,
               const Array<Index>& class_offsets, const py::dict& bags, const Array<std::uint64_t>& seeds,
               const std::optional<py::dict>& earlier, const py::dict& settings, Context& context) {
    const TableArgument argument(X, "csc");
    const Targets targets{matrix_view(y), view(class_offsets)};
    const ForestOptions options = read_options(settings);
    Borrower borrower;
    const Bagging bagging = borrower.bagging(bags);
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
    return py::make_tuple(
        to_dict(std::move(result.trees), argument.table.columns, targets.values.cols, targets.width()),
        to_numpy(std::move(result.gains)));
}

py::dict grow_centered(const py::array& X, const Array<double>& y, const Array<std::uint64_t>& seeds,
                       int depth, const Array<double>& cumulative, const Array<double>& lows,
                       const Array<double>& highs, Context& context) {
    const TableArgument argument(X, "csr");
    const CenteredOptions options{depth, view(cumulative), view(lows), view(highs)};
    Trees trees = without_gil(
        [&] { return grow_centered_forest(argument.table, view(y), view(seeds), options, context); });
    return to_dict(std::move(trees), argument.table.columns, 1, 1);
}

Array<double> predict_means(const py::dict& arrays, const py::object& X, Context& context) {
    Borrower borrower;
    const StoredTrees trees = borrower.trees(arrays);
    const TableArgument argument(X, "csr");
    Array<double> means({argument.table.rows, trees.width});
    const auto output = mutable_matrix_view(means);
    without_gil([&] { predict(trees, argument.table, output, context); });
    return means;
}

Array<Index> leaves_of(const py::dict& arrays, const py::object& X, Context& context) {
    Borrower borrower;
    const StoredTrees trees = borrower.trees(arrays);
    const TableArgument argument(X, "csr");
    Array<Index> leaves({argument.table.rows, trees.n_trees()});
    const auto output = mutable_matrix_view(leaves);
    without_gil([&] { find_leaves(trees, argument.table, output, context); });
    return leaves;
}

Array<double> bag_counts(const py::dict& bags, std::uint64_t seed) {
    Borrower borrower;
    const Bagging bagging = borrower.bagging(bags);
    std::vector<double> counts(bagging.n_rows());
    bagging.count(seed, counts);
    return to_numpy(std::move(counts));
}

Array<Index> out_of_bag_leaves(const py::dict& arrays, const py::object& X, const Array<Index>& rows,
                               const py::dict& bags, const Array<std::uint64_t>& seeds, Context& context) {
    Borrower borrower;
    const StoredTrees trees = borrower.trees(arrays);
    const TableArgument argument(X, "csr");
    const Bagging bagging = borrower.bagging(bags);
    Array<Index> leaves({length(view(seeds)), argument.table.rows});
    const auto output = mutable_matrix_view(leaves);
    without_gil([&] {
        find_out_of_bag_leaves(trees, argument.table, view(rows), bagging, view(seeds), output, context);
    });
    return leaves;
}

/// Binds a function of out_of_bag.hpp; each returns two vectors.
template <auto measure>
py::tuple out_of_bag(const py::dict& arrays, const py::object& X, const Array<double>& y,
                     const Array<Index>& class_offsets, const py::dict& bags,
                     const Array<std::uint64_t>& seeds, const Array<double>& weights, Context& context) {
    Borrower borrower;
    const StoredTrees trees = borrower.trees(arrays);
    const TableArgument argument(X, "csr");
    const Targets targets{matrix_view(y), view(class_offsets)};
    const Bagging bagging = borrower.bagging(bags);
    const OutOfBag forest{trees, argument.table, targets, bagging, view(seeds), view(weights)};
    forest.validate();
    auto [first, second] = without_gil([&] { return measure(forest, context); });
    return py::make_tuple(to_numpy(std::move(first)), to_numpy(std::move(second)));
}

const Submodule registration("forest", [](py::module_& module) {
    module.def("grow", &grow);
    module.def("grow_centered", &grow_centered);
    module.def("check_trees", &check_trees);
    module.def("predict", &predict_means);
    module.def("find_leaves", &leaves_of);
    module.def("bag_counts", &bag_counts);
    module.def("out_of_bag_leaves", &out_of_bag_leaves);
    module.def("predict_out_of_bag", &out_of_bag<predict_out_of_bag>);
    module.def("vote_margins", &out_of_bag<vote_margins>);
    module.def("permutation_importances", &out_of_bag<permutation_importances>);
});

}  // namespace
}  // namespace statblitz::bindings
