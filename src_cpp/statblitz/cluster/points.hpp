// What the k-means algorithms know of their data, whether dense or sparse. All distances are in standardised
// units, that is, multiplied by scale().
#pragma once

#include "statblitz/core/sparse.hpp"
#include "statblitz/linalg/standardization.hpp"

namespace statblitz::cluster {

using Label = std::int32_t;

/// The distances from the points to one set of centres, which must not change while this exists.
template <Real T>
class Distances {
public:
    virtual ~Distances() = default;

    /// The squared distance from point i to centre j, free of cancellation.
    virtual double squared(Index i, Index j) const = 0;

    /// out(j, i - begin) = the squared distance from point i to centre j, for i in begin .. end. `begin` and
    /// out.stride are multiples of max_panel_width; the rows of `out` may be overwritten up to the next one.
    virtual void fill(Index begin, Index end, MatrixView<T> out) const = 0;

    /// For each i in `rows`, the centre with the least squared(i, .), the first of equals, and a lower bound
    /// on how much farther the runner-up is. `labels` and `margins` are indexed by i.
    virtual void nearest(std::span<const Index> rows, Label* labels, float* margins, int worker) = 0;

protected:
    Label nearest_by_measuring(Index i, Index k, float& margin) const {
        double least = std::numeric_limits<double>::infinity(), second = least;
        Label label = 0;
        for (Label j = 0; j < k; ++j) {
            const double distance = squared(i, j);
            second = std::min(second, std::max(least, distance));
            if (distance < least) {
                least = distance;
                label = j;
            }
        }
        margin = static_cast<float>(std::min(std::sqrt(second) * (1 - 1e-6) - std::sqrt(least), 1e30));
        return label;
    }
};

enum class Query { squared, fill, nearest };  // the costliest method of Distances that will be called

template <Real T>
class Points {
public:
    virtual ~Points() = default;

    Index size() const { return size_; }
    Index dimension() const { return length(scaling_.origin); }
    double scale() const { return scaling_.scale; }
    const T* origin() const { return scaling_.origin.data(); }
    double weight(Index i) const { return weights_.empty() ? 1 : weights_[i]; }
    /// The weights from point i on, or null if all are 1.
    const double* weights_from(Index i) const { return weights_.empty() ? nullptr : &weights_[i]; }

    /// The operations that one distance takes, on average.
    virtual Index cost() const = 0;
    virtual void copy_row(Index i, T* out) const = 0;
    virtual bool same_rows(Index i, Index j) const = 0;
    /// sums[labels[i]] += weight(i) * (point i - origin) for each i in `rows`.
    virtual void add_rows(std::span<const Index> rows, const Label* labels, double* sums) const = 0;
    virtual std::unique_ptr<Distances<T>> distances_to(MatrixView<const T> centers, Query query,
                                                       Context& context) = 0;
    /// Says whether many calls of Distances::fill are to come, for which a copy of the points may be kept.
    virtual void expect_sweeps(bool, Context&) {}

    bool may_copy = true;  // whether there is memory for that copy

protected:
    Points(Index size, linalg::Standardization<T> scaling, std::span<const double> weights)
        : scaling_(std::move(scaling)), size_(size), weights_(weights) {
        require(size > 0 && dimension() > 0, "there must be at least one point and one coordinate");
        require(weights.empty() || length(weights) == size, "there must be one weight for each point");
    }

    linalg::Standardization<T> scaling_;

private:
    Index size_;
    std::span<const double> weights_;
};

/// Weights are positive, or empty for ones. The data and the weights must outlive the result.
template <Real T>
std::unique_ptr<Points<T>> dense_points(MatrixView<const T> data, linalg::Standardization<T> scaling,
                                        std::span<const double> weights);

/// The same for the rows of a CSR matrix, whose origin stays at zero.
template <Real T>
std::unique_ptr<Points<T>> sparse_points(const SparseView<T>& data, T scale, std::span<const double> weights);

/// How many points make a task, if each is compared with k centres: whole panels, at most `most`.
template <Real T>
Index points_per_task(const Points<T>& points, Index k, Index most = 4096) {
    return std::min(most, round_up(chunk_size(points.cost() * k, 1 << 24), simd::max_panel_width));
}

}  // namespace statblitz::cluster
