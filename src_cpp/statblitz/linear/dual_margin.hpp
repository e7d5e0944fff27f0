// Linear support vector machines on sparse or wide rows, by coordinate ascent on the dual.
#pragma once

#include "statblitz/linear/margin.hpp"

namespace statblitz::linear {

/// As maximize_margins, for a finite cost. `rows` is the transpose of a CSR or row-major matrix, and an
/// iteration does the work of one pass over it. It is quick where the rows are short and nearly orthogonal,
/// as in text.
std::vector<MarginFit> ascend_dual_margins(const linalg::MatrixSource& rows, MatrixView<const double> signs,
                                           const MarginOptions& options, Context& context);

}  // namespace statblitz::linear
