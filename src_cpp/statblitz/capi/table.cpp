// The table of the C interface, and its calls for k-means, kernels and hashes.
#include <numeric>

#include "statblitz/capi/calls.hpp"
#include "statblitz/capi/model.hpp"
#include "statblitz/cluster/partition.hpp"
#include "statblitz/cluster/seeding.hpp"
#include "statblitz/hashing/functions.hpp"
#include "statblitz/kernels/reductions.hpp"

namespace statblitz::capi {
namespace {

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
    glm_path,
    forest_shap,
    hash_text,
    nuts,
    model_load,
    [](statblitz_model* model) { delete model; },
    [](const statblitz_model* model) { return length(model->columns); },
    [](const statblitz_model* model) { return model->width; },
    model_column,
    model_level,
    model_class,
    model_predict,
    [](const statblitz_model* model) { return model->forest ? &*model->forest : nullptr; },
};

}  // namespace
}  // namespace statblitz::capi

const statblitz_api* statblitz_get_api(void) {
    return &statblitz::capi::table;
}
