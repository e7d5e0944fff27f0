#include "statblitz/cluster/lengths.hpp"

#include <numeric>

namespace statblitz::cluster {

double inverse_length(std::span<const double> x) {
    constexpr Index lanes = 8;
    double sums[lanes] = {};
    Index c = 0;
    for (; c + lanes <= length(x); c += lanes) {
        for (Index p = 0; p < lanes; ++p) sums[p] += x[c + p] * x[c + p];
    }
    for (; c < length(x); ++c) sums[0] += x[c] * x[c];
    double sum = std::accumulate(sums, sums + lanes, 0.0);
    if (sum > 1e-280 && sum < 1e280) return 1 / std::sqrt(sum);

    double largest = 0;
    for (const double value : x) largest = std::max(largest, std::abs(value));
    if (largest < std::numeric_limits<double>::min()) return 0;
    sum = 0;
    for (const double value : x) sum += (value / largest) * (value / largest);
    return 1 / largest / std::sqrt(sum);
}

Buffer<double> inverse_lengths(const DenseRows<double>& rows, Context& context) {
    Buffer<double> factors(rows.rows);
    context.parallel_chunks(rows.rows, chunk_size(rows.cols), [&](Index begin, Index end, int) {
        Buffer<double> scratch = rows.scratch(1);
        for (Index i = begin; i < end; ++i) {
            factors[i] = inverse_length({rows.read(i, scratch.data()), static_cast<std::size_t>(rows.cols)});
        }
    });
    return factors;
}

template <Real T>
Buffer<double> inverse_lengths(const SparseView<T>& rows, Context& context) {
    Buffer<double> factors(rows.lines());
    context.parallel_chunks(rows.lines(), 1024, [&](Index begin, Index end, int) {
        std::vector<double> row;
        for (Index i = begin; i < end; ++i) {
            const auto values = rows.values.subspan(rows.starts[i], rows.count(i));
            row.assign(values.begin(), values.end());
            factors[i] = inverse_length(row);
        }
    });
    return factors;
}

template Buffer<double> inverse_lengths(const SparseView<float>&, Context&);
template Buffer<double> inverse_lengths(const SparseView<double>&, Context&);

}  // namespace statblitz::cluster
