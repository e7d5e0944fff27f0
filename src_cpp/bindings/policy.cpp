#include "bindings/bindings.hpp"
#include "statblitz/policy/advantages.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

Array<double> generalized_advantages(const Array<double>& rewards, const Array<double>& values,
                                     const Array<double>& next_values, const Array<bool>& terminated,
                                     const Array<bool>& truncated, double gamma, double lam,
                                     Context& context) {
    const policy::Transitions steps{matrix_view(rewards), matrix_view(values), matrix_view(next_values),
                                    matrix_view(terminated), matrix_view(truncated)};
    return to_numpy(without_gil([&] { return policy::generalized_advantages(steps, gamma, lam, context); }));
}

const Submodule registration("policy", [](py::module_& module) {
    module.def("generalized_advantages", &generalized_advantages);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
