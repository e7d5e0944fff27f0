// Reads Python objects, NumPy arrays and Arrow capsules for the hashing family.
#pragma once

#include <cmath>

#include "bindings/bindings.hpp"
#include "statblitz/hashing/arrow.hpp"
#include "statblitz/hashing/table.hpp"

namespace statblitz::bindings {

/// The UTF-8 of a str, or the bytes of a bytes object; they live as long as the object does.
inline std::optional<std::string_view> text_of(PyObject* object) {
    if (PyUnicode_Check(object)) {
        if (PyUnicode_IS_COMPACT_ASCII(object)) {
            return std::string_view(static_cast<const char*>(PyUnicode_DATA(object)),
                                    PyUnicode_GET_LENGTH(object));
        }
        Py_ssize_t size;
        const char* bytes = PyUnicode_AsUTF8AndSize(object, &size);
        if (!bytes) throw py::error_already_set();
        return std::string_view(bytes, size);
    }
    if (PyBytes_Check(object)) return std::string_view(PyBytes_AS_STRING(object), PyBytes_GET_SIZE(object));
    return std::nullopt;
}

inline std::string type_name(py::handle object) {
    return Py_TYPE(object.ptr())->tp_name;
}

/// None, or pandas' NA or NaT.
inline bool is_missing(py::handle object) {
    const std::string_view name = Py_TYPE(object.ptr())->tp_name;
    return object.is_none() || name.ends_with("NAType") || name.ends_with("NaTType");
}

/// NaN for a missing value.
inline double number_of(py::handle object) {
    const double number = PyComplex_Check(object.ptr()) ? -1 : PyFloat_AsDouble(object.ptr());
    if (number != -1 || !(PyErr_Occurred() || PyComplex_Check(object.ptr()))) return number;
    PyErr_Clear();
    if (is_missing(object)) return std::nan("");
    throw py::type_error("each argument must be a string or a real number, not " + type_name(object));
}

inline void check_signals(Index step) {
    if (step % 1024 == 0 && PyErr_CheckSignals()) throw py::error_already_set();
}

inline hashing::Cell cell_of(py::handle object) {
    if (const auto text = text_of(object.ptr())) return *text;
    if (PyIndex_Check(object.ptr()) && !py::isinstance<py::array>(object)) {
        const py::int_ integer = py::reinterpret_borrow<py::object>(object);
        int overflow;
        const std::int64_t value = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
        if (!overflow) return value;
        const std::uint64_t natural = PyLong_AsUnsignedLongLong(integer.ptr());
        if (!PyErr_Occurred()) return natural;
        PyErr_Clear();
        throw py::type_error("an integer of more than 64 bits must be given as a string");
    }
    const double number = number_of(object);
    return std::isnan(number) ? hashing::Cell() : hashing::Cell(number);
}

/// Columns are destroyed with the interpreter locked, so they may own Python objects.
inline void keep_alive(hashing::Column& column, py::object object) {
    column.owners.push_back(std::make_shared<py::object>(std::move(object)));
}

/// `owner` holds the text of the cells.
inline hashing::Column column_of_cells(const std::shared_ptr<std::vector<hashing::Cell>>& cells,
                                       py::object owner) {
    hashing::Column column;
    column.append({hashing::Chunk::cells, length(*cells), 0, nullptr, cells->data(), nullptr, nullptr});
    column.owners.push_back(cells);
    keep_alive(column, std::move(owner));
    return column;
}

inline hashing::Column column_of_objects(const py::tuple& objects) {
    const auto cells = std::make_shared<std::vector<hashing::Cell>>();
    cells->reserve(objects.size());
    for (const py::handle object : objects) {
        check_signals(length(*cells));
        cells->push_back(cell_of(object));
    }
    return column_of_cells(cells, objects);
}

/// `valid` has a bit for each value. With `levels`, the values are positions among them.
inline hashing::Column column_of_numbers(const py::array& values,
                                         const std::optional<Array<std::uint8_t>>& valid,
                                         const hashing::Column* levels) {
    const char kind = values.dtype().kind();
    const std::string_view formats = kind == 'i' ? "csil" : kind == 'u' || kind == 'b' ? "CSIL" : "??fg";
    const int log_size = std::countr_zero(static_cast<unsigned>(values.itemsize()));
    require(values.ndim() == 1 && (values.flags() & py::array::c_style) && log_size < 4 &&
                (!valid || 8 * valid->size() >= values.size()) && (!levels || levels->chunks.size() <= 1),
            "expected a contiguous vector of numbers");
    hashing::Column column;
    std::shared_ptr<hashing::Chunk> inner;
    if (levels) {
        inner =
            std::make_shared<hashing::Chunk>(levels->chunks.empty() ? hashing::Chunk() : levels->chunks[0]);
        column.owners = levels->owners;
    }
    column.append({formats[log_size], values.size(), 0, valid ? valid->data() : nullptr, values.data(),
                   nullptr, inner});
    keep_alive(column, py::make_tuple(values, valid));
    return column;
}

template <class Struct>
Struct& in_capsule(const py::handle capsule, const char* name) {
    void* pointer = PyCapsule_GetPointer(capsule.ptr(), name);
    if (!pointer) throw py::error_already_set();
    return *static_cast<Struct*>(pointer);
}

/// None for a type that cannot be hashed.
inline std::optional<hashing::Column> column_of_arrow(const py::object& source) try {
    if (py::hasattr(source, "__arrow_c_stream__")) {
        const py::object capsule = source.attr("__arrow_c_stream__")();
        return read_stream(in_capsule<hashing::ArrowArrayStream>(capsule, "arrow_array_stream"));
    }
    const py::tuple capsules = source.attr("__arrow_c_array__")();
    hashing::Column column;
    append_array(column, in_capsule<hashing::ArrowSchema>(capsules[0], "arrow_schema"),
                 in_capsule<hashing::ArrowArray>(capsules[1], "arrow_array"));
    return column;
} catch (const hashing::UnsupportedType&) {
    return std::nullopt;
}

}  // namespace statblitz::bindings
