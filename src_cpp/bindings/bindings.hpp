// What the binding files share: registration, and views of NumPy and SciPy arrays.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>

#include "statblitz/core/context.hpp"
#include "statblitz/core/sparse.hpp"

namespace statblitz::bindings {

namespace py = pybind11;
using namespace pybind11::literals;

/// A static instance adds the submodule `_statblitz.<name>`, which `bind` fills at import.
struct Submodule {
    Submodule(const char* name, void (*bind)(py::module_&));
};

/// A C-contiguous, aligned array. As an argument it converts other input, so mark outputs with .noconvert().
/// That lets an unaligned one through as a copy: an output that was stored, and so may lie anywhere in a
/// received buffer, must be aligned first.
template <class T>
using Array = py::array_t<T, int{py::array::c_style} | py::detail::npy_api::NPY_ARRAY_ALIGNED_>;

template <class T>
std::span<const T> view(const Array<T>& array) {
    return {array.data(), static_cast<std::size_t>(array.size())};
}

/// None becomes an empty span.
template <class T>
std::span<const T> view(const std::optional<Array<T>>& array) {
    return array ? view(*array) : std::span<const T>();
}

template <class T>
std::span<T> mutable_view(Array<T>& array) {
    return {array.mutable_data(), static_cast<std::size_t>(array.size())};
}

template <class T>
MatrixView<const T> matrix_view(const Array<T>& array) {
    require(array.ndim() == 2, "expected a 2-D array, got ", array.ndim(), " dimensions");
    return {array.data(), array.shape(0), array.shape(1)};
}

template <class T>
MatrixView<T> mutable_matrix_view(Array<T>& array) {
    const MatrixView<const T> shape = matrix_view(array);
    return {array.mutable_data(), shape.rows, shape.cols};
}

/// The arrays of a SciPy CSR or CSC matrix, kept alive and checked.
template <Real T>
class SparseArrays {
public:
    explicit SparseArrays(const py::object& matrix)
        : values_(matrix.attr("data")),
          indices_(matrix.attr("indices").attr("astype")("int32", "copy"_a = false)),
          starts_(matrix.attr("indptr")) {
        const auto [rows, cols] = matrix.attr("shape").cast<std::pair<Index, Index>>();
        const bool by_rows = matrix.attr("format").cast<std::string>() == "csr";
        view_ = {bindings::view(values_), bindings::view(indices_), bindings::view(starts_),
                 by_rows ? cols : rows};
        require(view_.lines() == (by_rows ? rows : cols),
                "the sparse matrix is damaged: wrong index pointers");
        view_.validate();
    }

    const SparseView<T>& view() const { return view_; }

private:
    Array<T> values_;
    Array<std::int32_t> indices_;
    Array<Index> starts_;
    SparseView<T> view_;
};

/// Moves a std::vector or Buffer into a NumPy array that owns it. The default shape is one-dimensional.
template <class Container>
    requires(!std::is_lvalue_reference_v<Container>)
auto to_numpy(Container&& values, std::vector<py::ssize_t> shape = {}) {
    if (shape.empty()) shape = {length(values)};
    auto* owned = new Container(std::move(values));
    const py::capsule owner(owned, [](void* pointer) { delete static_cast<Container*>(pointer); });
    return Array<std::remove_reference_t<decltype(*owned->data())>>(shape, owned->data(), owner);
}

/// Calls body(T{}) with T the element type of a float32 or float64 array or sparse matrix.
template <class Body>
auto with_precision(const py::object& array, Body&& body) {
    const py::dtype dtype = array.attr("dtype");
    if (dtype.equal(py::dtype::of<float>())) return body(float{});
    require(dtype.equal(py::dtype::of<double>()), "expected float32 or float64 data");
    return body(double{});
}

/// Runs `work`, which must touch no Python object, with the interpreter unlocked.
template <class Work>
auto without_gil(Work&& work) {
    py::gil_scoped_release release;
    return work();
}

}  // namespace statblitz::bindings
