#include <mutex>

#include "statblitz/cluster/points.hpp"

namespace statblitz::cluster {
namespace {

constexpr double square(double x) {
    return x * x;
}

/// A sum that keeps its rounding errors, so that the difference of two keeps its digits.
struct CompensatedSum {
    double sum = 0, error = 0;
    Index terms = 0;

    void add_square(double x) {
        if (x == 0) return;
        const double term = square(x), total = sum + term, added = total - sum;
        error += (sum - (total - added)) + (term - added);
        sum = total;
        ++terms;
    }
};

template <Real T>
class SparseDistances final : public Distances<T> {
public:
    SparseDistances(const SparseView<T>& points, double scale, MatrixView<const T> centers, Query query,
                    Context& context)
        : points_(points),
          centers_(centers),
          scale_(scale),
          norms_(centers.rows),
          exact_norms_(centers.rows),
          summed_(centers.rows),
          padded_(round_up(centers.rows, simd::product_padding)) {
        const Index k = centers.rows, d = centers.cols;
        const std::vector<T> zero(d);
        context.parallel_chunks(k, chunk_size(d), [&](Index begin, Index end, int) {
            for (Index j = begin; j < end; ++j) {
                norms_[j] = kernels_.squared_distance(centers.row(j), zero.data(), d, scale);
            }
        });
        if (query == Query::squared) return;
        transposed_ = Buffer<T>(d * padded_);
        context.parallel_chunks(d, std::max<Index>(128, chunk_size(padded_, 1 << 15)),
                                [&](Index begin, Index end, int) {
                                    // Eight centres at a time fill a cache line, and are few enough streams
                                    // to be prefetched.
                                    for (Index first = 0; first < padded_; first += simd::product_padding) {
                                        const T* rows[simd::product_padding];
                                        for (Index j = 0; j < simd::product_padding; ++j) {
                                            rows[j] = first + j < k ? centers.row(first + j) : zero.data();
                                        }
                                        for (Index c = begin; c < end; ++c) {
                                            T* out = &transposed_[c * padded_ + first];
                                            for (Index j = 0; j < simd::product_padding; ++j)
                                                out[j] = static_cast<T>(rows[j][c] * scale);
                                        }
                                    }
                                });
    }

    double squared(Index i, Index j) const override {
        const T* center = centers_.row(j);
        const Index begin = points_.starts[i], end = points_.starts[i + 1];
        double stored = 0, covered = 0;
        for (Index e = begin; e < end; ++e) {
            const double value = center[points_.indices[e]];
            stored += square((points_.values[e] - value) * scale_);
            covered += square(value * scale_);
        }
        const double distance = stored + (norms_[j] - covered);
        if (distance > 1e-4 * norms_[j]) return distance;
        // The subtraction cancelled, as it does for each copy of a repeated row.
        CompensatedSum part;
        for (Index e = begin; e < end; ++e) part.add_square(center[points_.indices[e]] * scale_);
        CompensatedSum& whole = exact_norms_[j];
        std::call_once(summed_[j], [&] {
            for (const T value : centers_.row_span(j)) whole.add_square(value * scale_);
        });
        if (part.terms == whole.terms) return stored;
        const double rest = (whole.sum - part.sum) + (whole.error - part.error);
        if (stored + rest > 1e-14 * norms_[j]) return stored + rest;
        for (Index c = 0, e = begin; c < centers_.cols; ++c) {
            if (e < end && points_.indices[e] == c) {
                ++e;
            } else {
                stored += square(center[c] * scale_);
            }
        }
        return stored;
    }

    void fill(Index begin, Index end, MatrixView<T> out) const override {
        Buffer<double> distances(padded_);
        for (Index i = begin; i < end; ++i) {
            const double own = expand(i, distances.data());
            for (Index j = 0; j < centers_.rows; ++j) {
                out(j, i - begin) = static_cast<T>(distances[j] > 1e-4 * own ? distances[j] : squared(i, j));
            }
        }
    }

    void nearest(std::span<const Index> rows, std::span<const Label> among, const double*, Nearest* found,
                 int) override {
        const Index k = among.empty() ? centers_.rows : length(among);
        Buffer<double> distances(padded_);
        for (Index r = 0; r < length(rows); ++r) {
            const double own = expand(rows[r], distances.data());
            double least = std::numeric_limits<double>::max(), second = least;
            Label label = 0;
            for (Label number = 0; number < k; ++number) {
                const Label j = among.empty() ? number : among[number];
                label = distances[j] < least ? j : label;
                second = std::min(second, std::max(least, distances[j]));
                least = std::min(least, distances[j]);
            }
            const double error = error_of(own, least);
            found[r] = {label, rounded_up(std::sqrt(least + error)), rounded_down(std::sqrt(second - error))};
            if (!(found[r].lower > found[r].upper)) found[r] = this->nearest_by_measuring(rows[r], k, among);
        }
    }

    void within(std::span<const Index> rows, const double* limits, std::vector<NearPair>& pairs,
                int) override {
        Buffer<double> distances(padded_);
        for (std::int32_t r = 0; r < length(rows); ++r) {
            const double cutoff = limits[r] + error_of(expand(rows[r], distances.data()), limits[r]);
            for (Label j = 0; j < centers_.rows; ++j) {
                if (distances[j] > cutoff) continue;
                if (const double distance = squared(rows[r], j); distance < limits[r])
                    pairs.push_back({r, j, distance});
            }
        }
    }

private:
    /// A bound on the rounding in `expand`, for a point of squared norm `own` at about that squared distance.
    double error_of(double own, double distance) const {
        return 8 * static_cast<double>(centers_.cols + 4) * 0x1p-52 * (own + std::abs(distance)) + 1e-290;
    }

    /// Writes |x|^2 - 2 x.c + |c|^2 for every centre and returns |x|^2.
    double expand(Index i, double* distances) const {
        const T* values = points_.values.data() + points_.starts[i];
        kernels_.sparse_products(values, points_.indices.data() + points_.starts[i], points_.count(i),
                                 -2 * scale_, transposed_.data(), padded_, distances);
        double own = 0;
        for (Index e = 0; e < points_.count(i); ++e) own += square(values[e] * scale_);
        for (Index j = 0; j < centers_.rows; ++j) distances[j] += own + norms_[j];
        return own;
    }

    const simd::PairwiseKernels<T>& kernels_ = simd::pairwise_kernels().of<T>();
    SparseView<T> points_;
    MatrixView<const T> centers_;
    double scale_;
    std::vector<double> norms_;
    mutable std::vector<CompensatedSum> exact_norms_;  // each summed when it is first needed
    mutable std::vector<std::once_flag> summed_;
    Index padded_;
    Buffer<T> transposed_;
};

template <Real T>
class SparsePoints final : public Points<T> {
public:
    SparsePoints(const SparseView<T>& data, T scale, std::span<const double> weights)
        : Points<T>(data.lines(), {std::vector<T>(data.line_length), scale}, weights), data_(data) {}

    Index cost() const override { return 8 * (1 + data_.starts.back() / data_.lines()); }

    bool is_dense() const override { return false; }

    void copy_row(Index i, T* out) const override {
        std::fill_n(out, data_.line_length, 0);
        for (Index e = data_.starts[i]; e < data_.starts[i + 1]; ++e) out[data_.indices[e]] = data_.values[e];
    }

    bool same_rows(Index i, Index j) const override {
        const Index a_end = data_.starts[i + 1], b_end = data_.starts[j + 1];
        for (Index a = data_.starts[i], b = data_.starts[j];; ++a, ++b) {
            while (a < a_end && data_.values[a] == 0) ++a;
            while (b < b_end && data_.values[b] == 0) ++b;
            if (a == a_end || b == b_end) return a == a_end && b == b_end;
            if (data_.indices[a] != data_.indices[b] || data_.values[a] != data_.values[b]) return false;
        }
    }

    void add_rows(std::span<const Index> rows, const Label* slots, double* sums) const override {
        for (Index r = 0; r < length(rows); ++r) {
            prefetch_row(rows[std::min(r + 4, length(rows) - 1)]);
            const Index i = rows[r];
            double* sum = slots ? sums + slots[i] * data_.line_length : sums;
            const double weight = this->weight(i);
            for (Index e = data_.starts[i]; e < data_.starts[i + 1]; ++e) {
                sum[data_.indices[e]] += weight * data_.values[e];
            }
        }
    }

    std::unique_ptr<Distances<T>> distances_to(MatrixView<const T> centers, Query query,
                                               Context& context) override {
        return std::make_unique<SparseDistances<T>>(data_, this->scale(), centers, query, context);
    }

private:
    void prefetch_row(Index i) const {
        for (Index e = data_.starts[i]; e < std::min(data_.starts[i + 1], data_.starts[i] + 64); e += 8) {
            __builtin_prefetch(&data_.values[e]);
            __builtin_prefetch(&data_.indices[e]);
        }
    }

    // The rows are copied, which costs little beside their dense centres.
    std::unique_ptr<Points<T>> view_of(std::span<const Index> rows, Origin) const override {
        auto copy = std::make_unique<Storage>();
        for (const Index i : rows) {
            const auto values = data_.values.subspan(data_.starts[i], data_.count(i));
            const auto indices = data_.indices.subspan(data_.starts[i], data_.count(i));
            copy->values.insert(copy->values.end(), values.begin(), values.end());
            copy->indices.insert(copy->indices.end(), indices.begin(), indices.end());
            copy->starts.push_back(length(copy->values));
        }
        const SparseView<T> view{copy->values, copy->indices, copy->starts, data_.line_length};
        auto part = std::make_unique<SparsePoints>(view, this->scaling_.scale, std::span<const double>());
        part->storage_ = std::move(copy);
        return part;
    }

    struct Storage {
        std::vector<T> values;
        std::vector<std::int32_t> indices;
        std::vector<Index> starts = {0};
    };

    SparseView<T> data_;
    std::unique_ptr<Storage> storage_;  // what `data_` views, if it is a copy
};

}  // namespace

template <Real T>
std::unique_ptr<Points<T>> sparse_points(const SparseView<T>& data, T scale,
                                         std::span<const double> weights) {
    return std::make_unique<SparsePoints<T>>(data, scale, weights);
}

template std::unique_ptr<Points<float>> sparse_points(const SparseView<float>&, float,
                                                      std::span<const double>);
template std::unique_ptr<Points<double>> sparse_points(const SparseView<double>&, double,
                                                       std::span<const double>);

}  // namespace statblitz::cluster
