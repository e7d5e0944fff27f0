// Gibbs sampling of spins that keeps each one's local field, so that only a flip reads the couplings.
// It suits dense graphs, where the colours are too small for the vector kernel of SpinSystem.
#pragma once

#include "statblitz/core/context.hpp"
#include "statblitz/core/random.hpp"
#include "statblitz/graphical/ising_form.hpp"

namespace statblitz::graphical {

class LocalFields {
public:
    /// Up to this size of field, the couplings keep ten decimals.
    static constexpr double largest_field = 1e5;

    /// A sweep visits the variables of `order`. It must outlive this.
    LocalFields(const FactorGraph& graph, const IsingForm& form, std::span<const Variable> order);

    /// With the interface of SpinSystem::Chain.
    class Chain {
    public:
        Chain(const LocalFields& system, std::vector<State> states, RandomStream& random);

        void sweep(Context& context);
        State get(Variable v) const { return states_[v]; }
        void set(Variable v, State state);
        double log_weight() const;
        template <class Code>
        void write(Code* states, Context&) const {
            std::ranges::transform(states_, states, [](State state) { return static_cast<Code>(state); });
        }
        void flush_counts(std::int32_t* counts, std::span<const Index> state_starts);
        void count_next() { counting_ = true; }

    private:
        const LocalFields& system_;
        RandomStream random_;
        std::vector<State> states_;
        std::vector<double> fields_;
        std::vector<std::int32_t> ups_;
        std::int32_t n_counted_ = 0;
        bool counting_ = false;
    };

private:
    /// fields += change * the couplings of v
    void spread(Variable v, double change, std::span<double> fields) const;

    double constant_;
    std::span<const Variable> order_;
    std::vector<double> fields_;
    // One of these holds the couplings.
    std::vector<double> matrix_;
    Lists<std::pair<Variable, double>> neighbors_;
};

}  // namespace statblitz::graphical
