// Evidence shrinks the tables: an observed variable has one state, and factors are read at that slice.
#include <atomic>
#include <ranges>
#include <utility>

#include "statblitz/core/error.hpp"
#include "statblitz/graphical/junction_tree.hpp"
#include "statblitz/graphical/table_walk.hpp"

namespace statblitz::graphical {
namespace {

// The arithmetic of the potentials. Plain products are fastest, and serve while nothing can underflow.
struct Products {
    static constexpr double zero = 0, one = 1;
    static constexpr bool can_underflow = true;
    static double times(double a, double b) { return a * b; }
    static double over(double a, double b) { return b == 0 ? 0 : a / b; }
    static double plus(double a, double b) { return a + b; }
    static double log(double a) { return std::log(a); }
    static double probability(double a) { return a; }
};

struct Logs {
    static constexpr double zero = impossible, one = 0;
    static constexpr bool can_underflow = false;
    static double times(double a, double b) { return a + b; }
    static double over(double a, double b) { return b == zero ? zero : a - b; }
    static double plus(double a, double b) { return log_add(a, b); }
    static double log(double a) { return a; }
    static double probability(double a) { return std::exp(a); }
};

struct Maxima : Logs {
    static double plus(double a, double b) { return std::max(a, b); }
};

/// The factors as Products needs them: each divided by its largest entry.
struct ScaledFactors {
    explicit ScaledFactors(const FactorGraph& graph) { read(graph); }

    void read(const FactorGraph& graph) {
        tables.starts.resize(1);
        for (auto* list : {&tables.items, &log_scales, &depths}) list->clear();
        for (Index f = 0; f < graph.n_factors(); ++f) {
            const double largest = std::ranges::max(graph.table(f));
            double depth = 0;
            for (const double value : graph.table(f)) {
                tables.items.push_back(value == impossible ? 0 : std::exp(value - largest));
                if (value != impossible) depth = std::max(depth, largest - value);
            }
            tables.end_list();
            log_scales.push_back(largest);
            depths.push_back(depth);
        }
    }

    Lists<double> tables;
    std::vector<double> log_scales;
    std::vector<double> depths;  // minus the log of the smallest positive entry
};

class Propagation {
public:
    Propagation(const FactorGraph& graph, const JunctionTree& tree, const ScaledFactors& scaled,
                const Query& query, Context& context)
        : graph_(graph),
          tree_(tree),
          scaled_(scaled),
          query_(query),
          walk_(context),
          storage_(tree.entries),
          state_starts_(graph.state_starts()),
          strides_(graph.n_variables()),
          tables_(tree.cliques.size()) {}

    void answer(Index row) {
        lay_out(row);
        if (query_.best.rows > 0) {
            if (collect<Maxima>() && possible()) trace_back(query_.best.row(row), most_probable_row);
        } else if (collect<Products>()) {
            distribute<Products>();
        } else if (collect<Logs>()) {
            distribute<Logs>();
        }
    }

    /// Leaves each clique with cumulative weights of its own variables, for each state of its separator.
    bool prepare_draws() {
        lay_out(0);
        if (collect<Products>()) {
            accumulate<Products>();
        } else if (collect<Logs>()) {
            accumulate<Logs>();
        }
        return possible();
    }

    void draw(State* states, RandomStream& random) const {
        trace_back(states, [&](MatrixView<double> table, Index column) {
            const double target = random.uniform() * table(table.rows - 1, column);
            const auto rows = std::views::iota(Index{0}, table.rows - 1);
            const auto is_passed = [&](Index r) { return table(r, column) <= target; };
            return static_cast<Index>(std::ranges::partition_point(rows, is_passed) - rows.begin());
        });
    }

private:
    struct Tables {
        MatrixView<double> clique;  // states of its own variables x states of its separator
        double* separator;
        double scale = 0, depth = 0;  // what the separator was divided by, and its depth as for a factor

        Index size() const { return clique.rows * clique.cols; }
    };

    void lay_out(Index row) {
        row_ = row;
        evidence_ = query_.evidence.row(row);
        double* next = storage_.data();
        for (Index c = 0; c < length(tables_); ++c) {
            const Index own = size_of(tree_.cliques[c].own()),
                        separator = size_of(tree_.cliques[c].separator());
            tables_[c] = {{next, own, separator}, next + own * separator};
            next += (own + 1) * separator;
        }
    }

    bool possible() const { return query_.log_weights[row_] != impossible; }
    Index extent(Variable v) const { return evidence_[v] == unobserved ? graph_.cardinalities[v] : 1; }
    Index size_of(std::span<const Variable> variables) const {
        Index size = 1;
        for (const Variable v : variables) size *= extent(v);
        return size;
    }

    /// Prepares a walk over a table on `large` and one on `small`. A `whole` small table has room for every
    /// state of its observed variables too; the return value is where the evidence's slice of it starts.
    Index align(std::span<const Variable> large, std::span<const Variable> small, bool whole) {
        Index stride = 1, start = 0;
        for (Index a = length(small) - 1; a >= 0; --a) {
            const Variable v = small[a];
            strides_[v] = stride;
            if (whole && evidence_[v] != unobserved) start += evidence_[v] * stride;
            stride *= whole ? graph_.cardinalities[v] : extent(v);
        }
        walk_.clear();
        for (const Variable v : large) walk_.add_axis(extent(v), strides_[v]);
        for (const Variable v : small) strides_[v] = 0;
        return start;
    }

    template <class Ring>
    void sum_into(double* target, const double* table) {
        walk_.run(table, target, [](double entry, double& sum) { sum = Ring::plus(sum, entry); });
    }

    template <class Ring>
    void multiply(double* table, const double* factor, bool overwrite = false) {
        if (overwrite) return walk_.run(table, factor, [](double& entry, double value) { entry = value; });
        walk_.run(table, factor, [](double& entry, double value) { entry = Ring::times(entry, value); });
    }

    /// Flows towards the roots. Returns false if the ring's numbers could underflow.
    template <class Ring>
    bool collect() {
        constexpr double safe_depth = 650;
        double& log_weight = query_.log_weights[row_] = 0;
        for (const Index f : tree_.constants) log_weight += graph_.table(f)[0];
        for (Index c = 0; c < length(tables_) && possible(); ++c) {
            const Clique& clique = tree_.cliques[c];
            Tables& own = tables_[c];
            double depth = 0;
            bool first = true;
            for (const Index f : clique.factors) {
                const double* table = Ring::can_underflow ? scaled_.tables[f].data() : graph_.table(f).data();
                multiply<Ring>(own.clique.data, table + align(clique.variables, graph_.scopes[f], true),
                               std::exchange(first, false));
                if (Ring::can_underflow) log_weight += scaled_.log_scales[f];
                depth += scaled_.depths[f];
            }
            for (const Index child : clique.children) {
                align(clique.variables, tree_.cliques[child].separator(), false);
                multiply<Ring>(own.clique.data, tables_[child].separator, std::exchange(first, false));
                depth += tables_[child].depth;
            }
            if (Ring::can_underflow && depth + std::log(double(own.clique.rows)) > safe_depth) return false;
            if (first) std::fill_n(own.clique.data, own.size(), Ring::one);

            const std::span<double> message(own.separator, own.clique.cols);
            std::ranges::fill(message, Ring::zero);
            align(clique.variables, clique.separator(), false);
            sum_into<Ring>(own.separator, own.clique.data);
            own.scale = std::ranges::max(message);
            log_weight += Ring::log(own.scale);
            double smallest = Ring::one;
            for (double& value : message) {
                value = Ring::over(value, own.scale);
                smallest = std::min(smallest, value == Ring::zero ? Ring::one : value);
            }
            own.depth = -Ring::log(smallest);
        }
        return true;
    }

    /// Flows away from the roots: a clique is multiplied by its new separator over its old one, which leaves
    /// it as a posterior distribution.
    template <class Ring>
    void distribute() {
        if (!possible() || (query_.marginals.rows == 0 && query_.joint.rows == 0)) return;
        for (Index c = length(tables_) - 1; c >= 0; --c) {
            const Clique& clique = tree_.cliques[c];
            const Tables& own = tables_[c];
            scratch_.assign(own.clique.cols, clique.parent < 0 ? Ring::one : Ring::zero);
            if (clique.parent >= 0) {
                align(tree_.cliques[clique.parent].variables, clique.separator(), false);
                sum_into<Ring>(scratch_.data(), tables_[clique.parent].clique.data);
            }
            for (Index s = 0; s < own.clique.cols; ++s)
                scratch_[s] = Ring::over(scratch_[s], Ring::times(own.separator[s], own.scale));
            align(clique.variables, clique.separator(), false);
            multiply<Ring>(own.clique.data, scratch_.data());

            const Index last = graph_.n_factors() - 1;
            if (query_.joint.rows > 0 && std::ranges::count(clique.factors, last)) {
                write_marginal<Ring>(own.clique.data, clique.variables, graph_.scopes[last],
                                     query_.joint.row_span(row_));
            }
            if (query_.marginals.rows == 0) continue;
            if (query_.expected_counts.rows > 0) add_expected_counts<Ring>(clique, own.clique.data);
            const double* table = own.clique.data;
            if (own.clique.cols > 1) {
                scratch_.assign(own.clique.rows, Ring::zero);
                align(clique.variables, clique.own(), false);
                sum_into<Ring>(scratch_.data(), table);
                table = scratch_.data();
            }
            for (const Variable& v : clique.own()) {
                write_marginal<Ring>(
                    table, clique.own(), {&v, 1},
                    query_.marginals.row_span(row_).subspan(state_starts_[v], graph_.cardinalities[v]));
            }
        }
    }

    template <class Ring>
    void write_marginal(const double* table, std::span<const Variable> variables,
                        std::span<const Variable> kept, std::span<double> out) {
        std::ranges::fill(out, Ring::zero);
        sum_into<Ring>(out.data() + align(variables, kept, true), table);
        double total = 0;
        for (double& value : out) total += value = Ring::probability(value);
        for (double& value : out) value /= total;
    }

    template <class Ring>
    void add_expected_counts(const Clique& clique, const double* table) {
        for (const Index f : clique.factors) {
            scratch_.resize(graph_.table_size(f));
            write_marginal<Ring>(table, clique.variables, graph_.scopes[f], scratch_);
            double* counts = query_.expected_counts.row(row_) + graph_.table_starts[f];
            for (const double probability : scratch_) *counts++ += probability;
        }
    }

    template <class Ring>
    void accumulate() {
        if (!possible()) return;
        for (const Tables& own : tables_) {
            for (Index r = 0; r < own.clique.rows; ++r) {
                for (Index s = 0; s < own.clique.cols; ++s) {
                    double& entry = own.clique(r, s);
                    entry = Ring::probability(Ring::over(entry, Ring::times(own.separator[s], own.scale)));
                    if (r > 0) entry += own.clique(r - 1, s);
                }
            }
        }
    }

    static Index most_probable_row(MatrixView<double> table, Index column) {
        Index winner = 0;
        for (Index r = 1; r < table.rows; ++r) winner = table(r, column) > table(winner, column) ? r : winner;
        return winner;
    }

    /// From the roots down, choose(table, column) picks the row of each clique's own states.
    template <class Choose>
    void trace_back(State* best, Choose choose) const {
        for (Index c = length(tables_) - 1; c >= 0; --c) {
            const Clique& clique = tree_.cliques[c];
            Index column = 0;
            for (const Variable v : clique.separator())
                column = column * extent(v) + (extent(v) > 1 ? best[v] : 0);
            Index winner = choose(tables_[c].clique, column);
            for (Index a = clique.n_own - 1; a >= 0; --a) {
                const Variable v = clique.variables[a];
                best[v] = evidence_[v] == unobserved ? static_cast<State>(winner % extent(v)) : evidence_[v];
                winner /= extent(v);
            }
        }
    }

    const FactorGraph& graph_;
    const JunctionTree& tree_;
    const ScaledFactors& scaled_;
    const Query& query_;
    TableWalk walk_;
    Buffer<double> storage_;
    std::vector<Index> state_starts_, strides_;
    std::vector<Tables> tables_;
    std::vector<double> scratch_;
    Index row_ = 0;
    const State* evidence_ = nullptr;
};

}  // namespace

void propagate(const FactorGraph& graph, const JunctionTree& tree, const Query& query, double max_entries,
               Context& context) {
    const Index n_rows = query.evidence.rows;
    for (Index row = 0; row < n_rows; ++row) validate_evidence(graph, query.evidence.row_span(row));
    const ScaledFactors scaled(graph);
    const Index fitting =
        static_cast<Index>(std::clamp(max_entries / (tree.entries + 1), 1.0, double(context.n_threads())));
    std::atomic<Index> next_row = 0;
    context.parallel_for(std::min(n_rows, fitting), [&](Index, int) {
        Propagation propagation(graph, tree, scaled, query, context);
        for (Index row; (row = next_row++) < n_rows; context.checkpoint()) propagation.answer(row);
    });
}

struct TreeSolver::Parts {
    Parts(const FactorGraph& graph, const JunctionTree& tree, Context& context)
        : graph(graph),
          evidence(graph.n_variables(), unobserved),
          query{{evidence.data(), 1, length(evidence)}, {&log_weight, 1}, {}, {}, {}},
          scaled(graph),
          propagation(graph, tree, scaled, query, context) {}

    const FactorGraph& graph;
    std::vector<State> evidence;
    double log_weight = 0;
    std::vector<double> marginals;
    Query query;
    ScaledFactors scaled;
    Propagation propagation;
};

TreeSolver::TreeSolver(const FactorGraph& graph, const JunctionTree& tree, Context& context)
    : parts_(std::make_unique<Parts>(graph, tree, context)) {}

TreeSolver::~TreeSolver() = default;

bool TreeSolver::prepare_draws() {
    parts_->scaled.read(parts_->graph);
    return parts_->propagation.prepare_draws();
}

double TreeSolver::count(std::span<double> counts) {
    Parts& own = *parts_;
    if (own.marginals.empty()) own.marginals.resize(own.graph.state_starts().back());
    own.query.marginals = {own.marginals.data(), 1, length(own.marginals)};
    own.query.expected_counts = {counts.data(), 1, length(counts)};
    own.scaled.read(own.graph);
    own.propagation.answer(0);
    return own.log_weight;
}

void TreeSolver::draw(State* states, RandomStream& random) const {
    parts_->propagation.draw(states, random);
}

}  // namespace statblitz::graphical
