#pragma once

#include <functional>

#include "statblitz/core/context.hpp"

namespace statblitz::linalg {

/// A dense design's rows in float32, with columns of norm 1. Products with a Hessian only steer a Newton
/// step, so they need few digits, and over this copy they take about a third of the time.
class RoundedRows {
public:
    /// Writes a row's centred and weighted values, each times its column's factor.
    using ReadRow = std::function<void(Index row, const double* factors, float* out)>;

    /// Holds the `kept` of `n_rows` rows. The others are zero.
    RoundedRows(Index n_rows, std::vector<Index> kept, std::span<const double> squared_norms,
                const ReadRow& read, Context& context);

    /// As Design::curve, to about six digits.
    void curve(const double* coefs, double intercept, const double* h, double* scores, double* out,
               Context& context) const;

private:
    Index n_rows_, stride_, height_;
    std::vector<Index> kept_;
    std::vector<double> norms_;
    Buffer<float> values_;
};

}  // namespace statblitz::linalg
