// A node has chosen some columns and leaves others free. No subset below it does better than all of them
// together, less the loss from the free columns that must still go. It branches on the free column whose loss
// would be largest: with it first, which finds good subsets early; then without it, which soon prunes.
#include "statblitz/linear/branch_and_bound.hpp"

#include <numeric>
#include <utility>

#include "statblitz/linear/subset_fit.hpp"

namespace statblitz::linear {
namespace {

constexpr double margin = 1e-13;        // a subset must win by this share of y'y
constexpr double trusted_pivot = 1e-9;  // below it, an inverse is too inexact to prune by

/// A symmetric matrix and a vector over the free columns.
struct System {
    Buffer<double> storage;
    MatrixView<double> matrix;
    std::vector<double> vector;

    explicit System(Index p) : storage(p * p), matrix(storage.matrix(p, p)), vector(p) {}

    /// What the quadratic form v' inverse(M) v owes to entry i alone.
    double share(Index i) const { return vector[i] * vector[i] / matrix(i, i); }

    void swap(Index a, Index b, Index n) {
        if (a == b) return;
        std::swap_ranges(matrix.row(a), matrix.row(a) + n, matrix.row(b));
        for (Index i = 0; i < n; ++i) std::swap(matrix(i, a), matrix(i, b));
        std::swap(vector[a], vector[b]);
    }

    /// Writes the Schur complement of entry `last` in the entries before it. `out` may be this system.
    void eliminate(Index last, System& out) const {
        const double* pivot_row = matrix.row(last);
        for (Index i = 0; i < last; ++i) {
            const double factor = pivot_row[i] / pivot_row[last];
            const double* row = matrix.row(i);
            double* target = out.matrix.row(i);
            for (Index j = 0; j < last; ++j) target[j] = row[j] - factor * pivot_row[j];
            out.vector[i] = vector[i] - factor * vector[last];
        }
    }

    void copy_from(const System& other, Index n) {
        for (Index i = 0; i < n; ++i) std::copy_n(other.matrix.row(i), n, matrix.row(i));
        std::copy_n(other.vector.begin(), n, vector.begin());
    }
};

struct Node {
    explicit Node(Index p) : columns(p), forward(p), backward(p) {}

    std::vector<Index> columns;  // the first n_free are free
    Index n_free = 0;
    System forward;   // the free columns' Gram matrix and correlations, given the chosen ones
    System backward;  // the inverse of that matrix, and their least-squares coefficients
    bool has_inverse = false;
    double rss = 1;       // with the chosen columns
    double full_rss = 0;  // with the free ones too
};

class Search {
public:
    Search(Index p, Index size, Index rank, double incumbent, Index max_nodes, Context& context)
        : size_(size), rank_(rank), best_rss_(incumbent), nodes_left_(max_nodes), context_(context) {
        for (Index depth = 0; depth < std::max<Index>(1, size - 1); ++depth) nodes_.emplace_back(p - depth);
    }

    SubsetSearch run(MatrixView<const double> gram, std::span<const double> correlations) {
        Node& root = nodes_[0];
        root.n_free = gram.rows;
        std::iota(root.columns.begin(), root.columns.end(), 0);
        std::copy_n(gram.data, gram.rows * gram.cols, root.forward.matrix.data);
        std::ranges::copy(correlations, root.forward.vector.begin());
        explore(0);
        return {best_, best_rss_, nodes_left_ >= 0};
    }

private:
    void offer(double rss, std::initializer_list<Index> extra) {
        if (rss >= best_rss_ - margin) return;
        best_rss_ = rss;
        best_ = chosen_;
        best_.insert(best_.end(), extra);
    }

    void complete_with_pairs(const Node& node) {
        const System& system = node.forward;
        const Index n = node.n_free;
        scratch_.resize(n);
        for (Index i = 0; i < n; ++i) {
            const double* row = system.matrix.row(i);
            scratch_[i] = row[i];
            if (row[i] <= dependent_share) continue;
            const double inverse = 1 / row[i], step = system.vector[i] * inverse,
                         rss = node.rss - system.share(i);
            offer(rss, {node.columns[i]});
            for (Index j = 0; j < i; ++j) {
                const double distance = scratch_[j] - row[j] * inverse * row[j];
                const double correlation = system.vector[j] - step * row[j];
                if (correlation * correlation > (rss - best_rss_) * distance && distance > dependent_share) {
                    offer(rss - correlation * correlation / distance, {node.columns[i], node.columns[j]});
                }
            }
        }
    }

    /// Gauss-Jordan inversion. Returns the first column that depends on those before it, or -1 on success.
    Index invert(Node& node) {
        const Index n = node.n_free;
        nodes_left_ -= n;
        node.backward.copy_from(node.forward, n);
        const MatrixView<double> inverse = node.backward.matrix;
        for (Index k = 0; k < n; ++k) {
            const double pivot = inverse(k, k);
            if (!(pivot > trusted_pivot)) return k;
            inverse(k, k) = 1;
            for (Index j = 0; j < n; ++j) inverse(k, j) /= pivot;
            node.backward.vector[k] /= pivot;
            for (Index i = 0; i < n; ++i) {
                if (i == k) continue;
                const double factor = std::exchange(inverse(i, k), 0);
                for (Index j = 0; j < n; ++j) inverse(i, j) -= factor * inverse(k, j);
                node.backward.vector[i] -= factor * node.backward.vector[k];
            }
            context_.checkpoint();
        }
        node.full_rss = node.rss;
        for (Index i = 0; i < n; ++i) node.full_rss -= node.forward.vector[i] * node.backward.vector[i];
        node.has_inverse = true;
        return -1;
    }

    /// The free column to branch on, or -1 if no subset below the node can win.
    Index choose_branch(Node& node, Index wanted) {
        const Index n = node.n_free;
        if (!node.has_inverse) {
            // With dependent columns there is no bound. Branching on one of them leads to nodes that have
            // one.
            if (n + length(chosen_) > rank_) return n - 1;
            if (const Index dependent = invert(node); dependent >= 0) return dependent;
        }
        // A column whose removal would make the fit worse than the incumbent must stay, and only `wanted`
        // columns can.
        const double lead = best_rss_ - margin - node.full_rss;
        Index n_essential = 0, dearest = 0;
        double largest_loss = 0;
        for (Index i = 0; i < n; ++i) {
            const double loss = node.backward.share(i);
            n_essential += loss >= lead;
            if (loss > largest_loss) largest_loss = loss, dearest = i;
        }
        return lead <= 0 || n_essential > wanted ? -1 : dearest;
    }

    void explore(Index depth) {
        Node& node = nodes_[depth];
        const Index wanted = size_ - depth;
        offer(node.rss, {});
        if (wanted == 2) return complete_with_pairs(node);
        while (node.n_free > 0 && best_rss_ > margin && --nodes_left_ >= 0) {
            if (node.n_free > 64 || nodes_left_ % 64 == 0) context_.checkpoint();
            const Index branch = choose_branch(node, wanted);
            if (branch < 0) return;
            const Index last = --node.n_free;
            std::swap(node.columns[branch], node.columns[last]);
            node.forward.swap(branch, last, last + 1);
            if (node.has_inverse) node.backward.swap(branch, last, last + 1);
            if (node.forward.matrix(last, last) > dependent_share) descend(depth);
            if (!node.has_inverse) continue;
            node.full_rss += node.backward.share(last);
            if (node.full_rss >= best_rss_ - margin) return;
            node.backward.eliminate(last, node.backward);
        }
    }

    /// Explores the subsets with the column that the node has just taken off its free list.
    void descend(Index depth) {
        const Node& node = nodes_[depth];
        Node& child = nodes_[depth + 1];
        const Index last = child.n_free = node.n_free;
        std::copy_n(node.columns.begin(), last, child.columns.begin());
        node.forward.eliminate(last, child.forward);
        child.rss = node.rss - node.forward.share(last);
        child.full_rss = node.full_rss;
        child.has_inverse = node.has_inverse && size_ - depth > 3;
        if (child.has_inverse) child.backward.copy_from(node.backward, last);
        chosen_.push_back(node.columns[last]);
        explore(depth + 1);
        chosen_.pop_back();
    }

    Index size_, rank_;
    double best_rss_;
    Index nodes_left_;
    Context& context_;
    std::vector<Node> nodes_;  // by the number of chosen columns
    std::vector<Index> chosen_, best_;
    std::vector<double> scratch_;
};

}  // namespace

SubsetSearch branch_and_bound(MatrixView<const double> gram, std::span<const double> correlations, Index size,
                              Index rank, double incumbent, Index max_nodes, Context& context) {
    require(size >= 2 && size <= gram.rows, "branch and bound needs a size from 2 to the number of columns");
    return Search(gram.rows, size, rank, incumbent, max_nodes, context).run(gram, correlations);
}

}  // namespace statblitz::linear
