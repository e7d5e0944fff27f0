#include "statblitz/geometry/graph.hpp"

#include <cmath>
#include <numeric>

#include "statblitz/linalg/sparse_transpose.hpp"

namespace statblitz::geometry {
namespace {

/// Its indices come out sorted.
SparseMatrix transposed(const SparseView<double>& matrix) {
    const Index total = matrix.starts.back();
    SparseMatrix result{std::vector<double>(total), std::vector<std::int32_t>(total), {}};
    result.starts = linalg::transpose(matrix, result.values.data(), result.indices.data());
    return result;
}

/// each_link(i, visit) calls visit(j) for the neighbours of i.
template <class EachLink>
std::vector<Index> label_components(Index n, EachLink each_link) {
    std::vector<Index> labels(n, -1), queue;
    for (Index root = 0, head = 0, count = 0; root < n; ++root) {
        if (labels[root] >= 0) continue;
        const auto visit = [&](Index j) {
            if (labels[j] < 0) labels[j] = count, queue.push_back(j);
        };
        for (visit(root); head < length(queue) && length(queue) < n; ++head) each_link(queue[head], visit);
        ++count;
    }
    return labels;
}

}  // namespace

SparseMatrix symmetrized(const SparseView<double>& links, Join join) {
    const Index n = links.lines();
    require(links.line_length == n, "the graph's matrix must be square");
    const SparseMatrix left = transposed(links), right = transposed(left.view());
    const Index room = 2 * links.starts.back() + 1;
    SparseMatrix result{std::vector<double>(room), std::vector<std::int32_t>(room),
                        std::vector<Index>(n + 1)};
    const double absent = join == Join::shorter ? HUGE_VAL : 0;
    Index size = 0;
    for (Index i = 0; i < n; result.starts[++i] = size) {
        for (Index a = left.starts[i], b = right.starts[i];
             a < left.starts[i + 1] || b < right.starts[i + 1];) {
            const Index first = a < left.starts[i + 1] ? left.indices[a] : n,
                        second = b < right.starts[i + 1] ? right.indices[b] : n;
            const double x = first <= second ? left.values[a++] : absent,
                         y = second <= first ? right.values[b++] : absent;
            const double value = join == Join::mean     ? (x + y) / 2
                                 : join == Join::either ? std::max(x, y)
                                                        : std::min(x, y);
            result.indices[size] = static_cast<std::int32_t>(std::min(first, second));
            result.values[size] = value;
            size += value != absent;
        }
    }
    result.values.resize(size), result.values.shrink_to_fit();
    result.indices.resize(size), result.indices.shrink_to_fit();
    return result;
}

SparseMatrix shifted_weights(const SparseView<double>& weights, std::span<const double> scales,
                             std::span<const double> diagonal, std::span<const Index> vertices) {
    const Index n = weights.lines();
    require(weights.line_length == n && length(scales) == n && length(diagonal) == n,
            "the weights, the scales and the diagonal do not fit together");
    std::vector<std::int32_t> places(n, -1);
    for (std::int32_t a = 0; a < length(vertices); ++a) {
        require(vertices[a] >= 0 && vertices[a] < n, "no such vertex");
        places[vertices[a]] = a;
    }
    SparseMatrix result{{}, {}, {0}};
    result.values.reserve(weights.starts.back() + n), result.indices.reserve(weights.starts.back() + n);
    for (const Index i : vertices) {
        Index own = -1;
        const auto add_diagonal = [&] {
            own = length(result.values);
            result.values.push_back(diagonal[i]), result.indices.push_back(places[i]);
        };
        for (Index e = weights.starts[i]; e < weights.starts[i + 1]; ++e) {
            const Index j = weights.indices[e];
            if (own < 0 && j >= i) add_diagonal();
            const double value = -(weights.values[e] * scales[i]) * scales[j];
            if (j == i) {
                result.values[own] += value;
            } else if (places[j] >= 0 && value != 0) {
                result.values.push_back(value), result.indices.push_back(places[j]);
            }
        }
        if (own < 0) add_diagonal();
        result.starts.push_back(length(result.values));
    }
    return result;
}

std::vector<Index> components(const SparseView<double>& weights) {
    require(weights.line_length == weights.lines(), "the graph's matrix must be square");
    return label_components(weights.lines(), [&](Index i, auto visit) {
        for (Index e = weights.starts[i]; e < weights.starts[i + 1]; ++e) visit(weights.indices[e]);
    });
}

std::vector<Index> components(MatrixView<const double> weights) {
    require(weights.rows == weights.cols, "the graph's matrix must be square");
    return label_components(weights.rows, [&](Index i, auto visit) {
        for (Index j = 0; j < weights.cols; ++j) {
            if (weights(i, j) != 0) visit(j);
        }
    });
}

}  // namespace statblitz::geometry
