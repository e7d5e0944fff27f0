#include "statblitz/optim/working_set.hpp"

#include <numeric>
#include <utility>

namespace statblitz::optim {

WorkingSet::WorkingSet(std::vector<linalg::Design*> designs, Index expected_solves, Context& context,
                       bool may_round)
    : designs_(std::move(designs)),
      context_(context),
      expected_solves_(expected_solves),
      n_varying_(n_outputs() *
                 std::ranges::count_if(design().squared_norms(), [](double norm) { return norm > 0; })),
      may_round_(may_round && n_outputs() == 1) {
    require(design().cols() <= INT32_MAX, "X has too many columns");
    clear();
}

void WorkingSet::clear() {
    coordinates_.clear();
    places_.clear();
    squared_norms_.clear();
    parts_.assign(n_outputs(), {});
    members_.assign(n_outputs() * design().cols(), -1);
    stored_ = 0;
    has_gram_ = would_keep_gram(0, 0);
}

bool WorkingSet::would_keep_gram(Index n_members, Index n_loaded) const {
    // The matrix must be cheaper to step with than a column, pay for itself, and leave room for its own
    // growth and for a Cholesky factor.
    const Index worthwhile = design().is_sparse() ? 16 : 512;
    // One that stays in the cache is read faster than the columns are.
    return n_members <= (n_members <= 512 ? 4 : 1.5) * column_cost() &&
           n_members <= worthwhile * expected_solves_ * n_outputs() &&
           16.0 * n_members * n_members <= design().spare_bytes(n_loaded);
}

void WorkingSet::add(std::span<const Index> coordinates) {
    if (coordinates.empty()) return;
    const Index old_size = size(), n_cols = design().cols();
    for (const Index coordinate : coordinates) {
        const Place place{std::int32_t(coordinate / n_cols), std::int32_t(coordinate % n_cols)};
        parts_[place.output].members.push_back(members_[coordinate] = size());
        parts_[place.output].columns.push_back(place.column);
        coordinates_.push_back(coordinate);
        places_.push_back(place);
        stored_ += design().column_cost(place.column);
    }
    has_gram_ = has_gram_ && would_keep_gram(size(), is_complete() ? old_size : size());
    if (!has_gram_) {
        gram_storage_ = {};
        gram_ = {};
    }
    for (Index k = 0; k < n_outputs() && !(has_gram_ && is_complete()); ++k)
        designs_[k]->load(parts_[k].columns, context_);
    measure(old_size);
    if (has_gram_) extend_gram(old_size);
}

void WorkingSet::measure(Index first_member) {
    context_.parallel_for(n_outputs(), [&](Index k, int) {
        const Part& part = parts_[k];
        const Index first = std::ranges::lower_bound(part.members, first_member) - part.members.begin();
        designs_[k]->measure(std::span(part.columns).subspan(first), context_);
    });
    squared_norms_.resize(size());
    for (Index m = first_member; m < size(); ++m)
        squared_norms_[m] = design(places_[m].output).squared_norms()[places_[m].column];
}

void WorkingSet::reweigh() {
    measure(0);
    if (has_gram_ && size() > 0) extend_gram(0);
}

void WorkingSet::replace_gram(MatrixView<const double> gram) {
    for (Index a = 0; a < size(); ++a) {
        std::copy_n(gram.row(a), size(), gram_.row(a));
        squared_norms_[a] = gram(a, a);
    }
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
        design().rounded_gram(coordinates_, gram_.block(0, 0, size(), size()), context_))
        return;
    std::vector<Index> everyone(size());
    std::iota(everyone.begin(), everyone.end(), 0);
    compute_gram(std::span(everyone).subspan(old_size), everyone,
                 gram_.block(old_size, 0, size() - old_size, size()));
    for (Index b = 0; b < old_size; ++b) {
        for (Index a = old_size; a < size(); ++a) gram_(b, a) = gram_(a, b);
    }
}

// Columns of different outputs are orthogonal.
void WorkingSet::compute_gram(std::span<const Index> left, std::span<const Index> right,
                              MatrixView<double> out) const {
    std::vector<Part> parts(n_outputs());  // whose members are places in `right`
    for (Index b = 0; b < length(right); ++b) {
        parts[output(right[b])].members.push_back(b);
        parts[output(right[b])].columns.push_back(places_[right[b]].column);
    }
    if (n_outputs() == 1)
        return design().gram(std::span(parts[0].columns).last(left.size()), parts[0].columns, out, context_);
    const Index offset = length(right) - length(left);
    context_.parallel_for(n_outputs(), [&](Index k, int) {
        const auto& [places, columns] = parts[k];
        const Index width = length(places), height = places.end() - std::ranges::lower_bound(places, offset);
        if (height == 0) return;
        Buffer<double> block(height * width);
        design(k).gram(std::span(columns).last(height), columns, block.matrix(height, width), context_);
        for (Index a = 0; a < height; ++a) {
            double* row = out.row(places[width - height + a] - offset);
            std::fill_n(row, out.cols, 0.0);
            for (Index b = 0; b < width; ++b) row[places[b]] = block[a * width + b];
        }
    });
}

void WorkingSet::gram(std::span<const Index> left, std::span<const Index> right,
                      MatrixView<double> out) const {
    if (!has_gram_) return compute_gram(left, right, out);
    for (Index a = 0; a < out.rows; ++a) {
        for (Index b = 0; b < out.cols; ++b) out(a, b) = gram_(left[a], right[b]);
    }
}

void WorkingSet::set_coefs(std::span<const double> coefs) {
    state.coefs = origin.coefs;
    if (has_gram_) {
        state.correlations = origin.correlations;
    } else {
        state.residuals = origin.residuals;
    }
    for (Index k = 0; k < size(); ++k) move_to(k, k < length(coefs) ? coefs[k] : 0);
    settle();
}

void WorkingSet::settle() {
    const int count = std::exchange(n_deferred_, 0);
    if (count == 0) return;
    const auto add_four = simd::basic_kernels().float64.add_four;
    const Index parts = std::clamp<Index>(count * size() / 8000, 1, context_.n_threads());
    context_.parallel_chunks(size(), round_up(ceil_div(size(), parts), 8), [&](Index begin, Index end, int) {
        double* out = &state.correlations[begin];
        const double* rows[max_deferred];
        for (int a = 0; a < count; ++a) rows[a] = gram_.row(deferred_[a]) + begin;
        int a = 0;
        for (; a + 4 <= count; a += 4) add_four(rows + a, factors_ + a, out, end - begin);
        for (; a < count; ++a) add_scaled_(rows[a], factors_[a], out, end - begin);
    });
}

void WorkingSet::correlations(std::vector<double>& out) const {
    if (has_gram_) {
        out = state.correlations;
        return;
    }
    out.resize(size());
    context_.parallel_for(n_outputs(), [&](Index k, int) {
        const auto& [members, columns] = parts_[k];
        std::vector<double> found(columns.size());
        design(k).correlate(columns, state.residuals[k], found.data(), context_);
        for (Index a = 0; a < length(members); ++a) out[members[a]] = found[a];
    });
}

// With a Gram matrix, |r|^2 = |r0|^2 - (b - b0)'(X'r0 + X'r).
double WorkingSet::squared_residual() const {
    double squares = has_gram_ ? origin_squares : 0;
    for (Index k = 0; k < n_outputs() && !has_gram_; ++k)
        squares += design(k).squared_norm(state.residuals[k]);
    for (Index k = 0; k < size() && has_gram_; ++k)
        squares -= (state.coefs[k] - origin.coefs[k]) * (origin.correlations[k] + state.correlations[k]);
    return squares;
}

void add_columns(const linalg::Design& design, const WorkingSet::Part& part, std::span<const double> coefs,
                 double factor, linalg::Residual& residual, Context& context) {
    std::vector<Index> columns;
    std::vector<double> factors;
    for (Index a = 0; a < length(part.members); ++a) {
        if (coefs[part.members[a]] == 0) continue;
        columns.push_back(part.columns[a]);
        factors.push_back(factor * coefs[part.members[a]]);
    }
    design.add(columns, factors.data(), residual, context);
}

}  // namespace statblitz::optim
