#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "statblitz/linalg/design.hpp"
#include "statblitz/linalg/vectors.hpp"

namespace statblitz::linalg {
namespace {

template <Real T>
class SparseDesign final : public Design {
public:
    SparseDesign(SparseView<T> matrix, std::span<const double> weights, bool center, Context& context)
        : Design(matrix.line_length, matrix.lines(), weights, center),
          matrix_(matrix),
          dense_slot_(cols(), -1) {
        for_columns(context, [&](Index j) { measure(j); });
        for (Index j = 0; j < cols(); ++j) densify_if_far(j);
    }

    std::unique_ptr<Design> clone() const override {
        auto copy = std::make_unique<SparseDesign>(*this);
        copy->run_slot_.clear();
        copy->runs_.clear();
        return copy;
    }

    void measure(std::span<const Index> columns, Context& context) override {
        if (!reweighed_) return;
        for_listed(columns, context, [&](Index a) { measure(columns[a]); });
        for (const Index j : columns) densify_if_far(j);
    }

    // Sweeps visit the columns in about the order of their loading. So copies, already weighted, are read in
    // one stream, where the matrix itself would miss the cache at each column. They take up to half of its
    // memory.
    void load(std::span<const Index> columns, Context& context) override {
        run_slot_.resize(cols(), -1);
        const double room = std::max(least_spare_bytes, (sizeof(T) + 4) * 0.5 * matrix_.starts.back()) / 12;
        std::vector<Index> missing;
        Index size = 0;
        for (const Index j : columns) {
            if (run_slot_[j] >= 0 || dense_slot_[j] >= 0 || n_copied_ + size + matrix_.count(j) > room)
                continue;
            missing.push_back(j);
            size += matrix_.count(j);
        }
        if (missing.empty()) return;
        n_copied_ += size;
        Copies& copies = *copies_.emplace_back(new Copies{Buffer<std::int32_t>(size), Buffer<double>(size)});
        for (Index at = 0; const Index j : missing) {
            run_slot_[j] = static_cast<std::int32_t>(runs_.size());
            runs_.push_back(
                {copies.indices.data() + at, copies.values.data() + at, matrix_.count(j), means()[j]});
            at += matrix_.count(j);
        }
        for_listed(missing, context, [&](Index a) {
            const Run& run = runs_[run_slot_[missing[a]]];
            const Index begin = matrix_.starts[missing[a]];
            std::copy_n(matrix_.indices.data() + begin, run.count, run.indices);
            for (Index k = 0; k < run.count; ++k)
                run.values[k] = matrix_.values[begin + k] * scale_at(run.indices[k]);
        });
    }

    double dot(Index j, const Residual& residual) const override {
        const double* r = residual.values.data();
        if (const Run* run = run_of(j)) return run->dot(r) - run->mean * residual.pending;
        if (dense_slot_[j] >= 0) return linalg::dot(dense_[dense_slot_[j]].data(), r, rows());
        const double sum = scale() ? stored_dot(j, [&](Index i) { return scale()[i] * r[i]; })
                                   : stored_dot(j, [&](Index i) { return r[i]; });
        return sum - means()[j] * residual.pending;
    }

    void add(Index j, double factor, Residual& residual) const override {
        double* r = residual.values.data();
        if (const Run* run = run_of(j)) {
            residual.pending += factor * run->mean * total_weight();
            return run->add(factor, r);
        }
        if (dense_slot_[j] >= 0) return add_scaled(dense_[dense_slot_[j]].data(), factor, r, rows());
        const T* values = matrix_.values.data();
        const std::int32_t* indices = matrix_.indices.data();
        const Index begin = matrix_.starts[j], end = matrix_.starts[j + 1];
        if (const double* scales = scale()) {
            for (Index k = begin; k < end; ++k) r[indices[k]] += values[k] * scales[indices[k]] * factor;
        } else {
            for (Index k = begin; k < end; ++k) r[indices[k]] += values[k] * factor;
        }
        residual.pending += factor * means()[j] * total_weight();
    }

    void prefetch(Index j) const override {
        if (const Run* run = run_of(j)) {
            for (Index k = 0; k < 32; k += 8) __builtin_prefetch(run->values + k);
            for (Index k = 0; k < 32; k += 16) __builtin_prefetch(run->indices + k);
            return;
        }
        const Index begin = matrix_.starts[j];
        for (Index k = 0; k < 32; k += 8) __builtin_prefetch(matrix_.values.data() + begin + k);
        for (Index k = 0; k <= 32; k += 16) __builtin_prefetch(matrix_.indices.data() + begin + k);
    }

    void correlate(std::span<const Residual> residuals, MatrixView<double> out,
                   Context& context) const override {
        for (Index first = 0; first < out.rows; first += batch) {
            const Index count = std::min(batch, out.rows - first);
            if (count == 1) {
                for_columns(context, [&](Index j) { out(first, j) = dot(j, residuals[first]); });
            } else {
                correlate_batch(residuals.subspan(first, count), out.block(first, 0, count, cols()), context);
            }
        }
    }

    void combine(MatrixView<const double> coefs, std::span<Residual> out, Context& context) const override {
        context.parallel_for(coefs.rows, [&](Index k, int) {
            Residual& result = out[k] = zero();
            for (Index j = 0; j < cols(); ++j) {
                if (coefs(k, j) != 0) add(j, coefs(k, j), result);
                if (j % 256 == 0) context.checkpoint();
            }
            const double shift = std::exchange(result.pending, 0) / total_weight();
            for (Index i = 0; i < rows(); ++i) result.values[i] -= shift * scale_at(i);
        });
    }

    void correlate(std::span<const Index> columns, const Residual& residual, double* out,
                   Context& context) const override {
        for_listed(columns, context, [&](Index a) { out[a] = dot(columns[a], residual); });
    }

    // Each thread takes a range of rows, so the order of a row's terms is always the same.
    void add(std::span<const Index> columns, const double* coefs, Residual& residual,
             Context& context) const override {
        double shift = 0, stored = 0;
        for (Index a = 0; a < length(columns); ++a) {
            if (dense_slot_[columns[a]] < 0) shift += coefs[a] * means()[columns[a]];
            stored += column_cost(columns[a]);
        }
        if (stored == 0) return;
        const Index parts = stored > 2e4 + 50.0 * length(columns) ? context.n_threads() : 1;
        Buffer<double> sums(rows());
        context.parallel_chunks(rows(), ceil_div(rows(), parts), [&](Index begin, Index end, int) {
            double* values = residual.values.data();
            std::fill(&sums[begin], sums.data() + end, -shift);
            for (Index a = 0; a < length(columns); ++a) {
                if (a % 1024 == 0) context.checkpoint();
                if (a + 4 < length(columns)) prefetch(columns[a + 4]);
                const Index j = columns[a];
                if (dense_slot_[j] >= 0) {
                    for (Index i = begin; i < end; ++i) values[i] += coefs[a] * dense_[dense_slot_[j]][i];
                    continue;
                }
                const std::int32_t *indices = matrix_.indices.data(), *first = indices + matrix_.starts[j],
                                   *last = indices + matrix_.starts[j + 1];
                if (begin > 0) first = std::lower_bound(first, last, begin);
                if (end < rows()) last = std::lower_bound(first, last, end);
                const T* entry = matrix_.values.data() + (first - indices);
                for (const double coef = coefs[a]; first < last; ++first) sums[*first] += coef * *entry++;
            }
            for (Index i = begin; i < end; ++i) values[i] += scale_at(i) > 0 ? sums[i] * scale_at(i) : 0;
        });
    }

    Index batch_size() const override { return batch; }

    void gram(std::span<const Index> left, std::span<const Index> right, MatrixView<double> out,
              Context& context) const override {
        const Index offset = out.cols - out.rows;
        // A few columns are not worth a transposition.
        const auto by_rows = out.rows > 8 ? std::optional(rows_of(right)) : std::nullopt;
        std::vector<Index> dense_places;
        for (Index b = 0; b < out.cols; ++b) {
            if (dense_slot_[right[b]] >= 0) dense_places.push_back(b);
        }
        std::vector<Residual> scratch(context.n_threads());
        context.parallel_for(out.rows, [&](Index a, int worker) {
            const Index j = left[a], count = offset + a + 1;
            if (by_rows && dense_slot_[j] < 0) {
                multiply_by_rows(j, *by_rows, right.first(count), out.row(a));
                for (const Index b : dense_places) {
                    if (b < count) out(a, b) = dot_with_dense(j, dense_[dense_slot_[right[b]]]);
                }
                return;
            }
            Residual& column = scratch[worker];
            column.values.assign(rows(), 0);
            column.pending = 0;
            add(j, 1, column);
            for (Index b = 0; b < count; ++b) out(a, b) = dot(right[b], column);
        });
        for (Index band = 0; band < out.rows; band += 16) {
            for (Index b = 0; b < std::min(out.rows, band + 16); ++b) {
                for (Index a = std::max(band, b + 1); a < std::min(out.rows, band + 16); ++a)
                    out(b, offset + a) = out(a, offset + b);
            }
        }
    }

    bool is_sparse() const override { return true; }
    double column_cost() const override { return 1 + double(matrix_.starts.back()) / cols(); }
    double column_cost(Index j) const override { return 1 + matrix_.count(j); }
    // A CSR matrix has already been copied once, into columns.
    double spare_bytes(Index) const override { return least_spare_bytes; }

private:
    static constexpr Index batch = 4;

    /// A loaded column's stored values, times the roots of the weights.
    struct Run {
        std::int32_t* indices;
        double* values;
        Index count;
        double mean;

        double dot(const double* r) const {
            double sums[4] = {};
            Index k = 0;
            for (; k + 4 <= count; k += 4) {
                for (int c = 0; c < 4; ++c) sums[c] += values[k + c] * r[indices[k + c]];
            }
            for (; k < count; ++k) sums[0] += values[k] * r[indices[k]];
            return (sums[0] + sums[1]) + (sums[2] + sums[3]);
        }
        void add(double factor, double* __restrict r) const {
#pragma GCC unroll 4
            for (Index k = 0; k < count; ++k) r[indices[k]] += factor * values[k];
        }
    };

    struct Copies {
        Buffer<std::int32_t> indices;
        Buffer<double> values;
    };

    const Run* run_of(Index j) const {
        return run_slot_.empty() || run_slot_[j] < 0 ? nullptr : &runs_[run_slot_[j]];
    }

    /// Some columns by rows. An entry's place is that of its column in their list.
    struct Rows {
        std::vector<Index> starts;
        Buffer<std::int32_t> places;
        Buffer<T> values;
    };

    /// Leaves out the columns that are kept dense.
    Rows rows_of(std::span<const Index> columns) const {
        const auto for_entries = [&](auto visit) {
            for (Index b = 0; b < length(columns); ++b) {
                if (dense_slot_[columns[b]] >= 0) continue;
                for (Index k = matrix_.starts[columns[b]]; k < matrix_.starts[columns[b] + 1]; ++k) {
                    if (scale_at(matrix_.indices[k]) > 0) visit(b, k);
                }
            }
        };
        std::vector<Index> starts(rows() + 2);
        for_entries([&](Index, Index k) { ++starts[matrix_.indices[k] + 2]; });
        std::partial_sum(starts.begin(), starts.end(), starts.begin());
        Buffer<std::int32_t> places(starts.back());
        Buffer<T> values(starts.back());
        for_entries([&](Index b, Index k) {
            const Index at = starts[matrix_.indices[k] + 1]++;
            places[at] = static_cast<std::int32_t>(b);
            values[at] = matrix_.values[k];
        });
        return {std::move(starts), std::move(places), std::move(values)};
    }

    /// The products of column j with the first `columns` of those in `by_rows`, from the rows that it stores.
    void multiply_by_rows(Index j, const Rows& by_rows, std::span<const Index> columns, double* out) const {
        const Index count = length(columns);
        std::fill_n(out, count, 0.0);
        for (Index k = matrix_.starts[j]; k < matrix_.starts[j + 1]; ++k) {
            const Index i = matrix_.indices[k];
            const double factor = matrix_.values[k] * scale_at(i) * scale_at(i);
            for (Index e = by_rows.starts[i]; e < by_rows.starts[i + 1] && by_rows.places[e] < count; ++e)
                out[by_rows.places[e]] += factor * by_rows.values[e];
        }
        for (Index b = 0; b < count; ++b) out[b] -= means()[columns[b]] * (means()[j] * total_weight());
    }

    /// The dense column is centred, so the mean of column j adds nothing.
    double dot_with_dense(Index j, const std::vector<double>& column) const {
        return stored_dot(j, [&](Index i) { return scale_at(i) * column[i]; });
    }

    // The residuals are interleaved, so that one cache line serves a stored value for all of them.
    void correlate_batch(std::span<const Residual> residuals, MatrixView<double> out,
                         Context& context) const {
        Buffer<double> interleaved(rows() * batch, 0);
        for (Index i = 0; i < rows(); ++i) {
            for (Index r = 0; r < out.rows; ++r)
                interleaved[i * batch + r] = residuals[r].values[i] * scale_at(i);
        }
        using Pair = double __attribute__((vector_size(16), may_alias));
        const auto* pairs = reinterpret_cast<const Pair*>(interleaved.data());
        for_columns(context, [&](Index j) {
            Pair sums[batch / 2] = {};
            for (Index k = matrix_.starts[j]; k < matrix_.starts[j + 1]; ++k) {
                const Pair* row = pairs + matrix_.indices[k] * (batch / 2);
                for (Index r = 0; r < batch / 2; ++r) sums[r] += double(matrix_.values[k]) * row[r];
            }
            const Pair totals[] = {sums[0], sums[1]};
            for (Index r = 0; r < out.rows; ++r) {
                out(r, j) = dense_slot_[j] >= 0 ? dot(j, residuals[r])
                                                : totals[r / 2][r % 2] - means()[j] * residuals[r].pending;
            }
        });
    }

    template <class Body>
    void for_columns(Context& context, Body body) const {
        context.parallel_chunks(cols(), chunk_size(static_cast<Index>(column_cost()), 1 << 16),
                                [&](Index begin, Index end, int) {
                                    for (Index j = begin; j < end; ++j) body(j);
                                });
    }

    /// Calls body(a) for each place in `columns`, in tasks of about equal numbers of stored values.
    template <class Body>
    void for_listed(std::span<const Index> columns, Context& context, Body body) const {
        std::vector<Index> starts = {0};
        for (Index a = 0, stored = 0; a < length(columns); ++a) {
            stored += 8 + matrix_.count(columns[a]);
            if (stored > 1 << 15 || a + 1 == length(columns)) starts.push_back(a + 1), stored = 0;
        }
        context.parallel_for(length(starts) - 1, [&](Index task, int) {
            for (Index a = starts[task]; a < starts[task + 1]; ++a) {
                if (a + 4 < length(columns)) prefetch(columns[a + 4]);
                body(a);
            }
        });
    }

    void measure(Index j) {
        double sum = 0, squares = 0;
        const Index begin = matrix_.starts[j], end = matrix_.starts[j + 1];
        double* copy = run_of(j) ? run_of(j)->values : nullptr;
        for (Index k = begin; k < end; ++k) {
            const double row_scale = scale_at(matrix_.indices[k]), value = matrix_.values[k] * row_scale;
            sum += value * row_scale;
            squares += value * value;
            if (copy) copy[k - begin] = value;
        }
        set_moments(j, 0, sum, squares);
        if (copy) runs_[run_slot_[j]].mean = means()[j];
    }

    template <class Weight>
    double stored_dot(Index j, Weight weight) const {
        const T* values = matrix_.values.data();
        const std::int32_t* indices = matrix_.indices.data();
        const Index end = matrix_.starts[j + 1];
        double even = 0, odd = 0;
        Index k = matrix_.starts[j];
        for (; k + 2 <= end; k += 2) {
            even += values[k] * weight(indices[k]);
            odd += values[k + 1] * weight(indices[k + 1]);
        }
        if (k < end) even += values[k] * weight(indices[k]);
        return even + odd;
    }

    // Pending centring cancels if a mean exceeds its spread, as a timestamp's does. Most of such a column is
    // stored anyway, so it is kept dense and centred.
    void densify_if_far(Index j) {
        if (dense_slot_[j] < 0 && means()[j] * means()[j] * total_weight() <= 2 * squared_norms()[j]) return;
        std::vector<double> raw(rows());
        for (Index k = matrix_.starts[j]; k < matrix_.starts[j + 1]; ++k)
            raw[matrix_.indices[k]] = matrix_.values[k];
        Response column = response(raw);
        // What rounding left of the mean goes too, so that the column is orthogonal to pending centring.
        for (Index i = 0; i < rows(); ++i) {
            column.centered.values[i] -= scale_at(i) * column.centered.pending / total_weight();
        }
        set_moments(j, column.mean, 0, column.squared_norm);
        if (dense_slot_[j] < 0) {
            if (run_of(j)) run_slot_[j] = -1;
            dense_slot_[j] = static_cast<std::int32_t>(dense_.size());
            dense_.emplace_back();
        }
        dense_[dense_slot_[j]] = std::move(column.centered.values);
    }

    SparseView<T> matrix_;
    std::vector<std::int32_t> dense_slot_, run_slot_;
    std::vector<Run> runs_;
    std::vector<std::shared_ptr<Copies>> copies_;
    Index n_copied_ = 0;
    std::vector<std::vector<double>> dense_;
};

}  // namespace

template <Real T>
std::unique_ptr<Design> make_design(const SparseView<T>& source, std::span<const double> weights, bool center,
                                    Context& context) {
    return std::make_unique<SparseDesign<T>>(source, weights, center, context);
}

template std::unique_ptr<Design> make_design(const SparseView<float>&, std::span<const double>, bool,
                                             Context&);
template std::unique_ptr<Design> make_design(const SparseView<double>&, std::span<const double>, bool,
                                             Context&);

}  // namespace statblitz::linalg
