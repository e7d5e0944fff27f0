#include "statblitz/graphical/spin_system.hpp"

#include <numeric>
#include <utility>

namespace statblitz::graphical {
namespace {

using simd::spin_group;

// Up to this size, a local field is exact to about 1e-6 in float32, and exp(2 field) is in range.
constexpr double largest_field = 40;

}  // namespace

std::optional<SpinSystem> SpinSystem::recognize(const FactorGraph& graph, const IsingForm& form,
                                                const Lists<Variable>& colors) {
    if (form.largest_field > largest_field) return {};
    SpinSystem system;
    system.constant_ = form.constant;
    const auto &fields = form.fields, &couplings = form.couplings;
    const auto& degrees = form.degrees;
    system.positions_.assign(graph.n_variables(), -1);
    Index needed = 0;
    for (Index color = 0; color < colors.size(); ++color) {
        std::vector<Variable> members(colors[color].begin(), colors[color].end());
        std::ranges::stable_sort(members, std::greater(), [&](Variable v) { return degrees[v]; });
        const Index first_group = length(system.slot_starts_) - 1,
                    n_groups = ceil_div(length(members), spin_group);
        for (Index i = 0; i < length(members); ++i) {
            system.positions_[members[i]] = static_cast<std::int32_t>(first_group * spin_group + i);
            if (i % spin_group == 0)
                system.slot_starts_.push_back(system.slot_starts_.back() + degrees[members[i]]);
            needed += degrees[members[i]] + 1;
        }
        constexpr Index groups_in_task = 256;
        for (Index begin = 0; begin < n_groups; begin += groups_in_task) {
            system.tasks_.items.emplace_back(first_group + begin,
                                             first_group + std::min(n_groups, begin + groups_in_task));
        }
        system.tasks_.end_list();
    }
    system.n_positions_ = (length(system.slot_starts_) - 1) * spin_group;
    if (system.slot_starts_.back() * spin_group + system.n_positions_ > 8 * needed ||
        system.n_positions_ + graph.n_variables() >= std::numeric_limits<std::int32_t>::max()) {
        return {};
    }

    system.fields_.resize(system.n_positions_);
    for (Variable v = 0; v < graph.n_variables(); ++v) {
        if (system.positions_[v] >= 0) {
            system.fields_[system.positions_[v]] = static_cast<float>(fields[v]);
        } else {
            system.positions_[v] = static_cast<std::int32_t>(system.n_positions_++);
        }
    }
    // An unused slot points past all variables, at a spin that no thread writes.
    simd::SpinSlot unused{};
    std::ranges::fill(unused.neighbors, static_cast<std::int32_t>(system.n_positions_++));
    system.slots_.assign(system.slot_starts_.back(), unused);
    const Lists<Membership> members = memberships(graph);
    std::vector<std::pair<std::int32_t, float>> edges;
    for (const Variable v : colors.items) {
        edges.clear();
        for (const Membership member : members[v]) {
            for (const Variable u : graph.scopes[member.factor]) {
                if (u != v)
                    edges.emplace_back(system.positions_[u], static_cast<float>(couplings[member.factor]));
            }
        }
        std::ranges::sort(edges);  // on a lattice this lines the lanes' neighbours up
        const Index position = system.positions_[v], lane = position % spin_group;
        for (Index e = 0; e < length(edges); ++e) {
            simd::SpinSlot& slot = system.slots_[system.slot_starts_[position / spin_group] + e];
            std::tie(slot.neighbors[lane], slot.couplings[lane]) = edges[e];
        }
    }
    for (const simd::SpinSlot& slot : system.slots_) {
        const auto gap = std::ranges::adjacent_find(
            slot.neighbors, [](std::int32_t a, std::int32_t b) { return b != a + 1; });
        system.in_a_row_.push_back(gap == std::end(slot.neighbors));
    }
    return system;
}

SpinSystem::Chain::Chain(const SpinSystem& system, std::span<const State> states, RandomStream& random)
    : system_(system),
      spins_(system.n_positions_, 0),
      ups_(system.n_positions_, 0),
      discarded_ups_(system.n_positions_, 0),
      randoms_(system.tasks_.items.size()),
      log_weights_(randoms_.size()) {
    for (Index v = 0; v < length(states); ++v)
        spins_[system.positions_[v]] = static_cast<float>(2 * states[v] - 1);
    for (simd::LaneRandom& lanes : randoms_) {
        for (auto& words : lanes.words)
            std::ranges::generate(words, [&] { return static_cast<std::uint32_t>(random.bits()); });
    }
}

void SpinSystem::Chain::sweep(Context& context) {
    const simd::SpinLayout layout{system_.fields_.data(), system_.slot_starts_.data(), system_.slots_.data(),
                                  system_.in_a_row_.data()};
    std::int32_t* ups = counting_ ? ups_.data() : discarded_ups_.data();
    n_counted_ += std::exchange(counting_, false);
    for (Index color = 0; color < system_.tasks_.size(); ++color) {
        const Index first = system_.tasks_.starts[color], n_tasks = length(system_.tasks_[color]);
        const auto update = [&](Index i, int) {
            const auto [begin, end] = system_.tasks_.items[first + i];
            log_weights_[first + i] =
                simd::spin_kernels().update(layout, begin, end, spins_.data(), ups, &randoms_[first + i]);
        };
        n_tasks == 1 ? update(0, 0) : context.parallel_for(n_tasks, update);
    }
}

double SpinSystem::Chain::log_weight() const {
    return std::accumulate(log_weights_.begin(), log_weights_.end(), system_.constant_);
}

template <class Code>
void SpinSystem::Chain::write(Code* states, Context& context) const {
    context.parallel_chunks(length(system_.positions_), 1 << 13, [&](Index begin, Index end, int) {
        const float* spins = spins_.data();
        const std::int32_t* positions = system_.positions_.data();
        Code* __restrict out = states;
        for (Index v = begin; v < end; ++v) out[v] = static_cast<Code>((spins[positions[v]] + 1) / 2);
    });
}

template void SpinSystem::Chain::write(std::int8_t*, Context&) const;
template void SpinSystem::Chain::write(State*, Context&) const;

void SpinSystem::Chain::flush_counts(std::int32_t* counts, std::span<const Index> state_starts) {
    for (Index v = 0; v < length(system_.positions_); ++v) {
        const Index position = system_.positions_[v];
        if (position >= length(system_.fields_)) {
            counts[state_starts[v] + static_cast<Index>((spins_[position] + 1) / 2)] = n_counted_;
        } else {
            counts[state_starts[v] + 1] = ups_[position];
            counts[state_starts[v]] = n_counted_ - std::exchange(ups_[position], 0);
        }
    }
    n_counted_ = 0;
}

}  // namespace statblitz::graphical
