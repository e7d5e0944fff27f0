#include <pybind11/native_enum.h>

#include "bindings/named_tuple.hpp"
#include "statblitz/smoothing/natural_basis.hpp"
#include "statblitz/smoothing/screening.hpp"
#include "statblitz/smoothing/spline.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

using Values = Array<double>;

struct SplineArrays {
    int order;
    Values gaps, rho, weights, y;
};

NamedTuple spline_fit("SplineFit", "derivatives", "terms", "variances", "roughness", "df", "objective",
                      "log_determinant");

smoothing::SplineProblem spline_problem(const SplineArrays& arrays) {
    const auto& [order, gaps, rho, weights, y] = arrays;
    return {order, view(gaps), view(rho), view(weights), view(y)};
}

Values score_penalties(const SplineArrays& arrays, const Values& penalties, Context& context) {
    const auto problem = spline_problem(arrays);
    const auto candidates = view(penalties);
    std::vector<double> flat;
    for (const auto& score :
         without_gil([&] { return smoothing::score_penalties(problem, candidates, context); })) {
        flat.insert(flat.end(), {score.objective, score.residual, score.df, score.log_determinant});
    }
    return to_numpy(std::move(flat), {length(candidates), 4});
}

py::tuple fit_spline(const SplineArrays& arrays, double penalty, Context& context) {
    const auto problem = spline_problem(arrays);
    auto fit = without_gil([&] { return smoothing::fit_spline(problem, penalty, context); });
    const Index n = length(problem.y), m = problem.order;
    return spline_fit(to_numpy(std::move(fit.derivatives), {n, m}),
                      to_numpy(std::move(fit.terms), {n - 1, m}), to_numpy(std::move(fit.variances), {n, m}),
                      to_numpy(std::move(fit.roughness)), to_numpy(std::move(fit.df)), fit.objective,
                      fit.log_determinant);
}

Values place_knots(const Values& sorted, Index count) {
    const auto rows = matrix_view(sorted);
    require(rows.cols > 0 && count >= 2, "knots need values, and two ends");
    Values knots({rows.rows, count});
    const auto out = mutable_matrix_view(knots);
    for (Index j = 0; j < rows.rows; ++j) smoothing::place_knots(rows.row_span(j), out.row_span(j));
    return knots;
}

Values natural_bases(const Values& columns, const Values& knots, Context& context) {
    const auto x = matrix_view(columns), at = matrix_view(knots);
    require(x.rows == at.rows && at.cols >= 2, "the model is damaged: wrong knots");
    const Index size = at.cols - 1;
    Values bases({x.rows, size, x.cols});
    double* out = bases.mutable_data();
    without_gil([&] {
        context.parallel_for(x.rows, [&](Index j, int) {
            smoothing::natural_basis(x.row_span(j), at.row_span(j), {out + j * size * x.cols, size, x.cols});
        });
    });
    return bases;
}

template <Real T>
Values screen(const Array<T>& X, bool transposed, const Values& y, smoothing::Score score, Index spline_df,
              Context& context) {
    const auto matrix = matrix_view(X);
    const auto response = view(y);
    const smoothing::ScreeningOptions options{score, spline_df};
    return to_numpy(
        without_gil([&] { return smoothing::screen(matrix, transposed, response, options, context); }));
}

const Submodule registration("smoothing", [](py::module_& module) {
    py::native_enum<smoothing::Score>(module, "Score", "enum.Enum")
        .value("pearson", smoothing::Score::pearson)
        .value("spline", smoothing::Score::spline)
        .value("sirs", smoothing::Score::sirs)
        .value("dcor", smoothing::Score::dcor)
        .value("hsic", smoothing::Score::hsic)
        .finalize();
    py::class_<SplineArrays>(module, "SplineArrays")
        .def(py::init<int, Values, Values, Values, Values>(), "order"_a, "gaps"_a, "rho"_a, "weights"_a,
             "y"_a);
    add_types(module, spline_fit);
    module.def("score_penalties", &score_penalties);
    module.def("fit_spline", &fit_spline);
    module.def("place_knots", &place_knots);
    module.def("natural_bases", &natural_bases);
    module.def("screen", &screen<double>);
    module.def("screen", &screen<float>);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
