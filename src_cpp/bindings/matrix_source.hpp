// A contiguous array or a CSR or CSC matrix, as the source of a design.
#pragma once

#include "bindings/bindings.hpp"
#include "statblitz/linalg/design.hpp"

namespace statblitz::bindings {

/// A source and the arrays that it views.
struct HeldSource {
    explicit HeldSource(const py::object& x) {
        with_precision(x, [&]<Real T>(T) {
            if (!py::isinstance<py::array>(x)) {
                const auto format = x.attr("format").cast<std::string>();
                require(format == "csc" || format == "csr", "expected a CSR or CSC matrix");
                const auto arrays = std::make_shared<SparseArrays<T>>(x);
                source = arrays->view();
                if (format == "csr") source = linalg::RowSource<T>(arrays->view());
                owner = arrays;
                return;
            }
            const bool column_major = x.attr("flags").attr("f_contiguous").cast<bool>();
            const auto storage = std::make_shared<Array<T>>(column_major ? x.attr("T") : x);
            source = linalg::DenseSource<T>{matrix_view(*storage), column_major};
            owner = storage;
        });
    }

    linalg::MatrixSource source;
    std::shared_ptr<void> owner;
};

/// Calls body(source) without the GIL.
template <class Body>
auto with_source(const py::object& x, Body body) {
    const HeldSource held(x);
    return without_gil([&] { return body(held.source); });
}

}  // namespace statblitz::bindings
