#include "statblitz/mcmc/modes.hpp"

#include <cmath>
#include <numeric>

#include "statblitz/core/error.hpp"
#include "statblitz/core/normal.hpp"

namespace statblitz::mcmc {
namespace {

constexpr Index most_modes = 16, n_rays = 32;
constexpr double least_dip = 1;

}  // namespace

void Modes::remember(std::vector<double> points) {
    for (const Mode& mode : std::exchange(modes_, {})) std::ranges::copy(mode.center, back_inserter(points));
    const std::vector<double> heights = target_.survey(points, d_);
    std::vector<Index> left(heights.size());
    std::iota(left.begin(), left.end(), 0);
    std::erase_if(left, [&](Index p) { return heights[p] == -infinity; });
    std::ranges::stable_sort(left, std::greater(), [&](Index p) { return heights[p]; });
    while (!left.empty() && size() < most_modes) {
        const double* top = &points[left[0] * d_];
        modes_.push_back({{top, top + d_}, {}, heights[left[0]], 0});
        left.erase(left.begin());
        std::vector<double> between;
        for (const Index p : left) {
            for (const double share : {0.25, 0.5, 0.75}) {
                for (Index i = 0; i < d_; ++i)
                    between.push_back(std::lerp(top[i], points[p * d_ + i], share));
            }
        }
        const std::vector<double> passes = target_.survey(between, d_);
        std::vector<Index> apart;
        for (Index k = 0; k < length(left); ++k) {
            if (std::ranges::min(std::span(passes).subspan(3 * k, 3)) < heights[left[k]] - least_dip)
                apart.push_back(left[k]);
        }
        left = std::move(apart);
    }
}

void Modes::measure() {
    if (size() < 2) return;
    for (Mode& mode : modes_) {
        mode.widths = probe_widths(target_, mode.center, mode.log_density, false);
        mode.log_volume = 0;
        for (const double width : mode.widths) mode.log_volume += std::log(width);
    }
}

void Modes::learn(std::vector<double> draws) {
    remember(draws);
    measure();
    if (size() < 2) return;
    std::vector<double> means(size() * d_), counts(size());
    for (const double* point = draws.data(); point < draws.data() + draws.size(); point += d_) {
        const Index m = nearest(point);
        ++counts[m];
        for (Index i = 0; i < d_; ++i) means[m * d_ + i] += (point[i] - means[m * d_ + i]) / counts[m];
    }
    remember(std::move(means));
    measure();
}

void Modes::search(const std::vector<double>& points, std::span<const double> widths, RandomStream& random) {
    if (size() == 0) return;
    std::vector<double> nearer = points;
    for (double* point = nearer.data(); point < nearer.data() + nearer.size(); point += d_) {
        const Mode& mode = modes_[size() > 1 ? nearest(point) : 0];
        for (Index i = 0; i < d_; ++i) point[i] += 0.01 * (mode.center[i] - point[i]);
    }
    const std::vector<double> here = target_.survey(points, d_), there = target_.survey(nearer, d_);
    std::vector<double> slopes;
    for (Index p = 0; p < length(here); ++p) {
        if (there[p] < here[p] - 1e-3) std::copy_n(&points[p * d_], d_, back_inserter(slopes));
    }
    Modes rough = *this;
    rough.remember(std::move(slopes));
    std::vector<double> starts;
    for (const Mode& mode : rough.modes_) {
        const auto is_same = [&](const Mode& known) { return known.center == mode.center; };
        if (std::ranges::none_of(modes_, is_same)) std::ranges::copy(mode.center, back_inserter(starts));
    }
    if (starts.empty()) return;
    const std::vector<double> peaks = climb(std::move(starts), widths, random),
                              heights = target_.survey(peaks, d_);
    // A lower peak than this would have to be twenty times as wide in every dimension to hold any mass.
    const double floor = modes_[0].log_density - 10 - 3 * d_;
    std::vector<double> kept;
    for (Index p = 0; p < length(heights); ++p) {
        if (heights[p] > floor) std::copy_n(&peaks[p * d_], d_, back_inserter(kept));
    }
    remember(std::move(kept));
    measure();
}

std::vector<double> Modes::climb(std::vector<double> points, std::span<const double> widths,
                                 RandomStream& random) const {
    std::vector<double> heights = target_.survey(points, d_), trials(points.size());
    std::vector<double> steps(heights.size(), 0.1 / std::sqrt(d_));
    for (Index round = 0; round < 50 * (d_ + 1); ++round) {
        fill_normal(random, trials);
        for (Index k = 0; k < length(points); ++k)
            trials[k] = points[k] + steps[k / d_] * widths[k % d_] * trials[k];
        const std::vector<double> reached = target_.survey(trials, d_);
        for (Index p = 0; p < length(heights); ++p) {
            const bool rose = reached[p] > heights[p];
            steps[p] *= rose ? 1.4 : 0.92;  // steady where a fifth of the steps rise
            if (!rose) continue;
            heights[p] = reached[p];
            std::copy_n(&trials[p * d_], d_, &points[p * d_]);
        }
    }
    return points;
}

void Modes::save(Tuning& tuning) const {
    std::vector<double> table;
    for (Index m = 0; m < size() && size() > 1; ++m) {
        std::ranges::copy(modes_[m].center, back_inserter(table));
        std::ranges::copy(modes_[m].widths, back_inserter(table));
        table.insert(table.end(), {modes_[m].log_density, modes_[m].log_volume});
    }
    tuning.set("modes", std::move(table));
}

void Modes::load(const Tuning& tuning) {
    const std::vector<double>& table = tuning.get("modes");
    const Index width = 2 * d_ + 2, count = length(table) / width;
    require(count <= most_modes && count * width == length(table), "the earlier run's modes are damaged");
    modes_.clear();
    for (const double* row = table.data(); size() < count; row += width)
        modes_.push_back({{row, row + d_}, {row + d_, row + 2 * d_}, row[2 * d_], row[2 * d_ + 1]});
}

Index Modes::nearest(const double* point) const {
    std::pair<double, Index> best = {infinity, 0};
    for (Index m = 0; m < size(); ++m) {
        double cost = modes_[m].log_volume;
        for (Index i = 0; i < d_; ++i) {
            const double z = (point[i] - modes_[m].center[i]) / modes_[m].widths[i];
            cost += z * z / 2;
        }
        best = std::min(best, {cost, m});
    }
    return best.second;
}

double Modes::jump(const double* point, Index from, RandomStream& random, double* proposal) const {
    const Index to = (from + 1 + random.below(size() - 1)) % size();
    const Mode &a = modes_[from], &b = modes_[to];
    for (Index i = 0; i < d_; ++i)
        proposal[i] = b.center[i] + (point[i] - a.center[i]) / a.widths[i] * b.widths[i];
    // The way back is the inverse map, and is proposed only from the points that are nearest to b.
    if (nearest(proposal) == to) return b.log_volume - a.log_volume;
    std::copy_n(point, d_, proposal);
    return -infinity;
}

std::vector<std::vector<double>> Modes::explore(const StepShape& shape, double unit,
                                                std::span<const double> hint, RandomStream& random) const {
    struct Ray {
        std::vector<double> direction, peak;
        double lowest, height = -infinity;
        bool ended = false;
    };
    const Mode& origin = modes_[0];
    std::vector<Ray> rays(n_rays, {std::vector<double>(d_), {}, origin.log_density});
    std::vector<double> z(d_);
    for (Ray& ray : rays) {
        fill_normal(random, z);
        const double norm = std::sqrt(std::inner_product(z.begin(), z.end(), z.begin(), 0.0));
        for (double& value : z) value *= unit / norm;
        shape.product(z.data(), ray.direction.data());
    }
    // A start that lay between two modes gives the direction to the other. A parameter whose sign is not
    // identified has a mirror mode through 0.
    for (Index i = 0; i < d_; ++i) {
        rays[0].direction[i] = (hint[i] - origin.center[i]) / 4;
        rays[1].direction[i] = -origin.center[i] / 4;
    }

    for (double radius = 2; radius < 100; radius *= 1.25) {
        std::vector<double> points;
        for (const Ray& ray : rays) {
            for (Index i = 0; i < d_ && !ray.ended; ++i)
                points.push_back(origin.center[i] + radius * ray.direction[i]);
        }
        const std::vector<double> heights = target_.survey(points, d_);
        Index next = 0;
        for (Ray& ray : rays) {
            if (ray.ended) continue;
            const double *point = &points[next * d_], height = heights[next];
            ++next;
            if (ray.lowest < std::min(height, origin.log_density) - least_dip && height > ray.height) {
                ray.peak.assign(point, point + d_);
                ray.height = height;
            }
            ray.lowest = std::min(ray.lowest, height);
            ray.ended = height > -infinity && height < origin.log_density - 500;
        }
    }
    std::erase_if(rays, [](const Ray& ray) { return ray.peak.empty(); });
    std::ranges::stable_sort(rays, std::greater(), &Ray::height);
    std::vector<double> found;
    for (const Ray& ray : rays) std::ranges::copy(ray.peak, back_inserter(found));
    Modes distinct(target_, d_);
    distinct.remember(std::move(found));
    std::vector<std::vector<double>> peaks;
    for (Mode& mode : distinct.modes_) peaks.push_back(std::move(mode.center));
    return peaks;
}

}  // namespace statblitz::mcmc
