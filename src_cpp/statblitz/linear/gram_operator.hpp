#pragma once

#include "statblitz/linalg/design.hpp"

namespace statblitz::linear {

/// Products of X'X with sparse vectors. A pass over X has room for several products, so each pass also
/// fetches columns of X'X into a cache; a product whose columns are all cached needs no pass.
class GramOperator {
public:
    /// `support_size` is about how many entries the vectors will have.
    GramOperator(linalg::Design& design, Index support_size, Context& context);

    linalg::Design& design() { return design_; }

    /// out = X'X[:, columns] coefs. If `priority` is not empty, the columns on which it is largest are
    /// fetched too.
    void multiply(std::span<const Index> columns, std::span<const double> coefs, std::span<double> out,
                  std::span<const double> priority = {});

    /// The products of the last of `columns` with each of them.
    std::vector<double> last_row(std::span<const Index> columns, std::span<const double> priority);

private:
    /// Caches what it can of `missing` in one pass, and sets `out` to the product with the columns that
    /// remain.
    void pass(std::vector<Index> missing, std::vector<double> coefs, std::span<double> out,
              std::span<const double> priority);
    void make_room(std::span<const Index> kept);

    linalg::Design& design_;
    Context& context_;
    Index batch_, capacity_ = 0, n_cached_ = 0;
    std::vector<std::vector<double>> cache_;  // by column; empty if not cached
};

}  // namespace statblitz::linear
