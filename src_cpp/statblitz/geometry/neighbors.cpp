#include "statblitz/geometry/neighbors.hpp"

#include <bit>
#include <numeric>
#include <utility>

#include "statblitz/core/error.hpp"
#include "statblitz/geometry/box_tree.hpp"
#include "statblitz/linalg/sparse_pairs.hpp"
#include "statblitz/linalg/standardization.hpp"
#include "statblitz/simd/geometry.hpp"

namespace statblitz::geometry {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
using Found = std::pair<double, std::int32_t>;

/// Points in float32, standardised alike. Rounding moves a squared distance by at most the sum of the two
/// points' `errors`, so adding up `norms`, which are lowered by that much, gives a lower bound.
struct RoughPoints {
    Buffer<float> values;
    std::vector<float> norms, errors;

    RoughPoints(MatrixView<const double> points, const linalg::Standardization<double>& scaling,
                Context& context)
        : values(points.rows * points.cols), norms(points.rows), errors(points.rows) {
        const Index d = points.cols;
        const double share = (d + 16) * 0x1.8p-23;
        context.parallel_chunks(points.rows, chunk_size(d), [&](Index begin, Index end, int) {
            for (Index i = begin; i < end; ++i) {
                const double norm = simd::pairwise_kernels().of<double>().squared_distance(
                    points.row(i), scaling.origin.data(), d, scaling.scale);
                const bool fits = norm < 1e36;  // otherwise nothing rules the point out
                for (Index c = 0; c < d; ++c) {
                    values[i * d + c] = fits ? float((points(i, c) - scaling.origin[c]) * scaling.scale) : 0;
                }
                errors[i] = fits ? float(share * norm + 1e-30) : infinity;
                norms[i] = fits ? float(norm - errors[i]) : -infinity;
            }
        });
    }
};

/// What one query has seen: the points not ruled out, and the least upper bounds as a heap.
struct Candidates {
    std::vector<std::pair<float, std::int32_t>> lower_bounds;
    std::vector<float> upper_bounds;

    /// Returns a squared distance within which `count` points are known to lie.
    float tighten(float upper, Index count) {
        if (length(upper_bounds) == count) {
            if (!(upper < upper_bounds[0])) return upper_bounds[0];
            std::ranges::pop_heap(upper_bounds);
            upper_bounds.pop_back();
        }
        upper_bounds.push_back(upper < infinity ? upper : infinity);  // not NaN
        std::ranges::push_heap(upper_bounds);
        return length(upper_bounds) == count ? upper_bounds[0] : infinity;
    }
};

/// Takes the queries' counts in `lists.starts`, and their neighbours in order.
void fill_lists(std::vector<std::vector<Found>>& parts, NeighborLists& lists) {
    std::partial_sum(lists.starts.begin(), lists.starts.end(), lists.starts.begin());
    lists.indices.reserve(lists.starts.back());
    lists.distances.reserve(lists.starts.back());
    for (auto& found : parts) {
        for (const auto& [distance, j] : std::exchange(found, {})) {
            lists.distances.push_back(distance);
            lists.indices.push_back(j);
        }
    }
}

}  // namespace

NeighborLists find_neighbors(MatrixView<const double> points, MatrixView<const double> queries, Index count,
                             double radius, Context& context) {
    const Index n = points.rows, d = points.cols;
    require(n > 0 && n < (Index{1} << 31) && d > 0 && queries.cols == d && count >= 0 && count <= n,
            "the points, the queries and the number of neighbours do not fit together");
    const auto scaling = linalg::standardization_of(points);
    const RoughPoints rough(points, scaling, context);
    const Index width = simd::pairwise_kernels().of<float>().width, blocks = ceil_div(n, simd::screen_rows);
    const double reach = radius * scaling.scale;
    const float first_limit = count || reach > 1e18 ? infinity : float(reach * reach * (1 + 1e-6));
    // Sorted data would tighten the limits at every step, so the blocks are visited in a scattered order.
    Index stride = Index(0.618 * blocks) + 1;
    while (std::gcd(stride, blocks) != 1) ++stride;

    NeighborLists lists{std::vector<Index>(queries.rows + 1), {}, {}};
    std::vector<std::vector<Found>> by_panel(ceil_div(queries.rows, width));
    std::vector<std::vector<Candidates>> scratch(context.n_threads(), std::vector<Candidates>(width));
    context.parallel_chunks(queries.rows, width, [&](Index begin, Index end, int worker) {
        const Index m = end - begin;
        Context serial;
        RoughPoints own(queries.block(begin, 0, m, d), scaling, serial);
        own.norms.resize(width);
        Buffer<float> panel(width * d);
        linalg::pack_rows<float>(own.values.matrix(m, d), m, std::identity(), nullptr, -2, panel.data());
        alignas(64) float limits[simd::max_panel_width], bounds[simd::screen_rows * simd::max_panel_width];
        std::int32_t masks[simd::max_panel_width];
        std::fill_n(limits, width, first_limit);
        auto& candidates = scratch[worker];
        const auto screen = simd::geometry_kernels().screen;
        for (Index visit = 0, block = 0; visit < blocks; ++visit, block = (block + stride) % blocks) {
            if (visit % 64 == 63) context.checkpoint();
            const Index first = block * simd::screen_rows;
            screen(panel.data(), own.norms.data(), d, &rough.values[first * d], &rough.norms[first],
                   std::min(simd::screen_rows, n - first), limits, bounds, masks);
            for (Index p = 0; p < m; ++p) {
                for (std::uint32_t mask = masks[p]; mask; mask &= mask - 1) {
                    const Index j = std::countr_zero(mask);
                    const float lower = bounds[j * width + p];
                    if (lower > limits[p]) continue;
                    candidates[p].lower_bounds.emplace_back(lower, first + j);
                    const float upper = lower + 2 * (own.errors[p] + rough.errors[first + j]);
                    if (count) limits[p] = candidates[p].tighten(upper, count);
                }
            }
        }
        const auto squared_distance = simd::pairwise_kernels().of<double>().squared_distance;
        auto& found = by_panel[begin / width];
        for (Index p = 0; p < m; ++p) {
            const Index start = length(found);
            for (const auto& [lower, j] : candidates[p].lower_bounds) {
                if (lower > limits[p]) continue;
                const double square =
                    squared_distance(queries.row(begin + p), points.row(j), d, scaling.scale);
                const double distance = std::sqrt(square) / scaling.scale;
                if (count || distance <= radius) found.emplace_back(distance, j);
            }
            const Index kept = lists.starts[begin + p + 1] = count ? count : length(found) - start;
            std::nth_element(found.begin() + start, found.begin() + start + kept, found.end());
            found.resize(start + kept);
            std::sort(found.begin() + start, found.end());
            candidates[p].lower_bounds.clear();
            candidates[p].upper_bounds.clear();
        }
        found.shrink_to_fit();
    });
    fill_lists(by_panel, lists);
    return lists;
}

NeighborLists find_neighbors(const SparseView<double>& points, const SparseView<double>& queries, Index count,
                             double radius, Context& context) {
    require(queries.line_length == points.line_length && count >= 0 && count <= points.lines(),
            "the points, the queries and the number of neighbours do not fit together");
    const linalg::SparsePairs pairs(points);
    constexpr Index chunk = 16;
    NeighborLists lists{std::vector<Index>(queries.lines() + 1), {}, {}};
    std::vector<std::vector<Found>> by_chunk(ceil_div(queries.lines(), chunk));
    context.parallel_chunks(queries.lines(), chunk, [&](Index begin, Index end, int) {
        std::vector<double> squares(pairs.size());
        std::vector<Found> near;
        for (Index i = begin; i < end; ++i) {
            context.checkpoint();
            pairs.squared_distances(queries, i, squares.data());
            double limit = count ? HUGE_VAL : radius * radius * (1 + 1e-9);
            near.clear();
            for (std::int32_t j = 0; j < pairs.size(); ++j) {
                if (squares[j] > limit) continue;
                near.emplace_back(squares[j], j);
                if (count == 0 || length(near) < 2 * count + 16) continue;
                std::ranges::nth_element(near, near.begin() + count - 1);
                near.resize(count);
                limit = near.back().first;
            }
            if (count) {
                std::ranges::nth_element(near, near.begin() + count - 1);
                near.resize(count);
            }
            for (auto& [distance, j] : near) distance = std::sqrt(pairs.squared_distance(queries, i, j));
            if (!count) std::erase_if(near, [&](const Found& found) { return found.first > radius; });
            std::ranges::sort(near);
            lists.starts[i + 1] = length(near);
            std::ranges::copy(near, std::back_inserter(by_chunk[begin / chunk]));
        }
    });
    fill_lists(by_chunk, lists);
    return lists;
}

NeighborLists find_own_neighbors(MatrixView<const double> points, Index count, Context& context) {
    const Index n = points.rows;
    require(n < (Index{1} << 31) && points.cols > 0 && count > 0 &&
                count <= std::min(n, simd::max_tree_neighbors),
            "the points and the number of neighbours do not fit together");
    const BoxTree<double> tree(points, {}, context);
    NeighborLists lists{std::vector<Index>(n + 1), std::vector<std::int32_t>(n * count),
                        std::vector<double>(n * count)};
    for (Index i = 0; i <= n; ++i) lists.starts[i] = i * count;
    context.parallel_chunks(ceil_div(n, simd::leaf_size), 4, [&](Index begin, Index end, int) {
        for (Index leaf = begin; leaf < end; ++leaf) {
            simd::nearest_kernels().nearest_to_leaf(tree.boxes(), leaf, count, lists.distances.data(),
                                                    lists.indices.data());
        }
    });
    return lists;
}

}  // namespace statblitz::geometry
