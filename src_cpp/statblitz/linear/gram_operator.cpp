#include "statblitz/linear/gram_operator.hpp"

#include <numeric>

#include "statblitz/linalg/vectors.hpp"

namespace statblitz::linear {

GramOperator::GramOperator(linalg::Design& design, Index support_size, Context& context)
    : design_(design), context_(context), batch_(design.batch_size()), cache_(design.cols()) {
    const Index p = design.cols(),
                fitting = static_cast<Index>(design.spare_bytes(std::min(p, 4 * support_size)) / 16 / p);
    if (design.is_sparse() && support_size > design.column_cost())
        return;  // a pass is cheaper than the cache
    if (fitting >= std::min(p, support_size + 2 * batch_)) capacity_ = fitting;
    if (fitting >= p && p <= 64 + 16 * support_size && p <= 4 * design.column_cost()) {
        std::vector<Index> all(p);
        std::iota(all.begin(), all.end(), 0);
        Buffer<double> gram(p * p);
        design.gram(all, all, gram.matrix(p, p), context);
        for (Index j = 0; j < p; ++j) cache_[j].assign(&gram[j * p], &gram[j * p] + p);
        n_cached_ = p;
    }
}

void GramOperator::make_room(std::span<const Index> kept) {
    if (n_cached_ + batch_ <= capacity_ || capacity_ == 0) return;
    std::vector<std::vector<double>> cache(design_.cols());
    n_cached_ = 0;
    for (const Index j : kept) {
        cache[j] = std::move(cache_[j]);
        n_cached_ += !cache[j].empty();
    }
    cache_ = std::move(cache);
}

void GramOperator::pass(std::vector<Index> missing, std::vector<double> coefs, std::span<double> out,
                        std::span<const double> priority) {
    const Index p = design_.cols();
    design_.load(missing, context_);
    const Index room =
        std::clamp<Index>(capacity_ - n_cached_, 0, length(missing) > batch_ ? batch_ - 1 : batch_);
    std::vector<Index> fetched(missing.begin(), missing.begin() + std::min(room, length(missing)));
    while (length(fetched) < room && !priority.empty()) {
        Index best = -1;
        double best_promise = 0;
        for (Index j = 0; j < p; ++j) {
            if (priority[j] > best_promise && cache_[j].empty() && std::ranges::count(fetched, j) == 0) {
                best_promise = priority[best = j];
            }
        }
        if (best < 0) break;
        fetched.push_back(best);
    }
    design_.load(fetched, context_);
    std::vector<linalg::Residual> vectors;
    for (const Index j : fetched) design_.add(j, 1, vectors.emplace_back(design_.zero()));
    const bool direct = length(missing) > room;
    if (direct) vectors.push_back(design_.zero());
    for (Index a = room; a < length(missing); ++a) design_.add(missing[a], coefs[a], vectors.back());

    Buffer<double> storage(length(vectors) * p);
    const MatrixView<double> products = storage.matrix(length(vectors), p);
    design_.correlate(vectors, products, context_);
    for (Index a = 0; a < length(fetched); ++a)
        cache_[fetched[a]].assign(products.row(a), products.row(a) + p);
    n_cached_ += length(fetched);
    if (direct) std::ranges::copy(products.row_span(products.rows - 1), out.begin());
}

void GramOperator::multiply(std::span<const Index> columns, std::span<const double> coefs,
                            std::span<double> out, std::span<const double> priority) {
    std::ranges::fill(out, 0);
    std::vector<Index> missing;
    std::vector<double> missing_coefs;
    for (Index a = 0; a < length(columns); ++a) {
        if (!cache_[columns[a]].empty()) continue;
        missing.push_back(columns[a]);
        missing_coefs.push_back(coefs[a]);
    }
    if (!missing.empty()) {
        make_room(columns);
        pass(std::move(missing), std::move(missing_coefs), out, priority);
    }
    const Index chunk = std::max<Index>(1024, chunk_size(length(columns)));
    context_.parallel_chunks(length(out), chunk, [&](Index begin, Index end, int) {
        for (Index a = 0; a < length(columns); ++a) {
            const std::vector<double>& cached = cache_[columns[a]];
            if (!cached.empty()) linalg::add_scaled(&cached[begin], coefs[a], &out[begin], end - begin);
        }
    });
}

std::vector<double> GramOperator::last_row(std::span<const Index> columns, std::span<const double> priority) {
    const Index last = columns.back();
    if (cache_[last].empty()) {
        make_room(columns);
        if (n_cached_ < capacity_) pass({last}, {1}, {}, priority);
    }
    std::vector<double> row(columns.size());
    if (cache_[last].empty()) {
        design_.load(columns, context_);
        linalg::Residual column = design_.zero();
        design_.add(last, 1, column);
        std::ranges::transform(columns, row.begin(), [&](Index j) { return design_.dot(j, column); });
    } else {
        std::ranges::transform(columns, row.begin(), [&](Index j) { return cache_[last][j]; });
    }
    return row;
}

}  // namespace statblitz::linear
