#include "statblitz/optim/full_hessian.hpp"

#include <numeric>

namespace statblitz::optim {

FullHessian::FullHessian(const CenteredData& data, const Loss& loss, WorkingSet& set, Context& context)
    : n_intercepts_(data.intercept ? set.n_outputs() : 0), shifts_(set.size() * n_intercepts_) {
    const linalg::Design& design = *data.design;
    const Index size = set.size(), total = size + n_intercepts_;
    Buffer<double> storage(total * total);
    const MatrixView<double> hessian = storage.matrix(total, total);
    std::vector<Scores> scratch(context.n_threads());
    context.parallel_for(total, [&](Index a, int worker) {
        Scores& change = scratch[worker];
        change.resize(set.n_outputs());
        for (Index k = 0; k < set.n_outputs(); ++k) change[k].values.assign(design.rows(), a - size == k);
        if (const double one = 1; a < size) {
            const Index column = set.coordinate(a) % design.cols();
            design.add({&column, 1}, &one, change[set.output(a)], context);
        }
        loss.multiply_by_hessian(change);
        std::vector<double> products;
        for (Index k = 0; k < set.n_outputs(); ++k) {
            const auto& [members, columns] = set.part(k);
            if (data.intercept)
                hessian(a, size + k) = change[k].pending =
                    std::reduce(change[k].values.begin(), change[k].values.end());
            products.resize(columns.size());
            design.correlate(columns, change[k], products.data(), context);
            for (Index b = 0; b < length(members); ++b) hessian(a, members[b]) = products[b];
        }
    });
    // The loss is flat along some directions, so a trace of the diagonal model keeps the matrix definite.
    constexpr double damping = 1e-10;
    for (Index k = 0; k < n_intercepts_; ++k) {
        const double least = damping * set.design(k).total_weight();
        hessian(size + k, size + k) += least;
        intercepts_.append(hessian.row_span(size + k).subspan(size, k + 1), least);
    }
    for (Index a = 0; a < size; ++a) {
        const std::span<double> shifts(shifts_.data() + a * n_intercepts_, n_intercepts_);
        std::copy_n(hessian.row(a) + size, n_intercepts_, shifts.begin());
        intercepts_.solve(shifts);
        for (Index k = 0; k < n_intercepts_; ++k)
            linalg::add_scaled(hessian.row(size + k), -shifts[k], hessian.row(a), size);
        hessian(a, a) = std::max(hessian(a, a), 0.0) + damping * set.squared_norm(a);
    }
    set.replace_gram(hessian.block(0, 0, size, size));
}

}  // namespace statblitz::optim
