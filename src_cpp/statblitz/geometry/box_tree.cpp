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

/// Puts the lower half along the column first, and returns its size, a multiple of `unit`.
Index halve(MatrixView<const double> points, std::span<Index> rows, Index column, Index unit) {
    const Index half = round_up(length(rows) / 2, unit);
    std::ranges::nth_element(rows, rows.begin() + half, {}, [=](Index i) { return points(i, column); });
    return half;
}

/// Goes on halving within a leaf, so that the points of one vector lie close together.
void arrange(MatrixView<const double> points, std::span<Index> rows, double* scratch) {
    constexpr Index vector_size = 8;
    if (length(rows) <= vector_size) return;
    const Index half = halve(points, rows, enclose(points, rows, scratch), vector_size);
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
    for (std::vector<Branch> level = {{0, order_}}; !level.empty();) {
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
    const auto [node, rows] = branch;
    const Index n = length(rows), first_leaf = (rows.data() - order_.data()) / leaf_size;
    const Index widest = enclose(points, rows, &sides_[2 * node * d_]);
    nodes_[node] = {0, first_leaf, std::ranges::min(rows)};
    if (n > leaf_size) {
        const Index half = halve(points, rows, widest, leaf_size);  // only the last leaf has spare places
        nodes_[node].right = node + 2 * half / leaf_size;
        open.push_back({node + 1, rows.first(half)});
        open.push_back({nodes_[node].right, rows.subspan(half)});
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
