// Non-reversible parallel tempering (Syed, Bouchard-Cote, Deligiannidis and Doucet 2022). Each chain is a
// ladder of replicas, whose rung at beta follows target^beta reference^(1 - beta). The reference is the
// prior, or else a wide Gaussian. Even and odd pairs of rungs try to swap in turn, so a replica keeps its
// direction.
#include <numbers>
#include <numeric>
#include <utility>

#include "statblitz/core/error.hpp"
#include "statblitz/core/normal.hpp"
#include "statblitz/mcmc/checks.hpp"
#include "statblitz/mcmc/modes.hpp"
#include "statblitz/mcmc/transitions/transitions.hpp"

namespace statblitz::mcmc {
namespace {

constexpr Index most_rungs = 200, history_size = 256;

/// What all chains share at one temperature.
struct Rung {
    double beta, log_scale = 0;
    /// Of a Gaussian step, before its scale.
    std::vector<double> widths = {};
    /// Points that warm-up saw here. Their differences are steps of the right shape, within and between
    /// modes.
    std::vector<double> history = {};
};

struct Replica {
    double log_target, log_reference;
    /// 1 once it has been hottest, and 2 if it has been coldest since.
    int stage = 0;

    double log_ratio() const { return log_target - log_reference; }
    double log_density(double beta) const {
        return beta == 0   ? log_reference
               : beta == 1 ? log_target
                           : beta * log_target + (1 - beta) * log_reference;
    }
};

/// What one chain counts at one rung. Swaps are with the next colder one.
struct Tally {
    double log_scale, rejections = 0, swaps = 0, log_gaps = 0;
    std::vector<double> history = {};
};

/// Chains that advance in step. A slot is a member's rung: member * rungs + rung.
struct alignas(64) Ladders {
    Target target;
    std::vector<RandomStream> randoms = {};
    std::vector<double> points = {}, round_trips = {};
    std::vector<Replica> replicas = {};
    std::vector<Tally> tallies = {};
    Index n_steps = 0;
    std::vector<double> proposals = {}, log_targets = {}, log_references = {}, log_ratios = {}, fresh = {};
    std::vector<char> is_gaussian = {};
    Pacer pacer = {};
};

class Tempering final : public Transition {
public:
    Tempering(const Setting& setting, const TemperingOptions& options)
        : Transition(setting.target, setting.starts, setting.context),
          options_(options),
          starts_(setting.starts.row(0), setting.starts.row(n_chains)),
          modes_(target, d) {
        std::vector<double> heights(n_chains);
        target.evaluate(setting.starts, heights.data());
        for (Index c = 0; c < n_chains; ++c) {
            target.require_support(c, setting.starts.row_span(c), heights[c]);
            if (c % group_size == 0) groups_.push_back({target});
            groups_.back().randoms.emplace_back(setting.seed, c);
            groups_.back().round_trips.push_back(0);
        }
        measure(starts_);
        double hottest = 0.1;
        for (Index i = 0; i < d; ++i)
            hottest = std::min(hottest, 0.3 * std::pow(widths_[i] / spreads_[i], 2));
        hottest = std::max(hottest, 1e-100);
        const double barrier = -std::log(hottest) * std::sqrt(d / 2.0 / std::numbers::pi);
        const Index n =
            options.n_temperatures ? options.n_temperatures : std::min<Index>(40, rungs_for(barrier));
        require(n >= 2, "a ladder needs two rungs");
        for (Index r = 0; r < n; ++r)
            rungs_.push_back({r == 0 ? 0 : std::pow(hottest, double(n - 1 - r) / std::max<Index>(1, n - 2))});
        std::vector<double> points;
        for (Index slot = 0; slot < n_chains * n; ++slot)
            std::ranges::copy(setting.starts.row_span(slot / n), back_inserter(points));
        install(points);
    }

    void step(Index group) override {
        Ladders& ladders = groups_[group];
        // A random walk needs about d moves to get anywhere.
        for (Index k = 0; k <= std::min<Index>(d / 3, 30); ++k) explore(ladders);
        for (Index member = 0; member < group_size; ++member) swap(ladders, member);
        if (window_ > 0 && ladders.n_steps % ceil_div(window_ * n_chains, history_size) == 0) {
            for (Index slot = 0; slot < length(ladders.tallies); ++slot)
                std::copy_n(&ladders.points[slot * d], d, back_inserter(ladders.tallies[slot].history));
        }
        ++ladders.n_steps;
    }

    State state(Index group, Index member) const override {
        const Index slot = (member + 1) * n_rungs() - 1;
        return {&groups_[group].points[slot * d], groups_[group].replicas[slot].log_target};
    }

    Index n_statistics() const override { return n_rungs(); }

    void report(Index group, Index member, double* out) override {
        for (Index r = 0; r < n_rungs(); ++r)
            out[r] = groups_[group].replicas[member * n_rungs() + r].log_ratio();
    }

    /// After each of its growing windows but the last, the ladder is spaced so that all pairs swap equally
    /// often.
    void warm_up(Index n_steps, const Advance& advance) override {
        if (n_steps == 0) return;
        require_proper(target, {state(0, 0).point, std::size_t(d)}, widths_, context);
        modes_.remember(starts_);
        modes_.measure();
        for (Index done = 0, window = 16; done < n_steps; window += window / 2) {
            if (n_steps - done < 2 * window) window = n_steps - done;
            advance(window_ = window);
            window_ = 0;
            done += window;
            pool();
            if (done < n_steps / 8) {
                std::vector<double> seen = starts_;
                for (Index c = 0; c < n_chains; ++c)
                    std::copy_n(state(c / group_size, c % group_size).point, d, back_inserter(seen));
                measure(seen);
            }
            modes_.learn(rungs_.back().history);
            // A replica seldom cools into a narrow mode, though hot ones cross its slopes.
            const Index n_scouts = std::min(Index(64) << 2 * std::min<Index>(d, 4), 12 * n_steps);
            modes_.search(scouts(n_scouts, groups_[0].randoms[0]), widths_, groups_[0].randoms[0]);
            std::vector<double> points = all_points();
            if (done < n_steps) respace(points);
            install(points);
        }
    }

    Tuning save() const override {
        Tuning tuning;
        std::vector<double> betas, log_scales, histories, rejections(n_rungs()), swaps(n_rungs()), trips;
        for (const Rung& rung : rungs_) {
            betas.push_back(rung.beta);
            log_scales.push_back(rung.log_scale);
            std::ranges::copy(rung.history, back_inserter(histories));
        }
        for (const Ladders& ladders : groups_) {
            std::ranges::copy(ladders.round_trips, back_inserter(trips));
            for (Index slot = 0; slot < length(ladders.tallies); ++slot) {
                rejections[slot % n_rungs()] += ladders.tallies[slot].rejections;
                swaps[slot % n_rungs()] += ladders.tallies[slot].swaps;
            }
        }
        tuning.entries = {{"betas", betas},           {"log_scales", log_scales},
                          {"histories", histories},   {"widths", widths_},
                          {"centers", centers_},      {"spreads", spreads_},
                          {"replicas", all_points()}, {"round_trips", trips},
                          {"rejections", rejections}, {"swaps", swaps}};
        modes_.save(tuning);
        return tuning;
    }

    void load(const Tuning& tuning) override {
        const std::vector<double>&betas = tuning.get("betas"), &histories = tuning.get("histories");
        const Index n = length(betas);
        require(n >= 2, "a ladder needs two rungs");
        const Index each = length(histories) / n / d * d;
        rungs_.clear();
        for (Index r = 0; r < n; ++r) {
            const double* history = histories.data() + r * each;
            rungs_.push_back({betas[r], tuning.get("log_scales", n)[r], {}, {history, history + each}});
        }
        widths_ = tuning.get("widths", d), centers_ = tuning.get("centers", d),
        spreads_ = tuning.get("spreads", d);
        modes_.load(tuning);
        install(tuning.get("replicas", n_chains * n * d));
        for (Index c = 0; c < n_chains; ++c)
            groups_[c / group_size].round_trips[c % group_size] = tuning.get("round_trips", n_chains)[c];
        for (Index r = 0; r < n; ++r) {
            groups_[0].tallies[r].rejections = tuning.get("rejections", n)[r];
            groups_[0].tallies[r].swaps = tuning.get("swaps", n)[r];
        }
    }

private:
    Index n_rungs() const { return length(rungs_); }

    /// Round trips are cheapest when about half of the swaps are rejected.
    static Index rungs_for(double barrier) { return std::clamp<double>(2 * barrier + 2.5, 4, most_rungs); }

    std::vector<double> all_points() const {
        std::vector<double> points;
        for (const Ladders& ladders : groups_) std::ranges::copy(ladders.points, back_inserter(points));
        return points;
    }

    /// Finds the widths of the target at the highest of these points, and those of the reference.
    void measure(const std::vector<double>& seen) {
        const std::vector<double> heights = target.survey(seen, d);
        const Index best = std::ranges::max_element(heights) - heights.begin();
        const std::span top = std::span(seen).subspan(best * d, d);
        widths_ = probe_widths(target, top, heights[best], false);
        centers_.assign(top.begin(), top.end());
        if (target.log_prior) {
            Target prior = target;
            prior.log_density = std::exchange(prior.log_prior, nullptr);
            spreads_ = probe_widths(prior, top, prior.survey(top, d)[0], false);
            require_proper(prior, top, spreads_, context, "prior");
            return;
        }
        // It reaches every start, and the mirror image of a mode whose sign is not identified.
        std::vector<double> reaches(d);
        for (Index k = 0; k < length(seen); ++k)
            reaches[k % d] = std::max(reaches[k % d], std::abs(seen[k] - centers_[k % d]));
        spreads_.resize(d);
        for (Index i = 0; i < d; ++i)
            spreads_[i] =
                std::max({50 * widths_[i], reaches[i], std::min(2 * std::abs(top[i]), 1e4 * widths_[i])});
        for (const Bounds::Interval& limits : target.bounds.intervals()) {
            const Index i = limits.dimension;
            if (limits.is_finite()) centers_[i] = 0;
            spreads_[i] = limits.is_finite() ? std::max(2.0, std::abs(top[i])) : std::max(3.0, reaches[i]);
        }
    }

    /// Points at which to look for modes. Most are spread like the prior, or else like scattered starts, and
    /// the others like any rung. Each coordinate comes from another point of a history, which makes few
    /// points many.
    std::vector<double> scouts(Index count, RandomStream& random) const {
        std::vector<double> means(d), variances(d), points(count * d);
        for (Index k = 0; k < length(starts_); ++k) means[k % d] += (starts_[k] - starts_[k % d]) / n_chains;
        for (Index k = 0; k < length(starts_); ++k) {
            const double z = (starts_[k] - starts_[k % d] - means[k % d]) / widths_[k % d];
            variances[k % d] += z * z / std::max<Index>(1, n_chains - 1);
        }
        // So few starts say little about any one dimension.
        const double pooled = std::accumulate(variances.begin(), variances.end(), 0.0) / d;
        fill_normal(random, points);
        for (Index p = 0; p < count; ++p) {
            const bool is_like_starts = p % 4 > 0 && !target.log_prior && pooled > 9;
            const Rung& rung = rungs_[p % 4 > 0 && target.log_prior ? 0 : random.below(n_rungs())];
            for (Index i = 0; i < d; ++i) {
                double& x = points[p * d + i];
                x = is_like_starts
                        ? starts_[i] + means[i] + x * widths_[i] * std::sqrt((variances[i] + pooled) / 2)
                        : rung.history[random.below(length(rung.history) / d) * d + i];
            }
        }
        return points;
    }

    /// Fills `log_targets` and `log_references`. Hot replicas go where a density may fail, which counts as
    /// -inf.
    void evaluate(Ladders& ladders, const std::vector<double>& points) const {
        const Index n = length(points) / d;
        ladders.target.try_evaluate({points.data(), n, d}, ladders.log_targets.data(),
                                    ladders.log_references.data());
        for (Index slot = 0; slot < n; ++slot) {
            double &log_target = ladders.log_targets[slot], &log_reference = ladders.log_references[slot];
            if (!(log_target < infinity) && slot % n_rungs() == n_rungs() - 1 && ladders.is_gaussian[slot])
                ladders.target.evaluate({&points[slot * d], 1, d}, &log_target);
            if (!(log_target < infinity)) log_target = -infinity;
            if (!target.log_prior) {
                log_reference = log_normalizer_;
                for (Index i = 0; i < d; ++i) {
                    const double z = (points[slot * d + i] - centers_[i]) / spreads_[i];
                    log_reference -= z * z / 2;
                }
            }
            if (!(log_reference < infinity)) log_reference = -infinity;
        }
    }

    /// Starts the present ladder at these points, with nothing counted.
    void install(const std::vector<double>& points) {
        log_normalizer_ = 0;
        for (const double spread : spreads_)
            log_normalizer_ -= std::log(spread * std::sqrt(2 * std::numbers::pi));
        for (Rung& rung : rungs_) {
            rung.widths.resize(d);
            for (Index i = 0; i < d; ++i) {
                const double sharpness =
                    std::hypot(std::sqrt(rung.beta) / widths_[i], std::sqrt(1 - rung.beta) / spreads_[i]);
                rung.widths[i] = 2.38 / std::sqrt(d) / sharpness;
            }
        }
        const Index n = group_size * n_rungs();
        const double* next = points.data();
        for (Ladders& ladders : groups_) {
            ladders.points.assign(next, next + n * d);
            next += n * d;
            ladders.proposals.resize(n * d);
            ladders.fresh.resize(group_size * d);
            for (auto* values : {&ladders.log_targets, &ladders.log_references, &ladders.log_ratios})
                values->resize(n);
            ladders.is_gaussian.assign(n, false);
            evaluate(ladders, ladders.points);
            ladders.replicas.clear();
            ladders.tallies.clear();
            for (Index slot = 0; slot < n; ++slot) {
                ladders.replicas.push_back({ladders.log_targets[slot], ladders.log_references[slot]});
                ladders.tallies.push_back({rungs_[slot % n_rungs()].log_scale});
            }
            std::ranges::fill(ladders.round_trips, 0);
            ladders.n_steps = 0;
        }
    }

    /// Returns the log Hastings ratio. The hottest rung draws from the reference if it can, which is always
    /// taken.
    double propose(Ladders& ladders, Index slot) const {
        const Index member = slot / n_rungs(), r = slot % n_rungs(), n_past = length(rungs_[r].history) / d;
        RandomStream& random = ladders.randoms[member];
        const double* point = &ladders.points[slot * d];
        const std::span proposal(&ladders.proposals[slot * d], d);
        ladders.is_gaussian[slot] = false;
        if (r == 0 && !target.log_prior) {
            fill_normal(random, proposal);
            for (Index i = 0; i < d; ++i) proposal[i] = centers_[i] + spreads_[i] * proposal[i];
            return infinity;
        }
        if (r == 0 && options_.draw_prior) {
            std::copy_n(&ladders.fresh[member * d], d, proposal.data());
            if (!target.bounds.release(proposal.data())) std::copy_n(point, d, proposal.data());
            return infinity;
        }
        if (r == n_rungs() - 1 && modes_.size() > 1 && random.uniform() < 0.25)
            return modes_.jump(point, modes_.nearest(point), random, proposal.data());
        // Steps of mixed lengths suit modes of different widths.
        const double kind = random.uniform(), jitter = std::exp(0.5 - 1.5 * random.uniform());
        if (kind < 0.4 || n_past < 8) {
            ladders.is_gaussian[slot] = true;
            const double scale = jitter * std::exp(ladders.tallies[slot].log_scale);
            fill_normal(random, proposal);
            for (Index i = 0; i < d; ++i) proposal[i] = point[i] + scale * rungs_[r].widths[i] * proposal[i];
        } else {
            const double *a = &rungs_[r].history[random.below(n_past) * d],
                         *b = &rungs_[r].history[random.below(n_past) * d];
            const double scale = kind < 0.5 ? 1 : jitter * 2.38 / std::sqrt(2.0 * d);
            for (Index i = 0; i < d; ++i) proposal[i] = point[i] + scale * (a[i] - b[i]);
        }
        return 0;
    }

    /// One Metropolis move of every replica.
    void explore(Ladders& ladders) const {
        const Index n = length(ladders.replicas);
        if (options_.draw_prior) options_.draw_prior({ladders.fresh.data(), group_size, d});
        for (Index slot = 0; slot < n; ++slot) ladders.log_ratios[slot] = propose(ladders, slot);
        evaluate(ladders, ladders.proposals);
        for (Index slot = 0; slot < n; ++slot) {
            Replica& replica = ladders.replicas[slot];
            const Replica offered{ladders.log_targets[slot], ladders.log_references[slot], replica.stage};
            const double beta = rungs_[slot % n_rungs()].beta;
            const double log_ratio =
                offered.log_density(beta) - replica.log_density(beta) + ladders.log_ratios[slot];
            const bool is_taken =
                log_ratio >= 0 || is_below_exp(ladders.randoms[slot / n_rungs()].uniform(), log_ratio);
            if (is_taken) {
                replica = offered;
                std::copy_n(&ladders.proposals[slot * d], d, &ladders.points[slot * d]);
            }
            if (window_ > 0 && ladders.is_gaussian[slot])
                ladders.tallies[slot].log_scale +=
                    (is_taken - 0.25 - 0.2 / d) / std::sqrt(ladders.n_steps + 4.0);
        }
        ladders.pacer.tick(context);
    }

    void swap(Ladders& ladders, Index member) const {
        const Index first = member * n_rungs();
        for (Index r = ladders.n_steps % 2; r + 1 < n_rungs(); r += 2) {
            const Index slot = first + r;
            const double gap = ladders.replicas[slot].log_ratio() - ladders.replicas[slot + 1].log_ratio();
            // No spacing would let through a draw from the reference that is outside the target's support.
            if (!std::isfinite(gap)) continue;
            const double chance = std::exp(std::min(0.0, (rungs_[r + 1].beta - rungs_[r].beta) * gap));
            Tally& tally = ladders.tallies[slot];
            tally.rejections += 1 - chance, ++tally.swaps;
            if (r == 0) tally.log_gaps += std::log1p(std::abs(gap));
            if (!(ladders.randoms[member].uniform() < chance)) continue;
            std::swap(ladders.replicas[slot], ladders.replicas[slot + 1]);
            double* point = &ladders.points[slot * d];
            std::swap_ranges(point, point + d, point + d);
        }
        ladders.round_trips[member] += std::exchange(ladders.replicas[first].stage, 1) == 2;
        if (int& stage = ladders.replicas[first + n_rungs() - 1].stage; stage == 1) stage = 2;
    }

    /// Gathers each rung's scale and history from all chains.
    void pool() {
        for (Rung& rung : rungs_) rung.log_scale = 0, rung.history.clear();
        for (const Ladders& ladders : groups_) {
            for (Index slot = 0; slot < length(ladders.tallies); ++slot) {
                Rung& rung = rungs_[slot % n_rungs()];
                rung.log_scale += ladders.tallies[slot].log_scale / n_chains;
                std::ranges::copy(ladders.tallies[slot].history, back_inserter(rung.history));
            }
        }
    }

    /// Cuts the barrier, which is the running sum of the rejection rates, into equal parts. A new rung takes
    /// over the tuning and the replicas of the next colder old one.
    void respace(std::vector<double>& points) {
        const Index old = n_rungs();
        std::vector<Tally> sums(old);
        for (const Ladders& ladders : groups_) {
            for (Index slot = 0; slot < length(ladders.tallies); ++slot) {
                const Tally& tally = ladders.tallies[slot];
                Tally& sum = sums[slot % old];
                sum.rejections += tally.rejections, sum.swaps += tally.swaps, sum.log_gaps += tally.log_gaps;
            }
        }
        std::vector<double> barrier(old);
        for (Index r = 1; r < old; ++r)
            barrier[r] = barrier[r - 1] + (sums[r - 1].rejections + 0.5) / (sums[r - 1].swaps + 1);
        // The barrier is nearly linear in log(beta + knee), where at the knee the target starts to count.
        const double knee = std::max(1e-100, std::exp(-sums[0].log_gaps / std::max(1.0, sums[0].swaps)));
        const Index n = options_.n_temperatures ? options_.n_temperatures : rungs_for(barrier.back());
        std::vector<Rung> rungs;
        std::vector<double> moved(n_chains * n * d);
        for (Index r = 0, above = 0; r < n; ++r) {
            const double level = barrier.back() * r / (n - 1);
            while (above < old - 1 && (barrier[above] < level || r == n - 1)) ++above;
            rungs.push_back(rungs_[above]);
            if (0 < r && r < n - 1) {
                const double share = (level - barrier[above - 1]) / (barrier[above] - barrier[above - 1]);
                const auto place = [&](Index k) { return std::log1p(rungs_[k].beta / knee); };
                rungs[r].beta =
                    std::min(1.0, knee * std::expm1(std::lerp(place(above - 1), place(above), share)));
            }
            for (Index c = 0; c < n_chains; ++c)
                std::copy_n(&points[(c * old + above) * d], d, &moved[(c * n + r) * d]);
        }
        rungs_ = std::move(rungs);
        points = std::move(moved);
    }

    TemperingOptions options_;
    std::vector<double> starts_;
    std::vector<double> widths_, centers_, spreads_;  // of the target's highest mode; of the reference
    double log_normalizer_ = 0;
    std::vector<Rung> rungs_;
    std::vector<Ladders> groups_;
    Modes modes_;
    Index window_ = 0;  // the length of the one that is adapting, if any is
};

}  // namespace

std::unique_ptr<Transition> tempering(const Setting& setting, const TemperingOptions& options) {
    return std::make_unique<Tempering>(setting, options);
}

}  // namespace statblitz::mcmc
