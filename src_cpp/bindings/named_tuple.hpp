// The named tuples in which bindings return several values.
#pragma once

#include <array>

#include "bindings/bindings.hpp"

namespace statblitz::bindings {

/// A struct sequence, like os.stat_result, which costs no more to build than a plain tuple. Declare it at
/// namespace scope, pass it to add_types() at import, and give the stub a NamedTuple with the same fields.
template <std::size_t N>
class NamedTuple {
public:
    template <class... Names>
    explicit NamedTuple(const char* name, Names... fields) : name_(name), fields_{{{fields, nullptr}...}} {}

    void add_to(py::module_& module) {
        path_ = module.attr("__name__").cast<std::string>() + "." + name_;
        PyStructSequence_Desc description{path_.c_str(), nullptr, fields_.data(), N};
        type_ = PyStructSequence_NewType(&description);
        if (!type_) throw py::error_already_set();
        module.attr(name_) = py::handle(reinterpret_cast<PyObject*>(type_));
    }

    template <class... Values>
        requires(sizeof...(Values) == N)
    py::tuple operator()(Values&&... values) const {
        py::object items[] = {to_object(std::forward<Values>(values))...};
        auto result = py::reinterpret_steal<py::tuple>(PyStructSequence_New(type_));
        if (!result) throw py::error_already_set();
        for (std::size_t i = 0; i < N; ++i)
            PyStructSequence_SetItem(result.ptr(), i, items[i].release().ptr());
        return result;
    }

private:
    template <class T>
    static py::object to_object(T&& value) {
        if constexpr (std::derived_from<std::remove_cvref_t<T>, py::object>) {
            return std::forward<T>(value);
        } else {
            return py::cast(std::forward<T>(value));
        }
    }

    const char* name_;
    std::string path_;
    std::array<PyStructSequence_Field, N + 1> fields_;  // ends with a null entry
    PyTypeObject* type_ = nullptr;
};

template <class... Names>
NamedTuple(const char*, Names...) -> NamedTuple<sizeof...(Names)>;

void add_types(py::module_& module, auto&... types) {
    (types.add_to(module), ...);
}

}  // namespace statblitz::bindings
