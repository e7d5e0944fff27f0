# The C interface for Cython. include/statblitz.h documents each function.

from cpython.bytes cimport PyBytes_AS_STRING
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t


cdef extern from "statblitz.h":
    enum statblitz_status:
        STATBLITZ_OK
        STATBLITZ_INVALID_ARGUMENT
        STATBLITZ_OUT_OF_MEMORY
        STATBLITZ_NOT_CONVERGED
        STATBLITZ_INTERNAL_ERROR

    enum statblitz_family:
        STATBLITZ_GAUSSIAN
        STATBLITZ_BINOMIAL
        STATBLITZ_POISSON
        STATBLITZ_NEGATIVE_BINOMIAL
        STATBLITZ_GAMMA
        STATBLITZ_TWEEDIE
        STATBLITZ_HUBER

    enum:
        STATBLITZ_UNSEEN
        STATBLITZ_NOT_A_FACTOR

    ctypedef struct statblitz_forest
    ctypedef struct statblitz_model

    ctypedef struct statblitz_glm:
        const double* X
        const double* y
        int64_t n, p
        const double* weights
        const double* offsets
        int family
        double parameter, l1_ratio
        int standardize
        double tol
        int64_t max_iter

    ctypedef struct statblitz_hashing:
        int32_t n_features
        int min_n, max_n, alternate_sign, normalize
        int (*is_word)(uint32_t code_point) noexcept nogil

    ctypedef struct statblitz_target:
        double (*log_density)(const double* x, double* gradient, void* data) noexcept nogil
        void* data
        int64_t d
        const double* lower
        const double* upper

    ctypedef struct statblitz_api:
        int version
        const char* (*last_error)() noexcept nogil
        int (*lasso)(const double* X, const double* y, int64_t n, int64_t p, double alpha, double tol,
                     int64_t max_iter, int n_threads, double* coef, double* intercept) noexcept nogil
        int (*hard_threshold)(double* x, int64_t n, int64_t k) noexcept nogil
        int (*kmeans_assign)(const double* X, int64_t n, int64_t d, const double* centers, int64_t k,
                             int n_threads, int32_t* labels) noexcept nogil
        int (*kmeans_seed)(const double* X, int64_t n, int64_t d, int64_t k, uint64_t seed, int n_threads,
                           int64_t* rows) noexcept nogil
        int (*forest_new)(int64_t count, const char** names, const void** arrays, const int64_t* n_bytes,
                          statblitz_forest** forest) noexcept nogil
        void (*forest_free)(statblitz_forest* forest) noexcept nogil
        int (*forest_predict)(const statblitz_forest* forest, const double* X, int64_t n, int64_t d,
                              int64_t width, int n_threads, double* out) noexcept nogil
        int (*rbf_gram)(const double* X, int64_t n, const double* Y, int64_t m, int64_t d, double gamma,
                        int n_threads, double* out) noexcept nogil
        int (*hsic)(const double* X, int64_t dx, double gamma_x, const double* Y, int64_t dy, double gamma_y,
                    int64_t n, int n_threads, double* out) noexcept nogil
        uint32_t (*murmur3_32)(const char* bytes, size_t size, uint32_t seed) noexcept nogil
        uint32_t (*fnv1a_32)(const char* bytes, size_t size) noexcept nogil
        uint64_t (*fnv1a_64)(const char* bytes, size_t size) noexcept nogil
        int (*cantor_pair)(uint64_t a, uint64_t b, uint64_t* out) noexcept nogil
        int (*glm_path)(const statblitz_glm* glm, const double* alphas, int64_t n_alphas, int n_threads,
                        double* coefs, double* intercepts) noexcept nogil
        int (*forest_shap)(const statblitz_forest* forest, const double* X, int64_t n, int64_t d, int64_t width,
                           int n_threads, double* values, double* means) noexcept nogil
        int (*hash_text)(const statblitz_hashing* options, const char** texts, const int64_t* sizes, int64_t n,
                         int n_threads, int64_t capacity, int64_t* starts, int32_t* indices,
                         double* values) noexcept nogil
        int (*nuts)(const statblitz_target* target, const double* starts, int64_t n_chains, int64_t n_warmup,
                    int64_t n_draws, uint64_t seed, int n_threads, double* draws,
                    int64_t* n_divergent) noexcept nogil
        int (*model_load)(const void* bytes, int64_t size, statblitz_model** model) noexcept nogil
        void (*model_free)(statblitz_model* model) noexcept nogil
        int64_t (*model_d)(const statblitz_model* model) noexcept nogil
        int64_t (*model_width)(const statblitz_model* model) noexcept nogil
        const char* (*model_column)(const statblitz_model* model, int64_t column) noexcept nogil
        int64_t (*model_level)(const statblitz_model* model, int64_t column, const char* level) noexcept nogil
        const char* (*model_class)(const statblitz_model* model, int64_t k) noexcept nogil
        int (*model_predict)(const statblitz_model* model, const double* X, int64_t n, int64_t d, int64_t width,
                             int n_threads, double* out) noexcept nogil
        const statblitz_forest* (*model_forest)(const statblitz_model* model) noexcept nogil

    const statblitz_api* statblitz_import() except NULL


cdef inline int statblitz_check(const statblitz_api* api, int status) except -1 nogil:
    """Turns a status into an exception."""
    if status == STATBLITZ_OK:
        return 0
    with gil:
        kind = {STATBLITZ_INVALID_ARGUMENT: ValueError, STATBLITZ_OUT_OF_MEMORY: MemoryError}.get(status)
        raise (kind or RuntimeError)(api.last_error().decode())


cdef inline statblitz_forest* statblitz_forest_from_model(const statblitz_api* api, object model) except NULL:
    """A copy of a fitted forest, for forest_predict. Release it with forest_free."""
    cdef list entries = [(name.encode(), array.tobytes()) for name, array in model.trees_.items()]
    cdef int64_t i, count = len(entries)
    cdef statblitz_forest* forest = NULL
    cdef int64_t* sizes = <int64_t*> PyMem_Malloc(count * (sizeof(int64_t) + 2 * sizeof(void*)))
    if sizes == NULL:
        raise MemoryError()
    cdef const char** names = <const char**> (sizes + count)
    cdef const void** arrays = <const void**> (names + count)
    try:
        for i in range(count):
            name, data = entries[i]
            names[i], arrays[i], sizes[i] = PyBytes_AS_STRING(name), PyBytes_AS_STRING(data), len(data)
        statblitz_check(api, api.forest_new(count, names, arrays, sizes, &forest))
    finally:
        PyMem_Free(sizes)
    return forest
