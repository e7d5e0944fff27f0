#include "statblitz/choice/simulation.hpp"

#include <numeric>

#include "statblitz/core/error.hpp"
#include "statblitz/simd/choice.hpp"

namespace statblitz::choice {
namespace {

bool partitions(std::span<const Index> starts, Index total) {
    return are_offsets(starts, total) && std::ranges::adjacent_find(starts) == starts.end();
}

}  // namespace

Simulation simulate(const Choices& choices, const Population& population, const Draws& draws,
                    bool conditional, Context& context) {
    const Index n_rows = choices.fixed.rows, common = choices.fixed.cols, size = choices.random.cols;
    const Index people = length(choices.person_starts) - 1, width = common + size + size * size;
    const Index padded = round_up(draws.count, simd::draw_group);
    require(choices.random.rows == n_rows && partitions(choices.situation_starts, n_rows) &&
                partitions(choices.person_starts, length(choices.situation_starts) - 1) && people > 0,
            "the choices are not grouped by person and situation");
    require(length(population.fixed) == common && length(population.means) == size &&
                length(population.factor) == size * size && length(population.exponential) == size &&
                draws.count > 0 && draws.sets.rows > 0 && draws.sets.cols == padded * size &&
                (draws.log_weights.empty() || length(draws.log_weights) == draws.sets.rows * padded),
            "the model is damaged: its arrays do not fit together");

    using Values = Buffer<double>;
    Simulation result{Values(people), Values(people * width, 0), Values(people * size), Values(n_rows)};
    const simd::Tastes tastes{size, population.means.data(), population.factor.data(),
                              population.exponential.data()};
    const Index chunk = chunk_size(n_rows / people * draws.count);
    context.parallel_chunks(people, chunk, [&](Index begin, Index end, int) {
        Values scratch;
        std::vector<double> utilities;
        for (Index person = begin; person < end; ++person) {
            const Index* starts = &choices.situation_starts[choices.person_starts[person]];
            const Index situations = choices.person_starts[person + 1] - choices.person_starts[person];
            const Index first = starts[0], rows = starts[situations] - first;
            const Index needed = simd::draw_group * (2 * rows + size * (size + 3));
            if (scratch.size() < needed) scratch = Values(needed);
            utilities.resize(rows);
            for (Index row = 0; row < rows; ++row) {
                utilities[row] = std::inner_product(population.fixed.begin(), population.fixed.end(),
                                                    choices.fixed.row(first + row), 0.0);
            }
            const Index set = person % draws.sets.rows;
            const double* log_weights =
                draws.log_weights.empty() ? nullptr : &draws.log_weights[set * padded];
            double* score = result.scores.data() + person * width;
            double* probabilities = &result.probabilities[first];
            result.log_likelihoods[person] = simd::choice_kernels().simulate(
                tastes,
                {situations, starts, choices.random.row(first), utilities.data(), draws.sets.row(set),
                 log_weights, draws.count},
                conditional,
                {probabilities, result.tastes.data() + person * size, score + common, score + common + size},
                scratch.data());
            for (Index row = 0; row < rows; ++row) {
                for (Index k = 0; k < common; ++k)
                    score[k] -= probabilities[row] * choices.fixed(first + row, k);
            }
        }
    });
    return result;
}

}  // namespace statblitz::choice
