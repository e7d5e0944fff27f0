// Checks the C table against closed forms and plain loops, at each SIMD level. It needs no Python, so it also
// runs where the core is cross-compiled. Its argument is a saved forest of three numeric columns and one
// output.
#include <statblitz.h>

#include <cmath>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>
#include <statblitz/core/random.hpp>
#include <statblitz/simd/dispatch.hpp>
#include <vector>

namespace {

const statblitz_api& api = *statblitz_get_api();
constexpr int n = 503, d = 3, threads = 2;
std::vector<double> X;
int failures = 0;

#define CHECK(condition) failures += !(condition) && std::printf("line %d: %s\n", __LINE__, api.last_error())
#define SUCCEEDS(call) CHECK((call) == STATBLITZ_OK)
#define REFUSED(call, words) \
    CHECK((call) == STATBLITZ_INVALID_ARGUMENT && std::strstr(api.last_error(), words))

bool near(double found, double expected, double tolerance = 1e-9) {
    return std::abs(found - expected) <= tolerance;
}

double square(int i, const double* other) {
    double sum = 0;
    for (int c = 0; c < d; ++c) sum += std::pow(X[i * d + c] - other[c], 2);
    return sum;
}

void regression() {
    // Each row occurs twice, with counts on either side of its mean, so the maximum is at the true model.
    std::vector<double> y, counts, twice, offsets(2 * n, 0.25);
    for (int i = 0; i < n; ++i) {
        y.push_back(1 + 2 * X[i * d]);
        for (const double factor : {0.7, 1.3}) {
            counts.push_back(factor * std::exp(y[i] + 0.25));
            twice.insert(twice.end(), &X[i * d], &X[i * d] + d);
        }
    }
    double coefs[2 * d], intercepts[2];
    SUCCEEDS(api.lasso(X.data(), y.data(), n, d, 1e-9, 1e-14, 1000, threads, coefs, intercepts));
    CHECK(near(coefs[0], 2, 1e-6) && near(intercepts[0], 1, 1e-6));
    const double alphas[] = {1e3, 0};
    for (const int family :
         {STATBLITZ_POISSON, STATBLITZ_NEGATIVE_BINOMIAL, STATBLITZ_GAMMA, STATBLITZ_TWEEDIE}) {
        const statblitz_glm glm{twice.data(), counts.data(), 2 * n, d, nullptr, offsets.data(),
                                family,       1.5,           1,     0, 1e-9,    1000};
        SUCCEEDS(api.glm_path(&glm, alphas, 2, threads, coefs, intercepts));
        CHECK(coefs[0] == 0 && near(coefs[d], 2, 1e-6) && near(coefs[d + 1], 0, 1e-6) &&
              near(intercepts[1], 1, 1e-6));
    }
    const statblitz_glm bad{X.data(),           y.data(), n, d, nullptr, nullptr,
                            STATBLITZ_BINOMIAL, 0,        1, 0, 1e-6,    1000};
    REFUSED(api.glm_path(&bad, alphas, 2, threads, coefs, intercepts), "y from 0 to 1");
    double values[] = {1, -3, 2};
    SUCCEEDS(api.hard_threshold(values, 3, 1));
    CHECK(values[0] == 0 && values[1] == -3 && values[2] == 0);
}

void distances() {
    constexpr int k = 7;
    int64_t rows[k];
    std::vector<double> centers, gram(n * k);
    std::vector<int32_t> labels(n);
    SUCCEEDS(api.kmeans_seed(X.data(), n, d, k, 0, threads, rows));
    for (const int64_t row : rows) centers.insert(centers.end(), &X[row * d], &X[row * d] + d);
    SUCCEEDS(api.kmeans_assign(X.data(), n, d, centers.data(), k, threads, labels.data()));
    SUCCEEDS(api.rbf_gram(X.data(), n, centers.data(), k, d, 0.5, threads, gram.data()));
    for (int i = 0; i < n * k; ++i) {
        const double own = square(i / k, &centers[i % k * d]);
        CHECK(own >= square(i / k, &centers[labels[i / k] * d]) && near(gram[i], std::exp(-own / 2)));
    }
    const double two[] = {0, 1};
    double dependence;
    SUCCEEDS(api.hsic(two, 1, 1, two, 1, 2, 2, threads, &dependence));
    CHECK(near(dependence, (1 - std::exp(-1)) * (1 - std::exp(-2))));
}

void text() {
    CHECK(api.murmur3_32("a", 1, 0) == 0x3c2569b2 && api.fnv1a_64("a", 1) == 0xaf63dc4c8601ec8c);
    const char* texts[] = {"Cat, a CAT!", "", "\xc3\xa9t\xc3\xa9"};
    const int64_t sizes[] = {11, 0, 5};
    statblitz_hashing options{1000, 1, 1, 0, 0, nullptr};
    int64_t starts[4];
    int32_t indices[8];
    double values[8];
    REFUSED(api.hash_text(&options, texts, sizes, 3, threads, 8, starts, indices, values), "not ASCII");
    options.is_word = [](uint32_t letter) -> int { return letter == 0xe9; };
    REFUSED(api.hash_text(&options, texts, sizes, 3, threads, 1, starts, indices, values), "at least 2");
    SUCCEEDS(api.hash_text(&options, texts, sizes, 3, threads, 8, starts, indices, values));
    const auto slot = [](const char* word) {
        return std::abs(int32_t(api.murmur3_32(word, std::strlen(word), 0))) % 1000;
    };
    CHECK(starts[1] == 1 && starts[2] == 1 && starts[3] == 2 && values[0] == 2 && values[1] == 1);
    CHECK(indices[0] == slot("cat") && indices[1] == slot(texts[2]));
}

void sampling() {
    // A gamma law of shape 3 beside a normal one, whose gradient is `slope` times the true one.
    const auto density = [](const double* x, double* gradient, void* slope) {
        gradient[0] = 2 / x[0] - 1, gradient[1] = -x[1] * *static_cast<double*>(slope);
        return 2 * std::log(x[0]) - x[0] - x[1] * x[1] / 2;
    };
    constexpr int count = 2 * 10'000;
    const double lower[] = {0, -INFINITY}, starts[] = {1, 1, 4, -1};
    double slope = 1, mean = 0, variance = 0;
    const statblitz_target target{density, &slope, 2, lower, nullptr};
    std::vector<double> draws(2 * count);
    int64_t n_divergent;
    SUCCEEDS(api.nuts(&target, starts, 2, 500, count / 2, 0, threads, draws.data(), &n_divergent));
    for (int i = 0; i < count; ++i)
        mean += draws[2 * i] / count, variance += std::pow(draws[2 * i + 1], 2) / count;
    CHECK(near(mean, 3, 0.07) && near(variance, 1, 0.07) && n_divergent < count / 1000);
    slope = 2;
    REFUSED(api.nuts(&target, starts, 2, 500, count / 2, 0, threads, draws.data(), &n_divergent), "gradient");
}

void saved_forest(const std::string& file) {
    statblitz_model* model;
    REFUSED(api.model_load(file.data(), file.size() / 2, &model), "not a whole file");
    if (api.model_load(file.data(), file.size(), &model) != STATBLITZ_OK) return void(CHECK(false));
    std::vector<double> predictions(n), values(n * d);
    double mean;
    SUCCEEDS(api.model_predict(model, X.data(), n, d, 1, threads, predictions.data()));
    SUCCEEDS(api.forest_shap(api.model_forest(model), X.data(), n, d, 1, threads, values.data(), &mean));
    for (int i = 0; i < n; ++i)
        CHECK(near(mean + values[i * d] + values[i * d + 1] + values[i * d + 2], predictions[i]));
    REFUSED(api.model_predict(model, X.data(), n, 2, 1, threads, predictions.data()), "needs d = 3");
    api.model_free(model);
}

}  // namespace

int main(int, char** arguments) {
    using namespace statblitz;
    RandomStream random(0);
    for (int i = 0; i < n * d; ++i) X.push_back(random.uniform());
    std::ostringstream file;
    file << std::ifstream(arguments[1], std::ios::binary).rdbuf();
    for (int level = 0; level <= static_cast<int>(simd::best_level()); ++level) {
        simd::set_level(static_cast<simd::Level>(level));
        regression(), distances(), text(), sampling(), saved_forest(file.str());
    }
    return failures > 0;
}
