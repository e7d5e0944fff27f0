// The kernel that finds the nearest neighbours of a k-d tree's own points.
#pragma once

#include "statblitz/simd/geometry.hpp"

namespace statblitz::simd {

constexpr Index max_tree_neighbors = 64;  // the work grows with the square of this number

struct BoxNode {
    Index right;  // the left child follows its parent; 0 marks a leaf
    Index first_leaf;
    Index least_point;
};

struct Boxes {
    const BoxNode* nodes;
    const double* sides;   // nodes x d x (low, high)
    const double* leaves;  // as in Leaves
    const Index* order;    // the points, leaf by leaf
    Index n, d;
};

struct NearestKernels {
    /// For each point i of the leaf, writes its `count` nearest points to row i of the two tables, by
    /// distance and then by index.
    void (*nearest_to_leaf)(const Boxes& tree, Index leaf, Index count, double* distances,
                            std::int32_t* indices);
};

STATBLITZ_DECLARE_KERNELS(NearestKernels, nearest_kernels)

}  // namespace statblitz::simd
