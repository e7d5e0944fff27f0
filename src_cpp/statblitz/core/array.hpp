// Non-owning views of dense arrays, and an owning aligned buffer.
#pragma once

#include <algorithm>
#include <concepts>
#include <memory>
#include <new>
#include <span>
#include <type_traits>
#include <vector>

#include "statblitz/core/index.hpp"
#include "statblitz/core/platform.hpp"

namespace statblitz {

template <class T>
concept Real = std::same_as<T, float> || std::same_as<T, double>;

/// The size of a container as a signed index.
template <class Container>
constexpr Index length(const Container& container) {
    return static_cast<Index>(container.size());
}

constexpr Index ceil_div(Index a, Index b) {
    return (a + b - 1) / b;
}
constexpr Index round_up(Index a, Index multiple) {
    return ceil_div(a, multiple) * multiple;
}

/// Whether the offsets `starts` run from 0 to `total` without falling.
template <class Offsets>
bool are_offsets(const Offsets& starts, Index total) {
    return !starts.empty() && starts.front() == 0 && starts.back() == total && std::ranges::is_sorted(starts);
}

/// A row-major matrix. A column-major one is viewed as its transpose.
template <class T>
struct MatrixView {
    T* data = nullptr;
    Index rows = 0;
    Index cols = 0;
    Index stride = 0;  // elements from one row to the next

    MatrixView() = default;
    MatrixView(T* data, Index rows, Index cols) : MatrixView(data, rows, cols, cols) {}
    MatrixView(T* data, Index rows, Index cols, Index stride)
        : data(data), rows(rows), cols(cols), stride(stride) {}
    template <class U>
        requires std::same_as<const U, T>
    MatrixView(MatrixView<U> other) : MatrixView(other.data, other.rows, other.cols, other.stride) {}

    T* row(Index i) const { return data + i * stride; }
    std::span<T> row_span(Index i) const { return {row(i), static_cast<std::size_t>(cols)}; }
    T& operator()(Index i, Index j) const { return data[i * stride + j]; }
    MatrixView block(Index first_row, Index first_col, Index n_rows, Index n_cols) const {
        return {row(first_row) + first_col, n_rows, n_cols, stride};
    }
};

/// Uninitialised storage aligned to a cache line.
template <class T>
    requires std::is_trivially_copyable_v<T>
class Buffer {
public:
    Buffer() = default;
    explicit Buffer(Index size) : data_(new (alignment) T[static_cast<std::size_t>(size)]), size_(size) {
        advise_huge_pages(data(), size * sizeof(T));
    }
    Buffer(Index size, T value) : Buffer(size) { std::fill_n(data(), size, value); }

    T* data() { return data_.get(); }
    const T* data() const { return data_.get(); }
    Index size() const { return data_ ? size_ : 0; }
    T* begin() { return data(); }
    T* end() { return data() + size(); }
    const T* begin() const { return data(); }
    const T* end() const { return data() + size(); }
    T& operator[](Index i) { return data()[i]; }
    const T& operator[](Index i) const { return data()[i]; }
    MatrixView<T> matrix(Index rows, Index cols) { return {data(), rows, cols}; }

private:
    static constexpr std::align_val_t alignment{64};
    struct Free {
        void operator()(T* pointer) const { ::operator delete[](pointer, alignment); }
    };
    std::unique_ptr<T, Free> data_;
    Index size_ = 0;
};

}  // namespace statblitz
