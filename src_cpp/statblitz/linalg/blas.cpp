#include "statblitz/linalg/blas.hpp"

#include <limits>

#include "statblitz/core/error.hpp"

namespace statblitz::linalg {
namespace {

struct Routines {
    BlasRoutine gemm, syrk;
};

template <Real T>
Routines routines;

/// An argument as Fortran takes it, with indices narrowed to the library's integer.
template <class Integer, class Argument>
auto fortran_value(Argument argument) {
    if constexpr (std::same_as<Argument, Index>) {
        require(argument <= std::numeric_limits<Integer>::max(), "a matrix dimension of ", argument,
                " is too large for this BLAS library");
        return static_cast<Integer>(argument);
    } else {
        return argument;
    }
}

template <class Value>
auto* by_reference(Value& value) {
    if constexpr (std::is_pointer_v<Value>) {
        return value;
    } else {
        return &value;
    }
}

template <class... Arguments>
void call(const BlasRoutine& routine, Arguments... arguments) {
    require(routine.address != nullptr, "no BLAS library has been loaded");
    const auto invoke = [&](auto... values) {
        reinterpret_cast<void (*)(decltype(by_reference(values))...)>(routine.address)(
            by_reference(values)...);
    };
    if (routine.integer_bytes == 8) {
        invoke(fortran_value<std::int64_t>(arguments)...);
    } else {
        invoke(fortran_value<std::int32_t>(arguments)...);
    }
}

template <class T>
Index leading(MatrixView<T> matrix) {
    return std::max<Index>(1, matrix.stride);
}

}  // namespace

void load_blas(const std::function<BlasRoutine(const std::string&)>& find) {
    routines<float> = {find("sgemm"), find("ssyrk")};
    routines<double> = {find("dgemm"), find("dsyrk")};
}

// Fortran sees each row-major matrix as its transpose, so it computes c' = op(b)' op(a)'.
template <Real T>
void gemm(Op op_a, Op op_b, T alpha, MatrixView<const T> a, MatrixView<const T> b, T beta, MatrixView<T> c) {
    call(routines<T>.gemm, op_b == Op::none ? 'N' : 'T', op_a == Op::none ? 'N' : 'T', c.cols, c.rows,
         op_a == Op::none ? a.cols : a.rows, alpha, b.data, leading(b), a.data, leading(a), beta, c.data,
         leading(c));
}

template <Real T>
void syrk(Op op_a, T alpha, MatrixView<const T> a, T beta, MatrixView<T> c) {
    call(routines<T>.syrk, 'U', op_a == Op::none ? 'T' : 'N', c.rows, op_a == Op::none ? a.cols : a.rows,
         alpha, a.data, leading(a), beta, c.data, leading(c));
}

template void gemm(Op, Op, float, MatrixView<const float>, MatrixView<const float>, float, MatrixView<float>);
template void gemm(Op, Op, double, MatrixView<const double>, MatrixView<const double>, double,
                   MatrixView<double>);
template void syrk(Op, float, MatrixView<const float>, float, MatrixView<float>);
template void syrk(Op, double, MatrixView<const double>, double, MatrixView<double>);

}  // namespace statblitz::linalg
