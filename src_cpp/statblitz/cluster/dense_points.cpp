#include <bit>
#include <mutex>
#include <optional>

#include "statblitz/cluster/byte_screen.hpp"

namespace statblitz::cluster {
namespace {

constexpr Index small_copy = 1 << 25;  // bytes that any fit may spend on a copy of its points

/// Room for two converted rows, which each thread keeps.
template <Real T>
T* spare_rows(const DenseRows<T>& rows) {
    if (rows.in_place()) return nullptr;
    thread_local std::vector<T> spare;
    if (length(spare) < 2 * rows.cols) spare.resize(2 * rows.cols);
    return spare.data();
}

template <Real T>
class DenseDistances final : public Distances<T> {
public:
    /// `panels`, the packed points, may be null. Without `rounded`, 8-bit products are not used.
    DenseDistances(const DenseRows<T>& points, const linalg::Standardization<T>& scaling, const T* panels,
                   const ByteRows* rounded, MatrixView<const T> centers, Query query, Context& context)
        : points_(points),
          centers_(centers),
          scaling_(scaling),
          panels_(panels),
          query_(query),
          context_(context) {
        if (rounded) screen_.emplace(points, *rounded, centers, scaling, context);
    }

    double squared(Index i, Index j) const override {
        return kernels_.squared_distance(points_.read(i, spare_rows(points_)), centers_.row(j), points_.cols,
                                         scaling_.scale);
    }

    void prefetch(Index i) const override { points_.prefetch(i); }

    void fill(Index begin, Index end, MatrixView<T> out) const override {
        const Index d = points_.cols, width = kernels_.width;
        const T* centers = prepared();
        Buffer<T> panel(panels_ ? 0 : d * width), scratch = points_.scratch(width);
        for (Index i = begin; i < end; i += width) {
            if (!panels_) {
                points_.pack(
                    end - i, [i](Index p) { return i + p; }, nullptr, scaling_.scale, scratch.data(),
                    panel.data());
            }
            kernels_.squared_distances(panels_ ? panels_ + i * d : panel.data(), d, centers, centers_.rows,
                                       &out(0, i - begin), out.stride);
        }
    }

    void nearest(std::span<const Index> rows, std::span<const Label> among, const double* limits,
                 Nearest* found, int worker) override {
        if (!screen_) return nearest_in_floats(rows, length(rows), std::identity(), among, found);
        const std::vector<Index> left = screen_->nearest(rows, among, limits, found, worker);
        nearest_in_floats(rows, length(left), [&](Index r) { return left[r]; }, among, found);
    }

    void within(std::span<const Index> rows, const double* limits, std::vector<NearPair>& pairs,
                int worker) override {
        if (!screen_) return within_in_floats(rows, length(rows), std::identity(), limits, pairs);
        const std::vector<Index> left = screen_->within(rows, limits, pairs, worker);
        within_in_floats(rows, length(left), [&](Index r) { return left[r]; }, limits, pairs);
    }

private:
    /// The centres as the query's kernel takes them. A search in 8 bits may never need them.
    const T* prepared() const {
        std::call_once(is_prepared_, [&] {
            const Index k = centers_.rows, d = centers_.cols;
            const T *origin = scaling_.origin.data(), scale = scaling_.scale;
            prepared_ = Buffer<T>(k * d);
            for (Index j = 0; j < k; ++j) {
                T* row = &prepared_[j * d];
                const T* center = centers_.row(j);
                if (query_ != Query::nearest) {
                    for (Index c = 0; c < d; ++c) row[c] = center[c] * scale;
                    continue;
                }
                for (Index c = 0; c < d; ++c) row[c] = (center[c] - origin[c]) * scale * -2;
                constexpr T far = std::numeric_limits<T>::max() / 16;
                const double norm = kernels_.squared_distance(center, origin, d, scale);
                norms_.push_back(norm < far ? static_cast<T>(norm) : far);
                if (!(norm < far)) std::fill_n(row, d, 0);  // only points that are not trusted are near it
            }
        });
        return prepared_.data();
    }

    /// Calls body(first, lanes in use, panel) for the rows at position_of(0), ..., position_of(count - 1).
    template <class PositionOf, class Body>
    void for_panels(std::span<const Index> rows, Index count, PositionOf position_of, const T* origin,
                    Index k, Body body) const {
        const Index d = points_.cols, width = kernels_.width;
        Buffer<T> panel(d * width), scratch = points_.scratch(width);
        for (Index first = 0; first < count; first += width) {
            if (k * d > 1 << 14) context_.checkpoint();
            const Index used = std::min(width, count - first);
            for (Index r = first + used; r < std::min(count, first + 2 * width); ++r) {
                points_.prefetch_start(rows[position_of(r)]);
            }
            points_.pack(
                used, [&](Index p) { return rows[position_of(first + p)]; }, origin, scaling_.scale,
                scratch.data(), panel.data());
            body(first, used, panel.data());
        }
    }

    template <class PositionOf>
    void nearest_in_floats(std::span<const Index> rows, Index count, PositionOf position_of,
                           std::span<const Label> among, Nearest* found) const {
        if (count == 0) return;
        const Index d = points_.cols, k = among.empty() ? centers_.rows : length(among);
        const T* doubled = prepared();
        const T* norms = norms_.data();
        Buffer<T> gathered;
        if (!among.empty()) {
            gathered = Buffer<T>(k * (d + 1));
            for (Index j = 0; j < k; ++j) {
                std::copy_n(doubled + among[j] * d, d, &gathered[j * d]);
                gathered[k * d + j] = norms[among[j]];
            }
            doubled = gathered.data();
            norms = doubled + k * d;
        }
        for_panels(rows, count, position_of, scaling_.origin.data(), k,
                   [&](Index first, Index used, const T* panel) {
                       Label labels[simd::max_panel_width];
                       float upper[simd::max_panel_width], lower[simd::max_panel_width];
                       kernels_.nearest(panel, d, doubled, norms, k, labels, upper, lower);
                       for (Index p = 0; !among.empty() && p < used; ++p) labels[p] = among[labels[p]];
                       int all_decided = 1;
                       for (Index p = 0; p < used; ++p) all_decided &= lower[p] > upper[p];
                       for (Index p = 0; p < used; ++p)
                           found[position_of(first + p)] = {labels[p], upper[p], lower[p]};
                       for (Index p = 0; !all_decided && p < used; ++p) {
                           if (lower[p] > upper[p]) continue;
                           if (k * d > 1 << 14) context_.checkpoint();
                           const Index at = position_of(first + p);
                           found[at] = this->nearest_by_measuring(rows[at], k, among);
                       }
                   });
    }

    template <class PositionOf>
    void within_in_floats(std::span<const Index> rows, Index count, PositionOf position_of,
                          const double* limits, std::vector<NearPair>& pairs) const {
        if (count == 0) return;
        const Index d = points_.cols, k = centers_.rows;
        const double widening = std::exp(static_cast<double>(d + 4) * std::numeric_limits<T>::epsilon());
        const T* centers = prepared();
        Buffer<std::uint32_t> near(k);
        for_panels(rows, count, position_of, nullptr, k, [&](Index first, Index used, const T* panel) {
            T cutoffs[simd::max_panel_width] = {};
            for (Index p = 0; p < used; ++p) {
                const double cutoff =
                    limits[position_of(first + p)] * widening + std::numeric_limits<T>::min();
                cutoffs[p] = cutoff < std::numeric_limits<T>::max() ? static_cast<T>(cutoff)
                                                                    : std::numeric_limits<T>::infinity();
            }
            kernels_.within(panel, d, centers, k, cutoffs, near.data());
            const std::uint32_t in_use = ~0u >> (32 - used);
            for (Label j = 0; j < k; ++j) {
                for (std::uint32_t bits = near[j] & in_use; bits; bits &= bits - 1) {
                    const auto at = static_cast<std::int32_t>(position_of(first + std::countr_zero(bits)));
                    const double distance = squared(rows[at], j);
                    if (distance < limits[at]) pairs.push_back({at, j, distance});
                }
            }
        });
    }

    const simd::PairwiseKernels<T>& kernels_ = simd::pairwise_kernels().of<T>();
    const DenseRows<T>& points_;
    MatrixView<const T> centers_;
    const linalg::Standardization<T>& scaling_;
    const T* panels_;
    Query query_;
    Context& context_;
    mutable std::once_flag is_prepared_;
    mutable Buffer<T> prepared_;
    mutable std::vector<T> norms_;
    std::optional<ByteScreen<T>> screen_;
};

template <Real T>
class DensePoints final : public Points<T> {
public:
    DensePoints(DenseRows<T> data, linalg::Standardization<T> scaling, std::span<const double> weights)
        : Points<T>(data.rows, std::move(scaling), weights), data_(std::move(data)) {}

    Index cost() const override { return data_.cols; }
    bool is_dense() const override { return true; }

    void copy_row(Index i, T* out) const override { data_.copy(i, out); }

    bool same_rows(Index i, Index j) const override {
        T* spare = spare_rows(data_);
        const T* first = data_.read(i, spare, 0);
        return std::equal(first, first + data_.cols, data_.read(j, spare, 1));
    }

    void add_rows(std::span<const Index> rows, const Label* slots, double* sums) const override {
        const auto add = simd::cluster_kernels().of<T>().add_rows;
        if (const T* stored = data_.in_place()) {
            return add(stored, data_.cols, this->origin(), rows.data(), length(rows), data_.sources(), slots,
                       this->weights_from(0), sums);
        }
        constexpr Index only = 0;
        T* spare = spare_rows(data_);
        for (Index r = 0; r < length(rows); ++r) {
            const Index i = rows[r];
            data_.prefetch(rows[std::min(r + 2, length(rows) - 1)]);
            add(data_.read(i, spare), data_.cols, this->origin(), &only, 1, nullptr,
                slots ? slots + i : nullptr, this->weights_from(i), sums);
        }
    }

    std::unique_ptr<Distances<T>> distances_to(MatrixView<const T> centers, Query query,
                                               Context& context) override {
        // Rounding costs more than a few centres do, but reading a rounded copy is quicker than reading X.
        const bool keeps_copy = workload_ == Workload::searches && may_keep_bytes();
        const bool screen = (query == Query::nearest || query == Query::within) && data_.rows >= 256 &&
                            screening_pays(data_.cols) && centers.stride == centers.cols &&
                            (centers.rows >= 32 || (query == Query::within && keeps_copy));
        if (screen && keeps_copy && rounded_.words == 0)
            rounded_ = round_points(data_, this->scaling_, context);
        return std::make_unique<DenseDistances<T>>(data_, this->scaling_, panels_.data(),
                                                   screen ? &rounded_ : nullptr, centers, query, context);
    }

    void expect(Workload workload, Context& context) override {
        workload_ = workload;
        panels_ = {};
        if (workload == Workload::one_pass) rounded_ = {};
        const Index width = simd::pairwise_kernels().of<T>().width, d = data_.cols;
        if (workload != Workload::fills || data_.rows * d * Index{sizeof(T)} > small_copy) return;
        Buffer<T> panels(round_up(data_.rows, width) * d);
        context.parallel_chunks(data_.rows, points_per_task(*this, 64), [&](Index begin, Index end, int) {
            Buffer<T> scratch = data_.scratch(width);
            for (Index i = begin; i < end; i += width) {
                data_.pack(
                    end - i, [i](Index p) { return i + p; }, nullptr, this->scaling_.scale, scratch.data(),
                    &panels[i * d]);
            }
        });
        panels_ = std::move(panels);
    }

private:
    /// A large copy may be at most a quarter of the data.
    bool may_keep_bytes() const {
        return data_.rows * data_.cols <= small_copy / 4 || (this->may_copy && data_.element_bytes() >= 4);
    }

    std::unique_ptr<Points<T>> view_of(std::span<const Index> rows, Origin origin) const override {
        DenseRows<T> part = data_.select(rows);
        linalg::Standardization<T> scaling = this->scaling_;
        if (origin == Origin::own) scaling.origin = part.standardization().origin;
        return std::make_unique<DensePoints>(std::move(part), std::move(scaling), std::span<const double>());
    }

    DenseRows<T> data_;
    Workload workload_ = Workload::one_pass;
    Buffer<T> panels_;
    ByteRows rounded_;
};

}  // namespace

template <Real T>
std::unique_ptr<Points<T>> dense_points(DenseRows<T> data, linalg::Standardization<T> scaling,
                                        std::span<const double> weights) {
    require(length(scaling.origin) == data.cols, "the origin does not fit the points");
    return std::make_unique<DensePoints<T>>(std::move(data), std::move(scaling), weights);
}

template std::unique_ptr<Points<float>> dense_points(DenseRows<float>, linalg::Standardization<float>,
                                                     std::span<const double>);
template std::unique_ptr<Points<double>> dense_points(DenseRows<double>, linalg::Standardization<double>,
                                                      std::span<const double>);

}  // namespace statblitz::cluster
