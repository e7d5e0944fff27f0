#include <pybind11/native_enum.h>

#include "bindings/named_tuple.hpp"
#include "bindings/python_model.hpp"
#include "bindings/token_reader.hpp"
#include "statblitz/structured/learners.hpp"
#include "statblitz/structured/part_model.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

using namespace structured;
using Vector = Array<double>;

NamedTuple training_result("Fit", "weights", "objective", "duality_gap", "n_iter", "converged");
NamedTuple decoded("Decoded", "losses", "margins");
NamedTuple loss_and_gradient("LogLoss", "loss", "gradient");

/// Keeps alive the arrays that a part model views.
struct SampleArrays {
    SampleArrays(const py::object& rows, Array<Index> row_starts, Array<Index> token_starts,
                 Array<Label> truth, std::optional<Vector> cost, Index width)
        : rows(rows),
          row_starts(row_starts),
          token_starts(token_starts),
          truth(truth),
          cost(cost),
          width(width) {}

    Samples samples() const {
        return {rows.view(), view(row_starts), view(token_starts), view(truth), view(cost), width};
    }

    SparseArrays<double> rows;
    Array<Index> row_starts, token_starts;
    Array<Label> truth;
    std::optional<Vector> cost;
    Index width;
};

const double* weights_for(const Model& model, const Vector& weights) {
    require(weights.size() == model.n_weights(), "the model needs ", model.n_weights(), " weights, got ",
            weights.size());
    return weights.data();
}

void require_truth(const Model& model) {
    const auto* parts = dynamic_cast<const PartModel*>(&model);
    require(!parts || length(parts->samples().truth) == parts->samples().token_starts.back(),
            "the true labels are missing");
}

template <class Learner>
py::tuple train(const Model& model, Learner&& learner) {
    require_truth(model);
    Fit fit = without_gil(learner);
    return training_result(to_numpy(std::move(fit.weights)), fit.objective, fit.duality_gap, fit.iterations,
                           fit.converged);
}

py::tuple train_crf(const Model& model, const Array<Index>& free, const Vector& preconditioner, double l2,
                    double l1, double tol, Index max_iter, Context& context) {
    const auto indices = view(free);
    require(indices.empty() || (std::ranges::is_sorted(indices) && indices.front() >= 0 &&
                                indices.back() < model.n_weights()),
            "the free weights are out of range");
    const optim::LbfgsOptions options{
        .l1 = l1, .tol = tol, .max_iter = max_iter, .preconditioner = view(preconditioner)};
    return train(model, [&] { return fit_crf(model, indices, l2, options, context); });
}

py::tuple train_svm(const Model& model, SvmSolver solver, double C, double tol, Index max_iter,
                    std::uint64_t seed, Context& context) {
    return train(model, [&] { return fit_svm(model, {solver, C, tol, max_iter, seed}, context); });
}

py::tuple train_stochastic(const Model& model, const Vector& start, Update update, double alpha,
                           double learning_rate, double epsilon, Index n_draws, Index max_iter, bool average,
                           bool shuffle, std::uint64_t seed, Context& context) {
    const StochasticOptions options{update,   alpha,   learning_rate, epsilon, n_draws,
                                    max_iter, average, shuffle,       seed};
    const double* first = weights_for(model, start);
    return train(model,
                 [&] { return fit_stochastic(model, {first, first + model.n_weights()}, options, context); });
}

py::tuple losses_and_margins(const Model& model, const Vector& weights, double loss_scale, Context& context) {
    require_truth(model);
    const double* w = weights_for(model, weights);
    std::vector<double> losses, margins;
    for (const Candidate& candidate :
         without_gil([&] { return decode_all(model, w, loss_scale, context); })) {
        losses.push_back(candidate.loss);
        margins.push_back(candidate.margin(w));
    }
    return decoded(to_numpy(std::move(losses)), to_numpy(std::move(margins)));
}

py::tuple log_loss(const PartModel& model, const Vector& weights, Context& context) {
    require_truth(model);
    const std::span<const double> point(weights_for(model, weights), model.n_weights());
    std::vector<Index> all(point.size());
    std::iota(all.begin(), all.end(), 0);
    std::vector<double> gradient(point.size());
    const double loss = without_gil([&] { return model.log_loss(all, context)(point, gradient); });
    return loss_and_gradient(loss, to_numpy(std::move(gradient)));
}

py::array predict(const PartModel& model, const Vector& weights, double loss_scale, Context& context) {
    if (loss_scale != 0) require_truth(model);
    const double* w = weights_for(model, weights);
    return to_numpy(without_gil([&] { return model.predict(w, loss_scale, context); }));
}

py::array marginals(const PartModel& model, const Vector& weights, Context& context) {
    const double* w = weights_for(model, weights);
    const Index n_rows = model.samples().rows.lines(), width = model.samples().width;
    Buffer<double> result(n_rows * width);
    without_gil([&] { model.predict_marginals(w, result.data(), context); });
    return to_numpy(std::move(result), {n_rows, width});
}

py::array joint_features(const PartModel& model) {
    require_truth(model);
    return to_numpy(model.joint_features());
}

std::unique_ptr<PartModel> graph(const SampleArrays& arrays, const Array<std::int32_t>& edges,
                                 const Array<Index>& edge_starts, Index n_edge_types, double max_entries,
                                 bool must_be_exact, Context& context) {
    const Samples samples = arrays.samples();
    const Graphs graphs{matrix_view(edges), view(edge_starts), n_edge_types, max_entries, must_be_exact};
    return without_gil([&] { return make_graph(samples, graphs, context); });
}

const Submodule registration("structured", [](py::module_& module) {
    py::native_enum<SvmSolver>(module, "SvmSolver", "enum.Enum")
        .value("cutting_plane", SvmSolver::cutting_plane)
        .value("frank_wolfe", SvmSolver::frank_wolfe)
        .value("subgradient", SvmSolver::subgradient)
        .finalize();
    py::native_enum<Update>(module, "Update", "enum.Enum")
        .value("perceptron", Update::perceptron)
        .value("direct", Update::direct)
        .value("ramp", Update::ramp)
        .value("probit", Update::probit)
        .value("orbit", Update::orbit)
        .finalize();
    add_types(module, training_result, decoded, loss_and_gradient);
    py::class_<SampleArrays>(module, "Samples")
        .def(py::init<const py::object&, Array<Index>, Array<Index>, Array<Label>, std::optional<Vector>,
                      Index>());
    py::class_<Model>(module, "Model").def_property_readonly("n_weights", &Model::n_weights);
    py::class_<PythonModel, Model>(module, "PythonModel").def(py::init<py::object, Index, Index>());
    py::class_<PartModel, Model>(module, "PartModel")
        .def_property_readonly("exact", &PartModel::exact)
        .def("predict", &predict)
        .def("marginals", &marginals)
        .def("log_loss", &log_loss)
        .def("joint_features", &joint_features);
    module.def(
        "chain", [](const SampleArrays& arrays, bool linked) { return make_chain(arrays.samples(), linked); },
        py::keep_alive<0, 1>());
    module.def(
        "tree",
        [](const SampleArrays& arrays, bool single_root) { return make_tree(arrays.samples(), single_root); },
        py::keep_alive<0, 1>());
    module.def("graph", &graph, "samples"_a, "edges"_a.noconvert(), "edge_starts"_a.noconvert(),
               "n_edge_types"_a, "max_entries"_a, "must_be_exact"_a, "context"_a, py::keep_alive<0, 1>(),
               py::keep_alive<0, 2>(), py::keep_alive<0, 3>());
    module.def("read_tokens", [](const py::list& samples, const py::dict& vocabulary, bool grow) {
        return TokenReader(vocabulary, grow).read(samples);
    });
    module.def("fit_crf", &train_crf, "model"_a, py::kw_only(), "free"_a, "preconditioner"_a, "l2"_a, "l1"_a,
               "tol"_a, "max_iter"_a, "context"_a);
    module.def("fit_svm", &train_svm, "model"_a, py::kw_only(), "solver"_a, "C"_a, "tol"_a, "max_iter"_a,
               "seed"_a, "context"_a);
    module.def("fit_stochastic", &train_stochastic, "model"_a, "start"_a, py::kw_only(), "update"_a,
               "alpha"_a, "learning_rate"_a, "epsilon"_a, "n_draws"_a, "max_iter"_a, "average"_a, "shuffle"_a,
               "seed"_a, "context"_a);
    module.def("losses_and_margins", &losses_and_margins);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
