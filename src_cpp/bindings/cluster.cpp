#include "bindings/named_tuple.hpp"
#include "statblitz/cluster/hierarchy.hpp"
#include "statblitz/cluster/lengths.hpp"
#include "statblitz/cluster/lloyd.hpp"
#include "statblitz/cluster/mini_batch.hpp"
#include "statblitz/cluster/partition.hpp"
#include "statblitz/cluster/seeding.hpp"
#include "statblitz/cluster/silhouette.hpp"
#include "statblitz/cluster/splitting.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

using cluster::Label;

NamedTuple clustering("Clustering", "centers", "labels", "cost", "n_iter", "n_occupied");
NamedTuple splitting_sums("SplittingSums", "objective", "negative");
NamedTuple seeds("Seeds", "rows", "labels");
NamedTuple leaves("Leaves", "centers", "labels");
NamedTuple mini_batch_fit("MiniBatchFit", "centers", "counts", "since_reassignment", "n_steps", "mean_cost");
NamedTuple mean_distances("MeanDistances", "own", "other");

/// A view of a C-ordered matrix, which must stay alive.
template <Real T>
cluster::DenseRows<T> dense_rows(const py::array& data, std::span<const double> factors = {}) {
    constexpr int layout = int{py::array::c_style} | py::detail::npy_api::NPY_ARRAY_ALIGNED_;
    require(data.ndim() == 2 && data.size() > 0 && (data.flags() & layout) == layout,
            "expected a C-ordered matrix with at least one value");
    require(factors.empty() || length(factors) == data.shape(0), "there must be one factor for each row");
    using enum cluster::Element;
    const std::pair<const char*, cluster::Element> elements[] = {
        {"float64", float64}, {"float32", float32}, {"float16", float16}, {"int8", int8}, {"uint8", uint8}};
    for (const auto& [name, element] : elements) {
        if (!data.dtype().equal(py::dtype(name))) continue;
        return {data.data(), element, data.shape(0), data.shape(1),
                factors.empty() ? nullptr : factors.data()};
    }
    fail("expected floats, int8 or uint8");
}

template <class Number>
std::span<const Number> checked_below(const Array<Number>& numbers, Index limit) {
    const auto span = view(numbers);
    require(std::ranges::all_of(span, [=](Number number) { return number >= 0 && number < limit; }),
            "a row or label is out of range");
    return span;
}

std::span<const Label> checked_labels(const Array<Label>& labels, Index n, Index k) {
    require(labels.size() == n, "the labels do not fit the points");
    return checked_below(labels, k);
}

/// cluster::Points and the arrays that it views.
template <Real T>
class HeldPoints {
public:
    /// The origin and scale come from `reference` if there is one, and otherwise from the data. Of dense
    /// data, only the rows `kept` are points, and each row is multiplied by its factor.
    HeldPoints(const py::object& data, std::optional<Array<double>> weights,
               const std::optional<Array<T>>& reference, const std::optional<Array<Index>>& kept,
               std::optional<Array<double>> factors, bool on_sphere)
        : data_(data), weights_(std::move(weights)), factors_(std::move(factors)) {
        if (py::isinstance<py::array>(data)) {
            auto rows = dense_rows<T>(data, view(factors_));
            if (kept) rows = rows.select(checked_below(*kept, rows.rows));
            require(rows.rows > 0, "there must be at least one point");
            points_ = cluster::dense_points(
                rows, reference ? standardization_of(matrix_view(*reference)) : rows.standardization(),
                view(weights_));
        } else {
            require(!kept && !factors_, "sparse rows must be selected and scaled beforehand");
            const SparseView<T>& matrix = sparse_.emplace(data).view();
            std::vector<T> sample;
            const Index count = length(matrix.values);
            for (Index e = 0; e < count; e += 1 + count / 255) sample.push_back(matrix.values[e]);
            const T scale =
                reference ? standardization_of(matrix_view(*reference)).scale : linalg::scale_for(sample);
            points_ = cluster::sparse_points(matrix, scale, view(weights_));
        }
        points_->on_sphere = on_sphere;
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

    py::object data_;
    std::optional<SparseArrays<T>> sparse_;
    std::optional<Array<double>> weights_, factors_;
    std::unique_ptr<cluster::Points<T>> points_;
};

template <Real T>
Array<T> copy_of(MatrixView<const T> matrix) {
    return Array<T>({matrix.rows, matrix.cols}, matrix.data);
}

/// Runs steps(state, random) on copies of the centres and counts.
template <Real T, class Steps>
py::tuple run_mini_batches(MatrixView<const T> start, const Array<double>& start_counts,
                           Index since_reassignment, std::uint64_t seed, Steps steps) {
    require(start_counts.size() == start.rows, "the counts do not fit the centres");
    Array<T> centers = copy_of(start);
    std::vector<double> counts(start_counts.data(), start_counts.data() + start.rows);
    cluster::MiniBatchState<T> state{mutable_matrix_view(centers), counts,
                                     std::clamp<Index>(since_reassignment, 0, 10 * start.rows)};
    RandomStream random(seed);
    const cluster::MiniBatchResult result = without_gil([&] { return steps(state, random); });
    return mini_batch_fit(centers, to_numpy(std::move(counts)), state.since_reassignment, result.n_steps,
                          result.mean_cost);
}

template <Real T>
void bind_points(py::module_& module, const char* name) {
    using Held = HeldPoints<T>;
    py::class_<Held>(module, name)
        .def(py::init<const py::object&, std::optional<Array<double>>, const std::optional<Array<T>>&,
                      const std::optional<Array<Index>>&, std::optional<Array<double>>, bool>())
        .def_property_readonly("scale", [](const Held& held) { return (*held).scale(); })
        .def("forbid_copy", [](Held& held) { (*held).may_copy = false; })
        .def("rows",
             [](Held& held, const Array<Index>& rows) {
                 return to_numpy(cluster::gather_rows(*held, checked_below(rows, (*held).size())),
                                 {rows.size(), (*held).dimension()});
             })
        .def("cost",
             [](Held& held, const Array<T>& centers, const Array<Label>& labels, Context& context) {
                 const auto matrix = held.checked(centers);
                 const auto span = checked_labels(labels, (*held).size(), matrix.rows);
                 return without_gil([&] { return cluster::inertia(*held, matrix, span, context); });
             })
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
                 const auto span = checked_labels(labels, (*held).size(), k);
                 const Index d = (*held).dimension();
                 Buffer<T> means(k * d, 0);
                 without_gil([&] {
                     cluster::move_to_means<T>(*held, span, std::vector<char>(k, true), means.matrix(k, d),
                                               context);
                 });
                 return to_numpy(std::move(means), {k, d});
             })
        .def("lloyd",
             [](Held& held, const Array<T>& start, const std::optional<Array<Label>>& labels, Index max_iter,
                double tol, Context& context) {
                 Array<T> centers = copy_of(held.checked(start));
                 const auto out = mutable_matrix_view(centers);
                 cluster::LloydOptions options{max_iter, tol};
                 if (labels) options.labels = checked_labels(*labels, (*held).size(), out.rows);
                 auto result = without_gil([&] { return cluster::lloyd(*held, out, options, context); });
                 return clustering(centers, to_numpy(std::move(result.labels)), result.inertia, result.n_iter,
                                   result.n_occupied);
             })
        .def("plusplus",
             [](Held& held, Index k, Index trials, std::uint64_t seed, Context& context) {
                 return to_numpy(without_gil([&] {
                     return cluster::kmeans_plusplus(*cluster::exact_masses(*held, context), k, trials, seed);
                 }));
             })
        .def("batched_plusplus",
             [](Held& held, Index k, const std::optional<Array<T>>& start, std::uint64_t seed,
                Context& context) {
                 const auto given = start ? held.checked(*start) : MatrixView<const T>();
                 auto result = without_gil(
                     [&] { return cluster::batched_plusplus(*held, k, given, {}, seed, context); });
                 return seeds(to_numpy(std::move(result.rows)), to_numpy(std::move(result.labels)));
             })
        .def("hierarchy",
             [](Held& held, Index k, Index max_iter, bool balanced, std::uint64_t seed, Context& context) {
                 require(k >= 1 && k <= (*held).size(), "there must be a point for each cluster");
                 Array<T> centers({k, (*held).dimension()});
                 const auto out = mutable_matrix_view(centers);
                 auto labels = without_gil([&] {
                     return cluster::hierarchical_kmeans(*held, out, {max_iter, balanced, seed}, context);
                 });
                 return leaves(centers, to_numpy(std::move(labels)));
             })
        .def(
            "mini_batches",
            [](Held& held, const Array<T>& start, const Array<double>& counts, Index batch_size,
               Index max_steps, Index patience, double tol, double ratio, std::uint64_t seed,
               Context& context) {
                return run_mini_batches(held.checked(start), counts, 0, seed, [&](auto& state, auto& random) {
                    return cluster::mini_batch_kmeans(
                        *held, state, {batch_size, max_steps, patience, tol, ratio}, random, context);
                });
            },
            "start"_a, "counts"_a, py::kw_only(), "batch_size"_a, "max_steps"_a, "patience"_a, "tol"_a,
            "reassignment_ratio"_a, "seed"_a, "context"_a)
        .def("one_batch",
             [](Held& held, const Array<T>& start, const Array<double>& counts, Index since_reassignment,
                double ratio, std::uint64_t seed, Context& context) {
                 return run_mini_batches(
                     held.checked(start), counts, since_reassignment, seed, [&](auto& state, auto& random) {
                         const auto step = cluster::mini_batch_step(*held, state, ratio, random, context);
                         return cluster::MiniBatchResult{1,
                                                         step.inertia / static_cast<double>((*held).size())};
                     });
             })
        .def("sharp",
             [](Held& held, Index rounds, Index draws, std::uint64_t seed, Context& context) {
                 return to_numpy(without_gil([&] {
                     return cluster::kmeans_sharp(*cluster::exact_masses(*held, context), rounds, draws,
                                                  seed);
                 }));
             })
        .def("parallel",
             [](Held& held, Index k, Index rounds, double expected, std::uint64_t seed, Context& context) {
                 return to_numpy(without_gil([&] {
                     return cluster::kmeans_parallel(*cluster::exact_masses(*held, context), k, rounds,
                                                     expected, seed);
                 }));
             });
}

Array<double> inverse_lengths(const py::object& data, Context& context) {
    const auto of = [&](const auto& rows) {
        return to_numpy(without_gil([&] { return cluster::inverse_lengths(rows, context); }));
    };
    if (py::isinstance<py::array>(data)) return of(dense_rows<double>(data));
    return with_precision(data, [&]<Real T>(T) { return of(SparseArrays<T>(data).view()); });
}

py::tuple silhouette_means(const py::object& data, const Array<Label>& labels, Index k, bool manhattan,
                           bool single_precision, Context& context) {
    const auto of = [&](const auto& rows, Index n, auto... options) {
        const auto span = checked_labels(labels, n, k);
        auto result =
            without_gil([&] { return cluster::mean_distances(rows, span, k, options..., context); });
        return mean_distances(to_numpy(std::move(result.own)), to_numpy(std::move(result.other)));
    };
    if (py::isinstance<py::array>(data)) {
        const Index n = py::len(data);
        return single_precision ? of(dense_rows<float>(data), n, manhattan)
                                : of(dense_rows<double>(data), n, manhattan);
    }
    require(!manhattan, "sparse rows have only Euclidean distances");
    const SparseArrays<double> arrays(data);
    return of(arrays.view(), arrays.view().lines());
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
    add_types(module, clustering, splitting_sums, seeds, leaves, mini_batch_fit, mean_distances);
    module.def("inverse_lengths", &inverse_lengths);
    module.def("silhouette_means", &silhouette_means, "data"_a, "labels"_a, "k"_a, py::kw_only(),
               "manhattan"_a, "single_precision"_a, "context"_a);
    bind_points<float>(module, "Points32");
    bind_points<double>(module, "Points64");
    module.def("splitting_step", &splitting_step, "factor"_a, "cost"_a, "step"_a, "relaxation"_a,
               "state"_a.noconvert(), "target"_a.noconvert(), "context"_a);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
