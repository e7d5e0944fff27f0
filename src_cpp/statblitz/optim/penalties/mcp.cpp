// The minimax concave penalty (Zhang 2010), whose slope falls to 0 at gamma.
#include "statblitz/optim/penalties/concavity.hpp"

namespace statblitz::optim {

const Concavity mcp = {
    .value = [](double u, double gamma) { return u < gamma ? u - u * u / (2 * gamma) : gamma / 2; },
    .slope = [](double u, double gamma) { return u < gamma ? 1 - u / gamma : 0; },
};

}  // namespace statblitz::optim
