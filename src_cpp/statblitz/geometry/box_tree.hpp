// A k-d tree of weighted points, whose leaves are laid out for the vector kernels.
#pragma once

#include "statblitz/core/array.hpp"
#include "statblitz/core/context.hpp"
#include "statblitz/simd/geometry.hpp"

namespace statblitz::geometry {

template <Real T>
class BoxTree {
public:
    /// Without `weights`, each point has weight 1.
    BoxTree(MatrixView<const double> points, std::span<const double> weights, Context& context);

    /// The points, leaf by leaf.
    const std::vector<Index>& order() const { return order_; }

    /// The squared distance from x to the nearest point; or 0 as soon as one is found within `enough`.
    double nearest(const double* x, double enough) const;

    /// The leaves whose boxes lie within the squared distance `reach` of x. They are listed in `chosen`.
    simd::Leaves<T> leaves_near(const double* x, double reach, std::vector<std::int32_t>& chosen) const;

private:
    struct Node {
        Index right = 0;  // the left child follows its parent; 0 marks a leaf
        Index leaf = 0;
    };

    void build(MatrixView<const double> points, std::span<const double> weights, std::span<Index> rows,
               Context& context);
    double gap(Index node, const double* x) const;
    void approach(Index node, const double* x, double enough, double& best) const;
    void collect(Index node, const double* x, double reach, std::vector<std::int32_t>& chosen) const;

    Index d_, n_leaves_ = 0;
    std::vector<Index> order_;
    std::vector<Node> nodes_;
    std::vector<std::pair<double, double>> boxes_;  // nodes x d
    Buffer<T> leaves_;
};

}  // namespace statblitz::geometry
