/* The C interface of statblitz: one table of functions, to which later versions only append.
 *
 * Matrices are row-major and contiguous, and their values must be finite. No function needs Python's lock,
 * and all may be called from several threads. `n_threads` is at least 1. Those that return int give a
 * statblitz_status.
 */
#ifndef STATBLITZ_H
#define STATBLITZ_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STATBLITZ_API_VERSION 2

enum statblitz_status {
    STATBLITZ_OK = 0,
    STATBLITZ_INVALID_ARGUMENT = 1,
    STATBLITZ_OUT_OF_MEMORY = 2,
    STATBLITZ_NOT_CONVERGED = 3, /* the outputs hold the last iterate */
    STATBLITZ_INTERNAL_ERROR = 4
};

typedef struct statblitz_forest statblitz_forest;
typedef struct statblitz_model statblitz_model;

/* All but the first, second and last have a log link. */
enum statblitz_family {
    STATBLITZ_GAUSSIAN = 0,
    STATBLITZ_BINOMIAL = 1, /* y is the share of successes */
    STATBLITZ_POISSON = 2,
    STATBLITZ_NEGATIVE_BINOMIAL = 3, /* the variance is mean + mean^2 / parameter */
    STATBLITZ_GAMMA = 4,
    STATBLITZ_TWEEDIE = 5, /* the parameter is the power, between 1 and 2 */
    STATBLITZ_HUBER = 6    /* linear in residuals beyond the parameter */
};

/* The problem of Python's glm_path under the elastic net. */
typedef struct statblitz_glm {
    const double *X, *y;
    int64_t n, p;
    const double *weights, *offsets; /* either may be null */
    int family;
    double parameter;
    double l1_ratio;
    int standardize;
    double tol;
    int64_t max_iter;
} statblitz_glm;

/* The settings of Python's HashingVectorizer for n-grams of words. */
typedef struct statblitz_hashing {
    int32_t n_features;
    int min_n, max_n;
    int alternate_sign;
    int normalize; /* whether rows get a Euclidean length of 1 */
    /* The core knows only ASCII. Put other text in lower case first, and say here which code points are
     * letters or digits. If this is null, such text is refused. */
    int (*is_word)(uint32_t code_point);
} statblitz_hashing;

typedef struct statblitz_target {
    /* Returns the log density at x, or -INFINITY, and writes its gradient. Several threads may call it at
     * once. */
    double (*log_density)(const double* x, double* gradient, void* data);
    void* data;
    int64_t d;
    const double *lower, *upper; /* either may be null, and may hold infinities */
} statblitz_target;

/* What model_level returns in place of a position. */
enum { STATBLITZ_UNSEEN = -1, STATBLITZ_NOT_A_FACTOR = -2 };

typedef struct statblitz_api {
    int version;

    /* Why this thread's last call failed. The text lasts until its next failure. */
    const char* (*last_error)(void);

    /* Minimises |y - X coef - intercept|^2 / (2 n) + alpha |coef|_1 for an n x p X, until the duality gap is
     * below tol times the variance of y. With a null `intercept`, none is fitted. */
    int (*lasso)(const double* X, const double* y, int64_t n, int64_t p, double alpha, double tol,
                 int64_t max_iter, int n_threads, double* coef, double* intercept);

    /* Sets all but the k entries of largest magnitude to 0, in place. */
    int (*hard_threshold)(double* x, int64_t n, int64_t k);

    /* The nearest of the k x d centres to each row of an n x d X. */
    int (*kmeans_assign)(const double* X, int64_t n, int64_t d, const double* centers, int64_t k,
                         int n_threads, int32_t* labels);

    /* The k rows that greedy k-means++ chooses. */
    int (*kmeans_seed)(const double* X, int64_t n, int64_t d, int64_t k, uint64_t seed, int n_threads,
                       int64_t* rows);

    /* Copies and checks the `count` named arrays of a fitted forest's `trees_`. */
    int (*forest_new)(int64_t count, const char* const* names, const void* const* arrays,
                      const int64_t* n_bytes, statblitz_forest** forest);
    void (*forest_free)(statblitz_forest* forest);

    /* The n x width predictions or class probabilities. Here NaN is a missing value, and a categorical column
     * holds positions in the model's `categories_`. */
    int (*forest_predict)(const statblitz_forest* forest, const double* X, int64_t n, int64_t d,
                          int64_t width, int n_threads, double* out);

    /* The n x m matrix of exp(-gamma |x - y|^2). */
    int (*rbf_gram)(const double* X, int64_t n, const double* Y, int64_t m, int64_t d, double gamma,
                    int n_threads, double* out);

    /* trace(H K H L) / (n - 1)^2 with RBF kernels, in memory linear in n. */
    int (*hsic)(const double* X, int64_t dx, double gamma_x, const double* Y, int64_t dy, double gamma_y,
                int64_t n, int n_threads, double* out);

    uint32_t (*murmur3_32)(const char* bytes, size_t size, uint32_t seed);
    uint32_t (*fnv1a_32)(const char* bytes, size_t size);
    uint64_t (*fnv1a_64)(const char* bytes, size_t size);

    /* (a + b)(a + b + 1) / 2 + b, which must fit in 64 bits. */
    int (*cantor_pair)(uint64_t a, uint64_t b, uint64_t* out);

    /* From version 2. */

    /* The n_alphas x p coefficients at decreasing alphas. With null `intercepts`, none is fitted. */
    int (*glm_path)(const statblitz_glm* glm, const double* alphas, int64_t n_alphas, int n_threads,
                    double* coefs, double* intercepts);

    /* The n x d x width path-dependent SHAP values, which add up to the predictions less their `width` means.
     */
    int (*forest_shap)(const statblitz_forest* forest, const double* X, int64_t n, int64_t d, int64_t width,
                       int n_threads, double* values, double* means);

    /* The CSR matrix of n UTF-8 texts, of `sizes` bytes. `starts` has n + 1 entries, and is written even if
     * the others' `capacity` is too small. Half the bytes times the number of n-gram lengths is always
     * enough. */
    int (*hash_text)(const statblitz_hashing* options, const char* const* texts, const int64_t* sizes,
                     int64_t n, int n_threads, int64_t capacity, int64_t* starts, int32_t* indices,
                     double* values);

    /* The n_chains x n_draws x d draws of the No-U-Turn sampler, from n_chains x d starts. It checks the
     * gradient first. Divergent draws mean that a part of the density may be missing; it does not compare the
     * chains. */
    int (*nuts)(const statblitz_target* target, const double* starts, int64_t n_chains, int64_t n_warmup,
                int64_t n_draws, uint64_t seed, int n_threads, double* draws, int64_t* n_divergent);

    /* Reads a forest or a linear model from the bytes of a file of statblitz.save, and keeps none of them.
     * The functions below need a model that this has made. */
    int (*model_load)(const void* bytes, int64_t size, statblitz_model** model);
    void (*model_free)(statblitz_model* model);

    /* The columns of X, and of the predictions. */
    int64_t (*model_d)(const statblitz_model* model);
    int64_t (*model_width)(const statblitz_model* model);

    /* A column's name, which is empty if it has none; null past the last. */
    const char* (*model_column)(const statblitz_model* model, int64_t column);

    /* What X holds for a level of a factor. Levels that are not text are spelt as in JSON. */
    int64_t (*model_level)(const statblitz_model* model, int64_t column, const char* level);

    /* The label of a class; null past the last. */
    const char* (*model_class)(const statblitz_model* model, int64_t k);

    /* The n x width results of predict_proba if the model has it, or else of decision_function, or of
     * predict. Times are microseconds since 1970, in UTC. Only a forest takes NaN. */
    int (*model_predict)(const statblitz_model* model, const double* X, int64_t n, int64_t d, int64_t width,
                         int n_threads, double* out);

    /* For forest_shap; null for a linear model. It lasts as long as the model. */
    const statblitz_forest* (*model_forest)(const statblitz_model* model);
} statblitz_api;

/* For programs that link statblitz::core. */
const statblitz_api* statblitz_get_api(void);

#ifdef Py_PYTHON_H
/* For extension modules, with Python's lock held. Returns null with an exception set if it fails. */
static inline const statblitz_api* statblitz_import(void) {
    const statblitz_api* api = (const statblitz_api*)PyCapsule_Import("statblitz._statblitz.capi.table", 0);
    if (api != NULL && api->version < STATBLITZ_API_VERSION) {
        PyErr_SetString(PyExc_ImportError, "This module was built for a newer statblitz. Upgrade statblitz.");
        return NULL;
    }
    return api;
}
#endif

#ifdef __cplusplus
}
#endif
#endif
