#pragma once

#include "statblitz/core/random.hpp"
#include "statblitz/mcmc/step_shape.hpp"

namespace statblitz::mcmc {

/// The separate modes that chains have been in, and a proposal that jumps between them. Two points are in
/// separate modes if the density dips on the line between them, which a log-concave one never does.
class Modes {
public:
    Modes(const Target& target, Index d) : target_(target), d_(d) {}

    /// Adds the modes of these points. A mode's centre is the highest point seen in it.
    void remember(std::vector<double> points);
    /// Finds each mode's width along each coordinate, which the methods below need.
    void measure();
    /// Adds and measures the modes of draws from the target. Their means make better centres than they do.
    void learn(std::vector<double> draws);
    /// Adds the modes that lie uphill of those points at which the density falls towards the nearest centre.
    /// So one point on the slopes of a narrow mode is enough, however low it is. `widths` are rough scales.
    void search(const std::vector<double>& points, std::span<const double> widths, RandomStream& random);
    /// Once measured. A single mode is left out, since it has no jumps.
    void save(Tuning& tuning) const;
    void load(const Tuning& tuning);

    Index size() const { return length(modes_); }
    std::span<const double> highest_center() const { return modes_[0].center; }
    /// Laplace's approximation, up to a constant.
    double log_mass(Index mode) const { return modes_[mode].log_density + modes_[mode].log_volume; }
    Index nearest(const double* point) const;
    /// Proposes the corresponding point in another mode, and returns the log Hastings ratio.
    double jump(const double* point, Index from, RandomStream& random, double* proposal) const;

    /// The highest points that lie beyond a dip, along rays from the highest centre: random ones, and those
    /// through `hint` and through 0. `unit` scales `shape` to the mode's spread.
    std::vector<std::vector<double>> explore(const StepShape& shape, double unit,
                                             std::span<const double> hint, RandomStream& random) const;

private:
    struct Mode {
        std::vector<double> center, widths;
        double log_density, log_volume;
    };

    /// Takes each point uphill by random steps, whose length follows their success.
    std::vector<double> climb(std::vector<double> points, std::span<const double> widths,
                              RandomStream& random) const;

    const Target& target_;
    Index d_;
    std::vector<Mode> modes_;  // from the highest down
};

}  // namespace statblitz::mcmc
