// Keeps each point with its nearest centre while the centres move. Bounds spare most of the searching, and
// never change a label.
#pragma once

#include <utility>

#include "statblitz/cluster/points.hpp"

namespace statblitz::cluster {

template <Real T>
class Assignment {
public:
    virtual ~Assignment() = default;

    /// Gives each point its nearest centre. `moves` holds how far each centre has gone since the last call;
    /// it is empty if the labels say nothing yet.
    void update(MatrixView<const T> centers, std::span<const double> moves) {
        search(centers, moves);
        for (Changes& changes : changes_) {
            for (Index j = 0; j < length(changes.sizes); ++j) {
                sizes[j] += changes.sizes[j];
                stale[j] |= changes.touched[j];
            }
            changes.sizes.clear();
            changes.touched.clear();
        }
    }

    /// Puts point i in cluster j, whether or not that is nearest.
    void force(Index i, Label j) {
        stale[labels[i]] = stale[j] = true;
        --sizes[labels[i]];
        ++sizes[j];
        labels[i] = j;
        forget(i);
    }

    Buffer<Label> labels;
    std::vector<Index> sizes;
    std::vector<char> stale;  // set when a cluster changes; the owner clears it

protected:
    /// `start` holds the labels, or is empty.
    Assignment(Points<T>& points, Index k, std::span<const Label> start, Context& context)
        : labels(points.size(), 0),
          sizes(k),
          stale(k, true),
          points_(points),
          context_(context),
          changes_(context.n_threads()) {
        std::ranges::copy(start, labels.begin());
        if (start.empty()) sizes[0] = points.size();
        for (const Label j : start) ++sizes[j];
    }

    virtual void search(MatrixView<const T> centers, std::span<const double> moves) = 0;
    /// Drops what the bounds say of point i.
    virtual void forget(Index i) = 0;

    void relabel(Index i, Label to, int worker) {
        if (labels[i] != to) changes_[worker].record(std::exchange(labels[i], to), to, length(sizes));
    }

    Points<T>& points_;
    Context& context_;

private:
    struct Changes {
        std::vector<Index> sizes;
        std::vector<char> touched;

        [[gnu::noinline]] void record(Label from, Label to, Index k) {
            if (sizes.empty()) {
                sizes.resize(k);
                touched.resize(k);
            }
            --sizes[from];
            ++sizes[to];
            touched[from] = touched[to] = true;
        }
    };
    std::vector<Changes> changes_;  // by worker
};

/// Searches a point against all the centres or none.
template <Real T>
std::unique_ptr<Assignment<T>> assignment_by_margins(Points<T>& points, Index k, std::span<const Label> start,
                                                     Context& context);

/// Searches a dense point against the centres that moved far, or those near its own. It pays for many
/// centres.
template <Real T>
std::unique_ptr<Assignment<T>> assignment_by_pruning(Points<T>& points, Index k, std::span<const Label> start,
                                                     Context& context);

}  // namespace statblitz::cluster
