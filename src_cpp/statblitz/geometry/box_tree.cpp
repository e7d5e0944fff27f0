#include "statblitz/geometry/box_tree.hpp"

#include <limits>
#include <numeric>

namespace statblitz::geometry {

using simd::leaf_size;

namespace {

/// Writes the least and the greatest value of each column, and returns the column where they differ most.
Index enclose(MatrixView<const double> points, std::span<const Index> rows, double* sides) {
    Index widest = 0;
    for (Index c = 0; c < points.cols; ++c) {
        double low = points(rows[0], c), high = low;
        for (const Index i : rows) low = std::min(low, points(i, c)), high = std::max(high, points(i, c));
        sides[2 * c] = low, sides[2 * c + 1] = high;
        if (high - low > sides[2 * widest + 1] - sides[2 * widest]) widest = c;
    }
    return widest;
}

void put_lowest_first(MatrixView<const double> points, std::span<Index> rows, Index column, Index count) {
    std::ranges::nth_element(rows, rows.begin() + count, {}, [=](Index i) { return points(i, column); });
}

/// How many rows go left: whole leaves, since only the last leaf has spare places. The cut is near the middle
/// of the side. At the median it could run through many tied values, such as the zeros of a rare indicator,
/// and every search there would need both halves.
Index left_size(MatrixView<const double> points, std::span<const Index> rows, Index column,
                const double* side, int depth) {
    constexpr int deepest_uneven_cut = 48;
    const Index n = length(rows);
    if (side[0] == side[1] || depth > deepest_uneven_cut) return round_up(n / 2, leaf_size);
    const double middle = std::midpoint(side[0], side[1]);
    const Index below = std::ranges::count_if(rows, [=](Index i) { return points(i, column) < middle; });
    return leaf_size * std::clamp<Index>((below + leaf_size / 2) / leaf_size, 1, (n - 1) / leaf_size);
}

/// Goes on halving within a leaf, so that the points of one vector lie close together.
void arrange(MatrixView<const double> points, std::span<Index> rows, double* scratch) {
    constexpr Index vector_size = 8;
    if (length(rows) <= vector_size) return;
    const Index half = round_up(length(rows) / 2, vector_size);
    put_lowest_first(points, rows, enclose(points, rows, scratch), half);
    arrange(points, rows.first(half), scratch);
    arrange(points, rows.subspan(half), scratch);
}

}  // namespace

template <Real T>
BoxTree<T>::BoxTree(MatrixView<const double> points, std::span<const double> weights, Context& context)
    : d_(points.cols),
      order_(points.rows),
      nodes_(2 * ceil_div(points.rows, leaf_size) - 1),
      sides_(2 * d_ * nodes_.size()),
      leaves_(round_up(points.rows, leaf_size) * (d_ + 1)) {
    std::iota(order_.begin(), order_.end(), 0);
    // Level by level while branches are large, and then each to its end while it is in the cache.
    for (std::vector<Branch> level = {{0, order_, 0}}; !level.empty();) {
        std::vector<std::vector<Branch>> open(level.size());
        context.parallel_for(length(level), [&](Index b, int) {
            const bool small = length(level[b].rows) <= 64 * leaf_size;
            grow(level[b], points, weights, open[b]);
            while (small && !open[b].empty()) {
                const Branch branch = open[b].back();
                open[b].pop_back();
                grow(branch, points, weights, open[b]);
            }
        });
        level.clear();
        for (const auto& children : open) level.insert(level.end(), children.begin(), children.end());
    }
}

template <Real T>
void BoxTree<T>::grow(Branch branch, MatrixView<const double> points, std::span<const double> weights,
                      std::vector<Branch>& open) {
    const auto [node, rows, depth] = branch;
    const Index n = length(rows), first_leaf = (rows.data() - order_.data()) / leaf_size;
    const Index widest = enclose(points, rows, &sides_[2 * node * d_]);
    nodes_[node] = {0, first_leaf, std::ranges::min(rows)};
    if (n > leaf_size) {
        const Index left = left_size(points, rows, widest, &sides_[2 * (node * d_ + widest)], depth);
        put_lowest_first(points, rows, widest, left);
        nodes_[node].right = node + 2 * left / leaf_size;
        open.push_back({node + 1, rows.first(left), depth + 1});
        open.push_back({nodes_[node].right, rows.subspan(left), depth + 1});
        return;
    }
    arrange(points, rows, std::vector<double>(2 * d_).data());
    T* leaf = &leaves_[first_leaf * (d_ + 1) * leaf_size];
    for (Index p = 0; p < leaf_size; ++p) {
        for (Index c = 0; c < d_; ++c) leaf[c * leaf_size + p] = points(rows[std::min(p, n - 1)], c);
        leaf[d_ * leaf_size + p] = p >= n ? 0 : weights.empty() ? 1 : weights[rows[p]];
    }
}

template <Real T>
double BoxTree<T>::gap(Index node, const double* x) const {
    double square = 0;
    for (Index c = 0; c < d_; ++c) {
        const double low = sides_[2 * (node * d_ + c)], high = sides_[2 * (node * d_ + c) + 1];
        const double outside = x[c] - std::min(std::max(x[c], low), high);
        square += outside * outside;
    }
    return square;
}

template <Real T>
void BoxTree<T>::approach(Index node, const double* x, double enough, double& best) const {
    if (const Index right = nodes_[node].right) {
        std::pair near(gap(node + 1, x), node + 1), far(gap(right, x), right);
        if (far < near) std::swap(near, far);
        if (near.first < best) approach(near.second, x, enough, best);
        if (far.first < best) approach(far.second, x, enough, best);
        return;
    }
    const T* values = &leaves_[nodes_[node].first_leaf * (d_ + 1) * leaf_size];
    T squares[leaf_size] = {};
    for (Index c = 0; c < d_; ++c, values += leaf_size) {
        for (Index p = 0; p < leaf_size; ++p) squares[p] += (values[p] - T(x[c])) * (values[p] - T(x[c]));
    }
    for (const double square : squares) {
        best = square <= enough ? 0 : std::min(best, square);
        if (best == 0) return;
    }
}

template <Real T>
double BoxTree<T>::nearest(const double* x, double enough) const {
    double best = std::numeric_limits<double>::infinity();
    approach(0, x, enough, best);
    return best;
}

template <Real T>
void BoxTree<T>::collect(Index node, const double* x, double reach, std::vector<std::int32_t>& chosen) const {
    if (gap(node, x) > reach) return;
    if (!nodes_[node].right) return chosen.push_back(static_cast<std::int32_t>(nodes_[node].first_leaf));
    collect(node + 1, x, reach, chosen);
    collect(nodes_[node].right, x, reach, chosen);
}

template <Real T>
simd::Leaves<T> BoxTree<T>::leaves_near(const double* x, double reach,
                                        std::vector<std::int32_t>& chosen) const {
    chosen.clear();
    collect(0, x, reach, chosen);
    return {leaves_.data(), d_, chosen.data(), length(chosen)};
}

template class BoxTree<float>;
template class BoxTree<double>;

}  // namespace statblitz::geometry
