// Reads dicts, pairs and lists of strings for the hashing family.
#pragma once

#include "bindings/hashing_input.hpp"

namespace statblitz::bindings {

/// Reads samples as scikit-learn's FeatureHasher does.
class SampleReader {
public:
    explicit SampleReader(hashing::RowBuilder& builder) : builder_(builder) {}

    /// A list of lists or tuples of strings, read on all threads. This thread keeps the interpreter locked
    /// and runs no Python code meanwhile, so the objects cannot change. Stops at a sample of another type.
    void read_lists(const py::list& samples, const hashing::Layout& layout, int n_threads) {
        constexpr Index slab = 1 << 19, task = 1 << 12;
        Context quiet(n_threads);
        hashing::Rows& rows = builder_.rows;
        while (true) {
            if (PyErr_CheckSignals()) throw py::error_already_set();
            PyObject** items = PySequence_Fast_ITEMS(samples.ptr());
            const Index n = length(samples), first = row(), offset = rows.starts.back();
            for (Index i = first; i < n && rows.starts.back() - offset < slab && is_sequence(items[i]); ++i) {
                if (i + 16 < n) __builtin_prefetch(items[i + 16]);
                rows.starts.push_back(rows.starts.back() + PySequence_Fast_GET_SIZE(items[i]));
            }
            const Index count = row() - first;
            if (count == 0) return;
            if (first == 0) reserve(n);
            rows.codes.resize(rows.starts.back());
            std::vector<char> is_done(count);
            const Index block = chunk_size((rows.starts.back() - offset) / count, task);
            quiet.parallel_chunks(count, block, [&](Index begin, Index end, int) {
                for (Index i = first + begin; i < first + end; ++i) {
                    if (i + 4 < first + end) prefetch_items(items[i + 4]);
                    PyObject* soon = items[std::min(i + 2, first + end - 1)];
                    is_done[i - first] =
                        hash_ascii(items[i], soon, layout, rows.codes.data() + rows.starts[i]);
                }
            });
            for (Index i = first; i < row(); ++i) {
                for (Index k = rows.starts[i]; !is_done[i - first] && k < rows.starts[i + 1]; ++k)
                    rows.codes[k] =
                        layout.hash(name_of(PySequence_Fast_GET_ITEM(items[i], k - rows.starts[i]), i));
            }
        }
    }

    void read(const py::iterable& samples, const std::string& input_type) {
        const bool tokens = input_type == "string", dicts = input_type == "dict";
        const Index expected = static_cast<Index>(py::len_hint(samples));
        for (const py::handle sample : samples) {
            check_signals(row());
            if (PyUnicode_Check(sample.ptr()) || PyBytes_Check(sample.ptr())) {
                fail("Samples can not be a single string, but sample ", row(),
                     " is one. Wrap it in a list, or split it.");
            }
            if (tokens) {
                read_tokens(sample);
            } else if (dicts) {
                read_mapping(sample);
            } else {
                read_pairs(sample);
            }
            builder_.end_row();
            if (row() == rows_to_estimate_from) reserve(expected);
        }
    }

private:
    static constexpr Index rows_to_estimate_from = 1024;

    Index row() const { return builder_.rows.size(); }

    static bool is_sequence(PyObject* sample) {
        return PyList_CheckExact(sample) || PyTuple_CheckExact(sample);
    }

    static void prefetch_items(PyObject* sample) {
        for (Index j = 0; j < std::min<Index>(64, PySequence_Fast_GET_SIZE(sample)); j += 8)
            __builtin_prefetch(PySequence_Fast_ITEMS(sample) + j);
    }

    /// Returns false at a token that is not an ASCII string. Strings lie anywhere, so it fetches later ones:
    /// those of the sample `soon` or, in a long sample, its own.
    static bool hash_ascii(PyObject* sample, PyObject* soon, const hashing::Layout& layout,
                           std::uint32_t* codes) {
        constexpr Index ahead = 48;
        PyObject** tokens = PySequence_Fast_ITEMS(sample);
        const Index n = PySequence_Fast_GET_SIZE(sample);
        PyObject** later = n > 2 * ahead ? tokens + ahead : PySequence_Fast_ITEMS(soon);
        const Index n_later = n > 2 * ahead ? n - ahead : PySequence_Fast_GET_SIZE(soon);
        for (Index j = 0; j < n; ++j) {
            if (j < n_later) {
                __builtin_prefetch(reinterpret_cast<const char*>(later[j]) + 8);
                __builtin_prefetch(reinterpret_cast<const char*>(later[j]) + sizeof(PyASCIIObject) + 8);
            }
            PyObject* token = tokens[j];
            if (!PyUnicode_Check(token) || !PyUnicode_IS_COMPACT_ASCII(token)) return false;
            const auto* text = reinterpret_cast<const char*>(reinterpret_cast<PyASCIIObject*>(token) + 1);
            codes[j] = layout.hash({text, static_cast<std::size_t>(PyUnicode_GET_LENGTH(token))});
        }
        return true;
    }

    void reserve(Index n_rows) {
        constexpr Index most = 1 << 26;  // the first rows may mislead
        auto& codes = builder_.rows.codes;
        codes.reserve(std::min(most, (builder_.rows.starts.back() / row() + 1) * std::min(n_rows, most)));
        advise_huge_pages(codes.data(), codes.capacity() * sizeof(codes[0]));
    }

    std::string_view name_of(PyObject* object) const { return name_of(object, row()); }
    static std::string_view name_of(PyObject* object, Index row) {
        try {
            if (const auto text = text_of(object)) return *text;
        } catch (const py::error_already_set& error) {
            if (error.matches(PyExc_UnicodeEncodeError))
                error.value().attr("reason") = "surrogates not allowed, in sample " + std::to_string(row);
            throw;
        }
        throw py::type_error("feature names must be strings, but sample " + std::to_string(row) +
                             " has one of type " + type_name(object) + ".");
    }

    void read_tokens(py::handle sample) {
        if (is_sequence(sample.ptr())) {
            PyObject** items = PySequence_Fast_ITEMS(sample.ptr());
            const Index n = PySequence_Fast_GET_SIZE(sample.ptr());
            for (Index j = 0; j < n; ++j) builder_.add(name_of(items[j]));
        } else {
            for (const py::handle token : sample) {
                check_signals(length(builder_.rows.codes));
                builder_.add(name_of(token.ptr()));
            }
        }
    }

    void read_mapping(py::handle sample) {
        if (PyDict_CheckExact(sample.ptr())) {
            for (const auto [key, value] : py::reinterpret_borrow<py::dict>(sample)) {
                add(py::reinterpret_borrow<py::object>(key), py::reinterpret_borrow<py::object>(value));
            }
        } else if (py::hasattr(sample, "items")) {
            read_pairs(sample.attr("items")());
        } else {
            throw py::type_error("Sample " + std::to_string(row()) + " is of type " + type_name(sample) +
                                 ", not a mapping. Set input_type to 'pair' or 'string', or pass a table.");
        }
    }

    void read_pairs(py::handle sample) {
        for (const py::handle item : sample) {
            check_signals(length(builder_.rows.codes));
            const py::tuple pair = py::reinterpret_borrow<py::object>(item);
            require(pair.size() == 2 && !PyUnicode_Check(item.ptr()), "Sample ", row(),
                    " holds something other than (name, value) pairs.");
            add(pair[0], pair[1]);
        }
    }

    void add(const py::object& key, const py::object& value) {
        if (PyUnicode_Check(value.ptr())) {
            const auto spelled = py::reinterpret_steal<py::object>(PyObject_Str(key.ptr()));
            if (!spelled) throw py::error_already_set();
            const std::string_view field = name_of(spelled.ptr());
            token_.assign(field).append("=").append(name_of(value.ptr()));
            return builder_.add(field, token_, 1);
        }
        double number;
        try {
            number = number_of(value);
        } catch (const py::type_error& error) {
            throw py::type_error("Feature " + std::string(py::repr(key)) + ": " + error.what() + ".");
        }
        if (number == 0 || std::isnan(number)) return;
        const std::string_view name = name_of(key.ptr());
        if (std::isinf(number))
            fail("Feature ", std::string(py::repr(key)), " is infinite in sample ", row(), ".");
        builder_.add(name, name, number);
    }

    hashing::RowBuilder& builder_;
    std::string token_;
};

}  // namespace statblitz::bindings
