#include "statblitz/optim/working_set.hpp"

namespace statblitz::optim {

WorkingSet::WorkingSet(linalg::Design& design, Index expected_solves, Context& context, bool may_round)
    : design_(design),
      context_(context),
      expected_solves_(expected_solves),
      n_varying_(std::ranges::count_if(design.squared_norms(), [](double norm) { return norm > 0; })),
      response_correlations_(design.cols()),
      may_round_(may_round) {}

void WorkingSet::set_response(const linalg::Response& response) {
    response_ = &response;
    design_.correlate({&response.centered, 1}, {response_correlations_.data(), 1, design_.cols()}, context_);
    if (members_.empty() || !is_complete()) {
        columns_.clear();
        squared_norms_.clear();
        members_.assign(design_.cols(), -1);
        has_gram_ = would_keep_gram(0, 0);
    }
    set_coefs({});
}

bool WorkingSet::would_keep_gram(Index n_members, Index n_loaded) const {
    // The matrix must be cheaper to step with than a column, pay for itself, and leave room for its own
    // growth and for a Cholesky factor.
    const Index worthwhile = design_.is_sparse() ? 16 : 512;
    return n_members <= 4 * design_.column_cost() && n_members <= worthwhile * expected_solves_ &&
           16.0 * n_members * n_members <= design_.spare_bytes(n_loaded);
}

void WorkingSet::add(std::span<const Index> columns) {
    if (columns.empty()) return;
    const Index old_size = size();
    for (const Index j : columns) {
        members_[j] = size();
        columns_.push_back(j);
        squared_norms_.push_back(design_.squared_norms()[j]);
    }
    has_gram_ = has_gram_ && would_keep_gram(size(), is_complete() ? old_size : size());
    if (!has_gram_) {
        gram_storage_ = {};
        gram_ = {};
    }
    if (!has_gram_ || !is_complete()) design_.load(columns_, context_);
    if (has_gram_) extend_gram(old_size);
}

void WorkingSet::extend_gram(Index old_size) {
    if (size() > gram_.rows) {
        const Index capacity = round_up(std::min(n_varying_, size() + size() / 4), 8);
        Buffer<double> storage(capacity * capacity);
        for (Index a = 0; a < old_size; ++a) std::copy_n(gram_.row(a), old_size, &storage[a * capacity]);
        gram_storage_ = std::move(storage);
        gram_ = gram_storage_.matrix(capacity, capacity);
    }
    if (may_round_ && old_size == 0 && is_complete() &&
        design_.rounded_gram(columns_, gram_.block(0, 0, size(), size()), context_))
        return;
    design_.gram(std::span(columns_).subspan(old_size), columns_,
                 gram_.block(old_size, 0, size() - old_size, size()), context_);
    for (Index b = 0; b < old_size; ++b) {
        for (Index a = old_size; a < size(); ++a) gram_(b, a) = gram_(a, b);
    }
}

void WorkingSet::set_coefs(std::span<const double> coefs) {
    state.coefs.assign(size(), 0);
    if (has_gram_) {
        state.correlations.resize(size());
        for (Index k = 0; k < size(); ++k) state.correlations[k] = response_correlations_[columns_[k]];
    } else {
        state.residual = response_->centered;
    }
    for (Index k = 0; k < length(coefs); ++k) move_to(k, coefs[k]);
}

void WorkingSet::correlations(std::vector<double>& out) const {
    if (has_gram_) {
        out = state.correlations;
        return;
    }
    out.resize(size());
    context_.parallel_chunks(size(), chunk_size(static_cast<Index>(step_cost()), 1 << 19),
                             [&](Index begin, Index end, int) {
                                 for (Index k = begin; k < end; ++k) {
                                     if (k + 4 < end) prefetch(k + 4);
                                     out[k] = correlation(k);
                                 }
                             });
}

// With a Gram matrix, |y - X b|^2 = y'y - b'X'y - b'X'r.
double WorkingSet::squared_residual() const {
    if (!has_gram_) return design_.squared_norm(state.residual);
    double explained = 0;
    for (Index k = 0; k < size(); ++k) {
        explained += state.coefs[k] * (response_correlations_[columns_[k]] + state.correlations[k]);
    }
    return std::max(response_->squared_norm - explained, 0.0);
}

linalg::Residual WorkingSet::residual() const {
    if (!has_gram_) return state.residual;
    linalg::Residual residual = response_->centered;
    for (Index k = 0; k < size(); ++k) {
        if (coef(k) != 0) design_.add(columns_[k], -coef(k), residual);
    }
    return residual;
}

void WorkingSet::gram(std::span<const Index> left, std::span<const Index> right,
                      MatrixView<double> out) const {
    if (has_gram_) {
        for (Index a = 0; a < out.rows; ++a) {
            for (Index b = 0; b < out.cols; ++b) out(a, b) = gram_(left[a], right[b]);
        }
        return;
    }
    std::vector<Index> columns;
    for (const Index k : right) columns.push_back(columns_[k]);
    design_.gram(std::span(columns).last(left.size()), columns, out, context_);
}

}  // namespace statblitz::optim
