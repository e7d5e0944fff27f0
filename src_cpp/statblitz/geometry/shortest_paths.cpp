#include "statblitz/geometry/shortest_paths.hpp"

#include <cmath>
#include <queue>
#include <utility>

#include "statblitz/geometry/graph.hpp"
#include "statblitz/simd/geometry.hpp"

namespace statblitz::geometry {
namespace {

using simd::path_sources;

SparseMatrix both_ways(const SparseView<double>& edges) {
    require(std::ranges::all_of(edges.values, [](double length) { return length >= 0; }),
            "the length of an edge must not be negative");
    return symmetrized(edges, Join::shorter);
}

/// Dijkstra's algorithm. It returns the vertices that it reached, nearest first.
std::vector<std::int32_t> search(const SparseMatrix& graph, Index source, double* distances,
                                 Context& context) {
    using Step = std::pair<double, std::int32_t>;
    const auto is_longer = [](const Step& a, const Step& b) { return a.first > b.first; };
    std::priority_queue<Step, std::vector<Step>, decltype(is_longer)> queue;
    std::vector<std::int32_t> order;
    std::fill_n(distances, graph.size(), HUGE_VAL);
    queue.emplace(distances[source] = 0, source);
    while (!queue.empty()) {
        const auto [so_far, vertex] = queue.top();
        queue.pop();
        if (so_far > distances[vertex]) continue;
        order.push_back(vertex);
        if (order.size() % 4096 == 0) context.checkpoint();
        for (Index e = graph.starts[vertex]; e < graph.starts[vertex + 1]; ++e) {
            const std::int32_t next = graph.indices[e];
            if (so_far + graph.values[e] < distances[next])
                queue.emplace(distances[next] = so_far + graph.values[e], next);
        }
    }
    return order;
}

/// Cuts the vertices into batches of at most path_sources, each of them close together and in one component.
std::vector<std::vector<std::int32_t>> batches_of(const SparseMatrix& graph) {
    std::vector<std::vector<std::int32_t>> batches;
    std::vector<Index> seen_by(graph.size(), -1);
    std::vector<char> is_taken(graph.size());
    std::vector<std::int32_t> seeds, queue;
    for (std::int32_t root = 0, next_seed = 0; root < graph.size(); ++root) {
        for (seeds.push_back(root); next_seed < length(seeds); ++next_seed) {
            if (is_taken[seeds[next_seed]]) continue;
            std::vector<std::int32_t>& batch = batches.emplace_back();
            queue = {seeds[next_seed]};
            seen_by[queue[0]] = length(batches);
            for (Index head = 0; head < length(queue); ++head) {
                const std::int32_t vertex = queue[head];
                if (length(batch) == path_sources || head > 40 * path_sources) {
                    if (!is_taken[vertex]) seeds.push_back(vertex);
                    continue;
                }
                if (!std::exchange(is_taken[vertex], true)) batch.push_back(vertex);
                for (Index e = graph.starts[vertex]; e < graph.starts[vertex + 1]; ++e) {
                    if (std::exchange(seen_by[graph.indices[e]], length(batches)) != length(batches))
                        queue.push_back(graph.indices[e]);
                }
            }
        }
    }
    return batches;
}

/// Corrects the distances from a batch until none changes. False if that takes longer than searches would.
bool correct_labels(const SparseMatrix& graph, std::span<const std::int32_t> sources,
                    std::span<const std::int32_t> order, Buffer<double>& distances, Context& context) {
    std::ranges::fill(distances, HUGE_VAL);
    Buffer<bool> stale(graph.size(), true);
    for (Index s = 0; s < length(sources); ++s) distances[sources[s] * path_sources + s] = 0;
    const simd::Edges edges{graph.starts.data(), graph.indices.data(), graph.values.data()};
    // The near vertices settle first, since each change there would travel through all the far ones.
    Index work = 0;
    for (Index reach = std::max<Index>(256, length(order) / 16);; reach *= 2) {
        const Index count = std::min(reach, length(order));
        while (const Index changed = simd::geometry_kernels().shorten(edges, order.data(), count,
                                                                      stale.data(), distances.data())) {
            if ((work += changed + count / 16) > 100 * length(order)) return false;
            context.checkpoint();
        }
        if (count == length(order)) return true;
    }
}

}  // namespace

void shortest_paths(const SparseView<double>& edges, std::span<const Index> sources, MatrixView<double> out,
                    Context& context) {
    const SparseMatrix graph = both_ways(edges);
    require(out.rows == length(sources) && out.cols == graph.size(), "the output has the wrong shape");
    for (const Index source : sources) require(source >= 0 && source < graph.size(), "no such vertex");
    context.parallel_for(out.rows, [&](Index s, int) { search(graph, sources[s], out.row(s), context); });
}

// Sources that lie close together reach the vertices in nearly the same order. So one search finds that
// order, and a few sweeps along it find the distances from the whole batch, one source in each vector lane.
void all_shortest_paths(const SparseView<double>& edges, MatrixView<double> out, Context& context) {
    const SparseMatrix graph = both_ways(edges);
    const Index n = graph.size();
    require(out.rows == n && out.cols == n, "the output has the wrong shape");
    const auto batches = batches_of(graph);
    std::vector<Buffer<double>> scratch(context.n_threads());
    context.parallel_for(length(batches), [&](Index b, int worker) {
        const std::vector<std::int32_t>& sources = batches[b];
        const std::vector<std::int32_t> order = search(graph, sources[0], out.row(sources[0]), context);
        Buffer<double>& distances = scratch[worker];
        if (distances.size() == 0) distances = Buffer<double>(n * path_sources);
        if (length(sources) < 4 || !correct_labels(graph, sources, order, distances, context)) {
            for (Index s = 1; s < length(sources); ++s)
                search(graph, sources[s], out.row(sources[s]), context);
            return;
        }
        for (Index begin = 0; begin < n; begin += 64) {
            for (Index s = 1; s < length(sources); ++s) {
                double* row = out.row(sources[s]);
                for (Index j = begin; j < std::min(n, begin + 64); ++j)
                    row[j] = distances[j * path_sources + s];
            }
        }
    });
}

}  // namespace statblitz::geometry
