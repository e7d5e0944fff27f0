// Models as Python stores them.
#pragma once

#include <array>

#include "bindings/bindings.hpp"
#include "statblitz/graphical/factor_graph.hpp"

namespace statblitz::bindings {

template <class T>
std::vector<T> copy_of(const py::object& values) {
    const Array<T> array(values);
    return {array.data(), array.data() + array.size()};
}

/// `factors` is the Factors of graphical/_factors.py, which models store.
inline graphical::FactorGraph to_graph(const py::tuple& factors) {
    using namespace graphical;
    const auto [cardinalities, scope_starts, scopes, table_starts, log_values, scales] =
        factors.cast<std::array<py::object, 6>>();
    FactorGraph graph{copy_of<State>(cardinalities),
                      {copy_of<Index>(scope_starts), copy_of<Variable>(scopes)},
                      copy_of<Index>(table_starts),
                      copy_of<double>(log_values)};
    if (!scales.is_none()) graph.scales = copy_of<double>(scales);
    graph.validate();
    return graph;
}

}  // namespace statblitz::bindings
