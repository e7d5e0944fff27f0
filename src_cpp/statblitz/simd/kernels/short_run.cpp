#include "statblitz/simd/short_run.hpp"

#include "statblitz/simd/kernels/vector.hpp"

namespace statblitz::simd {
namespace {

void visit_pairs(const double* x, const double* y, Index n, double* sums, double* ranks) {
    for (Index i = 0; i < n; i += lanes<double>) {
        const Vec<double> own_x = load(x + i), own_y = load(y + i);
        Vec<double> sum = {}, rank = {};
        for (Index j = 0; j < n; ++j) {
            const Vec<double> product = (own_x - x[j]) * (own_y - y[j]);
            sum += max(product, -product);
            rank += own_y > y[j] ? broadcast(1.0) : Vec<double>{};
        }
        store(sums + i, sum);
        store(ranks + i, rank);
    }
}

}  // namespace

STATBLITZ_DEFINE_KERNELS(ShortRunKernels, short_run_kernels) = {visit_pairs};

}  // namespace statblitz::simd
