#include "statblitz/graphical/log_linear.hpp"

#include <bit>
#include <numeric>

#include "statblitz/core/error.hpp"
#include "statblitz/core/random.hpp"
#include "statblitz/simd/basic.hpp"

namespace statblitz::graphical {
namespace {

constexpr Index block_size = 256;

std::vector<Index> weight_starts(const FactorGraph& graph, Index n_tables) {
    require(n_tables == graph.n_factors() ||
                (n_tables >= 0 && n_tables < graph.n_factors() && !graph.scales.empty()),
            "a factor without a table of its own needs a scale");
    std::vector<Index> starts = {0};
    for (Index f = 0; f < graph.n_factors(); ++f) {
        require(graph.table_size(f) < Index{1} << 31, "a table is too large");
        starts.push_back(starts.back() + (f < n_tables ? graph.table_size(f) : 1));
    }
    return starts;
}

/// The entry of the factor's table for each of `size` samples from `first`.
void find_entries(const FactorGraph& graph, Index factor, MatrixView<const State> codes, Index first,
                  Index size, Index* entries) {
    std::fill_n(entries, size, 0);
    for (const Variable v : graph.scopes[factor]) {
        const State* states = codes.row(v) + first;
        for (Index i = 0, count = graph.cardinalities[v]; i < size; ++i)
            entries[i] = entries[i] * count + states[i];
    }
}

}  // namespace

void validate_codes(std::span<const State> cardinalities, MatrixView<const State> codes) {
    require(codes.rows == length(cardinalities) && codes.cols < Index{1} << 31,
            "expected a row of states for each variable");
    for (Index v = 0; v < codes.rows; ++v) {
        int is_bad = 0;
        for (const State state : codes.row_span(v)) is_bad |= (state < 0) | (state >= cardinalities[v]);
        require(!is_bad, "variable ", v, " has a bad state");
    }
}

std::vector<double> sum_statistics(const FactorGraph& graph, Index n_tables, MatrixView<const State> codes,
                                   std::span<const double> multipliers, Context& context) {
    validate_codes(graph.cardinalities, codes);
    require(length(multipliers) == codes.cols, "expected a multiplier for each sample");
    const std::vector<Index> starts = weight_starts(graph, n_tables);
    std::vector<double> sums(starts.back());
    context.parallel_chunks(graph.n_factors(), chunk_size(codes.cols), [&](Index begin, Index end, int) {
        Index entries[block_size];
        for (Index f = begin; f < end; ++f) {
            const double* table = graph.table(f).data();
            for (Index first = 0; first < codes.cols; first += block_size) {
                const Index size = std::min(block_size, codes.cols - first);
                find_entries(graph, f, codes, first, size, entries);
                double total = 0, *own = &sums[starts[f]];
                if (f < n_tables) {
                    for (Index i = 0; i < size; ++i) own[entries[i]] += multipliers[first + i];
                } else {
                    for (Index i = 0; i < size; ++i) total += table[entries[i]] * multipliers[first + i];
                    *own += total;
                }
            }
        }
    });
    return sums;
}

std::vector<double> log_weights(const FactorGraph& graph, MatrixView<const State> codes, Context& context) {
    validate_codes(graph.cardinalities, codes);
    std::vector<double> sums(codes.cols);
    context.parallel_chunks(codes.cols, block_size, [&](Index begin, Index end, int) {
        Index entries[block_size];
        for (Index f = 0; f < graph.n_factors(); ++f) {
            if (f % 1024 == 0) context.checkpoint();
            find_entries(graph, f, codes, begin, end - begin, entries);
            const double *table = graph.table(f).data(), scale = graph.scale(f);
            for (Index i = begin; i < end; ++i) sums[i] += scale * table[entries[i - begin]];
        }
    });
    return sums;
}

/// One variable's distribution given its neighbours, for a block of its cases at a time. Arrays of logits
/// and residuals hold the block once for each state.
class PseudoLikelihood::Conditional {
public:
    explicit Conditional(const PseudoLikelihood& owner) : owner_(owner), graph_(owner.graph_) {}

    /// Adds each slot's share of the gradient to `shares`, and returns the loss.
    double add_gradient(Variable v, double* shares, Context& context) {
        double loss = 0;
        for_blocks(v, context, [&] {
            loss += softmax();
            for (Index m = 0; m < length(members_); ++m) {
                const Index factor = members_[m].factor;
                const std::int32_t* entries = &entries_[m * size_];
                double* share = shares + owner_.slot_starts_[members_[m].slot];
                for (Index a = 0; a < n_states_; ++a) {
                    const double* residuals = &logits_[a * size_];
                    if (factor < owner_.n_tables_) {
                        double* slice = share + a * strides_[m];
                        for (Index i = 0; i < size_; ++i) slice[entries[i]] += residuals[i];
                    } else {
                        const double* slice = graph_.table(factor).data() + a * strides_[m];
                        double total = 0;
                        for (Index i = 0; i < size_; ++i) total += slice[entries[i]] * residuals[i];
                        *share += total;
                    }
                }
            }
        });
        return loss;
    }

    /// Adds to `rises`, by slot.
    void add_importances(Variable v, double* rises, Context& context) {
        std::vector<double> means(length(owner_.members_[v]) * graph_.cardinalities[v]), full;
        for_blocks(v, context, [&] {
            for (Index m = 0; m < length(members_); ++m) {
                for_terms(m, [&](Index a, Index i, double term) {
                    means[m * n_states_ + a] += term * cases_[i].count;
                });
            }
        });
        for (double& mean : means) mean /= owner_.codes_.cols;
        for_blocks(v, context, [&] {
            full = logits_;
            const double loss = softmax();
            for (Index m = 0; m < length(members_); ++m) {
                for_terms(m, [&](Index a, Index i, double term) {
                    logits_[a * size_ + i] = full[a * size_ + i] - term + means[m * n_states_ + a];
                });
                rises[members_[m].slot] += softmax() - loss;
            }
        });
    }

private:
    /// Calls visit(state, case, what member m adds to that logit).
    template <class Visit>
    void for_terms(Index m, Visit visit) const {
        const std::int32_t* entries = &entries_[m * size_];
        const double *table = graph_.table(members_[m].factor).data(),
                     scale = graph_.scale(members_[m].factor);
        for (Index a = 0; a < n_states_; ++a, table += strides_[m]) {
            for (Index i = 0; i < size_; ++i) visit(a, i, scale * table[entries[i]]);
        }
    }

    /// Calls body() with the entries and the logits of each block in place.
    template <class Body>
    void for_blocks(Variable v, Context& context, Body body) {
        const std::span<const Case> all = owner_.cases_[v];
        members_ = owner_.members_[v], n_states_ = graph_.cardinalities[v], own_ = owner_.codes_.row(v);
        strides_.resize(members_.size());
        for (Index first = 0; first < length(all); first += block_size) {
            if (first > 0) context.checkpoint();
            cases_ = &all[first], size_ = std::min(block_size, length(all) - first);
            entries_.assign(members_.size() * size_, 0);
            logits_.assign(n_states_ * size_, 0);
            for (Index m = 0; m < length(members_); ++m) {
                const std::span<const Variable> scope = graph_.scopes[members_[m].factor];
                std::int32_t stride = 1, *entries = &entries_[m * size_];
                for (Index k = length(scope) - 1; k >= 0; stride *= graph_.cardinalities[scope[k--]]) {
                    const State* states = owner_.codes_.row(scope[k]);
                    if (scope[k] == v) {
                        strides_[m] = stride;
                    } else {
                        for (Index i = 0; i < size_; ++i) entries[i] += stride * states[cases_[i].sample];
                    }
                }
                for_terms(m, [&](Index a, Index i, double term) { logits_[a * size_ + i] += term; });
            }
            body();
        }
    }

    /// Turns the logits into the loss's slopes in them, and returns the loss.
    double softmax() {
        const simd::BasicKernels<double>& kernels = simd::basic_kernels().float64;
        double highest[block_size], totals[block_size], factors[block_size], loss = 0;
        std::copy_n(logits_.data(), size_, highest);
        for (Index a = 1; a < n_states_; ++a) {
            for (Index i = 0; i < size_; ++i) highest[i] = std::max(highest[i], logits_[a * size_ + i]);
        }
        for (Index a = 0; a < n_states_; ++a) {
            for (Index i = 0; i < size_; ++i) logits_[a * size_ + i] -= highest[i];
        }
        for (Index i = 0; i < size_; ++i)
            loss -= cases_[i].count * logits_[own_[cases_[i].sample] * size_ + i];
        kernels.exp(logits_.data(), n_states_ * size_);
        std::copy_n(logits_.data(), size_, totals);
        for (Index a = 1; a < n_states_; ++a) kernels.add_scaled(&logits_[a * size_], 1, totals, size_);
        for (Index i = 0; i < size_; ++i) {
            factors[i] = cases_[i].count / totals[i];
            totals[i] = std::max(totals[i] - 1, 0.0);
        }
        for (Index a = 0; a < n_states_; ++a) {
            for (Index i = 0; i < size_; ++i) logits_[a * size_ + i] *= factors[i];
        }
        kernels.log1p(totals, size_);
        for (Index i = 0; i < size_; ++i) {
            logits_[own_[cases_[i].sample] * size_ + i] -= cases_[i].count;
            loss += cases_[i].count * totals[i];
        }
        return loss;
    }

    const PseudoLikelihood& owner_;
    const FactorGraph& graph_;
    std::span<const Membership> members_;
    const Case* cases_ = nullptr;
    const State* own_ = nullptr;
    Index n_states_ = 0, size_ = 0;
    std::vector<Index> strides_;         // of the variable in each member's table
    std::vector<std::int32_t> entries_;  // members x cases, with the variable at state 0
    std::vector<double> logits_;
};

PseudoLikelihood::PseudoLikelihood(FactorGraph graph, Index n_tables, MatrixView<const State> codes,
                                   Context& context)
    : graph_(std::move(graph)),
      codes_(codes),
      n_tables_(n_tables),
      weight_starts_(weight_starts(graph_, n_tables)),
      slot_starts_{0},
      members_(memberships(graph_)),
      cases_(graph_.n_variables()) {
    validate_codes(graph_.cardinalities, codes);
    for (Index f = 0; f < graph_.n_factors(); ++f) {
        for (Index k = 0; k < length(graph_.scopes[f]); ++k)
            slot_starts_.push_back(slot_starts_.back() + weight_starts_[f + 1] - weight_starts_[f]);
    }
    context.parallel_chunks(length(cases_), chunk_size(64 + 16 * codes.cols),
                            [&](Index begin, Index end, int) {
                                for (Index v = begin; v < end; ++v)
                                    cases_[v] = find_cases(static_cast<Variable>(v));
                            });
}

std::vector<PseudoLikelihood::Case> PseudoLikelihood::find_cases(Variable v) const {
    std::vector<Variable> blanket = {v};
    for (const Membership member : members_[v])
        std::ranges::copy(graph_.scopes[member.factor], std::back_inserter(blanket));
    std::ranges::sort(blanket);
    blanket.erase(std::unique(blanket.begin(), blanket.end()), blanket.end());
    const auto n = static_cast<std::int32_t>(codes_.cols);
    std::vector<std::uint64_t> keys(n);
    for (const Variable u : blanket) {
        for (Index i = 0; i < n; ++i) keys[i] = (keys[i] + codes_(u, i)) * 0x9e3779b97f4a7c15;
    }
    // A sample that meets another case in its slot starts a new one, which costs time but is still right.
    std::vector<std::int32_t> slots(std::bit_ceil(2 * keys.size() + 1), -1);
    std::vector<Case> cases;
    for (std::int32_t i = 0; i < n; ++i) {
        std::int32_t& slot = slots[mix_bits(keys[i]) & (slots.size() - 1)];
        const auto agrees = [&](Variable u) { return codes_(u, i) == codes_(u, cases[slot].sample); };
        if (slot < 0 || keys[cases[slot].sample] != keys[i] || !std::ranges::all_of(blanket, agrees)) {
            slot = static_cast<std::int32_t>(cases.size());
            cases.push_back({i, 0});
        }
        ++cases[slot].count;
    }
    cases.shrink_to_fit();
    return cases;
}

void PseudoLikelihood::set_weights(std::span<const double> weights) {
    require(length(weights) == weight_starts_.back(), "expected a value for each weight");
    for (Index f = 0; f < graph_.n_factors(); ++f) {
        double* target = f < n_tables_ ? &graph_.log_values[graph_.table_starts[f]] : &graph_.scales[f];
        std::copy(weights.data() + weight_starts_[f], weights.data() + weight_starts_[f + 1], target);
    }
}

double PseudoLikelihood::evaluate(std::span<const double> weights, std::span<double> gradient,
                                  Context& context) {
    set_weights(weights);
    std::vector<double> shares(slot_starts_.back()), losses(cases_.size());
    context.parallel_chunks(
        length(cases_), chunk_size(64 + 16 * codes_.cols), [&](Index begin, Index end, int) {
            Conditional conditional(*this);
            for (Index v = begin; v < end; ++v)
                losses[v] = conditional.add_gradient(static_cast<Variable>(v), shares.data(), context);
        });
    std::ranges::fill(gradient, 0);
    const double* share = shares.data();
    for (Index f = 0; f < graph_.n_factors(); ++f) {
        for (Index k = 0; k < length(graph_.scopes[f]); ++k) {
            for (Index w = weight_starts_[f]; w < weight_starts_[f + 1]; ++w) gradient[w] += *share++;
        }
    }
    return std::reduce(losses.begin(), losses.end());
}

std::vector<double> PseudoLikelihood::importances(std::span<const double> weights, Context& context) {
    set_weights(weights);
    std::vector<double> rises(graph_.scopes.items.size()), totals;
    context.parallel_chunks(
        length(cases_), chunk_size(64 + 64 * codes_.cols), [&](Index begin, Index end, int) {
            Conditional conditional(*this);
            for (Index v = begin; v < end; ++v)
                conditional.add_importances(static_cast<Variable>(v), rises.data(), context);
        });
    const std::vector<Index>& starts = graph_.scopes.starts;
    for (Index f = 0; f < graph_.n_factors(); ++f)
        totals.push_back(std::reduce(rises.begin() + starts[f], rises.begin() + starts[f + 1]));
    return totals;
}

}  // namespace statblitz::graphical
