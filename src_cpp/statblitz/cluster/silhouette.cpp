// The points are sorted by cluster, and each meets all the others in that order. So it needs one running sum,
// which is closed where a cluster ends. Dense points come in blocks, and a pair of blocks serves both. Block
// I meets block J in round I + J: that keeps the order, and the pairs of one round have no block in common.
#include "statblitz/cluster/silhouette.hpp"

#include <utility>

#include "statblitz/cluster/groups.hpp"
#include "statblitz/linalg/sparse_pairs.hpp"
#include "statblitz/simd/silhouette.hpp"

namespace statblitz::cluster {
namespace {

constexpr Index least_expanded = 12;  // the dimension from which products are quicker than differences

/// The running sums, by position in the sorted order.
class Sums {
public:
    Sums(std::span<const Label> labels, Index k)
        : open(labels.size()),
          groups_(length(labels), k, [&](Index i) { return labels[i]; }),
          result_{open, std::vector<double>(labels.size(), std::numeric_limits<double>::infinity())} {
        for (Index j = 0; j < k; ++j) {
            const Index size = length(groups_[j]), end = length(ends_) + size;
            ends_.resize(end, end);
            sizes_.resize(end, static_cast<double>(size));
        }
    }

    std::span<const Index> order() const { return groups_.all(); }

    /// Lets the points at first .. last meet those at begin .. end. add(from, to) adds their distances to the
    /// points at from .. to, which are of one cluster, to `open`.
    template <class Add>
    void meet(Index first, Index last, Index begin, Index end, Add add) {
        for (Index from = begin, to; from < end; from = to) {
            to = std::min(end, ends_[from]);
            add(from, to);
            if (to == ends_[from]) close(first, last, to);
        }
    }

    MeanDistances take() { return std::move(result_); }

    std::vector<double> open;

private:
    void close(Index first, Index last, Index end) {
        const double size = sizes_[end - 1];
        for (Index p = first; p < last; ++p) {
            const Index i = order()[p];
            const double sum = std::exchange(open[p], 0);
            if (ends_[p] == end) {
                result_.own[i] = sum / std::max(size - 1, 1.0);
            } else if (!(sum / size >= result_.other[i]) && !std::isnan(result_.other[i])) {
                result_.other[i] = sum / size;
            }
        }
    }

    Groups groups_;
    std::vector<Index> ends_;  // where the cluster of each position ends
    std::vector<double> sizes_;
    MeanDistances result_;
};

/// One worker's room for a pair of blocks. The first goes into panels, and the second's rows sweep over them.
template <Real T>
class BlockPair {
public:
    BlockPair(const DenseRows<T>& points, T scale, bool manhattan, Index block)
        : points_(points),
          d_(points.cols),
          scale_(scale),
          manhattan_(manhattan),
          expands_(!manhattan && d_ >= least_expanded),
          origin_(d_, 0),
          rows_(block * d_),
          norms_(block),
          panel_(width_ * d_),
          strip_(block * width_),
          exact_rows_(simd::max_panel_width * d_),
          exact_strip_(simd::max_panel_width * width_),
          scratch_(points.scratch(width_)),
          doubtful_(block) {}

    void meet(Index first, Index last, Index begin, Index end, Sums& sums, Context& context) {
        const auto order = sums.order();
        // About a point of the first block, the norms are small wherever the distances are.
        if (expands_) points_.copy(order[(first + last) / 2], origin_.data());
        for (Index p = begin; p < end; ++p) {
            points_.prefetch(order[std::min(p + 2, end - 1)]);
            norms_[p - begin] = kernels_.standardize(points_.read(order[p], scratch_.data()), d_,
                                                     origin_.data(), scale_, &rows_[(p - begin) * d_]);
        }
        for (Index p = first; p < last; p += width_) {
            context.checkpoint();
            const Index used = std::min(width_, last - p);
            measure(order.subspan(p, used), order.subspan(begin, end - begin));
            sums.meet(p, p + used, begin, end, [&](Index from, Index to) {
                kernels_.add_columns(&strip_[(from - begin) * width_], to - from, used, &sums.open[p]);
            });
            if (first == begin) continue;
            sums.meet(begin, end, p, p + used, [&](Index from, Index to) {
                kernels_.add_rows(strip_.data(), end - begin, from - p, to - p, &sums.open[begin]);
            });
        }
    }

private:
    void measure(std::span<const Index> lanes, std::span<const Index> others) {
        const auto pack = [&](const T* origin) {
            points_.pack(
                length(lanes), [&](Index p) { return lanes[p]; }, origin, scale_, scratch_.data(),
                panel_.data());
        };
        pack(origin_.data());
        const Index m = length(others);
        if (!expands_) {
            return (manhattan_ ? kernels_.manhattan : kernels_.euclidean)(panel_.data(), d_, rows_.data(), m,
                                                                          strip_.data());
        }
        const Index count = kernels_.expanded(panel_.data(), d_, rows_.data(), norms_.data(), m,
                                              strip_.data(), doubtful_.data());
        if (count > 0) pack(nullptr);
        for (Index first = 0; first < count; first += simd::max_panel_width) {
            const Index batch = std::min(simd::max_panel_width, count - first);
            for (Index r = 0; r < batch; ++r) {
                kernels_.standardize(points_.read(others[doubtful_[first + r]], scratch_.data()), d_, nullptr,
                                     scale_, &exact_rows_[r * d_]);
            }
            kernels_.euclidean(panel_.data(), d_, exact_rows_.data(), batch, exact_strip_.data());
            for (Index r = 0; r < batch; ++r) {
                std::copy_n(&exact_strip_[r * width_], width_, &strip_[doubtful_[first + r] * width_]);
            }
        }
    }

    const simd::SilhouetteKernels<T>& kernels_ = simd::silhouette_kernels().of<T>();
    const Index width_ = simd::pairwise_kernels().of<T>().width;
    const DenseRows<T>& points_;
    Index d_;
    T scale_;
    bool manhattan_, expands_;
    Buffer<T> origin_, rows_, norms_, panel_, strip_, exact_rows_, exact_strip_, scratch_;
    Buffer<Index> doubtful_;
};

}  // namespace

template <Real T>
MeanDistances mean_distances(const DenseRows<T>& points, std::span<const Label> labels, Index k,
                             bool manhattan, Context& context) {
    const Index n = points.rows, block = std::clamp<Index>(round_up(n / 24, simd::max_panel_width), 64, 1024);
    const Index blocks = ceil_div(n, block);
    const T scale = points.standardization().scale;
    Sums sums(labels, k);
    std::vector<std::unique_ptr<BlockPair<T>>> pairs(context.n_threads());
    for (Index round = 0; round < 2 * blocks - 1; ++round) {
        const Index lowest = std::max<Index>(0, round - blocks + 1);
        context.parallel_for(round / 2 - lowest + 1, [&](Index task, int worker) {
            if (!pairs[worker])
                pairs[worker] = std::make_unique<BlockPair<T>>(points, scale, manhattan, block);
            const Index first = (lowest + task) * block, begin = round * block - first;
            pairs[worker]->meet(first, std::min(n, first + block), begin, std::min(n, begin + block), sums,
                                context);
        });
    }
    return sums.take();
}

MeanDistances mean_distances(const SparseView<double>& points, std::span<const Label> labels, Index k,
                             Context& context) {
    const Index n = points.lines();
    Sums sums(labels, k);
    const linalg::SparsePairs pairs(points, sums.order());
    context.parallel_chunks(n, 16, [&](Index begin, Index end, int) {
        Buffer<double> distances(n);
        for (Index p = begin; p < end; ++p) {
            context.checkpoint();
            pairs.squared_distances(points, sums.order()[p], distances.data());
            for (double& distance : distances) distance = std::sqrt(distance);
            sums.meet(p, p + 1, 0, n, [&](Index from, Index to) {
                sums.open[p] = std::reduce(distances.begin() + from, distances.begin() + to);
            });
        }
    });
    return sums.take();
}

template MeanDistances mean_distances(const DenseRows<float>&, std::span<const Label>, Index, bool, Context&);
template MeanDistances mean_distances(const DenseRows<double>&, std::span<const Label>, Index, bool,
                                      Context&);

}  // namespace statblitz::cluster
