#include "bindings/forest_arguments.hpp"
#include "statblitz/causal/bart.hpp"
#include "statblitz/causal/causal_forest.hpp"
#include "statblitz/causal/subset_scan.hpp"

namespace statblitz::bindings {
namespace {

using namespace causal;

/// Without pairs, one tree on all rows, whose importances and out-of-bag means are empty.
py::tuple grow(const py::array& X, const Array<std::int32_t>& levels, const Array<double>& y,
               const Array<double>& w, const Array<std::uint8_t>& treated, const Array<Index>& units,
               const Array<double>& values, Index n_pairs, Index max_features, Index min_arm_rows,
               Index max_depth, double sample_share, std::uint64_t seed, Context& context) {
    const TableArgument argument(X, "csr");
    const CentredSample sample{view(y), view(w), view(treated), view(units), matrix_view(values)};
    const CausalForestOptions options{n_pairs, max_features, min_arm_rows, max_depth, sample_share, seed};
    CausalForest result = without_gil([&]() -> CausalForest {
        if (n_pairs > 0) return grow_causal_forest(argument.table, view(levels), sample, options, context);
        return {grow_causal_tree(argument.table, view(levels), sample, options, context), {}, {}};
    });
    return py::make_tuple(
        to_dict(std::move(result.trees), argument.table.columns, sample.values.cols, sample.values.cols),
        to_numpy(std::move(result.importances)), to_numpy(std::move(result.out_of_bag)));
}

Array<double> variances(const py::dict& arrays, const py::array& X, const Array<double>& equations,
                        Context& context) {
    Borrower borrower;
    const forest::StoredTrees trees = borrower.trees(arrays);
    const TableArgument argument(X, "csr");
    const auto rows = matrix_view(equations);
    return to_numpy(without_gil([&] { return pair_variances(trees, argument.table, rows, context); }),
                    {rows.rows, 2});
}

py::tuple sample(const py::array& X, const Array<double>& y, const py::dict& settings, Context& context) {
    const TableArgument argument(X, "csr");
    const auto count = [&](const char* name) { return settings[name].cast<Index>(); };
    const auto number = [&](const char* name) { return settings[name].cast<double>(); };
    const BartOptions options{count("n_trees"),      count("n_chains"),
                              count("n_warmup"),     count("n_draws"),
                              count("thin"),         count("min_leaf_rows"),
                              number("base"),        number("power"),
                              number("leaf_sd"),     number("noise_df"),
                              number("noise_scale"), settings["probit"].cast<bool>(),
                              number("offset"),      settings["seed"].cast<std::uint64_t>(),
                              number("leaf_df")};
    BartDraws draws = without_gil([&] { return sample_bart(argument.table, view(y), options, context); });
    return py::make_tuple(to_dict(std::move(draws.trees), argument.table.columns, 1, 1),
                          to_numpy(std::move(draws.noise_sd), {options.n_chains, options.n_draws}));
}

Array<double> sum_runs(const py::dict& arrays, const py::array& X, Index n_runs, Context& context) {
    Borrower borrower;
    const forest::StoredTrees trees = borrower.trees(arrays);
    const TableArgument argument(X, "csr");
    Array<double> sums({n_runs, argument.table.rows});
    const auto output = mutable_matrix_view(sums);
    without_gil([&] { sum_trees(trees, argument.table, output, context); });
    return sums;
}

py::tuple scan(const Array<std::int32_t>& profiles, const Array<Index>& starts, const Array<double>& outcomes,
               const Array<std::uint8_t>& treated, const Array<double>& alphas, double lower_share,
               Index n_restarts, Index n_permutations, std::uint64_t seed, Context& context) {
    const ScanData data{matrix_view(profiles), view(starts), view(outcomes), view(treated)};
    const ScanOptions options{view(alphas), lower_share, n_restarts, n_permutations, seed};
    ScanResult result = without_gil([&] { return scan_subsets(data, options, context); });
    return py::make_tuple(to_numpy(std::move(result.scores)), to_numpy(std::move(result.chosen)),
                          result.alpha, result.extreme);
}

const Submodule registration("causal", [](py::module_& module) {
    module.def("grow", &grow);
    module.def("pair_variances", &variances);
    module.def("sample_bart", &sample);
    module.def("sum_trees", &sum_runs);
    module.def("scan_subsets", &scan);
});

}  // namespace
}  // namespace statblitz::bindings
