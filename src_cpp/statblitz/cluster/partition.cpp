#include "statblitz/cluster/partition.hpp"

#include <numeric>

namespace statblitz::cluster {
namespace {

/// A cluster's points within one slice of the data.
struct Members {
    double weight = 0;
    Index first = -1;
    bool all_equal = true;
};

/// Adds the points in begin .. end whose cluster is `wanted` to `members` (k) and `sums` (k x d).
template <Real T>
void add_slice(const Points<T>& points, const Label* labels, Index begin, Index end, const char* wanted,
               Members* members, double* sums, Context& context) {
    constexpr Index batch = 1024;
    Index rows[batch];
    for (; begin < end; begin += batch) {
        context.checkpoint();
        std::size_t count = 0;
        for (Index i = begin; i < std::min(end, begin + batch); ++i) {
            rows[count] = i;
            count += wanted[labels[i]];
        }
        for (const Index i : std::span(rows, count)) {
            Members& cluster = members[labels[i]];
            cluster.weight += points.weight(i);
            if (!cluster.all_equal) continue;
            if (cluster.first < 0) cluster.first = i;
            cluster.all_equal = points.same_rows(cluster.first, i);
        }
        points.add_rows({rows, count}, labels, sums);
    }
}

}  // namespace

template <Real T>
void assign(Points<T>& points, MatrixView<const T> centers, std::span<Label> labels, Context& context) {
    const auto distances = points.distances_to(centers, Query::nearest, context);
    Buffer<float> margins(points.size());
    context.parallel_chunks(points.size(), points_per_task(points, centers.rows),
                            [&](Index begin, Index end, int worker) {
                                std::vector<Index> rows(end - begin);
                                std::iota(rows.begin(), rows.end(), begin);
                                distances->nearest(rows, labels.data(), margins.data(), worker);
                            });
}

template <Real T>
double inertia(Points<T>& points, MatrixView<const T> centers, std::span<const Label> labels,
               Context& context) {
    const auto distances = points.distances_to(centers, Query::squared, context);
    const Index chunk = points_per_task(points, 64);
    std::vector<double> sums(ceil_div(points.size(), chunk));
    context.parallel_chunks(points.size(), chunk, [&](Index begin, Index end, int) {
        double sum = 0;
        for (Index i = begin; i < end; ++i) sum += points.weight(i) * distances->squared(i, labels[i]);
        sums[begin / chunk] = sum;
    });
    return std::accumulate(sums.begin(), sums.end(), 0.0);
}

template <Real T>
void distance_matrix(Points<T>& points, MatrixView<const T> centers, MatrixView<T> out, Context& context) {
    const auto distances = points.distances_to(centers, Query::fill, context);
    constexpr Index batch = simd::max_panel_width;
    constexpr T tiny = std::numeric_limits<T>::min() * 1e8f, huge = std::numeric_limits<T>::max();
    context.parallel_chunks(
        points.size(), points_per_task(points, 8 * centers.rows), [&](Index begin, Index end, int) {
            const Index k = centers.rows;
            const T unit = static_cast<T>(1 / points.scale());
            Buffer<T> tile(k * batch);
            for (Index first = begin; first < end; first += batch) {
                const Index last = std::min(end, first + batch);
                distances->fill(first, last, tile.matrix(k, batch));
                const auto in_range = [](T squared) { return (squared > tiny) & (squared < huge); };
                for (Index i = first; i < last; ++i) {
                    T* row = out.row(i);
                    const T* column = &tile[i - first];
                    int all_in_range = 1;
                    for (Index j = 0; j < k; ++j) row[j] = column[j * batch];
                    for (Index j = 0; j < k; ++j) all_in_range &= in_range(row[j]);
                    for (Index j = 0; j < k; ++j) row[j] = std::sqrt(row[j]) * unit;
                    for (Index j = 0; !all_in_range && j < k; ++j) {
                        if (in_range(column[j * batch])) continue;
                        row[j] = static_cast<T>(std::sqrt(distances->squared(i, j)) * unit);
                    }
                }
            }
        });
}

// Slices depend on the data alone, and each cluster is summed in order within a slice, so sharing out the
// clusters of a slice among spare threads changes no bit.
template <Real T>
void move_to_means(const Points<T>& points, std::span<const Label> labels, std::span<const char> stale,
                   MatrixView<T> centers, Context& context) {
    const Index n = points.size(), k = centers.rows, d = centers.cols;
    const Index work = n * std::min(points.cost(), d);
    const Index slices = std::clamp<Index>(std::min(work / (64 * k * d), work >> 16), 1, 32);
    const Index shares = work >> 16 && slices < 4 * context.n_threads()
                             ? context.n_threads() / std::gcd<Index>(slices, context.n_threads())
                             : 1;
    Buffer<double> sums(slices * k * d);
    std::vector<Members> members(slices * k);
    context.parallel_for(slices * shares, [&](Index task, int) {
        const Index slice = task / shares, share = task % shares;
        std::vector<char> wanted(k);
        for (Index j = share * k / shares; j < (share + 1) * k / shares; ++j) {
            if ((wanted[j] = stale[j])) std::fill_n(&sums[(slice * k + j) * d], d, 0);
        }
        add_slice(points, labels.data(), slice * n / slices, (slice + 1) * n / slices, wanted.data(),
                  &members[slice * k], &sums[slice * k * d], context);
    });
    context.parallel_chunks(k, chunk_size(slices * d, 1 << 15), [&](Index begin, Index end, int) {
        for (Index j = begin; j < end; ++j) {
            Members all = members[j];
            double* sum = &sums[j * d];
            for (Index slice = 1; slice < slices; ++slice) {
                const Members& part = members[slice * k + j];
                if (part.first < 0) continue;
                if (all.first < 0) all.first = part.first;
                all.all_equal = all.all_equal && part.all_equal && points.same_rows(all.first, part.first);
                all.weight += part.weight;
                for (Index c = 0; c < d; ++c) sum[c] += sums[(slice * k + j) * d + c];
            }
            if (all.first < 0) continue;
            if (all.all_equal) {
                points.copy_row(all.first, centers.row(j));
                continue;
            }
            const T* origin = points.origin();
            for (Index c = 0; c < d; ++c) centers(j, c) = static_cast<T>(origin[c] + sum[c] / all.weight);
        }
    });
}

#define STATBLITZ_INSTANTIATE(T)                                                                 \
    template void assign(Points<T>&, MatrixView<const T>, std::span<Label>, Context&);           \
    template double inertia(Points<T>&, MatrixView<const T>, std::span<const Label>, Context&);  \
    template void distance_matrix(Points<T>&, MatrixView<const T>, MatrixView<T>, Context&);     \
    template void move_to_means(const Points<T>&, std::span<const Label>, std::span<const char>, \
                                MatrixView<T>, Context&);
STATBLITZ_INSTANTIATE(float)
STATBLITZ_INSTANTIATE(double)

}  // namespace statblitz::cluster
