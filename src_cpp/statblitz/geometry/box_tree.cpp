#include "statblitz/geometry/box_tree.hpp"

#include <limits>
#include <numeric>

namespace statblitz::geometry {

using simd::leaf_size;

template <Real T>
BoxTree<T>::BoxTree(MatrixView<const double> points, std::span<const double> weights, Context& context)
    : d_(points.cols), order_(points.rows), leaves_(round_up(points.rows, leaf_size) * (d_ + 1)) {
    std::iota(order_.begin(), order_.end(), 0);
    build(points, weights, order_, context);
}

template <Real T>
void BoxTree<T>::build(MatrixView<const double> points, std::span<const double> weights,
                       std::span<Index> rows, Context& context) {
    context.checkpoint();
    const Index node = length(nodes_), n = length(rows);
    nodes_.push_back({0, n_leaves_});
    const auto coordinate = [&](Index c) { return [=](Index i) { return points(i, c); }; };
    Index widest = 0;
    double widest_side = 0;
    for (Index c = 0; c < d_; ++c) {
        const auto [low, high] = std::ranges::minmax(rows, {}, coordinate(c));
        boxes_.emplace_back(points(low, c), points(high, c));
        if (const double side = points(high, c) - points(low, c); side > widest_side) {
            widest = c, widest_side = side;
        }
    }
    if (n <= leaf_size) {
        T* leaf = &leaves_[n_leaves_++ * (d_ + 1) * leaf_size];
        for (Index p = 0; p < leaf_size; ++p) {
            for (Index c = 0; c < d_; ++c) leaf[c * leaf_size + p] = points(rows[std::min(p, n - 1)], c);
            leaf[d_ * leaf_size + p] = p >= n ? 0 : weights.empty() ? 1 : weights[rows[p]];
        }
        return;
    }
    const Index half = round_up(n / 2, leaf_size);  // so that only the last leaf has spare places
    std::ranges::nth_element(rows, rows.begin() + half, {}, coordinate(widest));
    build(points, weights, rows.first(half), context);
    nodes_[node].right = length(nodes_);
    build(points, weights, rows.subspan(half), context);
}

template <Real T>
double BoxTree<T>::gap(Index node, const double* x) const {
    double square = 0;
    for (Index c = 0; c < d_; ++c) {
        const auto [low, high] = boxes_[node * d_ + c];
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
    const T* values = &leaves_[nodes_[node].leaf * (d_ + 1) * leaf_size];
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
    if (!nodes_[node].right) return chosen.push_back(static_cast<std::int32_t>(nodes_[node].leaf));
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
