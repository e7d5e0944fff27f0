#include "bindings/forest_arguments.hpp"
#include "bindings/named_tuple.hpp"
#include "statblitz/causal/bart.hpp"
#include "statblitz/causal/causal_forest.hpp"
#include "statblitz/causal/policy_tree.hpp"
#include "statblitz/causal/subset_scan.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

using namespace causal;

NamedTuple grown_forest("GrownForest", "trees", "gains", "out_of_bag");
NamedTuple bart_draws("BartDraws", "trees", "noise_sd");
NamedTuple scan_result("ScanResult", "scores", "chosen", "alpha", "extreme");

/// Without pairs, one tree on all rows, whose importances and out-of-bag means are empty.
py::tuple grow(const py::array& X, const Array<std::int32_t>& levels, const Array<double>& y,
               const Array<double>& w, const Array<double>& z, const Array<double>& weights,
               const Array<std::uint8_t>& arms, const Array<Index>& units, const Array<double>& values,
               const CausalForestOptions& options, Context& context) {
    const DataArgument argument(X, "csr");
    const CentredSample sample{view(y),     matrix_view(w),     view(z), view(weights), view(arms),
                               view(units), matrix_view(values)};
    CausalForest result = without_gil([&]() -> CausalForest {
        if (options.n_pairs > 0)
            return grow_causal_forest(argument.table, view(levels), sample, options, context);
        return {grow_causal_tree(argument.table, view(levels), sample, options, context), {}, {}};
    });
    return grown_forest(
        to_dict(std::move(result.trees), argument.table.columns, sample.values.cols, sample.values.cols),
        to_numpy(std::move(result.importances)), to_numpy(std::move(result.out_of_bag)));
}

Array<double> left_out(const py::dict& arrays, const py::array& X, const Array<Index>& units,
                       const CausalForestOptions& options, Context& context) {
    Borrower borrower;
    const forest::StoredTrees trees = borrower.trees(arrays);
    const DataArgument argument(X, "csr");
    const Bags bags{view(units), options};
    return to_numpy(without_gil([&] { return left_out_means(trees, argument.table, bags, context); }),
                    {argument.table.rows, trees.width});
}

/// With the training rows' units and the forest's options, out of bag.
Array<double> variances(const py::dict& arrays, const py::array& X, const Array<double>& equations,
                        const Array<Index>& units, const CausalForestOptions* options, Context& context) {
    Borrower borrower;
    const forest::StoredTrees trees = borrower.trees(arrays);
    const DataArgument argument(X, "csr");
    const auto rows = matrix_view(equations);
    const Bags bags{view(units), options ? *options : CausalForestOptions{}},
        *given = options ? &bags : nullptr;
    return to_numpy(without_gil([&] { return pair_variances(trees, argument.table, rows, given, context); }),
                    {rows.rows, 2});
}

Array<Index> policy_tree(const Array<std::int32_t>& ranks, const Array<double>& rewards, Index depth,
                         Index min_leaf_rows, Context& context) {
    const PolicyData data{matrix_view(ranks), matrix_view(rewards)};
    return to_numpy(without_gil([&] { return best_policy_tree(data, depth, min_leaf_rows, context); }));
}

py::tuple sample(const py::array& X, const Array<double>& y, const Array<double>& weights,
                 const BartOptions& options, Context& context) {
    const DataArgument argument(X, "csr");
    BartDraws draws =
        without_gil([&] { return sample_bart(argument.table, view(y), view(weights), options, context); });
    return bart_draws(to_dict(std::move(draws.trees), argument.table.columns, 1, 1),
                      to_numpy(std::move(draws.noise_sd), {options.n_chains, options.n_draws}));
}

Array<double> sum_runs(const py::dict& arrays, const py::array& X, Index n_runs, Context& context) {
    Borrower borrower;
    const forest::StoredTrees trees = borrower.trees(arrays);
    const DataArgument argument(X, "csr");
    Array<double> sums({n_runs, argument.table.rows});
    const auto output = mutable_matrix_view(sums);
    without_gil([&] { sum_trees(trees, argument.table, output, context); });
    return sums;
}

py::tuple scan(const Array<std::int32_t>& profiles, const Array<Index>& starts, const Array<double>& outcomes,
               const Array<double>& weights, const Array<std::uint8_t>& treated, const Array<double>& alphas,
               double lower_share, Index n_restarts, Index n_permutations, std::uint64_t seed,
               Context& context) {
    const ScanData data{matrix_view(profiles), view(starts), view(outcomes), view(weights), view(treated)};
    const ScanOptions options{view(alphas), lower_share, n_restarts, n_permutations, seed};
    ScanResult result = without_gil([&] { return scan_subsets(data, options, context); });
    return scan_result(to_numpy(std::move(result.scores)), to_numpy(std::move(result.chosen)), result.alpha,
                       result.extreme);
}

const Submodule registration("causal", [](py::module_& module) {
    py::class_<CausalForestOptions>(module, "CausalForestOptions")
        .def(py::init<Index, Index, Index, Index, double, std::uint64_t>(), py::kw_only(), "n_pairs"_a,
             "max_features"_a, "min_arm_rows"_a, "max_depth"_a, "sample_share"_a, "seed"_a);
    py::class_<BartOptions>(module, "BartOptions")
        .def(py::init<Index, Index, Index, Index, Index, Index, double, double, double, double, double, bool,
                      double, std::uint64_t, double>(),
             py::kw_only(), "n_trees"_a, "n_chains"_a, "n_warmup"_a, "n_draws"_a, "thin"_a, "min_leaf_rows"_a,
             "base"_a, "power"_a, "leaf_sd"_a, "noise_df"_a, "noise_scale"_a, "probit"_a, "offset"_a,
             "seed"_a, "leaf_df"_a);
    add_types(module, grown_forest, bart_draws, scan_result);
    module.def("grow", &grow);
    module.def("left_out_means", &left_out);
    module.def("pair_variances", &variances);
    module.def("best_policy_tree", &policy_tree);
    module.def("sample_bart", &sample);
    module.def("sum_trees", &sum_runs);
    module.def("scan_subsets", &scan, "profiles"_a, "starts"_a, "outcomes"_a, "weights"_a, "treated"_a,
               py::kw_only(), "alphas"_a, "lower_share"_a, "n_restarts"_a, "n_permutations"_a, "seed"_a,
               "context"_a);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
