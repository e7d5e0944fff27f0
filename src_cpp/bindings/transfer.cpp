#include "bindings/named_tuple.hpp"
#include "statblitz/transfer/stumps.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

NamedTuple stump("Stump", "column", "cut");
NamedTuple divergence("StumpDivergence", "alone", "best", "first", "second");

py::tuple stump_divergence(const Array<Index>& ranks, Index n_source, Context& context) {
    const auto table = matrix_view(ranks);
    auto [alone, best] = without_gil([&] { return transfer::stump_divergence(table, n_source, context); });
    return divergence(to_numpy(std::move(alone)), best.value, stump(best.first.column, best.first.cut),
                      stump(best.second.column, best.second.cut));
}

const Submodule registration("transfer", [](py::module_& module) {
    add_types(module, stump, divergence);
    module.def("stump_divergence", &stump_divergence);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
