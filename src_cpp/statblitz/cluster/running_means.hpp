// Late in Lloyd's iteration few points change cluster, so the means follow from those alone.
//
// Running sums gather rounding. So they serve only between exact means: the last step of a run is exact, and
// so is one after which a cluster has lost half of its points.
#pragma once

#include "statblitz/cluster/assignment.hpp"

namespace statblitz::cluster {

template <Real T>
class RunningMeans {
public:
    RunningMeans(const Points<T>& points, Index k);

    /// Moves the centres to the means of the assignment's clusters, and returns their squared movements. The
    /// means are exact if those add up to at most `tol`.
    std::vector<double> move(const Assignment<T>& assignment, MatrixView<T> centers, double tol,
                             Context& context);

private:
    /// Empty if the step must be exact.
    std::vector<double> follow(const Assignment<T>& assignment, MatrixView<T> centers, double tol);

    const Points<T>& points_;
    bool pays_;
    std::vector<char> inexact_;
    // At the last step, and at the last exact one.
    std::vector<Label> labels_;
    std::vector<Index> exact_sizes_;
    std::vector<double> gained_, lost_;  // sums about the origin, whose difference is each cluster's
    int n_steps_ = 0;                    // since the exact one
};

}  // namespace statblitz::cluster
