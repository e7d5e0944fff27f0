#include "statblitz/cluster/partition.hpp"

#include <numeric>

#include "statblitz/cluster/groups.hpp"
#include "statblitz/cluster/lengths.hpp"

namespace statblitz::cluster {
namespace {

/// A cluster's points within one slice of the data.
struct Members {
    double weight = 0;
    Index first = -1;
    bool all_equal = true;

    template <Real T>
    void add(const Points<T>& points, Index i) {
        weight += points.weight(i);
        if (!all_equal) return;
        if (first < 0) first = i;
        all_equal = points.same_rows(first, i);
    }
};

template <Real T>
double replace_center(const Points<T>& points, const std::vector<T>& place, T* center) {
    const double move = simd::pairwise_kernels().of<T>().squared_distance(place.data(), center, length(place),
                                                                          points.scale());
    std::ranges::copy(place, center);
    return move;
}

template <Real T>
double move_to_mean(const Points<T>& points, const Members& members, std::span<double> sum, T* center) {
    if (members.first < 0) return 0;
    return members.all_equal ? move_to_point(points, members.first, center)
                             : move_center(points, sum, members.weight, center);
}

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
        for (const Index i : std::span(rows, count)) members[labels[i]].add(points, i);
        points.add_rows({rows, count}, labels, sums);
    }
}

/// For clusters of few points each: one sum at a time, which stays in the cache.
template <Real T>
void move_one_by_one(const Points<T>& points, std::span<const Label> labels, std::span<const char> stale,
                     MatrixView<T> centers, std::vector<double>& moves, Context& context) {
    const Index n = points.size(), k = centers.rows;
    const Groups groups(n, k, [&](Index i) { return stale[labels[i]] ? labels[i] : -1; });
    const Index chunk = chunk_size(length(groups.all()) * points.cost() / k + centers.cols);
    context.parallel_chunks(k, chunk, [&](Index begin, Index end, int) {
        Buffer<double> sum(centers.cols);
        for (Index j = begin; j < end; ++j) {
            const auto rows = groups[j];
            if (rows.empty()) continue;
            std::ranges::fill(sum, 0);
            for (Index first = 0; first < length(rows); first += 4096) {
                if (first > 0) context.checkpoint();
                points.add_rows(rows.subspan(first, std::min<Index>(4096, length(rows) - first)), nullptr,
                                sum.data());
            }
            Members members;
            for (const Index i : rows) members.add(points, i);
            moves[j] = move_to_mean(points, members, sum, centers.row(j));
        }
    });
}

}  // namespace

template <Real T>
std::unique_ptr<Distances<T>> assign(Points<T>& points, MatrixView<const T> centers, std::span<Label> labels,
                                     Context& context) {
    auto distances = points.distances_to(centers, Query::nearest, context);
    const Index n = points.size();
    context.parallel_chunks(n, searches_per_task(points, centers.rows, n),
                            [&](Index begin, Index end, int worker) {
                                std::vector<Index> rows(end - begin);
                                std::iota(rows.begin(), rows.end(), begin);
                                Buffer<Nearest> found(end - begin);
                                distances->nearest(rows, {}, nullptr, found.data(), worker);
                                for (Index i = begin; i < end; ++i) labels[i] = found[i - begin].label;
                            });
    return distances;
}

template <Real T>
Buffer<double> squared_distances(Points<T>& points, MatrixView<const T> centers,
                                 std::span<const Label> labels, Context& context) {
    const auto distances = points.distances_to(centers, Query::squared, context);
    Buffer<double> result(points.size());
    const bool far_apart = points.cost() >= 64;
    context.parallel_chunks(points.size(), points_per_task(points, 64), [&](Index begin, Index end, int) {
        for (Index i = begin; i < end; ++i) {
            if (far_apart) distances->prefetch(std::min(i + 2, end - 1));
            result[i] = distances->squared(i, labels[i]);
        }
    });
    return result;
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

template <Real T>
double move_to_point(const Points<T>& points, Index i, T* center) {
    std::vector<T> row(points.dimension());
    points.copy_row(i, row.data());
    return replace_center(points, row, center);
}

template <Real T>
double move_center(const Points<T>& points, std::span<double> sum, double weight, T* center) {
    const T* origin = points.origin();
    if (!points.on_sphere) {
        return simd::cluster_kernels().of<T>().move_center(sum.data(), weight, origin, length(sum),
                                                           points.scale(), center);
    }
    for (Index c = 0; c < length(sum); ++c) sum[c] = origin[c] + sum[c] / weight;
    const double factor = inverse_length(sum);
    if (factor == 0 || factor > 1e12) return 0;  // all that is left of the directions is rounding
    std::vector<T> place(sum.size());
    for (Index c = 0; c < length(sum); ++c) place[c] = static_cast<T>(sum[c] * factor);
    return replace_center(points, place, center);
}

// Slices depend on the data alone, and each cluster is summed in order within a slice, so sharing out the
// clusters of a slice among spare threads changes no bit.
template <Real T>
std::vector<double> move_to_means(const Points<T>& points, std::span<const Label> labels,
                                  std::span<const char> stale, MatrixView<T> centers, Context& context) {
    const Index n = points.size(), k = centers.rows, d = centers.cols;
    const Index work = n * std::min(points.cost(), d);
    const Index slices = std::clamp<Index>(std::min(work / (64 * k * d), work >> 16), 1, 32);
    std::vector<double> moves(k);
    if (k >= 32 && (slices == 1 || (points.is_dense() && d >= 128 && k >= 256))) {
        move_one_by_one(points, labels, stale, centers, moves, context);
        return moves;
    }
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
            moves[j] = move_to_mean(points, all, {sum, sum + d}, centers.row(j));
        }
    });
    return moves;
}

#define STATBLITZ_INSTANTIATE(T)                                                                       \
    template std::unique_ptr<Distances<T>> assign(Points<T>&, MatrixView<const T>, std::span<Label>,   \
                                                  Context&);                                           \
    template double inertia(Points<T>&, MatrixView<const T>, std::span<const Label>, Context&);        \
    template void distance_matrix(Points<T>&, MatrixView<const T>, MatrixView<T>, Context&);           \
    template Buffer<double> squared_distances(Points<T>&, MatrixView<const T>, std::span<const Label>, \
                                              Context&);                                               \
    template double move_to_point(const Points<T>&, Index, T*);                                        \
    template double move_center(const Points<T>&, std::span<double>, double, T*);                      \
    template std::vector<double> move_to_means(const Points<T>&, std::span<const Label>,               \
                                               std::span<const char>, MatrixView<T>, Context&);
STATBLITZ_INSTANTIATE(float)
STATBLITZ_INSTANTIATE(double)

}  // namespace statblitz::cluster
