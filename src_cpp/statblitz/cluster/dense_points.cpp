#include <optional>

#include "statblitz/cluster/points.hpp"
#include "statblitz/linalg/byte_screen.hpp"
#include "statblitz/simd/cluster.hpp"

namespace statblitz::cluster {
namespace {

template <Real T>
class DenseDistances final : public Distances<T> {
public:
    /// `panels`, the packed points, and `rounded` may be null.
    DenseDistances(MatrixView<const T> points, const linalg::Standardization<T>& scaling, const T* panels,
                   const linalg::ByteRows* rounded, MatrixView<const T> centers, Query query,
                   Context& context)
        : points_(points), centers_(centers), scaling_(scaling), panels_(panels) {
        if (query == Query::squared) return;
        const Index k = centers.rows, d = centers.cols;
        prepared_ = Buffer<T>(k * d);
        for (Index j = 0; j < k; ++j) {
            T* row = &prepared_[j * d];
            if (query == Query::fill) {
                for (Index c = 0; c < d; ++c) row[c] = centers(j, c) * scaling.scale;
                continue;
            }
            for (Index c = 0; c < d; ++c) row[c] = (centers(j, c) - scaling.origin[c]) * scaling.scale * -2;
            const double norm =
                kernels_.squared_distance(centers.row(j), scaling.origin.data(), d, scaling.scale);
            norms_.push_back(static_cast<T>(norm));
            if (!(norm <
                  std::numeric_limits<T>::max() / 16)) {  // only points that are not trusted are near it
                std::fill_n(row, d, 0);
                norms_.back() = std::numeric_limits<T>::max() / 16;
            }
        }
        if (rounded) screen_.emplace(points, *rounded, centers, scaling, context);
    }

    double squared(Index i, Index j) const override {
        return kernels_.squared_distance(points_.row(i), centers_.row(j), points_.cols, scaling_.scale);
    }

    void fill(Index begin, Index end, MatrixView<T> out) const override {
        const Index d = points_.cols, width = kernels_.width;
        Buffer<T> scratch(panels_ ? 0 : d * width);
        for (Index i = begin; i < end; i += width) {
            if (!panels_) {
                linalg::pack_rows<T>(
                    points_, end - i, [i](Index p) { return i + p; }, nullptr, scaling_.scale,
                    scratch.data());
            }
            kernels_.squared_distances(panels_ ? panels_ + i * d : scratch.data(), d, prepared_.data(),
                                       centers_.rows, &out(0, i - begin), out.stride);
        }
    }

    void nearest(std::span<const Index> rows, Label* labels, float* margins, int worker) override {
        constexpr Index batch = simd::max_panel_width;
        const Index d = points_.cols, k = centers_.rows;
        Buffer<T> panel(d * kernels_.width);
        Label found[batch];
        float margin[batch];
        Index failures = 0;
        for (Index first = 0; first < length(rows); first += batch) {
            const auto part = rows.subspan(first, std::min(batch, length(rows) - first));
            const bool worth_trying = screen_ && failures <= 1 + first / batch / 4;
            const bool screened = worth_trying && screen_->search(part, found, margin, worker);
            failures += worth_trying && !screened;
            if (!screened) {
                const Index ahead = std::min(length(rows), first + 2 * batch);
                for (Index r = first + batch; r < ahead; ++r) __builtin_prefetch(points_.row(rows[r]));
                for (Index p = 0; p < length(part); p += kernels_.width) {
                    linalg::pack_rows(
                        points_, length(part) - p, [&](Index lane) { return part[p + lane]; },
                        scaling_.origin.data(), scaling_.scale, panel.data());
                    kernels_.nearest(panel.data(), d, prepared_.data(), norms_.data(), k, found + p,
                                     margin + p);
                }
            }
            for (Index p = 0; p < length(part); ++p) {
                if (!screened && !(margin[p] > 0))
                    found[p] = this->nearest_by_measuring(part[p], k, margin[p]);
                labels[part[p]] = found[p];
                margins[part[p]] = margin[p];
            }
        }
    }

private:
    const simd::PairwiseKernels<T>& kernels_ = simd::pairwise_kernels().of<T>();
    MatrixView<const T> points_, centers_;
    const linalg::Standardization<T>& scaling_;
    const T* panels_;
    Buffer<T> prepared_;  // the centres as the query's kernel takes them
    std::vector<T> norms_;
    std::optional<linalg::ByteScreen<T>> screen_;
};

template <Real T>
class DensePoints final : public Points<T> {
public:
    DensePoints(MatrixView<const T> data, linalg::Standardization<T> scaling, std::span<const double> weights)
        : Points<T>(data.rows, std::move(scaling), weights), data_(data) {}

    Index cost() const override { return data_.cols; }

    void copy_row(Index i, T* out) const override { std::ranges::copy(data_.row_span(i), out); }

    bool same_rows(Index i, Index j) const override {
        return std::ranges::equal(data_.row_span(i), data_.row_span(j));
    }

    void add_rows(std::span<const Index> rows, const Label* labels, double* sums) const override {
        simd::cluster_kernels().of<T>().add_rows(data_.data, data_.cols, this->origin(), rows.data(),
                                                 length(rows), labels, this->weights_from(0), sums);
    }

    std::unique_ptr<Distances<T>> distances_to(MatrixView<const T> centers, Query query,
                                               Context& context) override {
        const bool screen =
            query == Query::nearest && data_.rows >= 256 && linalg::screening_pays(data_.cols, centers.rows);
        if (screen && rounded_.words == 0) rounded_ = linalg::round_points(data_, this->scaling_, context);
        return std::make_unique<DenseDistances<T>>(data_, this->scaling_, panels_.data(),
                                                   screen ? &rounded_ : nullptr, centers, query, context);
    }

    void expect_sweeps(bool expected, Context& context) override {
        panels_ = {};
        if (!expected || !this->may_copy) return;
        rounded_ = {};  // one copy at a time
        const Index width = simd::pairwise_kernels().of<T>().width, d = data_.cols;
        Buffer<T> panels(round_up(data_.rows, width) * d);
        context.parallel_chunks(data_.rows, points_per_task(*this, 64), [&](Index begin, Index end, int) {
            for (Index i = begin; i < end; i += width) {
                linalg::pack_rows<T>(
                    data_, end - i, [i](Index p) { return i + p; }, nullptr, this->scaling_.scale,
                    &panels[i * d]);
            }
        });
        panels_ = std::move(panels);
    }

private:
    MatrixView<const T> data_;
    Buffer<T> panels_;
    linalg::ByteRows rounded_;
};

}  // namespace

template <Real T>
std::unique_ptr<Points<T>> dense_points(MatrixView<const T> data, linalg::Standardization<T> scaling,
                                        std::span<const double> weights) {
    require(length(scaling.origin) == data.cols && data.stride == data.cols,
            "the origin does not fit the points");
    return std::make_unique<DensePoints<T>>(data, std::move(scaling), weights);
}

template std::unique_ptr<Points<float>> dense_points(MatrixView<const float>, linalg::Standardization<float>,
                                                     std::span<const double>);
template std::unique_ptr<Points<double>> dense_points(MatrixView<const double>,
                                                      linalg::Standardization<double>,
                                                      std::span<const double>);

}  // namespace statblitz::cluster
