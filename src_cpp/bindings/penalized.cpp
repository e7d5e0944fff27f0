#include <pybind11/native_enum.h>

#include "bindings/matrix_source.hpp"
#include "bindings/named_tuple.hpp"
#include "statblitz/linear/concordance.hpp"
#include "statblitz/optim/fit_path.hpp"
#include "statblitz/optim/losses/cox.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

using Doubles = Array<double>;
using Optional = std::optional<Doubles>;
using Grid = std::tuple<double, std::vector<double>, bool>;  // the named tuple of _numerics/penalized.py

// Python sees the places in these tables as enums.
enum class Family : int {};
enum class Shape : int {};
constexpr std::pair<const char*, optim::MakeLoss> families[] = {
    {"gaussian", optim::gaussian},
    {"binomial", optim::binomial},
    {"multinomial", optim::multinomial},
    {"poisson", optim::poisson},
    {"negative_binomial", optim::negative_binomial},
    {"gamma", optim::gamma},
    {"tweedie", optim::tweedie},
    {"identity_tweedie", optim::identity_tweedie},
    {"huber", optim::huber},
    {"cox", optim::cox},
};
constexpr optim::Concavity convex;
constexpr std::pair<const char*, const optim::Concavity*> shapes[] = {
    {"elasticnet", &convex},
    {"mcp", &optim::mcp},
    {"scad", &optim::scad},
};

NamedTuple path_tuple("Path", "alphas", "values", "columns", "starts", "intercepts", "gaps", "losses",
                      "null_loss", "iterations", "converged", "diverged");
NamedTuple fit_tuple("Fit", "x_means", "paths");
NamedTuple hazards_tuple("Hazards", "strata", "times", "log_jumps");

struct Loss {
    Family family;
    Doubles y;
    Optional weights, offsets;
    double parameter;

    optim::MakeLoss make() const { return families[static_cast<int>(family)].second; }
    Index n_outputs() const {
        return make() == optim::gaussian      ? y.shape(0)
               : make() == optim::multinomial ? static_cast<Index>(parameter)
                                              : 1;
    }
    optim::Observations observations() const {
        const auto values = matrix_view(y);
        require(values.rows > 0 && (values.rows == 1 || make() == optim::gaussian || make() == optim::cox),
                "y has the wrong shape");
        require(!weights || weights->size() == values.cols, "there must be one weight for each row");
        require(!offsets || offsets->size() == n_outputs() * values.cols,
                "there must be one offset for each score");
        return {values, view(weights), view(offsets), parameter};
    }
};

struct Penalty {
    Optional factors, lower, upper;
    bool standardize;
    std::optional<Array<Index>> groups;
    bool across_outputs;
    double sparse_ratio;
    Optional group_weights, stiffness;
    Shape shape;
    double gamma;

    optim::PenaltyOptions options() const {
        return {view(factors),
                standardize,
                view(lower),
                view(upper),
                view(groups),
                across_outputs,
                sparse_ratio,
                view(group_weights),
                view(stiffness),
                *shapes[static_cast<int>(shape)].second,
                gamma};
    }
};

py::tuple to_python(optim::Path& path) {
    const py::ssize_t count = length(path.alphas),
                      n_outputs = length(path.intercepts) / std::max<Index>(1, count);
    return path_tuple(to_numpy(std::move(path.alphas)), to_numpy(std::move(path.coefs)),
                      to_numpy(std::move(path.columns)), to_numpy(std::move(path.starts)),
                      to_numpy(std::move(path.intercepts), {count, n_outputs}),
                      to_numpy(std::move(path.gaps)), to_numpy(std::move(path.losses)), path.null_loss,
                      to_numpy(std::move(path.iterations)), to_numpy(std::move(path.converged)),
                      to_numpy(std::move(path.diverged)));
}

py::list fit_paths(const py::object& x, const std::vector<std::pair<Loss, std::vector<Grid>>>& given,
                   const Penalty& penalty, bool separately, const Optional& initial, bool fit_intercept,
                   double tol, Index max_iter, double saturation, bool by_gap, Context& context) {
    std::vector<optim::PathTask> tasks;
    for (const auto& [loss, grids] : given) {
        tasks.push_back({loss.make(), loss.observations(), {}, separately});
        for (const auto& [l1_ratio, alphas, relative] : grids)
            tasks.back().grids.push_back({l1_ratio, alphas, relative});
    }
    const auto start = initial ? matrix_view(*initial) : MatrixView<const double>();
    const optim::PenaltyOptions terms = penalty.options();
    auto fits = with_source(x, [&](const linalg::MatrixSource& source) {
        return optim::fit_paths(source, tasks, fit_intercept, terms, {tol, max_iter, saturation, by_gap},
                                start, context);
    });
    py::list output;
    for (optim::PathFit& fit : fits) {
        py::list paths;
        for (optim::Path& path : fit.paths) paths.append(to_python(path));
        output.append(fit_tuple(to_numpy(std::move(fit.column_means)), paths));
    }
    return output;
}

/// The row of `scores` for one model holds each output's in turn.
optim::Scores scores_of(MatrixView<const double> scores, Index model, Index n_outputs, Index n_rows) {
    require(scores.cols == n_outputs * n_rows, "there must be one score for each output and row");
    optim::Scores result;
    for (const double* first = scores.row(model); length(result) < n_outputs; first += n_rows)
        result.push_back({{first, first + n_rows}});
    return result;
}

Doubles evaluate(const Loss& loss, const Doubles& models, Context& context) {
    const optim::Observations data = loss.observations();
    const auto rows = matrix_view(models);
    return to_numpy(without_gil([&, make = loss.make()] {
        const auto function = make(data);
        std::vector<double> values;
        for (Index a = 0; a < rows.rows; ++a) {
            const optim::Scores scores = scores_of(rows, a, length(function->slopes), data.y.cols);
            values.push_back(function->evaluate(scores, 0, scores, context));
        }
        return values;
    }));
}

py::tuple hazards(const Loss& loss, const Doubles& values, Context& context) {
    optim::Cox cox(loss.observations());
    const optim::Scores scores = scores_of({values.data(), 1, values.size()}, 0, 1, loss.y.shape(1));
    cox.evaluate(scores, 0, scores, context);
    std::vector<double> strata, times;
    for (const auto [stratum, time] : cox.risk_sets().times())
        strata.push_back(stratum), times.push_back(time);
    return hazards_tuple(to_numpy(std::move(strata)), to_numpy(std::move(times)),
                         to_numpy(cox.log_hazards()));
}

/// A loss with its derivatives at the scores that it last saw.
class Expansion {
public:
    explicit Expansion(Loss loss) : loss_(std::move(loss)), function_(loss_.make()(loss_.observations())) {}

    double move_to(const Doubles& values, Context& context) {
        const optim::Scores scores = scores_at({values.data(), 1, values.size()}, 0);
        const double value = without_gil([&] { return function_->evaluate(scores, 0, scores, context); });
        is_placed_ = true;
        return value;
    }

    Doubles slopes() const { return joined(function_->slopes); }
    Doubles curvatures() const { return joined(function_->curvatures); }
    double least() const { return cox().least(); }

    Doubles times_hessian(const Doubles& columns, Context& context) const {
        return each_column(columns, context, [&](optim::Scores& x) { function_->multiply_by_hessian(x); });
    }

    Doubles event_residuals(const Doubles& columns, Context& context) const {
        const optim::Cox& model = cox();
        return each_column(columns, context,
                           [&](optim::Scores& x) { model.to_event_residuals(x[0].values.data()); });
    }

private:
    const optim::Cox& cox() const {
        require(loss_.make() == optim::cox, "expected Cox's loss");
        return static_cast<const optim::Cox&>(*function_);
    }

    optim::Scores scores_at(MatrixView<const double> rows, Index row) const {
        return scores_of(rows, row, length(function_->slopes), length(function_->slopes[0].values));
    }

    static Doubles joined(const optim::Scores& scores) {
        Doubles out({length(scores), length(scores[0].values)});
        double* next = out.mutable_data();
        for (const auto& output : scores) next = std::ranges::copy(output.values, next).out;
        return out;
    }

    /// Each column of a design is a row of `columns`.
    template <class Change>
    Doubles each_column(const Doubles& columns, Context& context, Change change) const {
        require(is_placed_, "the loss has seen no scores");
        const auto given = matrix_view(columns);
        Doubles out({given.rows, given.cols});
        const auto target = mutable_matrix_view(out);
        without_gil([&] {
            context.parallel_for(given.rows, [&](Index j, int) {
                optim::Scores column = scores_at(given, j);
                change(column);
                double* next = target.row(j);
                for (const auto& output : column) next = std::ranges::copy(output.values, next).out;
            });
        });
        return out;
    }

    Loss loss_;
    std::unique_ptr<optim::Loss> function_;
    bool is_placed_ = false;
};

double concordance(const Loss& loss, const Doubles& scores) {
    const optim::Observations data = loss.observations();
    const auto values = view(scores);
    require(length(values) == data.y.cols && std::ranges::none_of(values, [](double x) { return x != x; }),
            "there must be one score for each row");
    return without_gil(
        [&] { return linear::concordance(optim::RiskSets(data.y, data.weights), values, data.weights); });
}

template <class Enum, class Table>
void add_enum(py::module_& module, const char* name, const Table& table) {
    py::native_enum<Enum> values(module, name, "enum.Enum");
    int place = 0;
    for (const auto& entry : table) values.value(entry.first, static_cast<Enum>(place++));
    values.finalize();
}

const Submodule registration("penalized", [](py::module_& module) {
    add_enum<Family>(module, "Family", families);
    add_enum<Shape>(module, "Shape", shapes);
    add_types(module, path_tuple, fit_tuple, hazards_tuple);
    py::class_<Loss>(module, "Loss")
        .def(py::init<Family, Doubles, Optional, Optional, double>(), "family"_a, "y"_a, "weights"_a,
             "offsets"_a, "parameter"_a);
    py::class_<Penalty>(module, "Penalty")
        .def(py::init<Optional, Optional, Optional, bool, std::optional<Array<Index>>, bool, double, Optional,
                      Optional, Shape, double>(),
             "factors"_a, "lower"_a, "upper"_a, "standardize"_a, "groups"_a, "across_outputs"_a,
             "sparse_ratio"_a, "group_weights"_a, "stiffness"_a, "shape"_a, "gamma"_a);
    py::class_<Expansion>(module, "Expansion")
        .def(py::init<Loss>(), "loss"_a)
        .def("move_to", &Expansion::move_to, "scores"_a, "context"_a)
        .def("slopes", &Expansion::slopes)
        .def("curvatures", &Expansion::curvatures)
        .def("least", &Expansion::least)
        .def("times_hessian", &Expansion::times_hessian, "columns"_a, "context"_a)
        .def("event_residuals", &Expansion::event_residuals, "columns"_a, "context"_a);
    module.def("fit_paths", &fit_paths, "X"_a, "tasks"_a, "penalty"_a, py::kw_only(), "separately"_a,
               "initial"_a, "fit_intercept"_a, "tol"_a, "max_iter"_a, "saturation"_a, "by_gap"_a,
               "context"_a);
    module.def("evaluate", &evaluate, "loss"_a, "scores"_a, "context"_a);
    module.def("hazards", &hazards, "loss"_a, "scores"_a, "context"_a);
    module.def("concordance", &concordance, "loss"_a, "scores"_a);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
