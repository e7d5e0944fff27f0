// What the k-means algorithms know of their data, whether dense or sparse. All distances are in standardised
// units, that is, multiplied by scale().
#pragma once

#include "statblitz/cluster/dense_rows.hpp"
#include "statblitz/core/sparse.hpp"

namespace statblitz::cluster {

using Label = std::int32_t;

/// A point's centre, which is at most `upper` away. The others are at least `lower` away.
struct Nearest {
    Label label;
    float upper, lower;
};

/// A distance as a float that is not below it, and as one that is not above it.
inline float rounded_up(double distance) {
    return static_cast<float>(distance * (1 + 1e-6) + 1e-35);
}
inline float rounded_down(double distance) {
    return static_cast<float>(std::min(distance * (1 - 1e-6), 1e30));
}

/// The two nearest of the centres that were measured. Of equals, the one with the lowest label wins.
struct Measured {
    Label label = std::numeric_limits<Label>::max();
    double least = std::numeric_limits<double>::infinity(), second = least;

    void see(Label j, double squared) {
        second = std::min(second, std::max(least, squared));
        if (squared < least || (squared == least && j < label)) {
            least = squared;
            label = j;
        }
    }
    Nearest bounds() const { return {label, rounded_up(std::sqrt(least)), rounded_down(std::sqrt(second))}; }
};

/// A point, by its position in a list of rows, and a centre near it.
struct NearPair {
    std::int32_t position;
    Label center;
    double squared;
};

/// The distances from the points to one set of centres, which must not change while this exists.
template <Real T>
class Distances {
public:
    virtual ~Distances() = default;

    /// The squared distance from point i to centre j, free of cancellation.
    virtual double squared(Index i, Index j) const = 0;
    /// Says that point i will soon be measured.
    virtual void prefetch(Index) const {}

    /// out(j, i - begin) = the squared distance from point i to centre j, for i in begin .. end. `begin` and
    /// out.stride are multiples of max_panel_width; the rows of `out` may be overwritten up to the next one.
    virtual void fill(Index begin, Index end, MatrixView<T> out) const = 0;

    /// found[p] = the centre with the least squared(rows[p], .), the lowest of equals. Only the centres
    /// listed in `among` count, or all if it is empty. `limits` may be null. If it is not, and no centre is
    /// within the squared distance limits[p], found[p] may be any centre, or -1 for none; then only its
    /// `lower` holds, for all the others.
    virtual void nearest(std::span<const Index> rows, std::span<const Label> among, const double* limits,
                         Nearest* found, int worker) = 0;

    /// Appends, in no particular order, each pair with squared(rows[p], j) < limits[p].
    virtual void within(std::span<const Index> rows, const double* limits, std::vector<NearPair>& pairs,
                        int worker) = 0;

protected:
    Nearest nearest_by_measuring(Index i, Index k, std::span<const Label> among) const {
        Measured measured;
        for (Label j = 0; among.empty() && j < k; ++j) measured.see(j, squared(i, j));
        for (const Label j : among) measured.see(j, squared(i, j));
        return measured.bounds();
    }
};

/// The method of Distances that will be called, besides `squared`.
enum class Query { squared, fill, nearest, within };

/// What is to come, for which the points may keep a copy of themselves.
enum class Workload { one_pass, fills, searches };

/// What a view of some points is centred on. The points of one cluster may lie far from the rest.
enum class Origin { shared, own };

template <Real T>
class Points {
public:
    virtual ~Points() = default;

    Index size() const { return size_; }
    Index dimension() const { return length(scaling_.origin); }
    const linalg::Standardization<T>& scaling() const { return scaling_; }
    double scale() const { return scaling_.scale; }
    const T* origin() const { return scaling_.origin.data(); }
    double weight(Index i) const { return weights_.empty() ? 1 : weights_[i]; }
    /// The weights from point i on, or null if all are 1.
    const double* weights_from(Index i) const { return weights_.empty() ? nullptr : &weights_[i]; }

    /// The operations that one distance takes, on average.
    virtual Index cost() const = 0;
    virtual bool is_dense() const = 0;
    virtual void copy_row(Index i, T* out) const = 0;
    virtual bool same_rows(Index i, Index j) const = 0;
    /// sums[slots[i]] += weight(i) * (point i - origin) for each i in `rows`. Null slots are 0.
    virtual void add_rows(std::span<const Index> rows, const Label* slots, double* sums) const = 0;
    virtual std::unique_ptr<Distances<T>> distances_to(MatrixView<const T> centers, Query query,
                                                       Context& context) = 0;
    virtual void expect(Workload, Context&) {}

    /// A view of some of the points, in the same units. They keep their weights unless others are given.
    std::unique_ptr<Points> select(std::span<const Index> rows, std::vector<double> weights = {},
                                   Origin origin = Origin::shared) const {
        if (weights.empty() && !weights_.empty()) {
            for (const Index i : rows) weights.push_back(weights_[i]);
        }
        std::unique_ptr<Points> part = view_of(rows, origin);
        part->own_weights_ = std::move(weights);
        part->weights_ = part->own_weights_;
        part->may_copy = may_copy;
        part->on_sphere = on_sphere;
        return part;
    }

    bool may_copy = true;    // whether there is memory for a large copy
    bool on_sphere = false;  // whether the points have unit length, and their means are scaled to it

protected:
    Points(Index size, linalg::Standardization<T> scaling, std::span<const double> weights)
        : scaling_(std::move(scaling)), size_(size), weights_(weights) {
        require(size > 0 && dimension() > 0, "there must be at least one point and one coordinate");
        require(weights.empty() || length(weights) == size, "there must be one weight for each point");
    }

    /// Those rows, without weights.
    virtual std::unique_ptr<Points> view_of(std::span<const Index> rows, Origin origin) const = 0;

    linalg::Standardization<T> scaling_;

private:
    Index size_;
    std::span<const double> weights_;
    std::vector<double> own_weights_;
};

/// Weights are positive, or empty for ones. The data and the weights must outlive the result.
template <Real T>
std::unique_ptr<Points<T>> dense_points(DenseRows<T> data, linalg::Standardization<T> scaling,
                                        std::span<const double> weights);

template <Real T>
std::unique_ptr<Points<T>> dense_points(MatrixView<const T> data, linalg::Standardization<T> scaling,
                                        std::span<const double> weights) {
    require(data.stride == data.cols, "the rows must be contiguous");
    return dense_points(DenseRows<T>(data), std::move(scaling), weights);
}

/// The same for the rows of a CSR matrix, whose origin stays at zero.
template <Real T>
std::unique_ptr<Points<T>> sparse_points(const SparseView<T>& data, T scale, std::span<const double> weights);

/// How many points make a task, if each is compared with k centres: whole panels, at most `most`.
template <Real T>
Index points_per_task(const Points<T>& points, Index k, Index most = 4096) {
    return std::min(most, round_up(chunk_size(points.cost() * k, 1 << 24), simd::max_panel_width));
}

/// How many of `count` points make a task of searching. A search of dense points calls checkpoint itself, and
/// does better on long lists.
template <Real T>
Index searches_per_task(const Points<T>& points, Index k, Index count) {
    const Index most = std::clamp<Index>(round_up(count / 16, simd::max_panel_width), 256, 4096);
    return std::max<Index>(points_per_task(points, k, most), points.is_dense() ? 256 : 0);
}

/// The listed points as the rows of a matrix.
template <Real T>
Buffer<T> gather_rows(const Points<T>& points, std::span<const Index> rows) {
    Buffer<T> matrix(length(rows) * points.dimension());
    for (Index r = 0; r < length(rows); ++r) points.copy_row(rows[r], &matrix[r * points.dimension()]);
    return matrix;
}

}  // namespace statblitz::cluster
