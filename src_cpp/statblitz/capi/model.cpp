#include "statblitz/capi/model.hpp"

#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "statblitz/capi/saved_file.hpp"

using namespace statblitz;
using capi::Json;
using capi::require_sound;
using capi::SavedFile;
using Link = statblitz_model::Link;

namespace {

// Stored names never change. Each stands between spaces.
constexpr std::string_view forests =
    " forest.RandomForestClassifier forest.RandomForestRegressor forest.ExtraTreesClassifier"
    " forest.ExtraTreesRegressor ";
constexpr std::string_view logistic_models = " linear.LogisticRegression linear.LogisticRegressionCV ";
constexpr std::string_view other_linear_models =
    " linear.LinearRegression linear.Ridge linear.RidgeCV linear.Lasso linear.LassoCV linear.ElasticNet"
    " linear.ElasticNetCV linear.GLM linear.GLMCV linear.PoissonRegressor linear.GammaRegressor"
    " linear.TweedieRegressor linear.CoxRegression linear.CoxRegressionCV linear.BestSubset "
    "linear.ForwardStepwise"
    " linear.IterativeHardThresholding linear.OrthogonalMatchingPursuit linear.DantzigSelector "
    "linear.DebiasedLasso"
    " linear.ConstrainedLeastSquares linear.MAPRegression linear.LinearSVC linear.LinearSVM robust.MEstimator"
    " robust.GMEstimator robust.SEstimator robust.MMEstimator robust.LeastMedianSquares "
    "robust.LeastTrimmedSquares ";

bool is_among(const std::string& name, std::string_view names) {
    return names.find(" " + name + " ") != names.npos;
}

/// Names the columns and their levels. Returns each factor's field of the schema.
std::map<Index, const Json*> read_columns(const SavedFile& file, statblitz_model& model) {
    const Json &saved = file.model(), &fields = file.get(file.get(saved, "_schema"), "fields");
    if (const Json& names = file.get(saved, "feature_names_in_"); !names.is_null()) {
        const std::vector<std::string> labels = file.labels(names);
        require_sound(labels.size() == model.columns.size(), "list of columns");
        for (Index j = 0; j < length(labels); ++j) model.columns[j].name = labels[j];
    }
    const auto &places = file.get(fields, "keys").items, &items = file.get(fields, "items").items;
    std::map<Index, const Json*> factors;
    for (Index k = 0; k < length(places); ++k) {
        const double place = places[k].number();
        require_sound(k < length(items) && place >= 0 && place < static_cast<double>(model.columns.size()),
                      "schema");
        const Json& field = file.resolved(items[k]);
        if (file.get(field, "levels").is_null() || file.get(field, "kind").text == "nothing") continue;
        auto& column = model.columns[static_cast<Index>(place)];
        require_sound(!std::exchange(column.is_factor, true), "schema");
        for (const std::string& level : file.labels(file.get(field, "levels"))) {
            require(column.levels.emplace(level, length(column.levels)).second, "two levels are spelt ",
                    level);
        }
        factors[static_cast<Index>(place)] = &field;
    }
    return factors;
}

/// As _input/terms.py: a reference level has no term, and an unseen one has the mean effect in training.
void read_effects(const SavedFile& file, const std::map<Index, const Json*>& factors,
                  const std::vector<double>& coefs, statblitz_model& model) {
    const Index count = length(model.intercepts), n_terms = length(coefs) / count;
    const std::vector<double> references =
        factors.empty() ? std::vector<double>()
                        : file.numbers(file.get(file.get(file.model(), "_schema"), "references"));
    Index term = 0;
    const auto add_term = [&](std::vector<double>& effects) {
        require_sound(term < n_terms, "number of coefficients");
        for (Index k = 0; k < count; ++k) effects.push_back(coefs[k * n_terms + term]);
        ++term;
    };
    for (Index j = 0; j < length(model.columns); ++j) {
        auto& [name, is_factor, levels, effects] = model.columns[j];
        if (!is_factor) {
            add_term(effects);
            continue;
        }
        const std::vector<double> sizes = file.numbers(file.get(*factors.at(j), "counts"));
        require_sound(!sizes.empty() && sizes.size() == levels.size(), "schema");
        const bool has_reference = std::ranges::count(references, static_cast<double>(j)) > 0;
        effects.resize((1 + has_reference) * count);
        const double total = std::accumulate(sizes.begin(), sizes.end(), 0.0);
        for (Index level = has_reference; level < length(sizes); ++level) {
            add_term(effects);
            for (Index k = 0; k < count; ++k)
                effects[k] += effects[(level + 1) * count + k] * sizes[level] / total;
        }
    }
    require_sound(term == n_terms, "number of coefficients");
}

Link link_of(const std::string& family) {
    if (is_among(family, " poisson negative_binomial gamma tweedie ")) return Link::log;
    if (family == "binomial") return Link::logit;
    if (family == "multinomial") return Link::softmax;
    require(is_among(family, " null gaussian huber identity_tweedie cox "), "the family ", family,
            " is not known");
    return Link::identity;
}

void apply(Link link, std::span<double> scores) {
    if (link == Link::log || link == Link::logit) {
        for (double& score : scores) score = link == Link::log ? std::exp(score) : 1 / (1 + std::exp(-score));
    } else if (link != Link::identity) {
        if (link == Link::two_classes) scores[1] = std::exchange(scores[0], 0);
        const double largest = std::ranges::max(scores);
        double total = 0;
        for (double& score : scores) total += score = std::exp(score - largest);
        for (double& score : scores) score /= total;
    }
}

}  // namespace

statblitz_forest::statblitz_forest(
    const std::function<std::string_view(const char*, std::size_t)>& bytes_of) {
    const auto read = [&]<class T>(const char* name, std::vector<T>& values) {
        const std::string_view bytes = bytes_of(name, sizeof(T));
        forest::require_intact(bytes.size() % sizeof(T) == 0, name);
        values.resize(bytes.size() / sizeof(T));
        if (!values.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
    };
    forest::for_each_array(read, arrays);
    forest::for_each_array([](const char*, auto& to, const auto& from) { to = from; }, view, arrays);
    std::vector<Index> shape;
    read("shape", shape);
    forest::require_intact(shape.size() == 3, "shape");
    std::tie(view.n_features, view.n_outputs, view.width) = std::tie(shape[0], shape[1], shape[2]);
    view.check_sizes();
    for (Index tree = 0; tree < view.n_trees(); ++tree) view.check_tree(tree);
}

forest::DataMatrix statblitz_forest::table(MatrixView<const double> X) const {
    return {X.rows, X.cols, forest::DenseData<double>{X.data, X.cols, 1}};
}

statblitz_model::statblitz_model(std::string_view bytes) {
    const SavedFile file(bytes);
    const auto get = [&](const char* name) -> const Json& { return file.get(file.model(), name); };
    const std::string& name = get("$").text;
    const bool is_forest = is_among(name, forests), is_logistic = is_among(name, logistic_models);
    require(is_forest || is_logistic || is_among(name, other_linear_models), "the file holds a ",
            name.substr(0, 80), ", not a forest or a linear model");
    require(!get(is_forest ? "trees_" : "coef_").is_null(), "the model is not fitted");
    require(get("_has_offset").text != "true",
            "the model needs an offset for each row, which model_predict does not take");
    const double n_columns = get("n_features_in_").number();
    require(n_columns >= 1 && n_columns <= 1 << 24, "the model must have from 1 to 2^24 columns");
    columns.resize(static_cast<Index>(n_columns));
    const auto factors = read_columns(file, *this);
    if (const Json& labels = get("classes_"); labels.type == Json::Type::list) {
        require_sound(labels.items.size() * labels.items.size() <= bytes.size(), "list of classes");
        for (const Json& of_output : labels.items)
            std::ranges::copy(file.labels(file.resolved(of_output)), std::back_inserter(classes));
    } else if (!labels.is_null()) {
        classes = file.labels(labels);
    }
    if (is_forest) {
        std::vector<std::int32_t> widened;
        forest.emplace([&](const char* part, std::size_t item_size) {
            const capi::StoredArray array = file.array(file.get(get("trees_"), part));
            if (array.item_size == static_cast<Index>(item_size)) return array.bytes;
            // Small counts are saved in narrow types.
            require_sound(item_size == 4 && array.item_size < 4 && array.kind != 'f', part);
            const std::vector<double> counts = array.numbers();
            widened.assign(counts.begin(), counts.end());
            return std::string_view(reinterpret_cast<const char*>(widened.data()), 4 * widened.size());
        });
        require_sound(forest->view.n_features == length(columns), "number of columns");
        width = forest->view.width;
        return;
    }
    const capi::StoredArray coefs = file.array(get("coef_"));
    require_sound(coefs.size() > 0 && (coefs.shape.size() == 1 || coefs.shape.size() == 2), "shape of coef_");
    width = coefs.shape.size() == 2 ? coefs.shape[0] : 1;
    intercepts = get("intercept_").is_null() ? std::vector<double>(1) : file.numbers(get("intercept_"));
    if (intercepts.size() == 1) intercepts.resize(width, double(intercepts[0]));
    require_sound(length(intercepts) == width, "number of intercepts");
    read_effects(file, factors, coefs.numbers(), *this);
    link = !is_logistic ? link_of(get("_family").text) : width > 1 ? Link::softmax : Link::two_classes;
    width += link == Link::two_classes;
}

void statblitz_model::predict(MatrixView<const double> X, MatrixView<double> out, Context& context) const {
    const Index count = length(intercepts);
    if (forest) return forest::predict(forest->view, forest->table(X), out, context);
    context.parallel_chunks(X.rows, chunk_size(X.cols * count), [&](Index begin, Index end, int) {
        for (Index i = begin; i < end; ++i) {
            double* scores = out.row(i);
            std::ranges::copy(intercepts, scores);
            for (Index j = 0; j < X.cols; ++j) {
                const Column& column = columns[j];
                const double x = X(i, j);
                require(column.is_factor
                            ? x == std::floor(x) && x >= -1 && x < static_cast<double>(column.levels.size())
                            : std::isfinite(x),
                        "X has ", x, " at row ", i, ", column ", j);
                const double* effects =
                    &column.effects[column.is_factor ? (static_cast<Index>(x) + 1) * count : 0];
                for (Index k = 0; k < count; ++k) scores[k] += effects[k] * (column.is_factor ? 1 : x);
            }
            apply(link, out.row_span(i));
        }
    });
}
