"""Calls statblitz's core without the GIL, and gives its sampler a compiled density."""

import sys

import numpy as np
from scipy import LowLevelCallable

from statblitz.mcmc import metropolis_hastings

from cpython.unicode cimport Py_UNICODE_ISALNUM
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from statblitz.capi cimport (
    STATBLITZ_BINOMIAL, statblitz_api, statblitz_check, statblitz_forest, statblitz_forest_from_model, statblitz_glm,
    statblitz_hashing, statblitz_import,
)

cdef const statblitz_api* core = statblitz_import()


def sparse_fit(const double[:, ::1] X, const double[::1] y, double alpha, int64_t k, int64_t max_iter=1000):
    """The Lasso, cut to its k largest coefficients, and its intercept."""
    cdef int64_t n = X.shape[0], p = X.shape[1]
    cdef double[::1] coef = np.empty(p)
    cdef double intercept = 0
    assert y.shape[0] == n
    with nogil:
        statblitz_check(core, core.lasso(&X[0, 0], &y[0], n, p, alpha, 1e-10, max_iter, 1, &coef[0], &intercept))
        statblitz_check(core, core.hard_threshold(&coef[0], p, k))
    return np.asarray(coef), intercept


def logistic_path(const double[:, ::1] X, const double[::1] y, const double[::1] weights, const double[::1] alphas):
    cdef int64_t n = X.shape[0], p = X.shape[1], count = alphas.shape[0]
    cdef double[:, ::1] coefs = np.empty((count, p))
    cdef double[::1] intercepts = np.empty(count)
    assert y.shape[0] == n == weights.shape[0]
    cdef statblitz_glm glm = statblitz_glm(
        X=&X[0, 0], y=&y[0], n=n, p=p, weights=&weights[0], offsets=NULL, family=STATBLITZ_BINOMIAL, parameter=0,
        l1_ratio=0.5, standardize=False, tol=1e-10, max_iter=1000,
    )
    with nogil:
        statblitz_check(core, core.glm_path(&glm, &alphas[0], count, 1, &coefs[0, 0], &intercepts[0]))
    return np.asarray(coefs), np.asarray(intercepts)


cdef int is_word(uint32_t code_point) noexcept nogil:
    with gil:
        return Py_UNICODE_ISALNUM(code_point)


def hashed_words(str document):
    """The slots and values that HashingVectorizer gives one document, for words and pairs of them."""
    cdef bytes encoded = document.lower().encode()
    cdef const char* text = encoded
    cdef int64_t size = len(encoded)
    cdef int64_t[2] starts
    cdef int32_t[::1] slots = np.empty(size + 1, np.int32)
    cdef double[::1] values = np.empty(size + 1)
    cdef statblitz_hashing options = statblitz_hashing(2**20, 1, 2, True, True, is_word)
    statblitz_check(core, core.hash_text(&options, &text, &size, 1, 1, size, starts, &slots[0], &values[0]))
    return np.asarray(slots[:starts[1]]), np.asarray(values[:starts[1]])


def quantize(const double[:, ::1] X, int64_t k, uint64_t seed=0):
    """k spread-out rows, and the nearest of them to each row."""
    cdef int64_t[::1] rows = np.empty(k, np.int64)
    cdef int32_t[::1] labels = np.empty(X.shape[0], np.int32)
    with nogil:
        statblitz_check(core, core.kmeans_seed(&X[0, 0], X.shape[0], X.shape[1], k, seed, 2, &rows[0]))
    cdef const double[:, ::1] centers = np.asarray(X)[rows]
    with nogil:
        statblitz_check(core, core.kmeans_assign(&X[0, 0], X.shape[0], X.shape[1], &centers[0, 0], k, 2, &labels[0]))
    return np.asarray(rows), np.asarray(labels)


def forest_scores(model, const double[:, ::1] X, int64_t width):
    cdef double[:, ::1] out = np.empty((X.shape[0], width))
    cdef statblitz_forest* forest = statblitz_forest_from_model(core, model)
    try:
        with nogil:
            statblitz_check(core, core.forest_predict(forest, &X[0, 0], X.shape[0], X.shape[1], width, 1, &out[0, 0]))
    finally:
        core.forest_free(forest)
    return np.asarray(out)


def similarity(const double[:, ::1] X, const double[:, ::1] Y, double gamma):
    """The Gram matrix between two arrays of one shape, and their HSIC."""
    cdef int64_t n = X.shape[0], d = X.shape[1]
    cdef double[:, ::1] gram = np.empty((n, n))
    cdef double dependence = 0
    assert Y.shape[0] == n and Y.shape[1] == d
    with nogil:
        statblitz_check(core, core.rbf_gram(&X[0, 0], n, &Y[0, 0], n, d, gamma, 1, &gram[0, 0]))
        statblitz_check(core, core.hsic(&X[0, 0], d, gamma, &Y[0, 0], d, gamma, n, 1, &dependence))
    return np.asarray(gram), dependence


def hashes(bytes token):
    cdef size_t size = len(token)
    return core.murmur3_32(token, size, 0), core.fnv1a_32(token, size), core.fnv1a_64(token, size)


def pair(uint64_t a, uint64_t b):
    cdef uint64_t paired = 0
    statblitz_check(core, core.cantor_pair(a, b, &paired))
    return paired


cdef api double banana(int d, double* x) noexcept nogil:
    return -0.5 * x[0] ** 2 - 0.5 * (x[1] - 0.5 * x[0] ** 2) ** 2


def sample(n_draws):
    """The chains run in parallel, and never enter Python."""
    density = LowLevelCallable.from_cython(sys.modules[__name__], "banana")
    return metropolis_hastings(density, [0.0, 0.0], n_draws=n_draws, random_state=0)
