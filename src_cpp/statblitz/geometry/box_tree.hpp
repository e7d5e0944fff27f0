// A k-d tree of weighted points, whose leaves are laid out for the vector kernels.
#pragma once

#include "statblitz/core/array.hpp"
#include "statblitz/core/context.hpp"
#include "statblitz/simd/nearest.hpp"

namespace statblitz::geometry {

template <Real T>
class BoxTree {
public:
    /// There must be a point. Without `weights`, each has weight 1.
    BoxTree(MatrixView<const double> points, std::span<const double> weights, Context& context);

    /// The points, leaf by leaf.
    const std::vector<Index>& order() const { return order_; }

    /// The squared distance from x to the nearest point; or 0 as soon as one is found within `enough`.
    double nearest(const double* x, double enough) const;

    /// The leaves whose boxes lie within the squared distance `reach` of x. They are listed in `chosen`.
    simd::Leaves<T> leaves_near(const double* x, double reach, std::vector<std::int32_t>& chosen) const;

    simd::Boxes boxes() const
        requires std::same_as<T, double>
    {
        return {nodes_.data(), sides_.data(), leaves_.data(), order_.data(), length(order_), d_};
    }

private:
    /// A node and its part of `order_`.
    struct Branch {
        Index node;
        std::span<Index> rows;
        int depth;
    };

    /// Fills in the node, and appends its children, if any, to `open`.
    void grow(Branch branch, MatrixView<const double> points, std::span<const double> weights,
              std::vector<Branch>& open);
    double gap(Index node, const double* x) const;
    void approach(Index node, const double* x, double enough, double& best) const;
    void collect(Index node, const double* x, double reach, std::vector<std::int32_t>& chosen) const;

    Index d_;
    std::vector<Index> order_;
    std::vector<simd::BoxNode> nodes_;
    std::vector<double> sides_;  // nodes x d x (low, high)
    Buffer<T> leaves_;
};

}  // namespace statblitz::geometry
