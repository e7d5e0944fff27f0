// The C interface to fitted models.
#include <cstring>

#include "statblitz/capi/calls.hpp"
#include "statblitz/capi/model.hpp"
#include "statblitz/forest/explain/shap.hpp"

namespace statblitz::capi {

int forest_new(int64_t count, const char* const* names, const void* const* arrays, const int64_t* n_bytes,
               statblitz_forest** forest) {
    return guarded(1, [&](Context&) {
        require(arrays && n_bytes && forest, "arrays, n_bytes or forest is null");
        const auto known = vector(names, count, "names");
        *forest = new statblitz_forest([&](const char* name, std::size_t) {
            const auto is_it = [&](const char* other) { return other && std::strcmp(name, other) == 0; };
            const Index at = std::ranges::find_if(known, is_it) - known.begin();
            forest::require_intact(at < count && n_bytes[at] >= 0 && (arrays[at] || !n_bytes[at]), name);
            return std::string_view(static_cast<const char*>(arrays[at]), n_bytes[at]);
        });
    });
}

static forest::DataMatrix rows_for(const statblitz_forest* forest, const double* X, int64_t n, int64_t d,
                                   int64_t width) {
    require(forest != nullptr, "forest is null");
    require(d == forest->view.n_features && width == forest->view.width,
            "this forest needs d = ", forest->view.n_features, " and width = ", forest->view.width);
    return forest->table(matrix(X, n, d, "X"));
}

int forest_predict(const statblitz_forest* forest, const double* X, int64_t n, int64_t d, int64_t width,
                   int n_threads, double* out) {
    return guarded(n_threads, [&](Context& context) {
        const forest::DataMatrix table = rows_for(forest, X, n, d, width);
        forest::predict(forest->view, table, matrix(out, n, width, "out"), context);
    });
}

int forest_shap(const statblitz_forest* forest, const double* X, int64_t n, int64_t d, int64_t width,
                int n_threads, double* values, double* means) {
    return guarded(n_threads, [&](Context& context) {
        const forest::DataMatrix table = rows_for(forest, X, n, d, width);
        const auto out = vector(means, width, "means");
        std::ranges::copy(
            forest::path_shap(forest->view, table, matrix(values, n, d * width, "values"), context),
            out.begin());
    });
}

int model_load(const void* bytes, int64_t size, statblitz_model** model) {
    return guarded(1, [&](Context&) {
        require(model != nullptr, "model is null");
        const auto file = vector(static_cast<const char*>(bytes), size, "the file");
        *model = new statblitz_model({file.data(), file.size()});
    });
}

int model_predict(const statblitz_model* model, const double* X, int64_t n, int64_t d, int64_t width,
                  int n_threads, double* out) {
    return guarded(n_threads, [&](Context& context) {
        require(model != nullptr, "model is null");
        require(d == length(model->columns) && width == model->width,
                "this model needs d = ", length(model->columns), " and width = ", model->width);
        model->predict(matrix(X, n, d, "X"), matrix(out, n, width, "out"), context);
    });
}

const char* model_column(const statblitz_model* model, int64_t column) {
    return column >= 0 && column < length(model->columns) ? model->columns[column].name.c_str() : nullptr;
}

int64_t model_level(const statblitz_model* model, int64_t column, const char* level) {
    if (!model_column(model, column) || !model->columns[column].is_factor) return STATBLITZ_NOT_A_FACTOR;
    const auto& levels = model->columns[column].levels;
    const auto found = level ? levels.find(level) : levels.end();
    return found == levels.end() ? int64_t{STATBLITZ_UNSEEN} : found->second;
}

const char* model_class(const statblitz_model* model, int64_t k) {
    return k >= 0 && k < length(model->classes) ? model->classes[k].c_str() : nullptr;
}

}  // namespace statblitz::capi
