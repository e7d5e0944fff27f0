// What the calls of the C interface share. Callers may not have checked anything, and no exception may reach
// them.
#pragma once

#include <statblitz.h>

#include <cstdio>

#include "statblitz/core/error.hpp"
#include "statblitz/linalg/vectors.hpp"

namespace statblitz::capi {

using Matrix = MatrixView<const double>;

inline thread_local char last_error[256];

struct NotConverged : std::runtime_error {
    using std::runtime_error::runtime_error;
};

inline int failure(statblitz_status status, const char* message) {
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

inline Matrix finite(const double* data, Index rows, Index cols, const char* name, Context& context) {
    const Matrix view = matrix(data, rows, cols, name);
    require(linalg::all_finite(vector(data, rows * cols, name), context), name, " contains NaN or infinity");
    return view;
}

// The calls that have files of their own, with the types that statblitz.h gives them.
#define STATBLITZ_CALL(name) std::remove_pointer_t<decltype(statblitz_api::name)> name
STATBLITZ_CALL(lasso);
STATBLITZ_CALL(glm_path);
STATBLITZ_CALL(hard_threshold);
STATBLITZ_CALL(forest_new);
STATBLITZ_CALL(forest_predict);
STATBLITZ_CALL(forest_shap);
STATBLITZ_CALL(model_load);
STATBLITZ_CALL(model_predict);
STATBLITZ_CALL(model_column);
STATBLITZ_CALL(model_level);
STATBLITZ_CALL(model_class);
STATBLITZ_CALL(hash_text);
STATBLITZ_CALL(nuts);
#undef STATBLITZ_CALL

}  // namespace statblitz::capi
