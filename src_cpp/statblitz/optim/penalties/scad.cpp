// Smoothly clipped absolute deviation (Fan and Li 2001), whose slope is 1 up to 1 and falls to 0 at gamma.
#include <algorithm>

#include "statblitz/optim/penalties/concavity.hpp"

namespace statblitz::optim {

const Concavity scad = {
    .value =
        [](double u, double gamma) {
            const double beyond = std::clamp(u, 1.0, gamma) - 1;
            return std::min(u, gamma) - beyond * beyond / (2 * (gamma - 1));
        },
    .slope = [](double u, double gamma) { return std::clamp((gamma - u) / (gamma - 1), 0.0, 1.0); },
};

}  // namespace statblitz::optim
