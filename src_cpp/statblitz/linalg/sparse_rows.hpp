// Products with a CSR matrix, for one vector or for two side by side.
#pragma once

#include <bit>

#include "statblitz/core/context.hpp"
#include "statblitz/core/sparse.hpp"

namespace statblitz::linalg {

struct UsedColumns {
    std::vector<Index> columns;
    Buffer<std::int32_t> indices;  // among those
};

/// The columns that these indices name; none if there are more than `most`.
UsedColumns used_columns(std::span<const std::int32_t> indices, Index n_cols, Index most);

/// Two values that share each load and multiplication.
struct alignas(16) Pair {
    double values[2];

    double operator[](int k) const { return values[k]; }
    Pair& operator+=(Pair other) { return *this = of(vector() + other.vector()); }
    Pair& operator-=(Pair other) { return *this = of(vector() - other.vector()); }
    Pair operator*(double factor) const { return of(vector() * factor); }
    Pair operator/(double divisor) const { return of(vector() / divisor); }

private:
    using Vector = double __attribute__((vector_size(16)));
    Vector vector() const { return std::bit_cast<Vector>(*this); }
    static Pair of(Vector vector) { return std::bit_cast<Pair>(vector); }
};

/// out[i] = sum_j x_ij factors[j]
template <Real T, class Value>
void multiply_rows(const SparseView<T>& x, const Value* factors, Value* out, Context& context) {
    const Index height = chunk_size(x.starts.back() / x.lines() + 1, 1 << 16);
    context.parallel_chunks(x.lines(), height, [&](Index begin, Index end, int) {
        const T* values = x.values.data();
        const std::int32_t* indices = x.indices.data();
        for (Index i = begin; i < end; ++i) {
            Value even = {}, odd = {};
            Index e = x.starts[i];
            const Index last = x.starts[i + 1];
            for (; e + 2 <= last; e += 2) {
                even += factors[indices[e]] * double(values[e]);
                odd += factors[indices[e + 1]] * double(values[e + 1]);
            }
            if (e < last) even += factors[indices[e]] * double(values[e]);
            out[i] = even += odd;
        }
    });
}

/// out[j] = sum_i term(i)(x_ij), over the stored values. Each slab of rows has sums of its own, so there are
/// few slabs if the columns are short.
template <Real T, class Value, class Term>
void sum_by_column(const SparseView<T>& x, Value* out, Context& context, Term term) {
    const Index d = x.line_length,
                slabs = std::clamp<Index>(x.starts.back() / std::max<Index>(16 * d, 1 << 16), 1, 16),
                height = ceil_div(x.lines(), slabs);
    Buffer<Value> partial((ceil_div(x.lines(), height) - 1) * d);
    context.parallel_chunks(x.lines(), height, [&](Index begin, Index end, int) {
        Value* __restrict sums = begin == 0 ? out : &partial[(begin / height - 1) * d];
        std::fill_n(sums, d, Value{});
        const T* values = x.values.data();
        const std::int32_t* indices = x.indices.data();
        for (Index i = begin; i < end; ++i) {
            if (i % 4096 == 4095) context.checkpoint();
            const auto of_value = term(i);
#pragma GCC unroll 2
            for (Index e = x.starts[i], last = x.starts[i + 1]; e < last; ++e)
                sums[indices[e]] += of_value(double(values[e]));
        }
    });
    for (Index at = 0; at < partial.size(); at += d) {
        for (Index j = 0; j < d; ++j) out[j] += partial[at + j];
    }
}

/// out[j] = sum_i x_ij factors[i]
template <Real T, class Value>
void combine_rows(const SparseView<T>& x, const Value* factors, Value* out, Context& context) {
    sum_by_column(x, out, context,
                  [=](Index i) { return [factor = factors[i]](double value) { return factor * value; }; });
}

}  // namespace statblitz::linalg
