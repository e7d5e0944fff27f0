#include "statblitz/graphical/gibbs.hpp"

#include <numeric>
#include <utility>

#include "statblitz/core/error.hpp"
#include "statblitz/graphical/blocks.hpp"
#include "statblitz/graphical/local_fields.hpp"
#include "statblitz/graphical/spin_system.hpp"

namespace statblitz::graphical {
namespace {

/// A chain on any graph, with the interface of SpinSystem::Chain. The variables of one stage are split into
/// tasks that run at once.
class SiteChain {
public:
    SiteChain(const FactorGraph& graph, const SiteSampler& sampler, const Lists<Variable>& stages,
              const GibbsOptions& options, std::vector<State> states, RandomStream& random)
        : graph_(graph),
          sampler_(sampler),
          stages_(stages),
          metropolis_(options.metropolis),
          task_size_(options.sequential ? length(states) : 1024),
          states_(std::move(states)),
          state_starts_(graph.state_starts()),
          counts_(state_starts_.back()) {
        Index widest = 1;
        for (Index stage = 0; stage < stages.size(); ++stage)
            widest = std::max(widest, length(stages[stage]));
        const std::uint64_t seed = random.bits();
        for (Index task = 0; task * task_size_ < widest; ++task)
            tasks_.push_back({RandomStream(seed, task), {}, 0});
    }

    void sweep(Context& context) {
        for (Index stage = 0; stage < stages_.size(); ++stage) {
            const auto variables = stages_[stage];
            const auto update = [&](Index begin, Index end, int) {
                Task& task = tasks_[begin / task_size_];
                for (const Variable v : variables.subspan(begin, end - begin)) {
                    const State state = metropolis_
                                            ? sampler_.metropolis(v, states_.data(), task.random)
                                            : sampler_.gibbs(v, states_.data(), task.random, task.logits);
                    task.changes += counting_ && state != states_[v];
                    states_[v] = state;
                }
            };
            length(variables) <= task_size_ ? update(0, length(variables), 0)
                                            : context.parallel_chunks(length(variables), task_size_, update);
        }
        if (!std::exchange(counting_, false)) return;
        for (Index v = 0; v < length(states_); ++v) ++counts_[state_starts_[v] + states_[v]];
    }

    State get(Variable v) const { return states_[v]; }
    void set(Variable v, State state) { states_[v] = state; }
    double log_weight() const { return graph_.log_weight(states_.data()); }
    template <class Code>
    void write(Code* states, Context&) const {
        std::ranges::transform(states_, states, [](State state) { return static_cast<Code>(state); });
    }
    void flush_counts(std::int32_t* counts, std::span<const Index>) {
        std::ranges::copy(counts_, counts);
        std::ranges::fill(counts_, 0);
    }
    void count_next() { counting_ = true; }

    double changes() const {
        return std::accumulate(tasks_.begin(), tasks_.end(), 0.0,
                               [](double sum, const Task& task) { return sum + task.changes; });
    }

private:
    struct alignas(64) Task {
        RandomStream random;
        std::vector<double> logits;
        Index changes;
    };

    const FactorGraph& graph_;
    const SiteSampler& sampler_;
    const Lists<Variable>& stages_;
    bool metropolis_, counting_ = false;
    Index task_size_;
    std::vector<State> states_;
    std::vector<Index> state_starts_;
    std::vector<std::int32_t> counts_;
    std::vector<Task> tasks_;
};

std::vector<State> given_start(const FactorGraph& graph, std::span<const State> evidence,
                               std::span<const State> initial) {
    validate_evidence(graph, initial);
    std::vector<State> states(initial.begin(), initial.end());
    for (Index v = 0; v < length(states); ++v) {
        if (evidence[v] != unobserved) states[v] = evidence[v];
        require(states[v] != unobserved, "initial must give a state for every unobserved variable");
    }
    require(graph.log_weight(states.data()) != impossible, "the initial state has probability zero");
    return states;
}

}  // namespace

template <class Code>
GibbsResult gibbs(const FactorGraph& full_graph, std::span<const State> evidence, const GibbsOptions& options,
                  MatrixView<Code> draws, Context& context) {
    const Index n_chains = options.n_chains, n_draws = options.n_draws,
                n_variables = full_graph.n_variables();
    require(options.initial.rows == 0 || options.initial.rows == n_chains,
            "initial must have a row for each chain");
    require(draws.rows == 0 || (draws.rows == n_chains * n_draws && draws.cols == n_variables),
            "draws has the wrong shape");
    const FactorGraph graph = condition(full_graph, evidence);
    const SiteSampler sampler(graph, evidence);
    const auto free = sampler.free_variables();
    const Lists<Variable> stages = options.sequential
                                       ? Lists<Variable>{{0, length(free)}, {free.begin(), free.end()}}
                                       : sampler.color_classes();
    const std::optional<IsingForm> ising = options.metropolis ? std::nullopt : IsingForm::of(graph, free);
    const std::optional<SpinSystem> spins =
        ising && !options.sequential ? SpinSystem::recognize(graph, *ising, stages) : std::nullopt;
    std::optional<LocalFields> fields;
    if (ising && !spins && ising->largest_field <= LocalFields::largest_field)
        fields.emplace(graph, *ising, stages.items);
    const std::vector<Index> state_starts = graph.state_starts();
    const Blocks blocks(graph, options.block, context);

    GibbsResult result{std::vector<std::int32_t>(n_chains * 2 * state_starts.back()),
                       std::vector<double>(n_chains * n_draws), std::vector<double>(n_chains, 1),
                       blocks.trapping()};
    const Index sweeps_between_checks =
        chunk_size(length(graph.scopes.items) + n_variables + 256 * length(blocks.variables()), 1 << 14);
    const auto run = [&](auto& chain, Index c, auto update_blocks) {
        Index unreported = 0;
        std::vector<State> states(n_variables);
        const auto sweep = [&] {
            for (const Variable v : blocks.variables()) states[v] = chain.get(v);
            update_blocks(states);
            for (const Variable v : blocks.variables()) chain.set(v, states[v]);
            chain.sweep(context);
            if (++unreported < sweeps_between_checks) return;
            context.advance(std::exchange(unreported, 0));
            context.checkpoint();
        };
        for (Index i = 0; i < options.n_warmup; ++i) sweep();
        for (Index half = 0; half < 2; ++half) {
            for (Index draw = half * n_draws / 2; draw < (half + 1) * n_draws / 2; ++draw) {
                for (Index i = 1; i < options.thin; ++i) sweep();
                chain.count_next();
                sweep();
                result.log_weights[c * n_draws + draw] = chain.log_weight();
                if (draws.rows > 0) chain.write(draws.row(c * n_draws + draw), context);
            }
            chain.flush_counts(&result.counts[(2 * c + half) * state_starts.back()], state_starts);
        }
        context.advance(unreported);
    };
    const auto run_chain = [&](Index c, int) {
        RandomStream random(options.seed, c);
        Blocks::Chain joint(blocks, context);
        const auto update_blocks = [&](std::vector<State>& states) { joint.update(states.data(), random); };
        std::vector<State> start;
        if (options.initial.rows > 0) {
            start = given_start(graph, evidence, options.initial.row_span(c));
        } else {
            update_blocks(start = sampler.random_states(random));
            sampler.repair(start, random, context);
        }
        if (spins) {
            SpinSystem::Chain chain(*spins, start, random);
            return run(chain, c, update_blocks);
        }
        if (fields) {
            LocalFields::Chain chain(*fields, std::move(start), random);
            return run(chain, c, update_blocks);
        }
        SiteChain chain(graph, sampler, stages, options, std::move(start), random);
        run(chain, c, update_blocks);
        double offered = 0;  // proposals of another state, on average
        for (const Variable v : free) offered += n_draws * (1 - 1.0 / graph.cardinalities[v]);
        if (options.metropolis && offered > 0)
            result.acceptance[c] = std::min(1.0, chain.changes() / offered);
    };
    context.plan(n_chains * (options.n_warmup + n_draws * options.thin));
    if (n_chains >= context.n_threads() || options.sequential || fields || length(free) < 8192 * n_chains) {
        context.parallel_for(n_chains, run_chain);
    } else {
        for (Index c = 0; c < n_chains; ++c) run_chain(c, 0);
    }
    return result;
}

template GibbsResult gibbs(const FactorGraph&, std::span<const State>, const GibbsOptions&,
                           MatrixView<std::int8_t>, Context&);
template GibbsResult gibbs(const FactorGraph&, std::span<const State>, const GibbsOptions&, MatrixView<State>,
                           Context&);

}  // namespace statblitz::graphical
