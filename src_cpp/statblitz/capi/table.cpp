// The C interface. Callers may not have checked anything, and no exception may reach them.
#include <statblitz.h>

#include <numeric>

#include "statblitz/cluster/partition.hpp"
#include "statblitz/cluster/seeding.hpp"
#include "statblitz/forest/routing.hpp"
#include "statblitz/hashing/functions.hpp"
#include "statblitz/kernels/reductions.hpp"
#include "statblitz/linalg/vectors.hpp"
#include "statblitz/linear/sparse_methods.hpp"
#include "statblitz/optim/fit_path.hpp"

struct statblitz_forest {
    statblitz::forest::Trees arrays;
    statblitz::forest::StoredTrees view;
};

namespace statblitz::capi {
namespace {

using Matrix = MatrixView<const double>;

thread_local char last_error[256];

struct NotConverged : std::runtime_error {
    using std::runtime_error::runtime_error;
};

int failure(statblitz_status status, const char* message) {
    std::snprintf(last_error, sizeof last_error, "%s", message);
    return status;
}

template <class Body>
int guarded(int n_threads, Body&& body) noexcept {
    try {
        require(n_threads >= 1 && n_threads <= 4096, "n_threads must be from 1 to 4096");
        Context context(n_threads);
        body(context);
        return STATBLITZ_OK;
    } catch (const std::invalid_argument& error) {
        return failure(STATBLITZ_INVALID_ARGUMENT, error.what());
    } catch (const std::bad_alloc&) {
        return failure(STATBLITZ_OUT_OF_MEMORY, "out of memory");
    } catch (const NotConverged& error) {
        return failure(STATBLITZ_NOT_CONVERGED, error.what());
    } catch (const std::exception& error) {
        return failure(STATBLITZ_INTERNAL_ERROR, error.what());
    }
}

template <class T>
MatrixView<T> matrix(T* data, Index rows, Index cols, const char* name) {
    require(data != nullptr, name, " is null");
    require(rows > 0 && cols > 0 && rows < (Index{1} << 59) / cols, name, " cannot be ", rows, " x ", cols);
    return {data, rows, cols};
}

template <class T>
std::span<T> vector(T* data, Index size, const char* name) {
    return matrix(data, 1, size, name).row_span(0);
}

Matrix finite(const double* data, Index rows, Index cols, const char* name, Context& context) {
    const Matrix view = matrix(data, rows, cols, name);
    require(linalg::all_finite(vector(data, rows * cols, name), context), name, " contains NaN or infinity");
    return view;
}

int lasso(const double* X, const double* y, int64_t n, int64_t p, double alpha, double tol, int64_t max_iter,
          int n_threads, double* coef, double* intercept) {
    return guarded(n_threads, [&](Context& context) {
        require(alpha >= 0 && std::isfinite(alpha), "alpha must be finite and at least 0");
        require(tol >= 0 && max_iter > 0, "tol must be at least 0, and max_iter at least 1");
        const linalg::DenseSource<double> source{finite(X, n, p, "X", context)};
        const auto out = vector(coef, p, "coef");
        const optim::PathTask task{optim::gaussian, {finite(y, 1, n, "y", context), {}, {}}, {{1, {alpha}}}};
        const auto fit =
            optim::fit_paths(source, {&task, 1}, intercept != nullptr, {}, {tol, max_iter}, {}, context)[0];
        const optim::Path& path = fit.paths[0];
        std::ranges::fill(out, 0);
        for (Index e = 0; e < length(path.coefs); ++e) out[path.columns[e]] = path.coefs[e];
        if (intercept) *intercept = path.intercepts[0] - linalg::dot(coef, fit.column_means.data(), p);
        if (!path.converged[0]) throw NotConverged("the Lasso did not converge; raise max_iter or tol");
    });
}

int hard_threshold(double* x, int64_t n, int64_t k) {
    return guarded(1, [&](Context& context) {
        require(k >= 0, "k must be at least 0");
        const auto kept =
            linear::largest_magnitudes(finite(x, 1, n, "x", context).row_span(0), std::min(k, n));
        for (Index i = 0, next = 0; i < n; ++i) {
            if (next < length(kept) && kept[next] == i) {
                ++next;
            } else {
                x[i] = 0;
            }
        }
    });
}

int kmeans_assign(const double* X, int64_t n, int64_t d, const double* centers, int64_t k, int n_threads,
                  int32_t* labels) {
    return guarded(n_threads, [&](Context& context) {
        require(k <= INT32_MAX, "there are too many centres");
        const Matrix at = finite(centers, k, d, "centers", context);
        const auto points =
            cluster::dense_points(finite(X, n, d, "X", context), linalg::standardization_of(at), {});
        cluster::assign(*points, at, vector(labels, n, "labels"), context);
    });
}

int kmeans_seed(const double* X, int64_t n, int64_t d, int64_t k, uint64_t seed, int n_threads,
                int64_t* rows) {
    return guarded(n_threads, [&](Context& context) {
        const Matrix data = finite(X, n, d, "X", context);
        require(k >= 1 && k <= n, "k must be from 1 to n");
        const auto out = vector(rows, k, "rows");
        const auto points = cluster::dense_points(data, linalg::standardization_of(data), {});
        const Index trials = 2 + static_cast<Index>(std::log(k));
        std::ranges::copy(cluster::kmeans_plusplus(*cluster::exact_masses(*points, context), k, trials, seed),
                          out.begin());
    });
}

int forest_new(int64_t count, const char* const* names, const void* const* arrays, const int64_t* n_bytes,
               statblitz_forest** forest) {
    return guarded(1, [&](Context&) {
        require(arrays && n_bytes && forest, "arrays, n_bytes or forest is null");
        const auto known = vector(names, count, "names");
        const auto read = [&]<class T>(const char* name, std::vector<T>& values) {
            const auto is_it = [&](const char* other) { return other && std::strcmp(name, other) == 0; };
            const Index at = std::ranges::find_if(known, is_it) - known.begin();
            forest::require_intact(at < count && n_bytes[at] >= 0 && n_bytes[at] % sizeof(T) == 0 &&
                                       (arrays[at] || !n_bytes[at]),
                                   name);
            values.resize(n_bytes[at] / sizeof(T));
            if (!values.empty()) std::memcpy(values.data(), arrays[at], n_bytes[at]);
        };
        auto made = std::make_unique<statblitz_forest>();
        forest::StoredTrees& view = made->view;
        forest::for_each_array(read, made->arrays);
        forest::for_each_array([](const char*, auto& to, const auto& from) { to = from; }, view,
                               made->arrays);
        std::vector<Index> shape;
        read("shape", shape);
        forest::require_intact(shape.size() == 3, "shape");
        std::tie(view.n_features, view.n_outputs, view.width) = std::tie(shape[0], shape[1], shape[2]);
        view.check_sizes();
        for (Index tree = 0; tree < view.n_trees(); ++tree) view.check_tree(tree);
        *forest = made.release();
    });
}

int forest_predict(const statblitz_forest* forest, const double* X, int64_t n, int64_t d, int64_t width,
                   int n_threads, double* out) {
    return guarded(n_threads, [&](Context& context) {
        require(forest != nullptr, "forest is null");
        require(d == forest->view.n_features && width == forest->view.width,
                "this forest needs d = ", forest->view.n_features, " and width = ", forest->view.width);
        const forest::DataMatrix table{n, d, forest::DenseData<double>{matrix(X, n, d, "X").data, d, 1}};
        forest::predict(forest->view, table, matrix(out, n, width, "out"), context);
    });
}

kernels::KernelMatrix rbf(Matrix rows, Matrix columns, double gamma) {
    require(gamma > 0 && std::isfinite(gamma), "gamma must be finite and above 0");
    return kernels::KernelMatrix({{simd::KernelFormula::rbf, gamma}, {rows, {}, {}}, {columns, {}, {}}, {}});
}

int rbf_gram(const double* X, int64_t n, const double* Y, int64_t m, int64_t d, double gamma, int n_threads,
             double* out) {
    return guarded(n_threads, [&](Context& context) {
        const auto gram = rbf(finite(X, n, d, "X", context), finite(Y, m, d, "Y", context), gamma);
        kernels::fill(gram, matrix(out, n, m, "out"), context);
    });
}

int hsic(const double* X, int64_t dx, double gamma_x, const double* Y, int64_t dy, double gamma_y, int64_t n,
         int n_threads, double* out) {
    return guarded(n_threads, [&](Context& context) {
        require(n >= 2 && out, "n must be at least 2, and out not null");
        const Matrix x = finite(X, n, dx, "X", context), y = finite(Y, n, dy, "Y", context);
        const auto sums = kernels::pair_sums(rbf(x, x, gamma_x), rbf(y, y, gamma_y), context);
        const auto &a = sums.rows_a, &b = sums.rows_b;
        const double size = static_cast<double>(n), cross = sums.products.ab;
        const double totals = std::reduce(a.begin(), a.end()) / size * std::reduce(b.begin(), b.end()) / size;
        *out = (cross - 2 * linalg::dot(a.data(), b.data(), n) / size + totals) / (size - 1) / (size - 1);
    });
}

int cantor_pair(uint64_t a, uint64_t b, uint64_t* out) {
    const __uint128_t sum = static_cast<__uint128_t>(a) + b, paired = sum * (sum + 1) / 2 + b;
    if (!out || sum >> 33 || paired >> 64) {
        return failure(STATBLITZ_INVALID_ARGUMENT, "out is null, or the pair does not fit in 64 bits");
    }
    *out = static_cast<uint64_t>(paired);
    return STATBLITZ_OK;
}

constexpr statblitz_api table = {
    STATBLITZ_API_VERSION,
    []() -> const char* { return last_error; },
    lasso,
    hard_threshold,
    kmeans_assign,
    kmeans_seed,
    forest_new,
    [](statblitz_forest* forest) { delete forest; },
    forest_predict,
    rbf_gram,
    hsic,
    [](const char* bytes, size_t size, uint32_t seed) { return hashing::murmur3_32({bytes, size}, seed); },
    [](const char* bytes, size_t size) { return hashing::fnv1a_32({bytes, size}); },
    [](const char* bytes, size_t size) { return hashing::fnv1a_64({bytes, size}); },
    cantor_pair,
};

}  // namespace
}  // namespace statblitz::capi

const statblitz_api* statblitz_get_api(void) {
    return &statblitz::capi::table;
}
