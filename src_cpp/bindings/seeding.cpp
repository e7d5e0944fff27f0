// The seedings of k-means for points that the core cannot read, such as those on a GPU.
#include "statblitz/cluster/seeding.hpp"

#include <numeric>

#include "bindings/named_tuple.hpp"
#include "statblitz/cluster/dense_rows.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

/// Calls the methods of the same names of a Python object, which is known to the stub as `Masses`.
class ForeignMasses final : public cluster::ExactMasses, public cluster::SampledMasses<double> {
public:
    explicit ForeignMasses(const py::object& source) : source_(source), size_(py::len(source)) {}

    Index size() const override { return size_; }

    double total() override {
        py::gil_scoped_acquire gil;
        return source_.attr("total")().cast<double>();
    }

    std::vector<Index> rows_at(std::span<const double> shares) override {
        return rows_from("rows_at", shares);
    }

    std::vector<Index> rows_above(std::span<const double> thresholds) override {
        return rows_from("rows_above", thresholds);
    }

    void add(std::span<const Index> rows) override {
        py::gil_scoped_acquire gil;
        call("add", rows);
    }

    Index add_best(std::span<const Index> candidates) override {
        py::gil_scoped_acquire gil;
        return checked(call("add_best", candidates).cast<Index>());
    }

    View view(std::span<const Index> rows) override {
        py::gil_scoped_acquire gil;
        const auto [values, closest, scale] =
            call("view", rows).cast<std::tuple<Array<double>, Array<double>, double>>();
        const auto matrix = matrix_view(values_ = values);
        require(matrix.rows == length(rows) && closest.size() == length(rows),
                "the sample has the wrong size");
        points_ =
            cluster::dense_points<double>(matrix, {linalg::standardization_of(matrix).origin, scale}, {});
        std::vector<Index> all(rows.size());
        std::iota(all.begin(), all.end(), 0);
        return {*points_, std::move(all), {closest.data(), closest.data() + closest.size()}};
    }

private:
    template <class T>
    py::object call(const char* method, std::span<const T> values) const {
        return source_.attr(method)(Array<T>(length(values), values.data()));
    }

    Index checked(Index row) const {
        require(row >= 0 && row < size_, "a row is out of range");
        return row;
    }

    std::vector<Index> rows_from(const char* method, std::span<const double> values) const {
        py::gil_scoped_acquire gil;
        const auto found = call(method, values).cast<Array<Index>>();
        std::vector<Index> rows;
        for (const Index row : bindings::view(found)) rows.push_back(checked(row));
        return rows;
    }

    py::object source_;
    Index size_;
    Array<double> values_;
    std::unique_ptr<cluster::Points<double>> points_;
};

template <class... Options>
auto exact_seeding(std::vector<Index> (*seeding)(cluster::ExactMasses&, Options...)) {
    return [seeding](const py::object& source, Options... options) {
        ForeignMasses masses(source);
        return to_numpy(without_gil([&] { return seeding(masses, options...); }));
    };
}

const Submodule registration("seeding", [](py::module_& module) {
    module.def("plusplus", exact_seeding(&cluster::kmeans_plusplus));
    module.def("sharp", exact_seeding(&cluster::kmeans_sharp));
    module.def("parallel", exact_seeding(&cluster::kmeans_parallel));
    module.def("batched_plusplus",
               [](const py::object& source, Index k, std::uint64_t seed, Context& context) {
                   ForeignMasses masses(source);
                   return to_numpy(without_gil(
                       [&] { return cluster::batched_plusplus<double>(masses, k, 0, {}, seed, context); }));
               });
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
