#pragma once

#include <numeric>

#include "statblitz/core/array.hpp"

namespace statblitz::cluster {

/// The numbers 0 .. n - 1 sorted into k groups, each in increasing order.
class Groups {
public:
    /// key(i) is the group of i, or negative to leave it out.
    template <class Key>
    Groups(Index n, Index k, Key key) : starts_(k + 2) {
        for (Index i = 0; i < n; ++i) {
            if (const Index group = key(i); group >= 0) ++starts_[group + 2];
        }
        std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
        members_ = Buffer<Index>(starts_.back());
        for (Index i = 0; i < n; ++i) {
            if (const Index group = key(i); group >= 0) members_[starts_[group + 1]++] = i;
        }
    }

    std::span<const Index> operator[](Index group) const {
        return all().subspan(starts_[group], starts_[group + 1] - starts_[group]);
    }
    /// The groups one after another.
    std::span<const Index> all() const { return {members_.begin(), members_.end()}; }

private:
    std::vector<Index> starts_;
    Buffer<Index> members_;
};

}  // namespace statblitz::cluster
