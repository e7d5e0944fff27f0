#include "bindings/named_tuple.hpp"
#include "statblitz/kernels/distance_covariance.hpp"
#include "statblitz/kernels/reductions.hpp"
#include "statblitz/kernels/resampling.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

using Values = std::optional<Array<double>>;

NamedTuple pair_sums_result("PairSums", "rows_a", "rows_b", "ab", "aa", "bb", "aabb");

struct SideArrays {
    Array<double> points;
    Values groups, offsets;
};

kernels::Side side_of(const SideArrays& arrays) {
    return {matrix_view(arrays.points), view(arrays.groups), view(arrays.offsets)};
}

/// A KernelMatrix and the arrays that it views.
class Tiles {
public:
    Tiles(const std::string& profile, double gamma, double coef0, int degree, SideArrays rows,
          SideArrays columns, Values stored)
        : rows_(std::move(rows)),
          columns_(std::move(columns)),
          stored_(std::move(stored)),
          matrix_({{kernels::profile_named(profile), gamma, coef0, degree},
                   side_of(rows_),
                   side_of(columns_),
                   stored_ ? matrix_view(*stored_) : MatrixView<const double>()}) {}

    template <Real T>
    void fill(Array<T> out, Context& context) const {
        const auto target = mutable_matrix_view(out);
        without_gil([&] { kernels::fill(matrix_, target, context); });
    }

    Array<double> multiply(const Array<double>& factor, double negligible, Context& context) const {
        const auto source = matrix_view(factor);
        Array<double> out({matrix_.rows(), source.cols});
        const auto target = mutable_matrix_view(out);
        without_gil([&] { kernels::multiply(matrix_, source, negligible, target, context); });
        return out;
    }

    Array<double> multiply_normal(const Array<double>& weights, const Array<double>& vector,
                                  Context& context) const {
        const auto of_rows = view(weights), of_columns = view(vector);
        return to_numpy(
            without_gil([&] { return kernels::multiply_normal(matrix_, of_rows, of_columns, context); }));
    }

    Array<double> diagonal(Context& context) const {
        return to_numpy(without_gil([&] { return kernels::diagonal(matrix_, context); }));
    }

    Array<double> row_sums(Context& context) const {
        return to_numpy(without_gil([&] { return kernels::row_sums(matrix_, context); }));
    }

    py::tuple pair_sums(const Tiles& other, Context& context) const {
        auto sums = without_gil([&] { return kernels::pair_sums(matrix_, other.matrix_, context); });
        const auto [ab, aa, bb, aabb] = sums.products;
        return pair_sums_result(to_numpy(std::move(sums.rows_a)), to_numpy(std::move(sums.rows_b)), ab, aa,
                                bb, aabb);
    }

    Array<double> permuted_sums(const Tiles& other, const Array<Index>& orders, Context& context) const {
        const auto rows = matrix_view(orders);
        return to_numpy(
            without_gil([&] { return kernels::permuted_sums(matrix_, other.matrix_, rows, context); }));
    }

    Array<double> rough_permuted_sums(const Array<float>& points, const Array<Index>& orders,
                                      Context& context) const {
        const auto moving = matrix_view(points);
        const auto rows = matrix_view(orders);
        return to_numpy(
            without_gil([&] { return kernels::rough_permuted_sums(matrix_, moving, rows, context); }));
    }

    Array<double> subset_sums(const Array<std::uint64_t>& subsets, Context& context) const {
        const auto bits = matrix_view(subsets);
        return to_numpy(without_gil([&] { return kernels::subset_sums(matrix_, bits, context); }));
    }

private:
    SideArrays rows_, columns_;
    Values stored_;
    kernels::KernelMatrix matrix_;
};

Array<std::uint64_t> random_subsets(Index n, Index size, Index count, std::uint64_t seed, Context& context) {
    return to_numpy(without_gil([&] { return kernels::random_subsets(n, size, count, seed, context); }),
                    {ceil_div(n, kernels::tile_size), count});
}

double distance_products(const Array<double>& x, const Array<double>& y, Context& context) {
    const auto first = view(x), second = view(y);
    return without_gil([&] { return kernels::distance_products(first, second, context); });
}

const Submodule registration("kernels", [](py::module_& module) {
    py::class_<SideArrays>(module, "Side")
        .def(py::init<Array<double>, Values, Values>(), "points"_a, "groups"_a, "offsets"_a);
    add_types(module, pair_sums_result);
    py::class_<Tiles>(module, "Tiles")
        .def(py::init<const std::string&, double, double, int, SideArrays, SideArrays, Values>())
        .def("fill", &Tiles::fill<double>, "out"_a.noconvert(), "context"_a)
        .def("fill", &Tiles::fill<float>, "out"_a.noconvert(), "context"_a)
        .def("multiply", &Tiles::multiply)
        .def("multiply_normal", &Tiles::multiply_normal)
        .def("diagonal", &Tiles::diagonal)
        .def("row_sums", &Tiles::row_sums)
        .def("pair_sums", &Tiles::pair_sums)
        .def("permuted_sums", &Tiles::permuted_sums)
        .def("rough_permuted_sums", &Tiles::rough_permuted_sums)
        .def("subset_sums", &Tiles::subset_sums);
    module.def("random_subsets", &random_subsets);
    module.def("distance_products", &distance_products);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
