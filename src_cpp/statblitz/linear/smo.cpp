// The dual in signed coefficients c: maximise y.c - c'Kc / 2 with sum(c) = 0 and each c between 0 and y *
// cost. A step raises the coefficient with the steepest gradient, and lowers the one that then gains most.
#include "statblitz/linear/smo.hpp"

#include <array>
#include <atomic>
#include <cmath>
#include <numeric>
#include <optional>
#include <queue>
#include <utility>

#include "statblitz/core/error.hpp"
#include "statblitz/kernels/kernel_matrix.hpp"
#include "statblitz/linalg/sparse_pairs.hpp"
#include "statblitz/linalg/vectors.hpp"

namespace statblitz::linear {
namespace {

using simd::tile_size;
constexpr double infinity = std::numeric_limits<double>::infinity();

/// The Gram matrix of some rows. Its rows are computed on demand, and the least recently used are dropped.
class RowCache {
public:
    RowCache(const SmoPoints& points, std::span<const Index> members, const SmoOptions& options, double bytes,
             Context& context)
        : sparse_(std::get_if<SparseView<double>>(&points)),
          points_(sparse_ ? MatrixView<const double>() : std::get<0>(points)),
          members_(members),
          options_(options),
          context_(context),
          n_(length(members)),
          padded_(round_up(n_, tile_size)),
          capacity_(static_cast<Index>(std::clamp<double>(bytes / 8 / padded_, 2, n_))),
          storage_(capacity_ * padded_),
          slots_(n_, -1),
          diagonal_(padded_),
          is_unused_(n_) {
        owners_.reserve(capacity_), last_uses_.reserve(capacity_);
        if (sparse_) {
            require(profile().measure != simd::Measure::cityblock, "this kernel takes no sparse rows");
            pairs_.emplace(*sparse_, members);
            for (Index i = 0; i < n_ && !is_radial(); ++i) diagonal_[i] = pairs_->squared_norm(i);
            profile().apply(options.formula, diagonal_.data(), padded_ / tile_size);
        } else if (!options.precomputed) {
            Buffer<double> own(n_ * points_.cols);
            for (Index i = 0; i < n_; ++i)
                std::copy_n(points_.row(members[i]), points_.cols, &own[i * points_.cols]);
            panels_ = kernels::pack_panels<double>(own.matrix(n_, points_.cols));
            for (Index i = 0; i < n_ && profile().measure == simd::Measure::product; ++i)
                diagonal_[i] = linalg::dot(&own[i * points_.cols], &own[i * points_.cols], points_.cols);
            profile().apply(options.formula, diagonal_.data(), padded_ / tile_size);
        }
        for (Index i = 0; i < n_ && options.precomputed; ++i) diagonal_[i] = points_(members[i], members[i]);
        require(std::ranges::all_of(diagonal_, [](double value) { return std::isfinite(value); }),
                "The kernel overflows. Rescale X, or lower gamma or degree.");
    }

    double diagonal(Index i) const { return diagonal_[i]; }

    bool has(Index i) const { return slots_[i] >= 0; }

    /// How many rows are worth computing together. One alone waits for the memory that holds the points.
    Index batch_size() const {
        const bool gains = !sparse_ && !options_.precomputed && points_.cols >= 16 &&
                           n_unused_ < std::max<Index>(256, 4 * points_.cols);
        return gains && (capacity_ == n_ || length(owners_) + most_at_once <= capacity_) ? most_at_once : 1;
    }

    /// Computes missing rows, at most batch_size().
    void load(std::span<const Index> rows) {
        double* targets[most_at_once];
        for (Index a = 0; a < length(rows); ++a) {
            const Index slot = slots_[rows[a]] = free_slot();
            owners_[slot] = rows[a], last_uses_[slot] = ++clock_;
            n_unused_ += !std::exchange(is_unused_[rows[a]], true);
            targets[a] = &storage_[slot * padded_];
        }
        fill(rows, targets);
    }

    /// The whole matrix, which must fit in a new cache.
    MatrixView<const double> load_all() {
        std::vector<Index> rows(n_);
        std::iota(rows.begin(), rows.end(), 0);
        for (Index first = 0; first < n_; first += most_at_once)
            load(std::span(rows).subspan(first, std::min(most_at_once, n_ - first)));
        return {storage_.data(), n_, n_, padded_};
    }

    /// Lets a new row take the place of this one, unless it is used again before.
    void release(Index i) { released_.emplace(slots_[i], last_uses_[slots_[i]]); }

    /// Stays valid during the next call.
    const double* row(Index i) {
        if (!has(i)) load({&i, 1});
        n_unused_ -= std::exchange(is_unused_[i], false);
        last_uses_[slots_[i]] = ++clock_;
        return &storage_[slots_[i] * padded_];
    }

private:
    static constexpr Index most_at_once = 16;

    const simd::Profile& profile() const { return kernels::profile_of(options_.formula); }
    bool is_radial() const { return profile().measure == simd::Measure::squared_distance; }

    Index free_slot() {
        Index slot = -1;
        for (; slot < 0 && length(released_) > 256; released_.pop()) {
            if (const auto [place, last_use] = released_.front(); last_uses_[place] == last_use) slot = place;
        }
        if (slot < 0 && length(owners_) < capacity_) {
            owners_.emplace_back(), last_uses_.emplace_back();
            return length(owners_) - 1;
        }
        if (slot < 0) slot = std::ranges::min_element(last_uses_) - last_uses_.begin();
        slots_[owners_[slot]] = -1;
        return slot;
    }

    void fill(std::span<const Index> rows, double* const* out) const {
        const Index i = members_[rows[0]], d = points_.cols;
        if (sparse_) {
            is_radial() ? pairs_->squared_distances(*sparse_, i, *out) : pairs_->products(*sparse_, i, *out);
            std::fill(*out + n_, *out + padded_, 0.0);
            return profile().apply(options_.formula, *out, padded_ / tile_size);
        }
        if (options_.precomputed) {
            for (Index j = 0; j < n_; ++j) (*out)[j] = points_(i, members_[j]);
            return;
        }
        Buffer<double> own(length(rows) * d);
        for (Index a = 0; a < length(rows); ++a) std::copy_n(points_.row(members_[rows[a]]), d, &own[a * d]);
        const Index chunk = round_up(chunk_size((d + 16) * length(rows), 1 << 16), tile_size);
        context_.parallel_chunks(padded_, chunk, [&](Index begin, Index end, int) {
            alignas(64) double tile[most_at_once * tile_size];
            for (Index j = begin; j < end; j += tile_size) {
                simd::gram_kernels().evaluate(options_.formula,
                                              {own.data(), &panels_[j * d], length(rows), d}, tile);
                for (Index a = 0; a < length(rows); ++a)
                    std::copy_n(tile + a * tile_size, tile_size, out[a] + j);
            }
        });
    }

    const SparseView<double>* sparse_;
    MatrixView<const double> points_;
    std::optional<linalg::SparsePairs> pairs_;
    std::span<const Index> members_;
    const SmoOptions& options_;
    Context& context_;
    Index n_, padded_, capacity_, clock_ = 0, n_unused_ = 0;
    Buffer<double> storage_, panels_;
    std::vector<Index> slots_, owners_, last_uses_;
    std::queue<std::pair<Index, Index>> released_;  // slots, and their last uses then
    std::vector<double> diagonal_;
    std::vector<char> is_unused_;  // whether a row was computed ahead, and not yet asked for
};

struct SmoFit {
    std::vector<double> coefs;
    double intercept = 0;
    Index iterations = 0;
    bool converged = false;
};

class Smo {
public:
    Smo(RowCache& cache, std::span<const double> signed_costs, const SmoOptions& options, Context& context)
        : cache_(cache),
          options_(options),
          context_(context),
          n_(length(signed_costs)),
          bounds_(signed_costs),
          coefs_(n_),
          settled_coefs_(n_),
          reached_cost_(n_) {
        active_.reserve(n_), settled_gradients_.reserve(n_);
        for (const double bound : bounds_) settled_gradients_.push_back(bound > 0 ? 1 : -1);
    }

    SmoFit solve() {
        SmoFit fit;
        const double tol = std::max(options_.tol, 1e-13);
        activate_all();
        while (true) {
            const Extremes extremes = scan();
            const bool solved = !(extremes.highest - extremes.lowest > tol);
            if (solved || fit.iterations == options_.max_iter) {
                const bool complete = length(active_) == n_;
                fit.converged = solved;
                if (complete) break;
                activate_all();
                continue;
            }
            step(extremes);
            if (++fit.iterations % 16 == 0) context_.checkpoint();
            if (options_.shrinking && fit.iterations % 128 == 0) shrink();
        }
        fit.intercept = intercept();
        fit.coefs = std::move(coefs_);
        return fit;
    }

private:
    /// What a sweep reads of a row. The bars are 0 if it can move that way, and otherwise infinite.
    struct Active {
        double gradient, rise_bar, fall_bar, diagonal;
        Index row;
    };
    /// The highest gradient that can rise, and the lowest that can fall.
    struct Extremes {
        double highest = -infinity, lowest = infinity;
        Index riser = 0;
    };

    double upper(Index i) const { return std::max(bounds_[i], 0.0); }
    double lower(Index i) const { return std::min(bounds_[i], 0.0); }

    void set_bars(Active& a) const {
        a.rise_bar = coefs_[a.row] < upper(a.row) ? 0 : infinity;
        a.fall_bar = coefs_[a.row] > lower(a.row) ? 0 : infinity;
    }

    /// Also applies the last step to the gradients.
    Extremes scan() {
        Extremes extremes;
        const double amount = std::exchange(pending_, 0);
        const double *raised = raised_, *lowered = lowered_;
        for (Active& a : active_) {
            if (amount != 0) a.gradient -= amount * (raised[a.row] - lowered[a.row]);
            if (a.gradient - a.rise_bar > extremes.highest) [[unlikely]] {
                extremes.highest = a.gradient;
                extremes.riser = &a - active_.data();
            }
            if (a.gradient + a.fall_bar < extremes.lowest) [[unlikely]]
                extremes.lowest = a.gradient;
        }
        return extremes;
    }

    /// A missing row is computed beside those of the worst violators, which later steps will want.
    const double* row_of(Index i, const Extremes& extremes) {
        if (const Index count = cache_.batch_size(); count > 1 && !cache_.has(i)) {
            const double middle = (extremes.highest + extremes.lowest) / 2;
            std::vector<std::pair<double, Index>> wanted;
            for (const Active& a : active_) {
                const double violation =
                    std::max(a.gradient - a.rise_bar - middle, middle - a.gradient - a.fall_bar);
                if (violation > 0 && a.row != i && !cache_.has(a.row)) wanted.emplace_back(-violation, a.row);
            }
            const Index kept = std::min(count - 1, length(wanted));
            std::ranges::partial_sort(wanted, wanted.begin() + kept);
            std::vector<Index> rows = {i};
            for (Index a = 0; a < kept; ++a) rows.push_back(wanted[a].second);
            cache_.load(rows);
        }
        return cache_.row(i);
    }

    void step(const Extremes& extremes) {
        Active& riser = active_[extremes.riser];
        const double* row = raised_ = row_of(riser.row, extremes);
        const double least = 1e-14 * std::abs(riser.diagonal) + 1e-300;
        const auto curvature = [&](const Active& a) {
            return std::max(riser.diagonal + a.diagonal - 2 * row[a.row], least);
        };
        Active* faller = nullptr;
        double best = 0;
        for (Active& a : active_) {
            const double slope = extremes.highest - (a.gradient + a.fall_bar), gain = slope * std::abs(slope);
            if (gain > best * curvature(a)) [[unlikely]] {
                best = gain / curvature(a);
                faller = &a;
            }
        }
        require(faller != nullptr, "The kernel overflows. Rescale X, or lower gamma or degree.");
        const Index i = riser.row, j = faller->row;
        lowered_ = row_of(j, extremes);
        const double headroom = upper(i) - coefs_[i], legroom = coefs_[j] - lower(j);
        pending_ = std::min({(extremes.highest - faller->gradient) / curvature(*faller), headroom, legroom});
        coefs_[i] = pending_ == headroom ? upper(i) : coefs_[i] + pending_;
        coefs_[j] = pending_ == legroom ? lower(j) : coefs_[j] - pending_;
        set_bars(riser);
        set_bars(*faller);
        // Most rows that reach their cost stay there, and are not needed again. One that leaves it is kept.
        for (const Index k : {i, j}) {
            if (coefs_[k] != bounds_[k] || std::exchange(reached_cost_[k], true)) continue;
            settle(k);
            cache_.release(k);
        }
    }

    /// Sets aside the rows that sit at a bound and are in no violating pair.
    void shrink() {
        const Extremes extremes = scan();
        std::erase_if(active_, [&](const Active& a) {
            return (a.rise_bar > 0 && a.gradient > extremes.highest) ||
                   (a.fall_bar > 0 && a.gradient < extremes.lowest);
        });
    }

    void settle(Index i) {
        linalg::add_scaled(cache_.row(i), settled_coefs_[i] - coefs_[i], settled_gradients_.data(), n_);
        settled_coefs_[i] = coefs_[i];
    }

    /// Brings every row back, and its gradient up to date.
    void activate_all() {
        for (Index i = 0; i < n_; ++i) {
            if (coefs_[i] == settled_coefs_[i]) continue;
            settle(i);
            context_.checkpoint();
        }
        active_.clear();
        for (Index i = 0; i < n_; ++i)
            set_bars(active_.emplace_back(Active{settled_gradients_[i], 0, 0, cache_.diagonal(i), i}));
    }

    /// A free coefficient fixes it. Without one, it is the middle of the interval that the others allow.
    double intercept() const {
        double sum = 0, count = 0, from = -infinity, to = infinity;
        for (const Active& a : active_) {
            const double slack = 1e-12 * std::abs(bounds_[a.row]);
            const bool can_rise = upper(a.row) - coefs_[a.row] > slack,
                       can_fall = coefs_[a.row] - lower(a.row) > slack;
            if (can_rise && can_fall) sum += a.gradient, ++count;
            if (can_rise) from = std::max(from, a.gradient);
            if (can_fall) to = std::min(to, a.gradient);
        }
        return count > 0 ? sum / count : (from + to) / 2;
    }

    RowCache& cache_;
    const SmoOptions& options_;
    Context& context_;
    Index n_;
    std::span<const double> bounds_;
    std::vector<double> coefs_, settled_coefs_, settled_gradients_;  // the gradients of all rows, at those
    std::vector<char> reached_cost_;
    std::vector<Active> active_;
    double pending_ = 0;
    const double *raised_ = nullptr, *lowered_ = nullptr;
};

/// Machine (a, b) writes only its own entries of the result.
PairFits fit_pairs(const SmoPoints& points, Index n_columns, std::span<const std::span<const Index>> classes,
                   std::span<const Index> places, std::span<const double> costs, const SmoOptions& options,
                   Context& context) {
    std::vector<std::array<Index, 2>> pairs;
    for (Index a = 0; a < length(classes); ++a) {
        for (Index b = a + 1; b < length(classes); ++b) pairs.push_back({a, b});
    }
    PairFits fits{std::vector<double>((length(classes) - 1) * n_columns), std::vector<double>(pairs.size()),
                  std::vector<Index>(pairs.size())};
    std::atomic<bool> converged = true;
    context.plan(length(pairs));
    context.parallel_for(length(pairs), [&](Index k, int) {
        const auto [a, b] = pairs[k];
        fits.intercepts[k] = classes[a].empty() ? -1 : 1;
        if (classes[a].empty() || classes[b].empty()) return context.advance();
        const Index n_first = length(classes[a]), n = n_first + length(classes[b]);
        const auto row = [&](Index m) {
            return m < n_first ? classes[pairs[k][0]][m] : classes[pairs[k][1]][m - n_first];
        };
        std::vector<Index> members(n);
        std::vector<double> signed_costs(n);
        for (Index m = 0; m < n; ++m) {
            members[m] = places.empty() ? row(m) : places[row(m)];
            signed_costs[m] = m < n_first ? costs[row(m)] : -costs[row(m)];
        }
        RowCache cache(points, members, options,
                       options.cache_bytes / std::min<Index>(length(pairs), context.n_threads()), context);
        const SmoFit fit = Smo(cache, signed_costs, options, context).solve();
        for (Index m = 0; m < n; ++m)
            fits.duals[(m < n_first ? b - 1 : a) * n_columns + row(m)] = fit.coefs[m];
        fits.intercepts[k] = fit.intercept, fits.iterations[k] = fit.iterations;
        if (!fit.converged) converged = false;
        context.advance();
    });
    fits.converged = converged;
    return fits;
}

}  // namespace

PairFits fit_class_pairs(const SmoPoints& points, std::span<const std::span<const Index>> classes,
                         std::span<const double> costs, const SmoOptions& options, Context& context) {
    const auto* dense = std::get_if<0>(&points);
    const Index n = dense ? dense->rows : std::get<1>(points).lines();
    require(length(costs) == n && !classes.empty() && (!dense || dense->cols > 0) &&
                (!options.precomputed || (dense && dense->cols == n)),
            "the points and costs do not fit together");
    std::vector<Index> used, places(n);
    for (const auto rows : classes) {
        for (const Index i : rows) {
            require(i >= 0 && i < n, "a class has a row out of range");
            places[i] = length(used), used.push_back(i);
        }
    }
    // Pairs of small classes need nearly all their rows, and would each compute their classes' blocks again.
    const double bytes = 8.0 * length(used) * round_up(length(used), tile_size);
    if (!dense || options.precomputed || length(classes) < 4 || length(used) < 2 ||
        length(used) > tile_size * length(classes) || bytes > std::min(options.cache_bytes, 32e6)) {
        return fit_pairs(points, n, classes, {}, costs, options, context);
    }
    RowCache whole(points, used, options, bytes, context);
    SmoOptions shared = options;
    shared.precomputed = true;
    return fit_pairs(whole.load_all(), n, classes, places, costs, shared, context);
}

}  // namespace statblitz::linear
