#include "statblitz/robust/search.hpp"

#include <numeric>

#include "statblitz/core/error.hpp"

namespace statblitz::robust {
namespace {

std::vector<Index> all_rows(const Sample& sample) {
    std::vector<Index> rows(sample.n());
    std::iota(rows.begin(), rows.end(), 0);
    return rows;
}

/// The columns on `size` random rows and on three bases, which keep the rare levels of dummies in.
Vector subsample(const Sample& sample, Index size, RandomStream random) {
    std::vector<Index> order = all_rows(sample);
    Index taken = 0;
    for (int basis = 0; basis < 3 && sample.elemental_fit(std::span(order).subspan(taken), random); ++basis)
        taken += sample.p();
    random.shuffle(std::span(order).subspan(taken));
    Vector storage;
    for (Index j = 0; j <= sample.p(); ++j) {
        for (Index i = 0; i < size; ++i) storage.push_back(sample.columns(j, order[i]));
    }
    return storage;
}

/// With many columns hardly any random start is clean, so the first two are the fits to all rows and to the
/// half nearest the origin.
Candidate start(const Sample& sample, const Criterion& criterion, Index number, std::uint64_t seed) {
    const bool of_scatter = criterion.kind == Criterion::Kind::determinant;
    Candidate candidate{Vector(sample.p())};
    Vector marks(sample.n(), number == 0);
    if (number == 1 && sample.p() > 8) {
        for (Index j = 0; j < sample.p(); ++j) {
            for (Index i = 0; i < sample.n(); ++i) marks[i] += sample.columns(j, i) * sample.columns(j, i);
        }
        marks = mark_smallest(marks, (sample.n() + sample.p()) / 2);
    } else if (number > 0) {
        RandomStream random(seed, number);
        std::vector<Index> order = all_rows(sample);
        auto coefs = sample.elemental_fit(order, random);
        if (coefs && !of_scatter) return {std::move(*coefs)};
        for (Index k = 0; k < sample.p(); ++k) marks[order[k]] = 1;
    }
    if (of_scatter) return {Criterion::scatter_of(sample, marks)};
    sample.refit(candidate.coefs, sample.residuals(candidate.coefs), marks);
    return candidate;
}

void descend(const Sample& sample, const Criterion& criterion, Candidate& candidate, double tol,
             Index max_iter, Context& context) {
    criterion.evaluate(sample, candidate);
    candidate.converged = false;
    for (Index iteration = 0; iteration < max_iter && !candidate.converged; ++iteration) {
        context.checkpoint();
        const Vector previous = candidate.residuals;
        const double before = candidate.objective;
        criterion.improve(sample, candidate);
        if (criterion.kind != Criterion::Kind::bisquare_scale) {
            candidate.converged = !(candidate.objective < before * (1 - tol));
            continue;
        }
        double change = 0;  // the scale settles long before the coefficients do
        for (Index i = 0; i < sample.n(); ++i) {
            if (std::abs(previous[i]) < criterion.tuning * before)
                change = std::max(change, std::abs(candidate.residuals[i] - previous[i]));
        }
        candidate.converged = change <= tol * before + sample.resolution;
    }
    candidate.residuals = Vector();
}

/// The least-squares fit to a random part of the rows that `parent` covers.
Candidate neighbor(const Sample& sample, const Criterion& criterion, const Candidate& parent,
                   RandomStream random) {
    Candidate candidate{parent.coefs};
    const Vector residuals = sample.residuals(parent.coefs);
    Vector marks = mark_smallest(
        residuals,
        std::clamp<Index>(criterion.share * (1 + 0.6 * random.uniform()) * sample.n(), 1, sample.n()));
    const double share = 0.2 + 0.8 * random.uniform();
    for (double& mark : marks) mark *= random.uniform() < share;
    sample.refit(candidate.coefs, residuals, marks);
    return candidate;
}

/// Of candidates whose objectives agree to `likeness`, only the first stays.
void keep_best(std::vector<Candidate>& candidates, Index count, double likeness) {
    std::erase_if(candidates, [](const Candidate& c) { return !(c.objective < HUGE_VAL); });
    std::ranges::stable_sort(candidates, {}, &Candidate::objective);
    const auto alike = [&](const Candidate& a, const Candidate& b) {
        return std::abs(b.objective - a.objective) <= likeness * a.objective;
    };
    candidates.erase(std::ranges::unique(candidates, alike).begin(), candidates.end());
    candidates.resize(std::min(count, length(candidates)));
}

}  // namespace

std::vector<Candidate> search(const Sample& sample, const Criterion& criterion, const SearchOptions& options,
                              Context& context) {
    require(sample.p() > 0 && sample.n() > sample.p(), "there must be more rows than columns");
    const Index size = 300 + 15 * sample.p();
    const bool thinned = sample.n() > 1.5 * size;
    const Vector storage = thinned ? subsample(sample, size, RandomStream(options.seed)) : Vector();
    const Sample small = thinned ? Sample{{storage.data(), sample.p() + 1, size}, sample.resolution} : sample;
    const Index n_promising = 10 + 2 * options.n_finalists;
    constexpr Index batch = 1024;
    std::vector<Candidate> best;
    for (Index first = 0; first < options.n_starts; first += batch) {
        const Index kept = length(best), count = std::min(batch, options.n_starts - first);
        best.resize(kept + count);
        context.parallel_for(count, [&](Index k, int) {
            best[kept + k] = start(small, criterion, first + k, options.seed);
            descend(small, criterion, best[kept + k], 1e-4, 2, context);
        });
        keep_best(best, n_promising, 1e-12);
    }
    for (Index first = 0; first + sample.p() <= length(options.guesses); first += sample.p())
        best.push_back({Vector(&options.guesses[first], options.guesses.data() + first + sample.p())});
    const auto refine = [&](const Sample& rows, double tol, Index max_iter, Index count, double likeness) {
        context.parallel_for(
            length(best), [&](Index k, int) { descend(rows, criterion, best[k], tol, max_iter, context); });
        keep_best(best, count, likeness);
    };
    refine(small, 1e-4, 50, n_promising, 1e-7);
    if (thinned) refine(sample, 1e-4, 2, options.n_finalists, 1e-7);
    // Order statistics have many shallow local minima, which the neighbours of good fits get past.
    const bool rugged =
        criterion.kind == Criterion::Kind::quantile || criterion.kind == Criterion::Kind::trimmed_squares;
    for (Index round = 1; rugged && round <= (sample.n() <= 200 ? 24 : 8) && !best.empty(); ++round) {
        const Index kept = length(best), count = std::clamp<Index>(40'000 / sample.n(), 4, 200);
        best.resize(kept + count);
        context.parallel_for(count, [&](Index k, int) {
            best[kept + k] =
                neighbor(sample, criterion, best[k % kept], RandomStream(options.seed + round, k));
            descend(sample, criterion, best[kept + k], 1e-4, 4, context);
        });
        // Each fit yields only to its own neighbours, so that one basin does not crowd out the rest.
        for (Index k = 0; k < count; ++k) {
            if (best[kept + k].objective < best[k % kept].objective)
                best[k % kept] = std::move(best[kept + k]);
        }
        best.resize(kept);
    }
    refine(sample, options.tol, options.max_iter, options.n_finalists, 1e-12);
    return best;
}

}  // namespace statblitz::robust
