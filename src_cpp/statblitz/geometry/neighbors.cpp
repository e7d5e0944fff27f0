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

/// Finds the least of a row of squared distances that are each right to within a tolerance.
class Selection {
public:
    /// Appends the `count` least, by distance and then by index. measure(j) is the exact square, which is
    /// taken where the order is in doubt, and for all if `exact`.
    template <class Measure>
    void append(std::span<const double> squares, Index count, double tolerance, bool exact, Measure measure,
                std::vector<Found>& out) {
        // The count-th least of the minima of some groups bounds the count-th least of all.
        const Index n = length(squares), n_groups = std::min(n, round_up(3 * count, 8));
        minima_.assign(squares.begin(), squares.begin() + n_groups);
        for (Index first = n_groups; first < n; first += n_groups) {
            for (Index g = 0, size = std::min(n_groups, n - first); g < size; ++g)
                minima_[g] = std::min(minima_[g], squares[first + g]);
        }
        std::ranges::nth_element(minima_, minima_.begin() + count - 1);
        const double limit = minima_[count - 1] + 2 * tolerance;
        places_.resize(n + 1);
        Index size = 0;
        for (std::int32_t j = 0; j < n; ++j) places_[size] = j, size += squares[j] <= limit;
        near_.clear();
        for (Index a = 0; a < size; ++a) near_.emplace_back(squares[places_[a]], places_[a]);
        std::ranges::sort(near_, {}, &Found::first);
        while (near_[size - 1].first > near_[count - 1].first + 2 * tolerance) --size;
        for (Index begin = 0, end = 1; begin < count; begin = end++) {
            while (end < size && near_[end].first - near_[end - 1].first <= 2 * tolerance) ++end;
            const bool in_doubt = tolerance > 0 && (end > begin + 1 || near_[begin].first < 1e6 * tolerance);
            for (Index a = begin; a < end; ++a) {
                if (in_doubt) near_[a].first = measure(near_[a].second);
            }
            std::sort(near_.begin() + begin, near_.begin() + end);
        }
        for (Index a = 0; a < count && exact; ++a) near_[a].first = measure(near_[a].second);
        if (exact) std::sort(near_.begin(), near_.begin() + count);
        for (Index a = 0; a < count; ++a) out.emplace_back(std::sqrt(near_[a].first), near_[a].second);
    }

private:
    std::vector<double> minima_;
    std::vector<std::int32_t> places_;
    std::vector<Found> near_;
};

/// Calls search(query, room for n squares, a Selection, the list to append to) for each query.
template <class Search>
NeighborLists search_rows(Index n_queries, Index n, Context& context, Search search) {
    constexpr Index chunk = 32;
    NeighborLists lists{std::vector<Index>(n_queries + 1), {}, {}};
    std::vector<std::vector<Found>> by_chunk(ceil_div(n_queries, chunk));
    context.parallel_chunks(n_queries, chunk, [&](Index begin, Index end, int) {
        std::vector<double> squares(n);
        Selection selection;
        std::vector<Found>& found = by_chunk[begin / chunk];
        for (Index i = begin; i < end; ++i) {
            context.checkpoint();
            const Index before = length(found);
            search(i, std::span(squares), selection, found);
            lists.starts[i + 1] = length(found) - before;
        }
    });
    fill_lists(by_chunk, lists);
    return lists;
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
                             double radius, bool exact, Context& context) {
    require(queries.line_length == points.line_length && count >= 0 && count <= points.lines(),
            "the points, the queries and the number of neighbours do not fit together");
    const linalg::SparsePairs pairs(points);
    const auto search = [&](Index i, std::span<double> squares, Selection& selection, auto& found) {
        pairs.squared_distances(queries, i, squares.data());
        const auto measure = [&](Index j) { return pairs.squared_distance(queries, i, j); };
        if (count) {
            require(std::isfinite(std::reduce(squares.begin(), squares.end())),
                    "The distances between rows are too large to square. Rescale the data.");
            return selection.append(squares, count, 0, exact, measure, found);
        }
        const Index start = length(found);
        for (std::int32_t j = 0; j < pairs.size(); ++j) {
            if (squares[j] > radius * radius * (1 + 1e-9)) continue;
            if (const double distance = std::sqrt(measure(j)); distance <= radius)
                found.emplace_back(distance, j);
        }
        std::sort(found.begin() + start, found.end());
    };
    return search_rows(queries.lines(), pairs.size(), context, search);
}

NeighborLists find_neighbors_by_products(MatrixView<const double> points, MatrixView<const double> products,
                                         Index count, bool exact, Context& context) {
    const Index n = points.rows;
    require(products.rows == n && products.cols == n && count > 0 && count <= n,
            "the points, their products and the number of neighbours do not fit together");
    std::vector<double> norms(n);
    for (Index i = 0; i < n; ++i) norms[i] = products(i, i);
    const double tolerance = (points.cols + 16) * 0x1p-50 * std::ranges::max(norms);
    require(std::isfinite(tolerance), "the products must be finite");
    return search_rows(n, n, context,
                       [&](Index i, std::span<double> squares, Selection& selection, auto& found) {
                           for (Index j = 0; j < n; ++j)
                               squares[j] = norms[i] + norms[j] - 2 * products(i, j);
                           const auto measure = [&](Index j) {
                               return simd::pairwise_kernels().of<double>().squared_distance(
                                   points.row(i), points.row(j), points.cols, 1);
                           };
                           selection.append(squares, count, tolerance, exact, measure, found);
                       });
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
