#include "statblitz/simd/choice.hpp"

#include "bindings/named_tuple.hpp"
#include "statblitz/choice/simulation.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

using Values = Array<double>;

NamedTuple simulation("Simulation", "log_likelihoods", "scores", "tastes", "probabilities");

py::tuple simulate(const Values& fixed, const Values& random, const Array<Index>& situation_starts,
                   const Array<Index>& person_starts, const Values& common, const Values& means,
                   const Values& factor, const Array<bool>& exponential, const Values& sets,
                   const Values& log_weights, Index n_draws, bool conditional, Context& context) {
    const choice::Choices choices{matrix_view(fixed), matrix_view(random), view(situation_starts),
                                  view(person_starts)};
    const choice::Population population{view(common), view(means), view(factor), view(exponential)};
    const choice::Draws draws{matrix_view(sets), view(log_weights), n_draws};
    auto result =
        without_gil([&] { return choice::simulate(choices, population, draws, conditional, context); });
    const Index people = result.log_likelihoods.size(), width = result.scores.size() / people;
    return simulation(to_numpy(std::move(result.log_likelihoods)),
                      to_numpy(std::move(result.scores), {people, width}),
                      to_numpy(std::move(result.tastes), {people, means.size()}),
                      to_numpy(std::move(result.probabilities)));
}

const Submodule registration("choice", [](py::module_& module) {
    add_types(module, simulation);
    module.attr("draw_group") = simd::draw_group;
    module.def("simulate", &simulate);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
