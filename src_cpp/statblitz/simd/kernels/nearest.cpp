#include "statblitz/simd/nearest.hpp"

#include "statblitz/simd/kernels/masks.hpp"

namespace statblitz::simd {
namespace {

using V = Vec<double>;
constexpr int width = lanes<double>;

/// A squared distance and a point's index, for each lane's query.
struct Found {
    V squares, points;

    auto precedes(const Found& other) const {
        return (squares < other.squares) | ((squares == other.squares) & (points < other.points));
    }
};

/// A vector of points that lie side by side in a leaf. They need nearly the same boxes, so they search
/// together.
class Search {
public:
    Search(const Boxes& tree, Index leaf, Index place, Index count)
        : tree_(tree), queries_(values_of(leaf) + place), place_(place), last_(count - 1) {
        for (Index k = 0; k < count; ++k) found_[k] = {broadcast(__builtin_inf()), broadcast<double>(tree.n)};
        visit(0);
    }

    const Found& operator[](Index rank) const { return found_[rank]; }

private:
    const double* values_of(Index leaf) const { return tree_.leaves + leaf * (tree_.d + 1) * leaf_size; }

    /// A lower bound on the (distance, index) of the box's points. The index lets the search skip duplicates.
    Found bound(Index node) const {
        const double* sides = tree_.sides + 2 * node * tree_.d;
        V squares = {};
        for (Index c = 0; c < tree_.d; ++c) {
            const V x = load(queries_ + c * leaf_size);
            const V outside = x - min(max(x, broadcast(sides[2 * c])), broadcast(sides[2 * c + 1]));
            squares += outside * outside;
        }
        return {squares, broadcast<double>(tree_.nodes[node].least_point)};
    }

    bool is_wanted(const Found& candidate) const { return negative_lanes(candidate.precedes(found_[last_])); }

    void visit(Index node) {
        const Index children[2] = {node + 1, tree_.nodes[node].right};
        if (children[1] == 0) return scan(tree_.nodes[node].first_leaf);
        const Found bounds[2] = {bound(children[0]), bound(children[1])};
        const bool near = __builtin_popcount(negative_lanes(bounds[1].precedes(bounds[0]))) > width / 2;
        if (is_wanted(bounds[near])) visit(children[near]);
        if (is_wanted(bounds[!near])) visit(children[!near]);
    }

    void scan(Index leaf) {
        const double* values = values_of(leaf);
        const Index size = min(leaf_size, tree_.n - leaf * leaf_size);
        for (Index step = 0; step < leaf_size; step += 4) {
            const Index first =
                step ^ (place_ & ~3);  // in the queries' own leaf, this leads outwards from them
            V squares[4] = {};
            for (Index c = 0; c < tree_.d; ++c) {
                for (int p = 0; p < 4; ++p) {
                    const V offset = load(queries_ + c * leaf_size) - values[c * leaf_size + first + p];
                    squares[p] += offset * offset;
                }
            }
            const V least = min(min(squares[0], squares[1]), min(squares[2], squares[3]));
            if (!negative_lanes(least <= found_[last_].squares)) continue;
            for (Index p = 0; p < min<Index>(4, size - first); ++p) {
                const Found candidate{squares[p],
                                      broadcast<double>(tree_.order[leaf * leaf_size + first + p])};
                if (is_wanted(candidate)) insert(candidate);
            }
        }
    }

    /// Insertion sort in each lane: the larger of two entries moves on to the next rank.
    void insert(const Found candidate) {
        Found carried = candidate;
        for (Index k = 0; k <= last_; ++k) {
            const Found old = found_[k];
            const auto moving = candidate.precedes(old);
            found_[k] = {moving ? carried.squares : old.squares, moving ? carried.points : old.points};
            carried = {moving ? old.squares : candidate.squares, moving ? old.points : candidate.points};
        }
    }

    const Boxes tree_;
    const double* queries_;
    Index place_, last_;
    Found found_[max_tree_neighbors];
};

void nearest_to_leaf(const Boxes& tree, Index leaf, Index count, double* distances, std::int32_t* indices) {
    const Index size = min(leaf_size, tree.n - leaf * leaf_size);
    for (Index place = 0; place < size; place += width) {
        const Search search(tree, leaf, place, count);
        for (Index lane = 0; lane < min<Index>(width, size - place); ++lane) {
            const Index start = tree.order[leaf * leaf_size + place + lane] * count;
            for (Index k = 0; k < count; ++k) {
                distances[start + k] = __builtin_sqrt(search[k].squares[lane]);
                indices[start + k] = static_cast<std::int32_t>(search[k].points[lane]);
            }
        }
    }
}

}  // namespace

STATBLITZ_DEFINE_KERNELS(NearestKernels, nearest_kernels) = {nearest_to_leaf};

}  // namespace statblitz::simd
