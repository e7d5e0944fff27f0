#pragma once

#include "statblitz/graphical/ising_form.hpp"
#include "statblitz/graphical/site_sampler.hpp"
#include "statblitz/simd/spins.hpp"

namespace statblitz::graphical {

/// A binary pairwise model laid out for the vector kernel: colour by colour, in groups of like degree. State
/// 0 is the spin -1.
class SpinSystem {
public:
    /// Empty unless float32 is precise enough for the model, and its colours fill the lanes well enough.
    static std::optional<SpinSystem> recognize(const FactorGraph& graph, const IsingForm& form,
                                               const Lists<Variable>& colors);

    class Chain {
    public:
        Chain(const SpinSystem& system, std::span<const State> states, RandomStream& random);

        void sweep(Context& context);
        State get(Variable v) const { return spins_[system_.positions_[v]] > 0; }
        void set(Variable v, State state) {
            spins_[system_.positions_[v]] = static_cast<float>(2 * state - 1);
        }
        /// As of the last sweep.
        double log_weight() const;
        template <class Code>
        void write(Code* states, Context& context) const;
        /// Writes how often each state was counted, and starts again from 0. A sweep counts if count_next()
        /// precedes it.
        void flush_counts(std::int32_t* counts, std::span<const Index> state_starts);
        void count_next() { counting_ = true; }

    private:
        const SpinSystem& system_;
        Buffer<float> spins_;
        Buffer<std::int32_t> ups_, discarded_ups_;
        std::vector<simd::LaneRandom> randoms_;  // by task
        std::vector<double> log_weights_;        // by task
        std::int32_t n_counted_ = 0;
        bool counting_ = false;
    };

private:
    std::vector<std::int32_t> positions_;  // by variable; those that are not free lie past the groups
    std::vector<float> fields_;
    std::vector<Index> slot_starts_ = {0};
    std::vector<simd::SpinSlot> slots_;
    std::vector<std::uint8_t> in_a_row_;
    Lists<std::pair<Index, Index>> tasks_;  // for each colour, ranges of groups
    Index n_positions_ = 0;
    double constant_ = 0;
};

}  // namespace statblitz::graphical
