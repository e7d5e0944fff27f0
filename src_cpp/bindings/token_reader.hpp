#pragma once

#include <cmath>

#include "bindings/bindings.hpp"

namespace statblitz::bindings {

/// Turns tokens into the arrays of a CSR matrix, by CRFsuite's conventions.
class TokenReader {
public:
    /// With `grow`, new names join the vocabulary; otherwise they are ignored.
    TokenReader(py::dict vocabulary, bool grow) : vocabulary_(std::move(vocabulary)), grow_(grow) {}

    py::tuple read(const py::list& samples) {
        for (const py::handle sample : samples) {
            for (const py::handle token : sample) {
                if (!is_group(token)) refuse("a token's features must be a list or dict of strings", token);
                read_group({}, token, 0);
                starts_.push_back(length(values_));
                if (starts_.size() % 1024 == 0 && PyErr_CheckSignals()) throw py::error_already_set();
            }
            ++sample_;
        }
        return py::make_tuple(to_numpy(std::move(values_)), to_numpy(std::move(indices_)),
                              to_numpy(std::move(starts_)));
    }

private:
    static bool is_group(py::handle object) {
        PyObject* raw = object.ptr();
        return PyList_Check(raw) || PyDict_Check(raw) || PyTuple_Check(raw) || PyAnySet_Check(raw) ||
               py::isinstance<py::array>(object);
    }

    [[noreturn]] void refuse(const char* rule, py::handle found) const {
        throw py::type_error("In X[" + std::to_string(sample_) + "], " + rule + ", not " +
                             Py_TYPE(found.ptr())->tp_name + ".");
    }

    py::object join(py::handle prefix, py::handle name) const {
        if (!PyUnicode_Check(name.ptr())) refuse("a feature's name must be a string", name);
        if (!prefix) return py::reinterpret_borrow<py::object>(name);
        PyObject* joined = PyUnicode_FromFormat("%U:%U", prefix.ptr(), name.ptr());
        if (!joined) throw py::error_already_set();
        return py::reinterpret_steal<py::object>(joined);
    }

    void read_group(py::handle prefix, py::handle group, int depth) {
        require(depth < 32, "the features of X[", sample_, "] are nested too deeply");
        if (!PyDict_Check(group.ptr())) {
            for (const py::handle name : group) add(join(prefix, name), 1);
            return;
        }
        for (const auto [key, borrowed] : py::reinterpret_borrow<py::dict>(group)) {
            const py::object name = join(prefix, key), value = py::reinterpret_borrow<py::object>(borrowed);
            if (PyUnicode_Check(value.ptr())) {
                add(join(name, value), 1);
            } else if (!PyFloat_Check(value.ptr()) && !PyLong_Check(value.ptr()) && is_group(value)) {
                read_group(name, value, depth + 1);
            } else {
                const double number = PyFloat_AsDouble(value.ptr());
                if (number == -1 && PyErr_Occurred()) {
                    PyErr_Clear();
                    refuse("a feature's value must be a string, a number, a list or a dict", value);
                }
                if (!std::isfinite(number))
                    fail("The feature '", name.cast<std::string>(), "' of X[", sample_,
                         "] is NaN or infinite.");
                if (number != 0) add(name, number);
            }
        }
    }

    void add(const py::object& name, double value) {
        PyObject* known = PyDict_GetItemWithError(vocabulary_.ptr(), name.ptr());
        const Index index = known ? PyLong_AsSsize_t(known) : length(vocabulary_);
        if (PyErr_Occurred()) throw py::error_already_set();
        if (!known && !grow_) return;
        if (!known) vocabulary_[name] = index;
        indices_.push_back(static_cast<std::int32_t>(index));
        values_.push_back(value);
    }

    py::dict vocabulary_;
    bool grow_;
    Index sample_ = 0;
    std::vector<double> values_;
    std::vector<std::int32_t> indices_;
    std::vector<Index> starts_ = {0};
};

}  // namespace statblitz::bindings
