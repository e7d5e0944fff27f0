#include "bindings/named_tuple.hpp"
#include "statblitz/cluster/lloyd.hpp"
#include "statblitz/cluster/partition.hpp"
#include "statblitz/cluster/seeding.hpp"
#include "statblitz/cluster/splitting.hpp"

namespace statblitz::bindings {
namespace {

using cluster::Label;

NamedTuple clustering("Clustering", "centers", "labels", "cost", "n_iter", "n_occupied");
NamedTuple splitting_sums("SplittingSums", "objective", "negative");

/// cluster::Points and the arrays that it views.
template <Real T>
class HeldPoints {
public:
    /// The origin and scale come from `reference` if there is one, and otherwise from the data.
    HeldPoints(const py::object& data, std::optional<Array<double>> weights,
               const std::optional<Array<T>>& reference)
        : weights_(std::move(weights)) {
        if (py::isinstance<py::array>(data)) {
            const auto matrix = matrix_view(dense_.emplace(data));
            points_ = cluster::dense_points(
                matrix, standardization_of(reference ? matrix_view(*reference) : matrix), view(weights_));
        } else {
            const SparseView<T>& matrix = sparse_.emplace(data).view();
            std::vector<T> sample;
            const Index count = length(matrix.values);
            for (Index e = 0; e < count; e += 1 + count / 255) sample.push_back(matrix.values[e]);
            const T scale =
                reference ? standardization_of(matrix_view(*reference)).scale : linalg::scale_for(sample);
            points_ = cluster::sparse_points(matrix, scale, view(weights_));
        }
    }

    cluster::Points<T>& operator*() const { return *points_; }

    MatrixView<const T> checked(const Array<T>& centers) const {
        const auto matrix = matrix_view(centers);
        require(matrix.rows >= 1 && matrix.rows <= INT32_MAX && matrix.cols == points_->dimension(),
                "the centres do not fit the points");
        return matrix;
    }

private:
    static linalg::Standardization<T> standardization_of(MatrixView<const T> matrix) {
        require(matrix.rows > 0, "there must be at least one point");
        return linalg::standardization_of(matrix);
    }

    std::optional<Array<T>> dense_;
    std::optional<SparseArrays<T>> sparse_;
    std::optional<Array<double>> weights_;
    std::unique_ptr<cluster::Points<T>> points_;
};

template <Real T>
void bind_points(py::module_& module, const char* name) {
    using Held = HeldPoints<T>;
    py::class_<Held>(module, name)
        .def(py::init<const py::object&, std::optional<Array<double>>, const std::optional<Array<T>>&>())
        .def_property_readonly("scale", [](const Held& held) { return (*held).scale(); })
        .def("forbid_copy", [](Held& held) { (*held).may_copy = false; })
        .def("mean_variance",
             [](Held& held, Context& context) {
                 return without_gil([&] { return cluster::mean_variance(*held, context); });
             })
        .def("assign",
             [](Held& held, const Array<T>& centers, Context& context) {
                 const auto matrix = held.checked(centers);
                 Buffer<Label> labels((*held).size());
                 without_gil([&] { cluster::assign<T>(*held, matrix, labels, context); });
                 return to_numpy(std::move(labels));
             })
        .def("distances",
             [](Held& held, const Array<T>& centers, Context& context) {
                 const auto matrix = held.checked(centers);
                 Array<T> result({(*held).size(), matrix.rows});
                 const auto out = mutable_matrix_view(result);
                 without_gil([&] { cluster::distance_matrix(*held, matrix, out, context); });
                 return result;
             })
        .def("means",
             [](Held& held, const Array<Label>& labels, Index k, Context& context) {
                 const auto span = view(labels);
                 const Index d = (*held).dimension();
                 require(length(span) == (*held).size() && std::ranges::min(span) >= 0 &&
                             std::ranges::max(span) < k,
                         "the labels do not fit the points");
                 Buffer<T> means(k * d, 0);
                 without_gil([&] {
                     cluster::move_to_means<T>(*held, span, std::vector<char>(k, true), means.matrix(k, d),
                                               context);
                 });
                 return to_numpy(std::move(means), {k, d});
             })
        .def("lloyd",
             [](Held& held, const Array<T>& start, Index max_iter, double tol, Context& context) {
                 const auto matrix = held.checked(start);
                 Array<T> centers({matrix.rows, matrix.cols}, matrix.data);
                 const auto out = mutable_matrix_view(centers);
                 auto result =
                     without_gil([&] { return cluster::lloyd(*held, out, {max_iter, tol}, context); });
                 return clustering(centers, to_numpy(std::move(result.labels)), result.inertia, result.n_iter,
                                   result.n_occupied);
             })
        .def("plusplus",
             [](Held& held, Index k, Index trials, std::uint64_t seed, Context& context) {
                 return to_numpy(
                     without_gil([&] { return cluster::kmeans_plusplus(*held, k, trials, seed, context); }));
             })
        .def("sharp",
             [](Held& held, Index rounds, Index draws, std::uint64_t seed, Context& context) {
                 return to_numpy(
                     without_gil([&] { return cluster::kmeans_sharp(*held, rounds, draws, seed, context); }));
             })
        .def("parallel",
             [](Held& held, Index k, Index rounds, double expected, std::uint64_t seed, Context& context) {
                 return to_numpy(without_gil(
                     [&] { return cluster::kmeans_parallel(*held, k, rounds, expected, seed, context); }));
             });
}

py::tuple splitting_step(const Array<double>& factor, const Array<double>& cost, double step,
                         double relaxation, Array<double>& state, Array<double>& target, Context& context) {
    const auto factor_view = matrix_view(factor), cost_view = matrix_view(cost);
    const auto state_view = mutable_matrix_view(state), target_view = mutable_matrix_view(target);
    const auto sums = without_gil([&] {
        return cluster::splitting_step(factor_view, cost_view, step, relaxation, state_view, target_view,
                                       context);
    });
    return splitting_sums(sums.objective, sums.negative);
}

const Submodule registration("cluster", [](py::module_& module) {
    add_types(module, clustering, splitting_sums);
    bind_points<float>(module, "Points32");
    bind_points<double>(module, "Points64");
    module.def("splitting_step", &splitting_step, "factor"_a, "cost"_a, "step"_a, "relaxation"_a,
               "state"_a.noconvert(), "target"_a.noconvert(), "context"_a);
});

}  // namespace
}  // namespace statblitz::bindings
