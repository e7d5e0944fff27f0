#include "statblitz/simd/silhouette.hpp"

#include "statblitz/simd/kernels/masks.hpp"
#include "statblitz/simd/kernels/tile.hpp"

namespace statblitz::simd {
namespace {

template <class T>
T standardize(const T* x, Index d, const T* origin, T scale, T* out) {
    Vec<T> squares = {};
    Index c = 0;
    for (; c + lanes<T> <= d; c += lanes<T>) {
        const Vec<T> y = (origin ? load(x + c) - load(origin + c) : load(x + c)) * scale;
        store(out + c, y);
        squares += y * y;
    }
    T total = sum_lanes<T>(squares);
    for (; c < d; ++c) {
        out[c] = (origin ? x[c] - origin[c] : x[c]) * scale;
        total += out[c] * out[c];
    }
    return total;
}

inline void take_roots(float* values, Index n) {
    for (Index i = 0; i < n; ++i) values[i] = __builtin_sqrtf(values[i]);
}
inline void take_roots(double* values, Index n) {
    for (Index i = 0; i < n; ++i) values[i] = __builtin_sqrt(values[i]);
}

template <class T, class Step>
[[gnu::always_inline]] inline void fill_strip(const T* panel, Index d, const T* rows, Index m, T* strip,
                                              Step step) {
    sweep_panel(
        panel, d, rows, m, [](Index, int) { return Vec<T>{}; }, step,
        [=](Index j, int v, Vec<T> sum) { store(strip + j * panel_width<T> + v * lanes<T>, sum); });
}

template <class T>
void euclidean(const T* panel, Index d, const T* rows, Index m, T* strip) {
    fill_strip(panel, d, rows, m, strip,
               [](Vec<T> sum, Vec<T> x, Vec<T> y) { return sum + (x - y) * (x - y); });
    take_roots(strip, m * panel_width<T>);
}

template <class T>
void manhattan(const T* panel, Index d, const T* rows, Index m, T* strip) {
    using Bits = decltype(Vec<T>{} < Vec<T>{});
    const Bits size = ~(Bits)broadcast(T(-0.0));
    fill_strip(panel, d, rows, m, strip,
               [=](Vec<T> sum, Vec<T> x, Vec<T> y) { return sum + (Vec<T>)((Bits)(x - y) & size); });
}

template <class T>
Index expanded(const T* panel, Index d, const T* rows, const T* norms, Index m, T* strip, Index* doubtful) {
    constexpr T least_share = sizeof(T) == 4 ? T(1) / 32 : T(1e-4);  // of the norms, in a squared distance
    Vec<T> own[panel_vectors] = {};
    for (Index c = 0; c < d; ++c) {
        for (int v = 0; v < panel_vectors; ++v) {
            const Vec<T> x = load(panel + c * panel_width<T> + v * lanes<T>);
            own[v] += x * x;
        }
    }
    fill_strip(panel, d, rows, m, strip, [](Vec<T> sum, Vec<T> x, Vec<T> y) { return sum + x * y; });
    Index count = 0;
    for (Index j = 0; j < m; ++j) {
        unsigned lost = 0;
        for (int v = 0; v < panel_vectors; ++v) {
            T* slot = strip + j * panel_width<T> + v * lanes<T>;
            const Vec<T> both = own[v] + norms[j], squared = both - 2 * load(slot);
            lost |= negative_lanes(~(squared > least_share * both));
            store(slot, squared);
        }
        doubtful[count] = j;
        count += lost != 0;
    }
    take_roots(strip, m * panel_width<T>);
    return count;
}

template <class T>
void add_columns(const T* strip, Index m, Index used, double* sums) {
    constexpr Index run = 64;  // rows that are summed in the data's own precision
    for (Index first = 0; first < m; first += run) {
        Vec<T> parts[panel_vectors] = {};
        for (Index j = first; j < min(m, first + run); ++j) {
            for (int v = 0; v < panel_vectors; ++v)
                parts[v] += load(strip + j * panel_width<T> + v * lanes<T>);
        }
        T columns[panel_width<T>];
        for (int v = 0; v < panel_vectors; ++v) store(columns + v * lanes<T>, parts[v]);
        for (Index p = 0; p < used; ++p) sums[p] += columns[p];
    }
}

template <class T>
void add_rows(const T* strip, Index m, Index from, Index to, double* sums) {
    T wanted[panel_width<T>];
    for (int p = 0; p < panel_width<T>; ++p) wanted[p] = p >= from && p < to;
    for (Index j = 0; j < m; ++j) {
        Vec<T> sum = {};
        for (int v = 0; v < panel_vectors; ++v) {
            sum += load(strip + j * panel_width<T> + v * lanes<T>) * load(wanted + v * lanes<T>);
        }
        sums[j] += sum_lanes<T>(sum);
    }
}

template <class T>
constexpr SilhouetteKernels<T> table = {standardize<T>, euclidean<T>,   manhattan<T>,
                                        expanded<T>,    add_columns<T>, add_rows<T>};

}  // namespace

STATBLITZ_DEFINE_KERNELS(ByPrecision<SilhouetteKernels>, silhouette_kernels) = {table<float>, table<double>};

}  // namespace statblitz::simd
