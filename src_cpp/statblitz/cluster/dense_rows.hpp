// The rows of a dense matrix as k-means reads them. They stay where and as they are stored; a row of another
// type, or one that is scaled to unit length, is converted each time that it is read.
#pragma once

#include "statblitz/linalg/standardization.hpp"
#include "statblitz/simd/cluster.hpp"

namespace statblitz::cluster {

using simd::Element;

template <Real T>
class DenseRows {
public:
    static constexpr Element own_element = sizeof(T) == 4 ? Element::float32 : Element::float64;

    /// Row i is multiplied by factors[i], if there are factors. They and the data must outlive this.
    DenseRows(const void* data, Element element, Index rows, Index cols, const double* factors = nullptr)
        : rows(rows),
          cols(cols),
          data_(static_cast<const char*>(data)),
          element_(element),
          factors_(factors) {}
    explicit DenseRows(MatrixView<const T> matrix)
        : DenseRows(matrix.data, own_element, matrix.rows, matrix.cols) {}

    Index rows, cols;

    /// A view of some of the rows.
    DenseRows select(std::span<const Index> chosen) const {
        auto sources = std::make_shared<std::vector<Index>>(chosen.begin(), chosen.end());
        for (Index& i : *sources) i = source(i);
        DenseRows result = *this;
        result.rows = length(chosen);
        result.sources_ = sources->data();
        result.owner_ = std::move(sources);
        return result;
    }

    Index element_bytes() const {
        constexpr Index sizes[] = {8, 4, 2, 1, 1};
        return sizes[static_cast<int>(element_)];
    }

    /// The stored matrix if its rows need no conversion, and otherwise null.
    const T* in_place() const {
        return element_ == own_element && !factors_ ? reinterpret_cast<const T*>(data_) : nullptr;
    }
    /// Each row's position in the stored matrix, or null if all are in view.
    const Index* sources() const { return sources_; }

    /// Room for the `count` rows that a caller reads at a time.
    Buffer<T> scratch(Index count) const { return in_place() ? Buffer<T>() : Buffer<T>(count * cols); }

    /// Row i, which is written to row `slot` of `scratch` if it must be converted.
    const T* read(Index i, T* scratch, Index slot = 0) const {
        if (const T* stored = in_place()) return stored + source(i) * cols;
        copy(i, scratch + slot * cols);
        return scratch + slot * cols;
    }

    void copy(Index i, T* out) const {
        simd::cluster_kernels().of<T>().convert(address(i), element_, cols,
                                                factors_ ? factors_[source(i)] : 1, out);
    }

    void prefetch_start(Index i) const { __builtin_prefetch(address(i)); }
    void prefetch(Index i) const {
        const char* start = address(i);
        const Index bytes = std::min<Index>(row_bytes_, 2048);
        for (Index at = 0; at < bytes; at += 64) __builtin_prefetch(start + at);
    }

    /// Packs the rows row_of(0), ..., row_of(count - 1) into a panel, as linalg::pack_rows does. `scratch`
    /// has room for a panel's rows.
    template <class RowOf>
    void pack(Index count, RowOf row_of, const T* origin, T scale, T* scratch, T* panel) const {
        const auto& kernels = simd::pairwise_kernels().of<T>();
        const T* lanes[simd::max_panel_width];
        const Index used = std::min(count, kernels.width);
        if (const T* stored = in_place(); stored && !sources_) {
            for (Index p = 0; p < used; ++p) lanes[p] = stored + row_of(p) * cols;
        } else {
            for (Index p = 0; p < used; ++p) lanes[p] = read(row_of(p), scratch, p);
        }
        std::fill(lanes + used, lanes + kernels.width, lanes[used - 1]);
        kernels.pack(lanes, cols, origin, scale, panel);
    }

    linalg::Standardization<T> standardization() const {
        const Index m = linalg::sampled_rows(rows);
        Buffer<T> converted = scratch(m);
        std::vector<const T*> sample(m);
        for (Index r = 0; r < m; ++r) sample[r] = read(r * rows / m, converted.data(), r);
        return linalg::standardization_of(sample, cols);
    }

private:
    Index source(Index i) const { return sources_ ? sources_[i] : i; }
    const char* address(Index i) const { return data_ + source(i) * row_bytes_; }

    const char* data_;
    Element element_;
    const double* factors_;
    Index row_bytes_ = cols * element_bytes();
    const Index* sources_ = nullptr;
    std::shared_ptr<const std::vector<Index>> owner_;
};

}  // namespace statblitz::cluster
